"""One shard's Parquet file: its rows, and in its footer the outcome of each segment."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from auricle.corpus import format1
from auricle.corpus.columns import CLIP_COLUMNS, ColumnType, Row, from_arrow, is_array
from auricle.corpus.contents import FORMAT, Contents
from auricle.corpus.outcome import Outcome, pack_outcomes, unpack_outcomes
from auricle.errors import AuricleError
from auricle.models.windows import batches

_ROW_GROUP_BYTES = 1 << 19  # as returned: a random read decodes one whole group
_CHUNK_BYTES = 900  # that a parsed footer takes for each column of each row group
_OUTCOMES_KEY, _FORMAT_KEY = b"auricle.recordings", b"auricle.format"
_MISSING_KEY = b"auricle.missing"  # the number of such rows
_WITHOUT_ROWS_KEY = b"auricle.without_rows"  # the number of outcomes that have none
_UNGROUPED_KEY = b"auricle.ungrouped"  # is there if some voice has no label yet


class DamagedShard(AuricleError):
    """A shard's footer, or one of its pages, cannot be read."""


def write_shard(path: Path, contents: Contents, rows: Iterable[Row], outcomes: Mapping[int, Outcome]) -> None:
    """Write a shard. With no rows it has no row group, which is the only empty shard that `datasets` accepts."""
    schema, types = contents.schema, {column: ColumnType(kind) for column, kind in CLIP_COLUMNS.items()}
    types |= contents.types
    coded = [column for column, kind in types.items() if kind.dictionary_coded]
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file,
            schema,
            compression=dict.fromkeys(CLIP_COLUMNS, "snappy"),
            use_dictionary=[column + ".list.element" * depth for column in coded for depth in (1, 2)],
            write_statistics=["duration"],
            write_page_checksum=True,
            write_batch_size=1 << 15,
        ) as writer,
    ):
        for group in batches(rows, _row_bytes, _ROW_GROUP_BYTES):
            columns = [kind.to_arrow([row[column] for row in group]) for column, kind in types.items()]
            writer.write_batch(pa.record_batch(columns, schema=schema))
        missing = sum(outcome.rows for outcome in outcomes.values() if outcome.missing)
        footer = {_OUTCOMES_KEY: pack_outcomes(outcomes), _FORMAT_KEY: str(FORMAT), _MISSING_KEY: str(missing)}
        footer[_WITHOUT_ROWS_KEY] = str(sum(not outcome.rows for outcome in outcomes.values()))
        footer |= {_UNGROUPED_KEY: "1"} if any(outcome.is_ungrouped for outcome in outcomes.values()) else {}
        writer.add_key_value_metadata(footer)


def _row_bytes(row: Row) -> int:
    arrays = sum(each.size * (8 if each.dtype.kind == "i" else 4) for each in row.values() if type(each) is np.ndarray)
    return arrays + sum(len(value) for value in row.values() if isinstance(value, str))


class Footer:
    """A shard's parsed Parquet metadata."""

    def __init__(self, file: pq.ParquetFile) -> None:
        self.metadata = metadata = file.metadata
        keys = metadata.metadata or {}
        self.is_format_1, self.missing_rows = _FORMAT_KEY not in keys, int(keys.get(_MISSING_KEY, 0))
        self.is_ungrouped = _UNGROUPED_KEY in keys
        self.all_have_rows = keys.get(_WITHOUT_ROWS_KEY) == b"0"  # of its outcomes; False if the footer does not say
        self.stored_columns: list[str] = file.schema_arrow.names
        self.columns = [format1.column_name(name) if self.is_format_1 else name for name in self.stored_columns]
        self.group_starts = [0, *accumulate(metadata.row_group(n).num_rows for n in range(metadata.num_row_groups))]
        self.memory = metadata.serialized_size + _CHUNK_BYTES * metadata.num_row_groups * metadata.num_columns

    def is_complete(self, columns: set[str]) -> bool:
        """Whether the shard has these columns, and a label for each voice."""
        return columns <= set(self.columns) and not self.is_ungrouped


