"""The folder that `auricle clean` fills, and its record of which recording became which file."""

import json
import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from auricle.audio.write import check_ours
from auricle.corpus.destination import Stems, claim_folder
from auricle.corpus.recording import Recording, Skip, printable
from auricle.corpus.sources import OUTPUT_MARK
from auricle.corpus.summary import one_line
from auricle.errors import AuricleError, UsageError
from auricle.files import sha256_of, write_text
from auricle.runtime.digest import text_digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Note:
    """That `stem`.flac is whole, and what it was made from."""

    stem: str
    real_path: str
    offset: float
    duration: float | None
    size: int
    mtime_ns: int
    sha256: str
    text: str | None = None  # a digest of the text that was written beside it

    def is_of(self, recording: Recording) -> bool:
        """Whether `recording` is the same audio, wherever it lies now."""
        stamp = recording.stamp
        if not stamp or (self.offset, self.duration, self.size) != (recording.offset, recording.duration, stamp.size):
            return False
        with suppress(OSError):
            untouched = (self.real_path, self.mtime_ns) == (recording.real_path, stamp.mtime_ns)
            return untouched or sha256_of(recording.path) == self.sha256
        return False


@dataclass(frozen=True)
class Item:
    recording: Recording
    stem: str
    before: Note | None = None


@dataclass(frozen=True)
class CleanFolder:
    root: Path

    @property
    def skips_path(self) -> Path:
        return self._own / "skipped.jsonl"

    @property
    def _own(self) -> Path:
        return self.root / ".auricle-cleaning"

    def audio_path(self, stem: str) -> Path:
        return self.root / os.fsdecode(f"{stem}.flac".encode())  # in any locale

    @contextmanager
    def claimed(self, purpose: str) -> Iterator[None]:
        """Take the folder for one run, and clear away what a killed one left half written."""
        if not self._own.exists():
            claim_folder(self.root, purpose)
            self._own.mkdir(exist_ok=True)
        lock = FileLock(self._own / "lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise AuricleError(f"another run is cleaning into {self.root}: wait for it to end") from None
        try:
            if not any(self.root.glob("[!.]*")):  # a run that wrote nothing settled nothing
                (self.root / OUTPUT_MARK).unlink(missing_ok=True)
            claim_folder(self.root, purpose)
            for left in self.root.rglob(f".{'[0-9a-f]' * 32}.partial"):
                left.unlink()
            yield
        finally:
            lock.release()

    def plan(self, recordings: Sequence[Recording], names: Iterable[str]) -> list[Item]:
        """Give each recording the stem that it had, or else a free one like its name: STEM, STEM-2 and so on."""
        notes = self._notes()
        by_place = {(note.real_path, note.offset, note.duration): note for note in notes.values()}
        known = [by_place.get(recording.place) for recording in recordings]
        taken = {_folded(note.stem) for note in known if note}
        tried: dict[str, Iterator[int]] = {}  # so that a thousand files of one name take a thousand steps

        def place(recording: Recording, name: str) -> Item:
            wanted = Stems()(printable(name)) + (f"@{recording.offset:.3f}s" if recording.offset else "")
            while True:
                number = next(tried.setdefault(wanted, count(1)))
                stem = wanted if number == 1 else f"{wanted}-{number}"
                note = notes.get(_folded(stem))
                if _folded(stem) not in taken and (note.is_of(recording) if note else self._may_write(stem)):
                    taken.add(_folded(stem))
                    return Item(recording, note.stem if note else stem, note)

        return [
            Item(recording, note.stem, note) if note else place(recording, name)
            for recording, name, note in zip(recordings, names, known, strict=True)
        ]

    def is_done(self, item: Item) -> bool:
        return bool(item.before and self.audio_path(item.stem).exists() and item.before.is_of(item.recording))

    def finish(self, item: Item, sha256: str) -> None:
        """Put the text beside audio that is whole, and note both, unless nothing has changed."""
        recording = item.recording
        assert recording.stamp
        note = Note(item.stem, *recording.place, *recording.stamp, sha256)
        note = replace(note, text=self._write_text(item))
        if note != item.before:
            with (self._own / "done.jsonl").open("ab", buffering=0) as file:  # one write: workers do not interleave
                file.write(b"\n" + json.dumps(asdict(note)).encode())  # which also ends a line that a crash cut short

    def list_skips(self, skips: Iterable[Skip]) -> None:
        lines = ({name: printable(value) for name, value in skip._asdict().items()} for skip in skips)
        write_text(self.skips_path, "".join(json.dumps(line) + "\n" for line in lines))

    def _write_text(self, item: Item) -> str | None:
        """Gives the digest of the text that auricle last wrote there. Any other text is the user's, and stays."""
        path, text = self.audio_path(item.stem).with_suffix(".txt"), item.recording.text
        ours = item.before.text if item.before else None
        content = None if text is None else text + "\n"
        wanted = _digest(content)
        held = _digest(path.read_text(encoding="utf-8", errors="surrogateescape")) if path.exists() else None
        if held not in (None, ours, wanted):
            if wanted not in (None, ours):
                log.warning("%s was not written by auricle as it is now, so it is left alone.", one_line(str(path)))
            return ours
        if content is None:
            path.unlink(missing_ok=True)
        elif held != wanted:
            write_text(path, content)
        return wanted

    def _may_write(self, stem: str) -> bool:
        try:
            check_ours(self.audio_path(stem))
        except UsageError:
            return False
        return True

    def _notes(self) -> dict[str, Note]:
        """The last note of each stem."""
        notes = {}
        with suppress(FileNotFoundError), (self._own / "done.jsonl").open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    note = Note(**json.loads(line))
                    notes[_folded(note.stem)] = note
        return notes


def _digest(text: str | None) -> str | None:
    return None if text is None else text_digest(text.splitlines())[:16]


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()
