"""A folder with one file for each segment, and the locks that let the shares of one job fill it together."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import msgspec
from filelock import FileLock, Timeout

from auricle.corpus import format1
from auricle.corpus.outcome import Outcome
from auricle.digests import text_digest
from auricle.errors import AuricleError
from auricle.files import sweep, write_text
from auricle.jobs.per_file.notes import Note, write_note
from auricle.jobs.summary import skip_line
from auricle.ownership import OUTPUT_MARK, claim_folder, require_folder
from auricle.sources.options import BEFORE_LAYOUTS, Reading
from auricle.sources.segment import Segment, Skip, source_checksum
from auricle.sources.source_file import hash_of

_READINGS = "sources.json"


class Item(NamedTuple):
    """A segment, the name of its result, and what an earlier run noted of it."""

    segment: Segment
    stem: str
    before: Note | None = None


@dataclass(frozen=True)
class OutputFolder(ABC):
    """The results, each named STEM.`extension`, and a hidden folder that says what they were made from."""

    root: Path
    extension: str
    activity: ClassVar[str]  # such as "cleaning"

    @property
    def private(self) -> Path:
        """The notes, the skips and the locks."""
        return self.root / f".auricle-{self.activity}"

    @property
    def skips_path(self) -> Path:
        return self.private / "skipped.jsonl"

    def result_path(self, stem: str) -> Path:
        return Path(self._path(stem, self.extension))

    @contextmanager
    def claimed(self, purpose: str, job: str = "", shard: tuple[int, int] = (0, 1)) -> Iterator[None]:
        """Take one share of the folder. The last run to leave clears away what killed ones left half written.

        Only shares of the same `job`, a digest of the recordings, work side by side: they alone agree on every name.
        """
        if not self.private.exists():
            claim_folder(self.root, purpose)
        (self.private / "runs").mkdir(parents=True, exist_ok=True)
        share, kind = str(shard[0]), f"{shard[1]}-{job}"
        own = FileLock(self.private / "runs" / f"{share}-{kind}")
        with self._lock():
            others = [name.partition("-") for name in self._live_runs()]
            if any(theirs == share or their_kind != kind for theirs, _, their_kind in others):
                raise AuricleError(
                    f"another run is {self.activity} into {self.root}: wait for it to end. "
                    "Runs work side by side only on the same recordings, each with its own i of --shard i/N."
                )
            if not others and not any(self.root.glob("[!.]*")):  # a run that wrote nothing settled nothing
                write_text(self.root / OUTPUT_MARK, purpose + "\n")
            claim_folder(self.root, purpose)
            own.acquire()
        try:
            with require_folder(self.root):
                yield
                with self._lock():
                    own.release()
                    if not self._live_runs():
                        for folder, _, _ in os.walk(self.root):
                            sweep(Path(folder), exclusive=True)
        finally:
            own.release()

    def readings(self) -> dict[str, Reading]:
        """How each source was read. A damaged record only means that layouts are recognised anew."""
        try:
            return msgspec.convert(json.loads((self.private / _READINGS).read_bytes()), dict[str, Reading])
        except FileNotFoundError:
            return dict(BEFORE_LAYOUTS) if any(self.private.glob("done*.jsonl")) else {}
        except (OSError, ValueError, msgspec.ValidationError):
            return {}

    def remember(self, readings: dict[str, Reading]) -> None:
        with self._lock():
            if (wanted := (held := self.readings()) | readings) != held:
                write_text(self.private / _READINGS, json.dumps(msgspec.to_builtins(wanted)))

    @abstractmethod
    def may_write(self, stem: str) -> bool:
        """Whether a new result may take this name."""

    @abstractmethod
    def finish(self, item: Item, sha256: str) -> None:
        """Bring the note of a result that is whole up to date, and whatever else goes with it."""

    def remove(self, note: Note) -> None:  # noqa: B027
        """Remove a result whose text the source now gives to other audio. Only some results have that text."""

    def withdraw(self, notes: Iterable[Note]) -> None:  # noqa: B027
        """Deal with the results of rows and recordings that their source no longer has. By default they stay."""

    def has_result(self, item: Item) -> bool:
        """Whether there is a result of the segment's present audio."""
        recording, note = item.segment.recording, item.before
        if not (note and recording.stat and self._exists(item.stem, self.extension)):
            return False
        held = note.outcome.recording
        untouched = (held.real_path, held.stat) == (recording.real_path, recording.stat)
        return untouched or (
            hash_of(recording.path) == held.sha256 and not format1.was_misread(recording.path, held.stat)
        )

    def is_untouched(self, item: Item) -> bool:
        """Whether `finish` would change nothing. This opens no text, as a million would take most of a plan's time."""
        segment, note = item.segment, item.before
        assert note
        held = note.outcome.segment.span, note.outcome.recording.stat, note.outcome.labels_checksum
        return held == (segment.span, segment.recording.stat, segment.labels_checksum)

    def note(
        self, item: Item, sha256: str, text_digest: str | None, flac_bytes: int = 0, is_whole: bool = True
    ) -> None:
        """Record what a result was made from. Unless `is_whole`, the next run calls `finish` again."""
        segment, outcome = item.segment, Outcome.planned(item.segment)
        outcome.recording.stat, outcome.recording.sha256 = segment.recording.stat, sha256
        outcome.source, outcome.labels_checksum = source_checksum(segment.source), segment.labels_checksum * is_whole
        version = item.before.version + 1 if item.before else 1
        write_note(self.private, Note(item.stem, outcome, text_digest, flac_bytes, version))

    def list_skips(self, skips: Iterable[Skip], of_other_shares: Callable[[set[str]], set[str]]) -> None:
        """Update the list of skips. `of_other_shares` picks the listed ones that this run has not tried."""
        with self._lock():
            listed = {}
            with suppress(FileNotFoundError), self.skips_path.open(encoding="ascii", errors="replace") as file:
                for line in file:
                    with suppress(ValueError, TypeError, AttributeError):
                        skip = Skip(**json.loads(line))
                        listed[skip_line(skip)] = skip.where
            kept = of_other_shares(set(listed.values()))
            lines = [line for line, where in listed.items() if where in kept]
            write_text(self.skips_path, "".join(sorted({*lines, *map(skip_line, skips)})))

    def _path(self, stem: str, extension: str) -> str:
        return f"{self.root}/{stem if stem.isascii() else os.fsdecode(stem.encode())}.{extension}"  # in any locale

    def _exists(self, stem: str, extension: str) -> bool:
        return os.access(self._path(stem, extension), os.F_OK)

    def _lock(self) -> FileLock:
        return FileLock(self.private / "lock")

    def _live_runs(self) -> list[str]:
        """The names of the runs that are under way. Call with the folder's lock held."""
        live = []
        for path in (self.private / "runs").glob("[!.]*"):
            try:
                FileLock(path).acquire(blocking=False).lock.release()
                path.unlink(missing_ok=True)
            except Timeout:
                live.append(path.name)
        return live


def digest_of(text: str | None) -> str | None:
    """A digest that does not depend on how the lines end."""
    return None if text is None else text_digest(text.splitlines())[:16]


def digest_of_file(path: Path) -> str | None:
    """The `digest_of` a file's text, or None if there is no such file."""
    return digest_of(path.read_text(encoding="utf-8", errors="surrogateescape")) if path.exists() else None
