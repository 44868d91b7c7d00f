"""Read a table of edits: JSON, or text with a separator, as a person or an export wrote it."""

import csv
import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from auricle.errors import UsageError
from auricle.sources.columns import PATHS, SPEAKERS, TEXTS, first_of, plain
from auricle.sources.delimited import Shape, table_rows
from auricle.sources.json_rows import Unreadable, manifest_rows, parse_row
from auricle.sources.source import UnreadableLabels, keyed_lines, text_lines

NAMES = ("id", *PATHS)  # the first of these columns that a line has names its row
LABEL_COLUMNS = {"text": TEXTS, "speaker": SPEAKERS, "language": ("language", "lang")}
Line = tuple[str, dict[str, Any]]  # where it is, and its cells

_SEPARATORS = ",;\t|"
_TOP_LINES = 30  # among which the header is looked for
_KALDI_TABLES = {"text": "text", "utt2spk": "speaker", "utt2lang": "language"}
_COLUMNS = "id, and any of text, speaker, language and remove"


def read_edits(path: str) -> list[Line]:
    """The lines of a file, with the columns' names in lower case."""
    if not os.path.isfile(path):
        kind = "is a folder: name the table in it, such as metadata.csv" if os.path.isdir(path) else "is not a file"
        raise UsageError(f"{path} {kind}")
    try:
        lines = [(f"{path}:{number}", cells) for number, cells in _rows(path)]
    except UnreadableLabels as error:
        raise UsageError(f"cannot read {error.where}: {error.cause}") from None
    except Unreadable as error:
        raise UsageError(f"cannot read {path}:{error.line}: {error}") from None
    return lines


def has_labels(names: Any) -> bool:
    return bool(first_of(["remove", "target", *(name for own in LABEL_COLUMNS.values() for name in own)], names))


def _rows(path: str) -> Iterator[tuple[int, dict[str, Any]]]:
    top = list(islice((each for each in text_lines(path) if each[1].strip(_SEPARATORS + ' "')), _TOP_LINES))
    if not top:
        return
    if top[0][1].lstrip().startswith(("{", "[")):
        for number, line in manifest_rows(path):
            try:
                yield number, {plain(key): value for key, value in parse_row(line).items()}
            except ValueError as error:
                raise Unreadable(number, str(error)) from None
    elif label := _KALDI_TABLES.get(os.path.basename(path)):
        yield from ((number, {"id": key, label: rest}) for number, key, rest in keyed_lines(path))
    else:
        shape = _headed(path, top) or _headless(path, top)
        names = [plain(name) for name in shape.names]
        for number, cells in table_rows(path, shape):
            if any(cells[len(names) :]):
                cause = f"it has more cells than the {len(names)} columns: put one with a {shape.separator!r} in quotes"
                raise Unreadable(number, cause)
            yield number, dict(zip(names, cells, strict=False))


def _headed(path: str, top: list[tuple[int, str]]) -> Shape | None:
    """A title above the header is passed over."""
    for number, line in top:
        for separator in _SEPARATORS:
            names = [name.strip() for name in next(csv.reader([line[:10_000]], delimiter=separator))]
            if (key := first_of(NAMES, names)) and has_labels(names):
                while not names[-1]:
                    names.pop()
                known = [plain(name) for name in names if has_labels([name]) or name == key]
                if twice := next((name for name in known if known.count(name) > 1), None):
                    raise UsageError(f"{path} has two columns named {twice}: remove one")
                return Shape(separator, number + 1, tuple(names), key, True)
    return None


def _headless(path: str, top: list[tuple[int, str]]) -> Shape:
    """Piper's table begins with a file's name, and LJSpeech's with an id."""
    name, *rest = top[0][1].rstrip("|").split("|")
    if not rest:
        raise UsageError(f"{path} has no header that names its columns: {_COLUMNS}")
    if not name.strip('" ').endswith(".wav"):
        return Shape("|", top[0][0], ("id", "text", "normalized_text"), "id", False)
    has_speakers = len(next(csv.reader([top[0][1][:10_000].rstrip("|")], delimiter="|"))) > 2
    return Shape("|", top[0][0], ("id", *["speaker"] * has_speakers, "text"), "id", False)
