"""`auricle edit`: give rows another text, speaker or language, or remove them, by their ids."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from auricle.corpus.columns import Row
from auricle.corpus.outcome import Edit
from auricle.corpus.parts import KEY_LENGTH
from auricle.corpus.reader import Corpus
from auricle.corpus.removals import Removals
from auricle.corpus.store import Store
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.formatting import count, one_line, printable
from auricle.jobs.curate.changes import Change, Changes, cell, checksum_of
from auricle.jobs.curate.edits_file import LABEL_COLUMNS, NAMES, Line, has_labels, read_edits
from auricle.jobs.curate.naming import rename_speakers
from auricle.jobs.curate.remove import RemoveSummary, closing_lines, curating, made_from, remove_rows
from auricle.jobs.curate.renames import is_rename, renames
from auricle.jobs.curate.rewrite import rewriting
from auricle.jobs.curate.rows import by_shard, clips_of, ensure_fingerprint, open_store, rows_by_id
from auricle.jobs.export_names import clip_stem, corpus_ids
from auricle.jobs.file_names import hidden_id
from auricle.sources.columns import plain

_COLUMNS = (*LABEL_COLUMNS, "extra")


@dataclass(frozen=True)
class EditSummary:
    """What `edit` changed, or would."""

    corpus: Path
    dry_run: bool
    edited: int  # rows
    labels: dict[str, int]  # the cells among them, by label
    unchanged: int  # rows that the table names, and that are as it says already
    removed_before: int  # lines whose row is no longer there for that reason
    removed: RemoveSummary
    exports: list[str]
    renamed: dict[str, str]  # the speakers' new names

    def __str__(self) -> str:
        cells = ", ".join(count(number, label) for label, number in self.labels.items())
        verb = "would edit" if self.dry_run else "edited"
        lines = [f"{self.corpus}: {verb} {count(self.edited, 'row')}" + (f": {cells}" if cells else "")]
        becomes = "would be" if self.dry_run else "is now"
        lines += [f"{one_line(old)} {becomes} {one_line(new)}" for old, new in self.renamed.items()]
        lines += self.removed.lines() if self.removed.ids else []
        if self.unchanged:
            lines.append(f"Already as the table has them: {count(self.unchanged, 'row')}")
        if self.removed_before:
            lines.append(f"Removed earlier: {count(self.removed_before, 'row')}")
        return printable("\n".join(lines + closing_lines(self.exports, self.dry_run)))


def edit(
    corpus: PathLike,
    edits: PathLike | Iterable[Mapping[str, Any]],
    *,
    dry_run: bool = False,
    speakers: PathLike | None = None,
    text_column: str | None = None,
    speaker_column: str | None = None,
    undo: bool | None = None,
) -> EditSummary:
    """Apply a table, or a list of dicts, with `id` and any of `text`, `speaker`, `language` and `remove`.

    A line with only `speaker` and `name` names that speaker on all of their rows.
    All of it is checked before anything is changed. `speakers` is the file in which an export lists its numbers.
    A cell with a value that an earlier edit replaced is refused, unless `undo` says whether to take it.
    """
    store, table = open_store(corpus), None
    if isinstance(edits, str | os.PathLike):
        lines = read_edits(str(table := Path(edits).expanduser()))
    else:
        lines = [_as_line(f"edits[{index}]", each) for index, each in enumerate(edits)]
    naming, lines = [*filter(is_rename, lines)], [*filterfalse(is_rename, lines)]
    _check_columns(lines, [name for name in (text_column, speaker_column) if name])
    with curating(store, dry_run):
        listed = None if speakers is None else os.fspath(speakers)
        changes = Changes(store, table, listed, text_column, speaker_column, undo)
        renamed = renames(store, naming)
        found, wanted = _find_rows(store, lines), dict[str, Change]()
        for line, row in found:
            _merge(wanted.setdefault(row["id"], Change()), changes.of(line, row), line, row)
        rows = {row["id"]: row for _, row in found}
        edited = [rows[name] for name, change in wanted.items() if change.labels and not change.remove]
        going = [rows[name] for name, change in wanted.items() if change.remove]
        for number, own in () if dry_run else by_shard(edited).items():
            _write(store, number, own, wanted)
        removed = remove_rows(store, going, dry_run)
        if renamed and not dry_run:
            rename_speakers(store, renamed, dict(renamed.items() & store.speaker_names().items()))
    labels = Counter(label for row in edited for label in wanted[row["id"]].labels)
    counts = len(rows) - len(edited) - len(going), len(lines) - len(found)
    exports = made_from(store) if edited or renamed else removed.exports
    return EditSummary(store.root, dry_run, len(edited), dict(labels), *counts, removed, exports, renamed)


def _as_line(where: str, given: object) -> Line:
    if not isinstance(given, Mapping):
        raise UsageError(f'{where} must be a dict such as {{"id": "a.wav", "text": "Hello."}}')
    # pandas has NaN for an empty cell.
    cells = {
        plain(str(key)): value for key, value in given.items() if not (isinstance(value, float) and value != value)
    }
    try:
        "".join(value for value in cells.values() if isinstance(value, str)).encode()
    except UnicodeError:
        raise UsageError(f"{where} has half a surrogate pair, which is no text") from None
    return where, cells


def _check_columns(lines: list[Line], chosen: list[str]) -> None:
    names = dict.fromkeys(name for _, cells in lines for name in cells)
    if lines and (lacking := [name for name in chosen if plain(name) not in names]):
        raise UsageError(f"the edits have no column {lacking[0]!r}, only {', '.join(names)}")
    if lines and not (chosen or has_labels(names)):
        raise UsageError(f"the edits have none of the columns text, speaker, language and remove: {', '.join(names)}")


def _find_rows(store: Store, lines: list[Line]) -> list[tuple[Line, Row]]:
    """Each line with its row, but for those whose row has been removed. Any other unknown id is refused."""
    names = [next((cell(line, column) for column in NAMES if column in line[1]), "") for line in lines]
    if "" in names:
        raise UsageError(f"{lines[names.index('')][0]} has no id. Nothing was changed.")
    rows = rows_by_id(store, set(names), _COLUMNS)
    if unknown := set(names) - rows.keys():
        ids = corpus_ids(Corpus(store.root, ["id"], missing="keep"), unknown)
        found = rows_by_id(store, set(ids.values()), _COLUMNS)
        rows |= {name: found[own] for name, own in ids.items() if own in found}
    pairs = list(zip(lines, names, strict=True))
    if others := [(line, name) for line, name in pairs if name not in rows]:
        gone = {name for each in Removals(store).all for name in (each.id, each.key) if name}
        if wrong := [(line, name) for line, name in others if gone.isdisjoint(_spellings(name))]:
            (where, _), name = wrong[0]
            more = f", nor those of {count(len(wrong) - 1, 'more line')}" if len(wrong) > 1 else ""
            raise UsageError(f"{where}: the corpus has no row with the id {one_line(name)}{more}. Nothing was changed.")
    return [(line, rows[name]) for line, name in pairs if name in rows]


def _spellings(name: str) -> list[str]:
    """How the list of removals may know a row that a table calls `name`."""
    return [name, hidden_id(name), stem := clip_stem(name), stem[-KEY_LENGTH:]]


def _merge(held: Change, new: Change, line: Line, row: Row) -> None:
    for label, value in new.labels.items():
        if held.labels.setdefault(label, value) != value:
            raise UsageError(f"{line[0]} gives {one_line(row['id'])} another {label} than an earlier line: remove one")
    held.cells, held.remove = held.cells | new.cells, held.remove or new.remove


def _write(store: Store, number: int, rows: list[Row], wanted: Mapping[str, Change]) -> None:
    with rewriting(store, number) as results:
        for row, result, clip in clips_of(rows, results):
            outcome, change = result.outcome, wanted[row["id"]]
            edits = {(each.start, each.duration): each for each in outcome.edits}
            held = edits.get(clip.span, Edit(*clip.span))
            cells = {label: value for label, value in held.cells.items() if label not in change.labels} | change.cells
            replaced = {label: checksum_of(row[label]) for label in change.labels if row[label]}
            earlier = {label: sorted({*held.earlier.get(label, ()), value}) for label, value in replaced.items()}
            edits[clip.span] = replace(held, **change.labels, cells=cells, earlier=held.earlier | earlier)
            outcome.edits = tuple(edits.values())
            ensure_fingerprint(outcome)
