"""`auricle.Corpus`: a corpus's rows, by index."""

import copy
import logging
import operator
import os
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import overload

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from auricle.audio import Audio
from auricle.audio.arrays import Array
from auricle.corpus import originals
from auricle.corpus.columns import Row, is_array
from auricle.corpus.moved import how_to_find
from auricle.corpus.outcome import Outcome
from auricle.corpus.parts import KEY_COLUMNS, PART, joined_outputs, open_parts, rename_shared_ids, repeated_rows
from auricle.corpus.store import ExportKind, Store
from auricle.corpus.where import matching_rows, mentioned
from auricle.errors import AudioError, AuricleError, UsageError
from auricle.files import PathLike
from auricle.formatting import count, one_line
from auricle.models.base import Model
from auricle.runtime.settings import Settings

log = logging.getLogger(__name__)


class Corpus:
    """A corpus's rows, each a dict with a NumPy array for each output. Threads and DataLoader workers may share one.

    `path` is a folder, or a list of them to read as one. `columns` names those to read, and reading fewer is faster.
    `where` is an SQL condition that rows must meet. `missing` says whether to "keep" or "drop" the rows that their
    source no longer has. It is needed if there are any.
    """

    def __init__(
        self,
        path: PathLike | Sequence[PathLike],
        columns: Sequence[str] | None = None,
        where: str | None = None,
        missing: str | None = None,
    ) -> None:
        if missing not in (None, "keep", "drop"):
            raise UsageError(f"--missing must be keep or drop, not {missing!r}")
        self.parts = open_parts(path)
        self.path = self.parts[0].path
        self.outputs, self._refusals = joined_outputs(self.parts)
        self.contents = replace(self.parts[0].contents, outputs=self.outputs)
        self.schema = pa.schema({field.name: field.type for part in self.parts for field in part.contents.schema})
        public = [name for name in self.schema.names if name in self.outputs or not name.startswith("_")]
        self._readable = {*self.schema.names, PART}
        self.columns = self._checked(public if columns is None else columns)
        self._shards = [(number, at) for number, part in enumerate(self.parts) for at in range(len(part.shards))]
        self._starts = [0, *accumulate(rows for part in self.parts for rows in part.shard_rows)]
        self._kept: Array | None = None  # the numbers of the rows that show, if not all do
        rename_shared_ids(self.parts, self._sharing_an_id(KEY_COLUMNS))
        self.where = where
        if where is not None:
            plain = pa.schema(field for field in self.schema if field.name in public and not is_array(field.type))
            self._kept = matching_rows(self.table(mentioned(where, plain.names) or ["whole"]), where, plain)
        if missing != "keep" and any(part.has_missing for part in self.parts):
            self._leave_out_missing(missing == "drop")
        if repeats := repeated_rows(self.parts, self._sharing_an_id(["id", "text", "speaker", "split"])):
            self._kept = np.delete(self._numbers(), repeats)
        self.finished = all(part.finished for part in self.parts)
        for part in self.parts:
            if not part.finished:
                log.warning("%s is unfinished, so rows or columns are lacking: %s.", part.path, part.advice)
        self._originals: originals.Originals | None = None

    def __len__(self) -> int:
        return self._starts[-1] if self._kept is None else len(self._kept)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> "Corpus": ...
    def __getitem__(self, index: int | slice) -> "Row | Corpus":
        """A row, or a view of the rows in a slice."""
        if not isinstance(index, slice):
            return self.row(index, self.columns)
        view = copy.copy(self)
        view._kept = np.arange(*index.indices(len(self))) if self._kept is None else self._kept[index]
        return view

    def __iter__(self) -> Iterator[Row]:
        return self.rows(self.columns)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_originals": None}  # its index holds hashes that are good in one process only

    def __repr__(self) -> str:
        paths = ", ".join(repr(str(part.path)) for part in self.parts)
        return f"Corpus({paths}: {len(self):,} rows, with {', '.join(self.outputs)})"

    @property
    def name(self) -> str:
        """Its folders, for a message."""
        return " + ".join(str(part.path) for part in self.parts)

    def audio(self, index: int) -> Audio:
        """The audio that a row's columns were computed from: cut from its recording, and cleaned if it was then."""
        if self._originals is None:
            self._originals = originals.Originals(self.unfiltered())
        else:
            self._originals.index_files()
        ((row, audio),) = self._originals.audio([self.row(index, originals.COLUMNS)])
        if isinstance(audio, Audio):
            return audio
        advice = f". {how_to_find(self.parts[row[PART]], row['path'])}" if audio.reason == originals.GONE else ""
        raise AudioError(audio.reason, audio.detail + advice, row["path"])

    def row(self, index: int, columns: Sequence[str]) -> Row:
        """One row, with only these columns."""
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no row {index} among {len(self)}")
        index = index % len(self) if self._kept is None else int(self._kept[index])
        shard = bisect_right(self._starts, index) - 1
        number, at = self._shards[shard]
        row = self.parts[number].shards.row(at, index - self._starts[shard], self._checked(columns))
        return self._as_joined(row, number)

    def rows(self, columns: Sequence[str]) -> Iterator[Row]:
        """Every row, in order, with only these columns."""
        columns = self._checked(columns)
        for number, at, indices in self._shown():
            yield from (
                self._as_joined(row, number) for row in self.parts[number].shards[at].rows(indices.data, columns)
            )

    def table(self, columns: Sequence[str]) -> pa.Table:
        """These columns of all rows, in memory at once. That suits all but the large outputs."""
        return pa.concat_tables([self._no_rows(columns), *self.tables(columns)])

    def tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """These columns of all rows, a shard at a time."""
        empty = self._no_rows(columns)
        for number, at, indices in self._shown():
            part = self.parts[number]
            held = part.shards[at].table([column for column in empty.column_names if column != PART])
            columns_held, rows = dict(zip(held.column_names, held.columns, strict=True)), part.shard_rows[at]
            if PART in empty.column_names:
                columns_held[PART] = pa.array(np.full(rows, number))
            if part.new_ids and "id" in columns_held:
                columns_held["id"] = pa.array([part.new_ids.get(each, each) for each in held["id"].to_pylist()])
            arrays = [columns_held[f.name] if f.name in columns_held else pa.nulls(rows, f.type) for f in empty.schema]
            table = pa.table(arrays, schema=empty.schema)
            yield table if self._kept is None else table.take(indices)

    def subset(self, indices: Sequence[int] | Array) -> "Corpus":
        """A view of only these rows, in the corpus's order."""
        view = copy.copy(self)
        chosen = np.unique(np.asarray(indices, np.int64))
        view._kept = chosen if self._kept is None else self._kept[chosen]
        return view

    def unfiltered(self) -> "Corpus":
        """A view of all rows."""
        view = copy.copy(self)
        view._kept = view.where = None
        return view

    def outcomes(self) -> Iterator[Outcome]:
        """How each segment ended, whether its rows show or not."""
        for number, at in self._shards:
            yield from self.parts[number].shards[at].outcomes().values()

    def load(
        self,
        column: str,
        checkpoint: PathLike | None = None,
        *,
        precision: str = "auto",
        device: str = "auto",
        threads: int | None = None,
        backend: str = "auto",
    ) -> Model:
        """The model that made `column`, checked to have the same weights. `checkpoint` is for weights that moved."""
        if column not in self.outputs:
            raise UsageError(f"the corpus has no output {column!r}, only {', '.join(self.outputs)}")
        self._checked([column])
        source = None if checkpoint is None else os.fspath(checkpoint)
        return self.outputs[column].load(Settings.choose(precision, device, threads, backend), source)

    def choose_column(self, column: str | None, models: Collection[str], option: str = "--from") -> str:
        """The column that the user named with `option`, or else the only one that one of `models` made."""
        able = [name for name, output in self.outputs.items() if output.model in models]
        column = column.replace("-", "_") if column else able[0] if len(able) == 1 else None
        if column not in able:
            fix = f"use {option} with one of {', '.join(able)}" if able else "encode with one of those"
            raise UsageError(f"{self.name} must give one column made by {' or '.join(models)}: {fix}")
        return column

    def check_finished(self) -> None:
        for part in self.parts:
            if not part.finished:
                raise UsageError(f"{part.path} is unfinished: {part.advice}, or give --partial to take what it has")

    def note_export(self, out: PathLike, kind: ExportKind = "exports") -> None:
        """Call before copying rows to `out`, so that `remove` can list it."""
        for part in self.parts:
            Store(part.path).note_export(out, kind)

    def finish_export(self, out: PathLike, kind: ExportKind = "exports") -> None:
        """Call after copying rows to `out`, so that a `remove` in the meantime is not undone in silence."""
        self.note_export(out, kind)  # again, as `remove` forgets the exports that it does not find
        for part in self.parts:
            if part.has_lost_rows():
                raise AuricleError(
                    f"rows were removed from {part.path} meanwhile, and {out} may hold them: run this again"
                )

    def _leave_out_missing(self, may_drop: bool) -> None:
        """A condition that names `missing` has made the choice already."""
        is_missing = self.table(["missing"])["missing"].to_numpy()
        if may_drop:
            self._kept = self.subset(np.flatnonzero(~is_missing))._kept
        elif is_missing.any() and not mentioned(re.sub(r"'[^']*'", "", self.where or ""), ["missing"]):
            example = one_line(self.row(int(is_missing.argmax()), ["id"])["id"])
            raise UsageError(
                f"{self.name} has {count(int(is_missing.sum()), 'row')} that the source no longer has, such as "
                f'{example}. Give --missing drop to leave them out, or --missing keep (in Python, missing="drop").'
            )

    def _sharing_an_id(self, columns: Sequence[str]) -> Iterator[Row]:
        """The rows whose id another row has too, each with its part and its "index"."""
        if len(self.parts) == 1 or not len(self):
            return
        codes = self.table(["id"])["id"].cast(pa.large_string()).combine_chunks().dictionary_encode().indices.to_numpy()
        indices = np.flatnonzero(np.bincount(codes)[codes] > 1)
        for index, row in zip(indices.tolist(), self.subset(indices).rows([*columns, PART]), strict=True):
            yield row | {"index": index}

    def _as_joined(self, row: Row, number: int) -> Row:
        """A stored row of that part, with what reading several as one changes."""
        if PART in row:
            row[PART] = number
        if (new_ids := self.parts[number].new_ids) and "id" in row:
            row["id"] = new_ids.get(row["id"], row["id"])
        return row

    def _numbers(self) -> Array:
        return np.arange(len(self)) if self._kept is None else self._kept

    def _shown(self) -> Iterator[tuple[int, int, Array]]:
        """The rows that show, as runs: the number of a part, a shard's position in it, and rows of that shard."""
        if self._kept is None:
            for shard, (start, stop) in zip(self._shards, pairwise(self._starts), strict=True):
                yield *shard, np.arange(stop - start)
        elif len(self._kept):
            homes = np.searchsorted(self._starts, self._kept, "right") - 1
            for start, stop in pairwise([0, *np.flatnonzero(np.diff(homes)) + 1, len(homes)]):
                yield *self._shards[homes[start]], self._kept[start:stop] - self._starts[homes[start]]

    def _no_rows(self, columns: Sequence[str]) -> pa.Table:
        fields = self.schema.append(pa.field(PART, pa.int64()))
        return pa.Table.from_batches([], pa.schema([fields.field(column) for column in self._checked(columns)]))

    def _checked(self, columns: Sequence[str]) -> tuple[str, ...]:
        columns = (columns,) if isinstance(columns, str) else tuple(columns)
        for column in columns:
            if column in self._refusals:
                raise UsageError(self._refusals[column])
            if column not in self._readable:
                raise UsageError(f"the corpus has no column {column!r}, only {', '.join(self.schema.names)}")
        return columns


def check_has_rows(corpus: Corpus) -> None:
    if not len(corpus):
        raise AuricleError(
            f"no row of {corpus.name} meets {corpus.where!r}" if corpus.where else f"{corpus.name} has no rows"
        )
