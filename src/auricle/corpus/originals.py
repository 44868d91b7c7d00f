"""Get back to the audio that a corpus's rows were made from."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from auricle.audio import Audio
from auricle.corpus.clips import Cut, SourceFile
from auricle.corpus.encoder import cleaned_by
from auricle.corpus.parquet import Row
from auricle.corpus.reader import Corpus
from auricle.corpus.recording import Entry, Stamp, printable
from auricle.corpus.watch import Watch
from auricle.errors import AudioError
from auricle.models.base import Model
from auricle.runtime.settings import Settings

COLUMNS = ("path", "sha256", "start", "duration", "sample_rate", "channels")  # what a row needs to have


class Originals:
    def __init__(self, corpus: Corpus, settings: Settings | None = None) -> None:
        self._corpus = corpus
        self._settings = settings
        self._files: dict[str, Entry] | None = None
        self._cleaner: Model | None = None

    def whole_file(self, row: Row) -> str | None:
        """The source's path, if that very file is the row's audio: neither cut nor cleaned.

        Raises `AudioError` if it is gone or has changed.
        """
        entry = self._entry(row)
        if self._corpus.contents.cleaner or row["start"] or row["duration"] != entry.file_seconds:
            return None
        with SourceFile(entry.path, Watch()) as source:
            _check_same(source, row, entry.stamp if entry.sha256 == row["sha256"] else None)
        return entry.path

    def audio(self, rows: Iterable[Row], cleaned: bool = True) -> Iterator[tuple[Row, Audio | AudioError]]:
        """Each row with what the models heard of it, or with why that cannot be had.

        Rows of one file that come together and in order cost one reading of it.
        """
        for _, group in groupby(rows, lambda row: (row["path"], row["sha256"])):
            source = None
            try:
                for row in group:
                    source = source or SourceFile(self._path(row), Watch(), overlaps=True)
                    try:
                        audio = self._read(source, row)
                        yield row, self._clean(audio) if cleaned else audio
                    except AudioError as error:
                        yield row, error
            finally:
                if source:
                    source.close()

    def _read(self, source: SourceFile, row: Row) -> Audio:
        entry = self._files and self._files.get(row["path"])
        _check_same(source, row, entry.stamp if entry and entry.sha256 == row["sha256"] else None)
        rate = row["sample_rate"]
        return source.clip(Cut(round(row["start"] * rate), round(row["duration"] * rate), rate, row["channels"]))

    def _clean(self, audio: Audio) -> Audio:
        if (output := self._corpus.contents.cleaner) is None:
            return audio
        self._cleaner = self._cleaner or output.load("--clean", self._settings or Settings.choose())
        return cleaned_by(self._cleaner, audio)

    def _path(self, row: Row) -> str:
        return row["path"] if "\\x" not in row["path"] else self._entry(row).path  # its name is not UTF-8

    def _entry(self, row: Row) -> Entry:
        if self._files is None:
            files: dict[str, Entry] = {}
            for entry in self._corpus.entries():
                if entry.rows and (entry.file_seconds or printable(entry.path) not in files):
                    files[printable(entry.path)] = entry
            self._files = files  # whole, as another thread may be looking
        return self._files[row["path"]]


def _check_same(source: SourceFile, row: Row, stamp: Stamp | None) -> None:
    if source.stamp is None:
        raise AudioError("source gone", "the recording is no longer where it was encoded from")
    if source.stamp != stamp and source.sha256 != row["sha256"]:
        raise AudioError("source changed", "the recording has changed since it was encoded: run encode again")
