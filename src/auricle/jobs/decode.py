"""`auricle decode`: turn a column of codes or latents back into audio files."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from auricle.audio.arrays import Floats
from auricle.audio.encoders import ENCODERS
from auricle.audio.write import spooled, unclipped_gain, write_audio
from auricle.corpus.columns import Row
from auricle.corpus.reader import Corpus, check_has_rows
from auricle.corpus.removals import hidden
from auricle.digests import text_digest
from auricle.files import PathLike
from auricle.formatting import count, format_seconds
from auricle.jobs.file_names import Stems, folded, hidden_id
from auricle.jobs.progress import OnProgress, Progress
from auricle.models import implementation_of
from auricle.models.base import Codec
from auricle.models.table import MODELS
from auricle.ownership import DECODED, claim_folder, comment_of, remove_files, require_folder
from auricle.runtime.parallel.cores import parallel_map


@dataclass(frozen=True)
class Decoded:
    """How a run of `decode` ended."""

    folder: Path
    files: int
    hours: float
    empty: int  # rows that have no value in the column
    removed: int = 0  # files of an earlier run, whose rows are gone or left out

    def __str__(self) -> str:
        empty = f"\nLeft out, having no value in that column: {count(self.empty, 'row')}" if self.empty else ""
        removed = f"\nRemoved, as their rows are gone or left out: {count(self.removed, 'file')}" * bool(self.removed)
        return f"{self.folder}: {count(self.files, 'file')}, {format_seconds(self.hours * 3600)}{empty}{removed}"


def decodable_column(corpus: Corpus, column: str | None) -> str:
    """`column`, or else the only one that can be decoded."""
    return corpus.choose_column(column, [name for name in MODELS if issubclass(implementation_of(name), Codec)])


def decode(
    corpus: Corpus,
    column: str,
    codec: Codec,
    out: PathLike,
    extension: str = "wav",
    limit: int | None = None,
    on_progress: OnProgress | None = None,
) -> Decoded:
    """Write a file for each row, named after its id and as long as its clip was. One gain keeps it from clipping."""
    check_has_rows(corpus)
    folder, stems = claim_folder(out, f"audio decoded from {column}"), Stems()
    corpus.note_export(folder, "previews")
    total = len(corpus) if limit is None else min(limit, len(corpus))
    rate, channels = codec.input_format.rate, codec.input_format.channels
    written: set[str] = set()

    def write(named: tuple[Row, str]) -> float | None:
        row, stem = named
        if row[column] is None:
            return None
        decoded = _first(round(row["duration"] * rate), codec.decode_blocks(codec.check_frames(row[column])))
        with require_folder(folder), spooled(decoded, channels, folder) as (blocks, _, peak):
            gain = unclipped_gain(peak)
            path, comment = folder / f"{stem}.{extension}", _comment(corpus, stem)
            write_audio(path, (block * gain for block in blocks), rate, channels, comment)
        written.add(folded(stem))
        return row["duration"]

    rows = ((row, stems(row["id"])) for row in islice(corpus.rows(["id", "duration", column]), total))
    files, hours = 0, 0.0
    for done, seconds in enumerate(parallel_map(write, rows, codec.calls_at_once()), 1):
        files, hours = files + (seconds is not None), hours + (seconds or 0) / 3600
        if on_progress:
            on_progress(Progress(done / total, hours))
    stale = _remove_stale(corpus, folder, written)
    corpus.finish_export(folder, "previews")
    return Decoded(folder, files, hours, total - files, stale)


def _comment(corpus: Corpus, stem: str) -> str:
    """The comment in a row's file. It tells the file from a renamed copy, and from that of another corpus."""
    return f"{DECODED} {text_digest(os.path.realpath(corpus.path), folded(stem))[:16]}"


def _remove_stale(corpus: Corpus, folder: Path, written: set[str]) -> int:
    """Remove the files that an earlier run wrote for rows that are removed, renamed or not chosen now, and count them.

    Files from before the corpus moved, or from a release that wrote no comment, are known by their rows' ids.
    """

    def stems(rows: Corpus) -> set[str]:
        name = Stems()
        return {folded(name(row_id)) for table in rows.tables(["id"]) for row_id in table["id"].to_pylist()}

    chosen = stems(corpus)
    ids = {each.id for part in corpus.parts for each in part.removals().all if each.id}
    left_out, removed = stems(corpus.unfiltered()) - chosen, ids | set(map(hidden_id, ids))

    def is_stale(path: Path) -> bool:
        stem = folded(path.relative_to(folder).with_suffix("").as_posix())
        is_withdrawn = stem not in written and (stem in left_out or hidden(stem) in removed)
        return is_withdrawn or (stem not in chosen and comment_of(path) == _comment(corpus, stem))

    return remove_files(folder, lambda path: path.suffix in ENCODERS and is_stale(path))


def _first(samples: int, blocks: Iterable[Floats]) -> Iterator[Floats]:
    for block in blocks:
        yield block[: max(samples, 0)]
        samples -= len(block)
