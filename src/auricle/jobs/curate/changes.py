"""Work out what one line of a table of edits changes in its row. Only a cell that differs changes anything."""

import json
import re
import unicodedata
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from auricle.corpus.columns import Row
from auricle.corpus.reader import Corpus
from auricle.corpus.store import Store
from auricle.errors import UsageError
from auricle.formatting import one_line
from auricle.jobs.curate.edits_file import LABEL_COLUMNS, Line
from auricle.jobs.export_names import corpus_speakers, listed_speakers, on_one_line, portable_speaker
from auricle.sources.columns import PATHS, plain
from auricle.sources.source import speaker_name
from auricle.sources.spans import brief, whole
from auricle.sources.speakers_file import read_speakers

NO_SPEAKERS = "none"  # as the value of --speakers
_YES, _NO = ("true", "yes", "y", "x", "1"), ("false", "no", "n", "0")
_NUMBER = re.compile(r"\d+(\.0+)?")


@dataclass
class Change:
    """A row's new labels, or that it is to be removed."""

    labels: dict[str, str] = field(default_factory=dict)
    cells: dict[str, int] = field(default_factory=dict)  # as in `Edit`
    remove: bool = False


def cell(line: Line, column: str) -> str:
    """A cell's text. It is empty if the line lacks it."""
    where, value = line[0], whole(line[1].get(column))
    if not isinstance(value, str | int | None) or (isinstance(value, bool) and column != "remove"):
        raise UsageError(f'{where}: "{column}" must be a string or a whole number, not {brief(value)}')
    return "" if value is None else str(value).strip()


