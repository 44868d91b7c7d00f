"""Get back to the audio that a corpus's rows were made from."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, groupby
from typing import TYPE_CHECKING

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Array
from auricle.audio.containers import outer_file
from auricle.audio.read import was_misread
from auricle.corpus.columns import Row
from auricle.corpus.format1 import has_wrong_times
from auricle.corpus.outcome import Outcome
from auricle.corpus.parts import PART
from auricle.errors import AudioError
from auricle.formatting import printable
from auricle.models.base import Model
from auricle.runtime.settings import Settings
from auricle.sources.packed import KeyIndex
from auricle.sources.segment import Stat
from auricle.sources.source_file import SourceFile
from auricle.steps.denoise import denoise

if TYPE_CHECKING:
    from auricle.corpus.reader import Corpus

COLUMNS = ("path", "sha256", "start", "duration", "sample_rate", "channels", "channel", PART)  # that a row must have
GONE = "source gone"
MISREAD = "misread"  # the reason for a row of format 1 that does not hold its recording's sound
_FILE = np.dtype([("key", np.int64), *((name, np.int64) for name in Stat._fields), ("seconds", np.float64)])


class Originals:
    """The recordings behind a corpus's rows, checked to be unchanged."""

    def __init__(self, corpus: "Corpus", settings: Settings | None = None) -> None:
        self._corpus = corpus
        self._settings = settings
        self._odd_paths: dict[str, str] = {}  # those that are not UTF-8, by their spelling in the rows

    def whole_file(self, row: Row) -> str | None:
        """The source's path, if that very file is the row's audio: not cut, cleaned or in a container.

        Raises `AudioError` if it is gone or has changed.
        """
        if self.is_cleaned(row) or row["start"] or (row["channel"] is not None and row["channels"] > 1):
            return None
        path, stat, seconds = self._as_encoded(row)
        return _located(path, row, stat)[0] if row["duration"] == seconds and outer_file(path) == path else None

    def locate(self, row: Row) -> tuple[str, Stat | None]:
        """The path of a row's recording, and its size and times now. Raises `AudioError` if it is gone or changed."""
        path, stat, _ = self._as_encoded(row)
        return _located(path, row, stat)

    def index_files(self) -> None:
        """Prepare for many reads, which then know an untouched recording without hashing it."""
        _ = self._files

    def is_cleaned(self, row: Row) -> bool:
        return self._corpus.parts[row[PART]].contents.denoise is not None

    def rate_of(self, row: Row) -> int:
        """The sample rate of a row's audio. A denoiser has its own."""
        return self._denoisers[row[PART]].input_format.rate if self.is_cleaned(row) else row["sample_rate"]

    def cleaned(self, row: Row, audio: Audio) -> Audio:
        """A row's span of its recording, as its models were given it."""
        return denoise(self._denoisers[row[PART]], audio) if self.is_cleaned(row) else audio

    def audio(self, rows: Iterable[Row], cleaned: bool = True) -> Iterator[tuple[Row, Audio | AudioError]]:
        """Each row with the audio that its models were given, or with why that cannot be had.

        Rows of one file that come together and in order cost one reading of it.
        """
        for _, group in groupby(rows, lambda row: (row["path"], row["sha256"])):
            first = next(group)
            needs_index = "_files" in vars(self) or "\\x" in first["path"]  # for a few rows, hashing is quicker
            needs_index = needs_index or was_misread(first["path"])
            path, stat, _ = self._as_encoded(first) if needs_index else (first["path"], None, 0)
            is_misread = has_wrong_times(path, stat)
            with SourceFile(path, overlaps=True) as file:
                for row in chain([first], group):
                    try:
                        _check_same(file, row, stat, is_misread)
                        audio = file.clip(row["start"], row["duration"], row["sample_rate"], row["channel"])
                        yield row, self.cleaned(row, audio) if cleaned else audio
                    except AudioError as error:
                        yield row, error

    def _as_encoded(self, row: Row) -> tuple[str, Stat, float]:
        """A row's file: its path, how it was when it had the row's hash, and its length.

        The length is 0 if it is unknown, or if other programs would read another.
        """
        files, index = self._files
        path: str = row["path"]
        found = [files.item(at) for at in index.find(hash((path, row["sha256"])))]
        return self._odd_paths.get(path, path), Stat(*found[0][1:-1]), max(each[-1] for each in found)

    @cached_property
    def _files(self) -> tuple[Array, KeyIndex]:
        def describe(outcome: Outcome) -> tuple[object, ...]:
            recording = outcome.recording
            if (spelled := printable(recording.path)) != recording.path:
                self._odd_paths[spelled] = recording.path
            stat = (recording.stat or Stat(0, 0)).as_int64()
            seconds = 0.0 if outcome.is_irregular else outcome.file_seconds or 0.0
            return hash((spelled, recording.sha256)), *stat, seconds

        files = np.fromiter((describe(outcome) for outcome in self._corpus.outcomes() if outcome.rows), _FILE)
        return files, KeyIndex(map(int, files["key"]))

    @cached_property
    def _denoisers(self) -> dict[int, Model]:
        """By part."""
        steps = (part.contents.denoise for part in self._corpus.parts)
        return {number: step.load(self._settings or Settings.choose()) for number, step in enumerate(steps) if step}


def _located(path: str, row: Row, stat: Stat) -> tuple[str, Stat | None]:
    with SourceFile(path) as file:
        _check_same(file, row, stat, has_wrong_times(path, stat))
        return path, file.stat


def _check_same(file: SourceFile, row: Row, stat: Stat | None, is_misread: bool) -> None:
    if file.stat is None:
        raise AudioError(GONE, "the recording is no longer where it was encoded from")
    if not file.stat.matches(stat) and file.sha256 != row["sha256"]:
        raise AudioError("source changed", "the recording has changed since it was encoded: run encode again")
    if is_misread:
        raise AudioError(MISREAD, "an earlier release misread the recording: run encode again")
