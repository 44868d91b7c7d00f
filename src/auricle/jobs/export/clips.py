"""Write the audio of an export's rows, on all cores, and only where an earlier run has not."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import lru_cache
from itertools import chain, groupby
from queue import SimpleQueue

import pyarrow as pa

from auricle.audio.write import lossless_suffix
from auricle.corpus import originals
from auricle.corpus.columns import Row
from auricle.corpus.parts import PART
from auricle.corpus.reader import Corpus
from auricle.digests import text_digest
from auricle.errors import AudioError
from auricle.jobs.export.base import ExportOptions
from auricle.jobs.export.owned import OwnedFolder
from auricle.jobs.export.render import ClipFormat, Order, Rendered, render
from auricle.models.windows import batches
from auricle.runtime.parallel.cores import parallel_map
from auricle.runtime.parallel.process import SubprocessProxy

COLUMNS = ("id", "speaker", *originals.COLUMNS)  # that a row must have

_PIECE_SECONDS = 120  # of audio in one piece of work
_PIECE_ROWS = 64
_PROCESS_SECONDS = 1200  # of audio in all, from which worker processes repay their start
_SEEKABLE = (".wav", ".flac")  # a piece of any other recording would have to decode all that comes before it

_lossless_suffix = lru_cache(lossless_suffix)


class Clips(ExitStack):
    """Makes clips for `folder`. With no `rate` each keeps its own, and with no `suffix` it is FLAC where that can be.

    Leave it before the folder, so that no work is still going on there.
    """

    def __init__(
        self,
        corpus: Corpus,
        options: ExportOptions,
        folder: OwnedFolder,
        rate: int | None,
        mono: bool = True,
        suffix: str | None = ".wav",
    ) -> None:
        super().__init__()
        settings = options.settings()
        self.originals = originals.Originals(corpus, settings)
        self._folder, self._threads = folder, settings.threads
        self._rate, self._mono, self._suffix = rate, mono, suffix
        steps = [part.contents.denoise for part in corpus.parts]
        self._cleanings = [step and step.fingerprint for step in steps]
        # Threads decode lossy formats one at a time, so a large job has processes. A denoiser is shared by threads.
        is_large = not any(steps) and total_seconds(corpus) >= _PROCESS_SECONDS
        self._workers: SimpleQueue[SubprocessProxy | None] = SimpleQueue()
        for number in range(self._threads):
            self._workers.put(worker := SubprocessProxy() if is_large and number else None)
            if worker:
                self.callback(worker.stop)

    def format_of(self, row: Row) -> ClipFormat:
        rate = self._rate or self.originals.rate_of(row)
        mono = self._mono or row["channels"] == 1 or row["channel"] is not None
        return ClipFormat(rate, mono, self._suffix or _lossless_suffix(rate, 1 if mono else row["channels"]))

    def recipe(self, row: Row) -> str:
        span = row["sha256"], row["start"], row["duration"], row["channel"]
        return text_digest(span, self._cleanings[row[PART]], *self.format_of(row))[:20]

    def located(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows, each with an "error" if its recording is gone or has changed."""
        return self._in_pieces(self._locate, rows)

    def rendered(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows, each with an "error" or with its audio "rendered" to a temporary file."""
        return self._in_pieces(lambda piece: self._render(self._locate(piece)), rows)

    def written(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows, in order. Each that has a "clip", a name in the folder, then has that file or else an "error"."""

        def work(piece: list[Row]) -> list[Row]:
            named = self._locate([row for row in piece if "clip" in row])
            found = (row for row in named if "error" not in row)
            self._render([row for row in found if not self._folder.holds(row["clip"], self.recipe(row))])
            return piece

        rows = iter(rows)
        for first in rows:  # many manifests need no clip at all, and so no batches or threads
            if "clip" in first:
                break
            yield first
        else:
            return
        for row in self._in_pieces(work, chain([first], rows), lambda row: "clip" in row):
            if rendered := row.get("rendered"):
                self._folder.commit(rendered.temporary, row["clip"], self.recipe(row), rendered.checksum)
            yield row

    def _in_pieces(
        self,
        work: Callable[[list[Row]], list[Row]],
        rows: Iterable[Row],
        is_read: Callable[[Row], bool] = lambda row: True,
    ) -> Iterator[Row]:
        """`work` on runs of rows, side by side. A recording's rows stay together, so that it is decoded once."""

        def size(row: Row) -> float:
            return max(row["duration"] / _PIECE_SECONDS * is_read(row), 1 / _PIECE_ROWS)

        runs = chain.from_iterable(
            batches(own, size, 2 if path.lower().endswith(_SEEKABLE) else math.inf)
            for path, own in groupby(rows, lambda row: row["path"])
        )
        pieces = (list(chain(*each)) for each in batches(runs, lambda run: sum(map(size, run)), 1))
        results = (piece for piece in parallel_map(work, pieces, self._threads))
        return chain.from_iterable(self.enter_context(closing(results)))

    def _locate(self, rows: list[Row]) -> list[Row]:
        for _, group in groupby(rows, lambda row: (row["path"], row["sha256"])):
            own, found = list(group), Row()
            try:
                found["source"] = self.originals.locate(own[0])
            except AudioError as error:
                found["error"] = error
            for row in own:
                row |= found
        return rows

    def _render(self, rows: list[Row]) -> list[Row]:
        if not (due := [row for row in rows if "error" not in row]):
            return rows
        spans = [(row["start"], row["duration"], row["sample_rate"], row["channel"]) for row in due]
        orders = [
            Order(row["source"][0], row["source"][1], span, self.format_of(row))
            for row, span in zip(due, spans, strict=True)
        ]
        worker = self._workers.get()
        try:
            if worker:
                worker.submit(f"{render.__module__}:render", orders, self._folder.path)
                results = worker.result()
            else:
                results = render(orders, self._folder.path, lambda at, audio: self.originals.cleaned(due[at], audio))
        finally:
            self._workers.put(worker)
        for row, result in zip(due, results, strict=True):
            row["rendered" if isinstance(result, Rendered) else "error"] = result
        return rows


def total_seconds(corpus: Corpus) -> float:
    return sum(sum(table["duration"].to_pylist()) for table in corpus.tables(["duration"]))


def shared_rate(corpus: Corpus, options: ExportOptions, otherwise: int) -> int:
    """`--sample-rate`, or else the rate that the audio of all splits has, or `otherwise` if it has several."""
    if options.sample_rate:
        return options.sample_rate
    rows = options.all_rows or corpus
    recordings, keys = originals.Originals(rows, options.settings()), [PART, "sample_rate"]
    kinds = {each for table in rows.tables(keys) for each in _distinct(table)}
    rates = {recordings.rate_of(dict(zip(keys, each, strict=True))) for each in kinds}
    return rates.pop() if len(rates) == 1 else otherwise


def _distinct(table: pa.Table) -> set[tuple[int, ...]]:
    return set(zip(*table.to_pydict().values(), strict=True))
