"""Read a recording in blocks. A damaged or truncated file raises an `AudioError` that names the cause."""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import numpy as np

from auricle.audio.arrays import Floats, check_layout, check_samples
from auricle.audio.chunks import FileBytes
from auricle.audio.containers import find_member
from auricle.audio.decoders import has_filled_gaps, open_decoder
from auricle.audio.decoders.decoder import Decoder
from auricle.audio.parts import find_parts, later_flac_files
from auricle.audio.truncation import check_whole
from auricle.errors import AudioError
from auricle.files import PathLike

_MAX_RESERVED_SAMPLES = 1 << 24  # over all channels, on the word of a header
_UNTIMED_MAGIC = (b"NIST", b"\xff")  # the last begins an MP3 or ADTS frame
# zip, gzip, bzip2, xz, zstd, 7z, rar and tar. FFmpeg would find audio in some of them, and then call it damaged.
_ARCHIVE = re.compile(
    rb"(?s)PK\x03\x04|\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]"
)


class Reader:
    """A forward-only reader of a recording's first audio stream."""

    def __init__(self, file: BinaryIO, decoder: Decoder, on_block: Callable[[], None] | None) -> None:
        check_layout(decoder.rate, decoder.channels)
        self.file = file
        self.rate = decoder.rate
        self.channels = decoder.channels
        self.expected_frames = decoder.expected_frames
        self.is_irregular = decoder.is_irregular
        self.position = 0  # frames
        self._decoder = decoder
        self._on_block = on_block
        self._buffer: Floats = np.empty((0, self.channels), np.float32)

    def read(self, frames: int | None = None) -> Floats:
        """The next [frames, channels], or all that is left. Fewer come only at the end."""
        left = max(0, (self.expected_frames or 0) - self.position)
        expected = left if frames is None else min(max(0, frames), left)
        reserved = expected if expected * self.channels <= _MAX_RESERVED_SAMPLES else 0
        samples, count = np.empty((reserved, self.channels), np.float32), 0
        for block in self._take(frames):
            if count + len(block) > len(samples):  # it grows in place, so a long clip is never in memory twice
                samples.resize((count + count // 16 + len(block), self.channels), refcheck=False)
            samples[count : count + len(block)] = block
            count += len(block)
        samples.resize((count, self.channels), refcheck=False)
        check_samples(samples)
        return samples

    def unread(self, samples: Floats) -> None:
        """Put back the samples that were read last."""
        self._buffer = np.concatenate([samples, self._buffer])
        self.position -= len(samples)

    def skip_to(self, frame: int) -> None:
        """Move forward to `frame`, or to the end if that comes first."""
        if self._decoder.seek and frame > self.position + len(self._buffer):
            self.position = self._decoder.seek(frame)
            self._buffer = self._buffer[:0]
        for _ in self._take(frame - self.position):
            pass

    def has_random_access(self) -> bool:
        """Whether `expected_frames` is exact, and a new reader of this recording gets to any frame at once."""
        return isinstance(self.file, io.FileIO) and self._decoder.seek is not None and not self.is_irregular()

    def at_end(self) -> bool:
        while not len(self._buffer):
            block = next(self._decoder.blocks, None)
            if self._on_block:
                self._on_block()
            if block is None:
                if not self.position:
                    raise AudioError("empty", "it holds no samples")
                return True
            self._buffer = block
        return False

    def _take(self, frames: int | None) -> Iterator[Floats]:
        stop = None if frames is None else self.position + frames
        while (stop is None or self.position < stop) and not self.at_end():
            block = self._buffer if stop is None else self._buffer[: stop - self.position]
            self._buffer = self._buffer[len(block) :]
            self.position += len(block)
            yield block


@contextmanager
def open_audio(path: PathLike | bytes, on_block: Callable[[], None] | None = None) -> Iterator[Reader]:
    """Open a recording or its bytes, by content. `on_block` is called whenever the decoder has made progress."""
    try:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(io.BytesIO(path) if isinstance(path, bytes) else open_bytes(path))
                if _ARCHIVE.match(file.read(512)):
                    raise AudioError("archive", "it is an archive, not a recording: unpack it, and name the folder")
                check_whole(file)
            except (FileNotFoundError, NotADirectoryError):
                raise AudioError("missing", "there is no such file") from None
            except OSError as error:
                raise AudioError("unreadable", error.strerror or str(error)) from None
            yield Reader(file, stack.enter_context(open_decoder(file)), on_block)
    except AudioError as error:
        name = None if isinstance(path, bytes) else os.fspath(path)
        raise AudioError(error.reason, error.detail, error.path or name) from None


def was_misread(path: PathLike) -> bool:
    """Whether the releases that wrote corpus format 1 got other samples from this file than `open_audio` does.

    They closed the gaps in a stream's timestamps, and stopped at the size in a WAV or FLAC header. No ordinary file
    has to be decoded to tell. A file that cannot be read gives False.
    """
    try:
        with open_bytes(path) as file:
            if parts := find_parts(file):
                return len(parts) > 1 or parts[0].is_misstated
            if (magic := FileBytes(file).magic) == b"fLaC":
                return bool(later_flac_files(file))
            return not magic.startswith(_UNTIMED_MAGIC) and has_filled_gaps(file)
    except (AudioError, OSError):
        return False


def open_bytes(path: PathLike) -> BinaryIO:
    """Open a recording's bytes, whether it is a file or lies in a container."""
    if "\0" in os.fspath(path):
        raise FileNotFoundError
    if member := find_member(os.fspath(path)):
        if not member.size:
            raise AudioError("empty", "the file has no bytes")
        return member.container.open(member.name)
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a named pipe would wait for ever
        raise AudioError("unreadable", "it is not a regular file")
    if not status.st_size:
        raise AudioError("empty", "the file has no bytes")
    return open(path, "rb", buffering=0)  # unbuffered, as libsndfile shares the descriptor's position
