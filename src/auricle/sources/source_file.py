"""Read spans of one recording, front to back, so that the file is decoded only once."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Floats
from auricle.audio.read import Reader, open_audio, open_bytes
from auricle.errors import AudioError
from auricle.sources.fingerprint import Fingerprint, Fingerprinter
from auricle.sources.segment import DURATION_SLACK, OVERRUN_SLACK, Stat

_BLOCK_SECONDS = 20


class DecoderMonitor(Protocol):
    """Is told when a decoder is at work, so that a crash or a hang can be blamed on its file."""

    def decoding(self, path: str) -> AbstractContextManager[None]: ...
    def beat(self) -> None: ...


class SourceFile(ExitStack):
    """One recording, opened when its first span is read. With `overlaps`, the last read is kept for the next."""

    def __init__(self, path: str, monitor: DecoderMonitor | None = None, overlaps: bool = False) -> None:
        super().__init__()
        self.path = path
        self.stat = Stat.of(path)
        self._monitor = monitor
        self._overlaps = overlaps
        self._reader: Reader | None = None
        self._last: Floats | None = None
        self._failure: AudioError | None = None

    @property
    def reader(self) -> Reader:
        if self._failure:
            raise self._failure
        if self._reader is None:
            with self._decoding():
                self._reader = self.enter_context(open_audio(self.path, self._monitor.beat if self._monitor else None))
        return self._reader

    @cached_property
    def sha256(self) -> str:
        _ = self.reader  # opening it refuses what is not audio, or not a file
        try:
            return _sha256(self.path)
        except OSError as error:
            raise AudioError("unreadable", error.strerror or str(error)) from None

    def bytes_in(self, seconds: float) -> float:
        """Roughly how much of the file so much audio stands for."""
        expected = self._reader and self._reader.expected_frames
        return self.stat.size * seconds * self.reader.rate / expected if self.stat and expected else 0

    def check_untouched(self) -> None:
        if Stat.of(self.path) != self.stat:
            raise AudioError("changed", "the file changed while it was being read")

    def clip(self, start: float, duration: float, rate: int, channel: int | None) -> Audio:
        """The audio of a clip that was cut earlier."""
        samples = self.read(round(start * rate), frames := round(duration * rate), channel)
        if len(samples) != frames or self.reader.rate != rate:
            raise AudioError("changed", "the file no longer decodes to the length that it had")
        return Audio(samples, rate)

    def fingerprint(self, start: float, duration: float | None, channel: int | None) -> Fingerprint:
        """That of a segment, which this reads. Empty if the file has no such span or channel."""
        span = SpanReader(self, start, duration, channel)
        try:
            for _ in span.blocks(_BLOCK_SECONDS):
                pass
        except AudioError as error:
            if error.reason in ("span outside", "no such channel"):
                return ()
            raise
        return span.fingerprinter.result()

    def read(self, start: int, frames: int, channel: int | None) -> Floats:
        """Up to `frames` from `start` on, as [frames, channels]."""
        reader, last, self._last = self.reader, self._last, None
        if channel is not None and channel >= reader.channels:
            raise AudioError("no such channel", f"it has channels 0 to {reader.channels - 1}, not {channel}")
        if last is not None and reader.position - len(last) <= start < reader.position:
            reader.unread(last[start - reader.position :])
        elif start < reader.position:
            self._reader = None
            self.close()
            reader = self.reader
        try:
            with self._decoding():
                reader.skip_to(start)
                samples = reader.read(frames)
        except AudioError as error:
            if error.reason != "bad samples":  # which spoil only the span that holds them
                self._failure = error
            raise
        self._last = samples if self._overlaps else None
        return samples if channel is None else np.ascontiguousarray(samples[:, channel, None])

    def frames_left(self, most: int = 0) -> float:
        """How many frames follow those that were read last: infinity if they are over `most`."""
        reader = self.reader
        with self._decoding():
            tail = reader.read(most) if most else ()
            ended = reader.at_end()
        if len(tail):
            reader.unread(np.asarray(tail))
        return len(tail) if ended else math.inf

    def _decoding(self) -> AbstractContextManager[None]:
        return self._monitor.decoding(self.path) if self._monitor else nullcontext()


class SpanReader:
    """One segment's samples, from its start to its end. An error may come after some of them."""

    def __init__(self, file: SourceFile, start: float, duration: float | None, channel: int | None = None) -> None:
        self.rate = file.reader.rate
        self.first = self.position = round(start * self.rate)  # frames into the file
        self.ended = self.is_all_of_file = False
        self.fingerprinter = Fingerprinter(self.rate)
        self._stop = math.inf if duration is None else self.first + max(1, round(duration * self.rate))
        self._file = file
        self._channel = channel

    @property
    def frames(self) -> int:
        """How many have been read."""
        return self.position - self.first

    def read(self, frames: int) -> Floats:
        """The next [frames, channels]. Fewer come only at the end."""
        file, slack = self._file, round(DURATION_SLACK * self.rate)
        samples = file.read(self.position, int(min(frames, self._stop - self.position)), self._channel)
        self.position += len(samples)
        self.fingerprinter.add(samples)
        if not self.first and self.position == self._stop and 0 < file.frames_left(slack) <= slack:
            self._stop = math.inf  # a duration that falls just short of the file's end was rounded
            return np.concatenate([samples, self.read(frames - len(samples))])
        file_ended = not file.frames_left()
        if not self.frames or (file_ended and self.position + OVERRUN_SLACK * self.rate < self._stop < math.inf):
            end = f"to {self._stop / self.rate:.2f} s" if math.isfinite(self._stop) else "on"
            wanted = f"the manifest wants {self.first / self.rate:.2f} s {end}"
            raise AudioError("span outside", f"the file ends at {file.reader.position / self.rate:.2f} s, and {wanted}")
        self.ended, self.is_all_of_file = file_ended or self.position >= self._stop, file_ended and not self.first
        return samples

    def frames_left(self, most: int) -> float:
        """How many frames of the span are still to be read: infinity if they are over `most`."""
        left = min(self._stop - self.position, self._file.frames_left(most))
        return left if left <= most else math.inf

    def blocks(self, seconds: float) -> Iterator[Floats]:
        """All that is left, in blocks of this length."""
        while not self.ended:
            yield self.read(max(1, round(seconds * self.rate)))


class Header(NamedTuple):
    """What a recording's header says. Nothing is known of a file that cannot be opened."""

    channels: int = 0
    seconds: float | None = None


def read_header(path: str) -> Header:
    with suppress(AudioError), open_audio(path) as reader:
        return Header(reader.channels, reader.expected_frames / reader.rate if reader.expected_frames else None)
    return Header()


def hash_of(path: str) -> str | None:
    """A file's SHA-256, or None if it cannot be read."""
    if (stat := Stat.of(path)) and not stat.size:
        return hashlib.sha256().hexdigest()
    with suppress(OSError, AudioError):
        return _sha256(path)
    return None


def _sha256(path: str) -> str:
    """The SHA-256 of a recording's bytes, wherever they lie."""
    digest = hashlib.sha256()
    with open_bytes(path) as file:
        while block := file.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()