class ShardFile:
    """An open shard. It goes on giving the same rows even if a job replaces the file.

    `on_damage` is called when a page turns out to be damaged, and says whether the next run will know of it.
    `footer` is that of an earlier opening of the same file.
    """

    def __init__(self, path: Path, on_damage: Callable[[], bool] = lambda: False, footer: Footer | None = None) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._last_group: tuple[object, pa.Table] = (None, None)
        self._on_damage: Callable[[], bool] = lambda: True  # every run reads the footer
        with self._reading():
            options = {"metadata": footer and footer.metadata, "page_checksum_verification": True, "pre_buffer": False}
            self._file = pq.ParquetFile(pa.OSFile(bytes(path)), **options)
            self.footer = footer or Footer(self._file)
        self.columns, self._group_starts = self.footer.columns, self.footer.group_starts
        self._on_damage = on_damage

    def __len__(self) -> int:
        return self._file.metadata.num_rows

    @property
    def packed_outcomes(self) -> bytes:
        if (packed := (self._file.metadata.metadata or {}).get(_OUTCOMES_KEY)) is None:
            raise AuricleError(f"{self.path} was not written by auricle: move it out of the corpus")
        return packed

    def outcomes(self) -> dict[int, Outcome]:
        """The outcomes by their slot in the shard, which is also the order of the rows."""
        with self._reading():
            return unpack_outcomes(self.packed_outcomes)

    def has_columns_of(self, contents: Contents) -> bool:
        return set(self.columns).issuperset([*CLIP_COLUMNS, *contents.types])

    def table(self, columns: Sequence[str]) -> pa.Table:
        """Those of `columns` that this shard has."""
        return self._read(self._file.read, columns)

    def row(self, index: int, columns: Sequence[str]) -> Row:
        """One row, in which a column that this shard does not have yet is None."""
        group = bisect_right(self._group_starts, index) - 1
        last = self._last_group
        if last[0] != (group, columns):
            self._last_group = last = (group, columns), self._group(group, columns)
        table, index = last[1], index - self._group_starts[group]
        values = zip(table.column_names, table.columns, strict=True)
        return dict.fromkeys(columns) | {name: from_arrow(column[index]) for name, column in values}

    def rows(self, indices: Iterable[int], columns: Sequence[str]) -> Iterator[Row]:
        """As `row` for each, and faster where they come in order."""
        for group, own in groupby(indices, lambda index: bisect_right(self._group_starts, index) - 1):
            table, start = self._group(group, columns), self._group_starts[group]
            arrays = {name: table[name] for name in table.column_names if is_array(table[name].type)}
            plain = {name: table[name].to_pylist() for name in table.column_names if name not in arrays}
            for index in own:
                row = dict.fromkeys(columns) | {name: values[index - start] for name, values in plain.items()}
                yield row | {name: from_arrow(column[index - start]) for name, column in arrays.items()}

    def damaged_rows(self) -> set[int]:
        """The rows in damaged row groups. This reads every page."""
        rows: set[int] = set()
        for group, span in enumerate(pairwise(self._group_starts)):
            try:
                self._group(group, self.columns)
            except DamagedShard:
                rows.update(range(*span))
        return rows

    def close(self) -> None:
        self._file.close(force=True)

    def release(self) -> None:
        """Forget the row group that was read last."""
        self._last_group = (None, None)

    def _group(self, group: int, columns: Sequence[str]) -> pa.Table:
        return self._read(partial(self._file.read_row_group, group), columns)

    def _read(self, read: Callable[..., pa.Table], columns: Sequence[str]) -> pa.Table:
        with self._lock, self._reading():
            if self.footer.is_format_1:
                return format1.read_columns(partial(read, use_threads=False), self.footer.stored_columns, columns)
            return read([column for column in columns if column in self.columns], use_threads=False)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None):  # the disk's fault, not the file's
                raise
            cause = str(error).partition("\n")[0]
            remedy = "To mend it," if self._on_damage() else "Remove it, and"
            raise DamagedShard(f"{self.path} is damaged ({cause}). {remedy} encode its sources again.") from None
