"""What a job is given (`Recording`), and what it remembers of each one (`Entry`)."""

import os
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from auricle.files import read_text, sha256_of

MAX_TEXT_CHARACTERS = 16 << 20
DURATION_SLACK = 0.1  # seconds by which a manifest's rounded or estimated duration may miss the file's end

ROWS_KEPT = " (its rows stay as they were)"  # ends the detail of a skip whose recording was encoded before

Place = tuple[str, float, float | None]  # real path, offset, duration


class Skip(NamedTuple):
    where: str  # a file, or a manifest and line
    reason: str  # one of a few, to count by
    detail: str

    def __str__(self) -> str:
        return f"{self.where}: {self.reason}: {self.detail}"


class Stamp(NamedTuple):
    size: int
    mtime_ns: int

    @classmethod
    def of(cls, path: str) -> "Stamp | None":
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return cls(status.st_size, status.st_mtime_ns)


@dataclass(slots=True)
class Recording:
    """A file, or the span of one that a manifest row names."""

    id: str  # without the "@START_SAMPLE" of a part
    path: str  # absolute
    real_path: str  # with links followed
    stamp: Stamp | None  # None if the file is not there
    source: str  # the SOURCE that named it
    own_id: bool = False  # the manifest gave the id
    offset: float = 0.0  # seconds
    duration: float | None = None
    text: str | None = None
    speaker: str | None = None
    extra: str | None = None  # JSON
    line: int | None = None  # in the manifest
    fault: tuple[str, str] | None = None  # a reason and detail for skipping it, known before it is opened
    caption: str | None = None  # the file that holds its text, which `read_caption` fills in
    caption_stamp: tuple[int, int, int] | None = None  # its size and times
    # If several sources name it: checksums of those that give its text, speaker and extra, and then of all
    givers: tuple[int, ...] | None = None

    def plain(self) -> tuple[Any, ...]:
        names = self.id, self.path, self.real_path, self.stamp and tuple(self.stamp), self.source, self.own_id
        labels = self.text, self.speaker, self.extra
        rest = self.line, self.fault, self.caption, self.caption_stamp, self.givers
        return *names, self.offset, self.duration, *labels, *rest

    @classmethod
    def from_plain(cls, values: Sequence[Any]) -> Self:
        recording = cls(*values)
        recording.stamp = recording.stamp and Stamp._make(recording.stamp)
        return recording

    @property
    def place(self) -> Place:
        return self.real_path, self.offset, self.duration

    @property
    def size(self) -> int:
        """Of the whole file, in bytes."""
        return self.stamp.size if self.stamp else 0

    @property
    def labels(self) -> int:
        """A checksum of all that can be changed in a row without encoding it again.

        A caption counts by its size and times, as opening a million of them would take most of a plan's time.
        """
        data = ascii((self.id, self.path, self.caption_stamp or self.text, self.speaker, self.extra)).encode()
        return zlib.crc32(data) << 32 | zlib.adler32(data)

    @property
    def where(self) -> str:
        return f"{self.path} ({self.source}:{self.line})" if self.line else self.path

    def read_caption(self) -> Self:
        """Fill in `text`, or else `fault`."""
        if self.caption is None:
            return self
        try:
            text = read_text(self.caption, MAX_TEXT_CHARACTERS + 1)
        except FileNotFoundError:
            self.fault = self.caption_stamp and ("changed", f"{self.caption} was removed during the run")
        except UnicodeDecodeError:
            self.fault = ("bad text", f"{self.caption} is not UTF-8: save it in that encoding")
        except OSError as error:
            self.fault = ("bad text", f"{self.caption}: {error.strerror}")
        else:
            if len(text) > MAX_TEXT_CHARACTERS:
                self.fault = ("bad text", f"{self.caption} is over {MAX_TEXT_CHARACTERS:,} characters")
            else:
                self.text = text.strip()
        return self


class Entry(NamedTuple):
    """How a recording ended: as rows, as a skip, or as both if only a part failed. It is stored with the rows."""

    id: str
    path: str
    real_path: str
    own_id: bool
    offset: float
    duration: float | None
    stamp: Stamp | None = None
    sha256: str = ""
    labels: int = 0
    source: int = 0  # a checksum of the SOURCE that last named it
    givers: tuple[int, ...] = (0, 0, 0)  # and of those that gave its text, speaker and extra
    rows: int = 0
    seconds: float = 0.0  # in its rows
    silent_seconds: float = 0.0  # that cutting at pauses left out
    file_seconds: float | None = None  # the file's length, if the span turned out to be all of it
    columns: tuple[str, ...] = ()  # the outputs that all its rows have
    skip: Skip | None = None
    dropped_under: float = 0.0  # the shortest clip allowed, if a part was left out for being shorter
    settled: bool = False  # False if another attempt could give more

    @classmethod
    def planned(cls, recording: Recording) -> "Entry":
        r = recording
        return cls(r.id, r.path, r.real_path, r.own_id, r.offset, r.duration)

    def plain(self) -> tuple[Any, ...]:
        return *self[:6], self.stamp and tuple(self.stamp), *self[7:16], self.skip and tuple(self.skip), *self[17:]

    @classmethod
    def from_plain(cls, values: Sequence[Any]) -> "Entry":
        """Also from JSON, which is how format 1 stores the fields: by their order."""
        fields = list(values)
        fields[6], fields[16] = fields[6] and Stamp._make(fields[6]), fields[16] and Skip._make(fields[16])
        fields[10], fields[15] = tuple(fields[10]), tuple(fields[15])
        return cls(*fields)

    @property
    def place(self) -> Place:
        return self.real_path, self.offset, self.duration

    def covers(self, recording: Recording) -> bool:
        """Whether `recording` names the same span, perhaps by another spelling of "all of the file"."""
        if (self.offset, self.duration) == (recording.offset, recording.duration):
            return True
        return self.file_seconds is not None and not recording.offset and is_all(recording.duration, self.file_seconds)

    def is_cut_for(self, recording: Recording, min_seconds: float) -> bool:
        return self.covers(recording) and min_seconds >= self.dropped_under

    def recovered(self) -> "Entry":
        """Without the failure that the last attempt ended in."""
        return self if self.settled else self._replace(skip=None, settled=True)

    def lacks(self, columns: Collection[str]) -> bool:
        """Whether it has rows, and they are without one of `columns`."""
        return self.rows > 0 and not all(map(self.columns.__contains__, columns))

    def is_stale(self, recording: Recording, columns: Collection[str], min_seconds: float) -> bool:
        """Whether the rows need anything that `recording` could give."""
        untouched = recording.stamp in (self.stamp, None) and not recording.fault
        same = untouched and self.labels == recording.labels and self.is_cut_for(recording, min_seconds)
        return not (self.settled and same) or (self.lacks(columns) and recording.stamp is not None)


def hash_of(path: str) -> str | None:
    """The file's SHA-256, or None if it cannot be read."""
    with suppress(OSError):
        return sha256_of(path) if os.path.isfile(path) else None
    return None


def source_checksum(source: str) -> int:
    return zlib.crc32(os.fsencode(source))


def is_all(duration: float | None, file_seconds: float) -> bool:
    return duration is None or abs(duration - file_seconds) <= DURATION_SLACK


def printable(name: str) -> str:
    """`name`, with any bytes that are not UTF-8 spelled out, as Parquet and terminals need."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")