class Changes:
    """Compares the lines of one table with their rows. The other arguments are `edit`'s."""

    def __init__(
        self,
        store: Store,
        table: Path | None,
        speakers: str | None,
        text_column: str | None,
        speaker_column: str | None,
        undo: bool | None,
    ) -> None:
        self._undo = undo
        self._store, self._table, self._speakers = store, table, speakers
        self._renamed = store.speaker_names()
        self._chosen = {"text": text_column and plain(text_column), "speaker": speaker_column and plain(speaker_column)}
        if speakers is None:
            self._listed = listed_speakers(table) if table and table.parent.resolve() != store.root.resolve() else {}
        elif speakers == NO_SPEAKERS:
            self._listed = {}
        elif (path := Path(speakers).expanduser()).is_file():
            self._listed = read_speakers(path)
        else:
            raise UsageError(f"--speakers {speakers} is not a file")

    def of(self, line: Line, row: Row) -> Change:
        """`row` has its labels, `extra` and "edit"."""
        if (answer := cell(line, "remove").lower()) and answer not in _YES + _NO:
            raise UsageError(f'{line[0]}: "remove" must be true, false or empty, not {brief(answer)}')
        change = Change(remove=answer in _YES)
        for label in () if change.remove else LABEL_COLUMNS:
            values = self._values(line, row, label)
            new = {column: value for column, value in values.items() if not _is_same(label, value, row[label])}
            if len(set(new.values())) > 1:
                choices = " or ".join(f"--{label}-column {column}" for column in new)
                fix = f"make them agree, or give {choices}" if label in self._chosen else "make them agree"
                raise UsageError(f"{line[0]}: {' and '.join(new)} were changed in different ways: {fix}")
            # Once one of two cells has been taken, the other differs from the row, and must not undo it.
            checksum = zlib.crc32(ascii(sorted(values.items())).encode()) if len(new) < len(values) else 0
            if new and not (checksum and row["edit"] and row["edit"].cells.get(label) == checksum):
                value = next(iter(new.values()))
                if not self._may_set(line, row, label, value):
                    continue
                change.labels[label] = value
                change.cells |= {label: checksum} if checksum else {}
        return change

    def _may_set(self, line: Line, row: Row, label: str, value: str) -> bool:
        """A value that an edit has replaced may be wanted back, or may come from an older table."""
        if not (row["edit"] and checksum_of(value) in row["edit"].earlier.get(label, ())):
            return True
        if self._undo is None:
            raise UsageError(
                f"{line[0]}: the {label} of {one_line(row['id'])} has been edited, and this is what it was before. If "
                "the table is older than that edit, give --no-undo. To go back, give --undo. Nothing was changed."
            )
        return self._undo

    def _values(self, line: Line, row: Row, label: str) -> dict[str, str]:
        """The line's cells for one label, without those that only repeat another key of the row's source."""
        cells, chosen = line[1], self._chosen.get(label)
        columns = [chosen] if chosen else [column for column in cells if column in LABEL_COLUMNS[label]]
        columns += ["target"] if label == "text" and not columns and "messages" in cells else []
        extra = {plain(key): str(whole(value)) for key, value in json.loads(row["extra"] or "{}").items()}
        spellings = {_one_way(extra[key]) for key in LABEL_COLUMNS[label] if key in extra}
        is_export = not cells.keys().isdisjoint([*PATHS, "normalized_text"])
        values = {}
        for column in columns:
            value = cell(line, column)
            is_copied = (is_export or column not in (label, chosen)) and _one_way(value) in spellings
            if value and not (is_copied and not _is_same(label, value, row[label])):
                values[column] = self._speaker(line, row, column, value) if label == "speaker" else value
        return values

    def _speaker(self, line: Line, row: Row, column: str, value: str) -> str:
        """The corpus's name for a speaker's cell, which may hold an export's number or spelling."""
        where, cells = line
        number = str(int(value.partition(".")[0])) if _NUMBER.fullmatch(value) else None
        beside_name = "speaker_name" in cells if column == "speaker" else column == "speaker_id" and "speaker" in cells
        is_name = column == "speaker_name" or (column == "speaker" and "speaker_id" in cells and not beside_name)
        if not is_name and (listed := self._listed.get(value) or (number and self._listed.get(number))):
            value = listed
        elif number and not is_name and any(map(str.isdecimal, self._listed)):
            raise UsageError(f"{where}: the export has no speaker {value}. For a new one, write a name in its place.")
        elif number and not is_name and self._speakers is None and (beside_name or self._may_be_number(row, value)):
            raise UsageError(
                f"{where}: the speaker {one_line(value)} may be an export's number, and no list lies beside the "
                f"table. Give the export's speakers.json with --speakers, or --speakers {NO_SPEAKERS} if it is a name."
            )
        held = row["speaker"]
        if held and any(_is_same("speaker", value, each) for each in (held, portable_speaker(held))):
            return str(held)
        name = speaker_name(self._spellings.get(value, value))
        return self._renamed.get(name, name)

    def _may_be_number(self, row: Row, value: str) -> bool:
        return not _is_same("speaker", value, row["speaker"]) and self._has_numbered_export

    @cached_property
    def _has_numbered_export(self) -> bool:
        outs = (path / "table" if path.is_dir() else path for path in map(Path, self._store.exports()))
        return any(label.isdecimal() and label != name for out in outs for label, name in listed_speakers(out).items())

    @cached_property
    def _spellings(self) -> Mapping[str, str]:
        return corpus_speakers(Corpus(self._store.root, ["id"], missing="keep"))


def checksum_of(label: str) -> int:
    """It is the same for the spellings that an export may give a label."""
    return zlib.crc32(_one_way(label).encode(errors="replace"))


def _is_same(label: str, value: str, held: Any) -> bool:
    """Exports put a text on one line, and a spreadsheet takes the zeros from a name such as 007."""
    if label == "speaker" and held and _NUMBER.fullmatch(value) and _NUMBER.fullmatch(held):
        return int(value.partition(".")[0]) == int(held.partition(".")[0])
    return _one_way(value) == _one_way(held or "")


def _one_way(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", on_one_line(text)).split())
