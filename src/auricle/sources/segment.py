"""Recordings, the labelled segments of them that sources name, and skips."""

import logging
import os
import re
import zlib
from contextlib import suppress
from functools import cache
from typing import NamedTuple, Self

from msgspec import Struct

from auricle.audio.containers import find_member
from auricle.errors import AudioError
from auricle.files import read_text

log = logging.getLogger(__name__)

MAX_TEXT_CHARACTERS = 16 << 20
DURATION_SLACK = 0.1  # seconds by which a manifest's rounded or estimated duration may fall short of the file's end
OVERRUN_SLACK = 0.5  # and by which it may pass the end, as the length in an MP3's header does
LABELS = ("text", "speaker", "language", "split", "extra")
_AUDACITY_LINE = re.compile(r"(?:\\\t)?-?\d+[.,]\d+\t-?\d+[.,]\d+(?:\t.*)?")  # two times, or two frequencies

Span = tuple[str, float, float | None, int | None]  # real path, start, duration, channel


class Skip(NamedTuple):
    """Something that a job left out, and why."""

    where: str  # a file, or a manifest and line
    reason: str  # one of a few, to count by
    detail: str

    def __str__(self) -> str:
        return f"{self.where}: {self.reason}: {self.detail}"


class Stat(NamedTuple):
    """A file's size and times. Renaming a file changes its ctime, so two that swap names are noticed."""

    size: int
    mtime_ns: int
    ctime_ns: int = 0  # 0 if unknown

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "Stat | None":
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return cls.of_member(os.fspath(path))
        return cls.from_status(status)

    @classmethod
    def from_status(cls, status: os.stat_result, member_size: int | None = None) -> "Stat":
        """A recording in a container has its own size and the container's times."""
        return cls(status.st_size if member_size is None else member_size, status.st_mtime_ns, status.st_ctime_ns)

    @classmethod
    def of_member(cls, path: str) -> "Stat | None":
        """That of a recording in a container, or None if `path` leads to none."""
        with suppress(AudioError):
            if member := find_member(path):
                return cls.from_status(member.status, member.size)
        return None

    def as_int64(self) -> list[int]:
        """The values for a NumPy array. A time that does not fit then matches no file, which only costs a hash."""
        return [value % 2**63 for value in self]

    def matches(self, stored: "Stat | None") -> bool:
        """Whether the file is untouched since `stored`, as far as that can tell."""
        return stored is not None and (self == stored if stored.ctime_ns else self[:2] == stored[:2])


class Recording(Struct, omit_defaults=True, gc=False):
    """An audio file, which may lie in a container."""

    path: str  # absolute
    real_path: str  # with links followed
    stat: Stat | None = None  # None if the file is not there
    sha256: str = ""  # this and the rest are known once the file has been read
    rate: int = 0
    channels: int = 0

    @property
    def size(self) -> int:
        return self.stat.size if self.stat else 0


class Segment(Struct, omit_defaults=True, gc=False):
    """A span and channel of a recording, with its labels. Sources name segments, and steps cut them into clips."""

    id: str
    recording: Recording
    start: float = 0.0  # seconds
    duration: float | None = None  # None reaches the end of the file
    channel: int | None = None  # None is all of them

    text: str | None = None
    text_source: str | None = None  # of a clip: "source", "aligned", "recognised" or "edited"
    speaker: str | None = None
    language: str | None = None
    split: str | None = None
    extra: str | None = None  # JSON: the source's other keys
    text_is_shared: bool = False  # with the recording's other channels, so it is not this one's transcript
    in_conversation: bool = False  # `extra` describes a row of `audios`, and not this segment

    source: str = ""  # the SOURCE argument that named it
    other_sources: tuple[int, ...] = ()  # the `source_checksum` of each further one that did
    label_sources: dict[str, int] = {}  # and of the one that gave each label, where that is not `source`
    own_id: bool = False  # the source gave the id
    line: int | None = None  # or row, in the manifest or other file of labels that named it
    listed_in: str | None = None  # that file, if it is not the source itself
    caption_path: str | None = None  # the file that holds its text, which `read_caption` fills in
    caption_stat: Stat | None = None
    fault: tuple[str, str] | None = None  # a reason and detail for skipping it, known before it is opened

    @property
    def span(self) -> Span:
        return self.recording.real_path, self.start, self.duration, self.channel

    @property
    def where(self) -> str:
        return (
            f"{self.recording.path} ({self.listed_in or self.source}:{self.line})" if self.line else self.recording.path
        )

    @property
    def own_text(self) -> str | None:
        return None if self.text_is_shared else self.text

    @property
    def labels_checksum(self) -> int:
        """A checksum of all that can change in its rows without encoding them again.

        A caption counts by its size and times, as opening a million of them would take most of a plan's time.
        """
        text = tuple(self.caption_stat) if self.caption_stat else self.text
        rare = filter(None, (self.language, self.split, self.text_is_shared))
        data = ascii((self.id, self.recording.path, text, self.speaker, self.extra, *rare)).encode()
        return zlib.crc32(data) << 32 | zlib.adler32(data)

    def read_caption(self) -> Self:
        """Fill in `text` from the caption file, or else `fault`."""
        if (path := self.caption_path) is None:
            return self
        try:
            text = read_text(path, MAX_TEXT_CHARACTERS + 1)
        except FileNotFoundError:
            self.fault = self.caption_stat and ("changed", f"{path} was removed during the run")
        except UnicodeError:
            self.fault = ("bad text", f"{path} is not UTF-8 or UTF-16: save it as UTF-8")
        except OSError as error:
            self.fault = ("bad text", f"{path}: {error.strerror}")
        else:
            if len(text) > MAX_TEXT_CHARACTERS:
                self.fault = ("bad text", f"{path} is over {MAX_TEXT_CHARACTERS:,} characters")
            elif _AUDACITY_LINE.fullmatch(text.lstrip().partition("\n")[0].rstrip(" ")):
                _warn_of_label_files()
            else:
                self.text = text.strip()
        return self


def exists(path: str) -> bool:
    """As `os.path.exists`, and also for a recording in a container."""
    return Stat.of(path) is not None


def source_checksum(source: str) -> int:
    return zlib.crc32(os.fsencode(source))


def channel_suffix(channel: int | None) -> str:
    """What an id that auricle makes has added for one channel of a recording."""
    return "" if channel is None else f"#ch{channel}"


def is_all(duration: float | None, file_seconds: float) -> bool:
    """Whether a duration from the start of a file means all of it."""
    return duration is None or -DURATION_SLACK <= duration - file_seconds <= OVERRUN_SLACK


@cache
def _warn_of_label_files() -> None:
    log.warning(
        "A NAME.txt that holds Audacity's labels is not a transcript, so its recording has no text. "
        "To cut by the labels, give --layout audacity."
    )
