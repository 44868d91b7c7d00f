"""The two encoders, and the formats that each writes.

FFmpeg (inside PyAV) writes MP3 and Opus, with the same codecs as libsndfile in under a third of the time.
libsndfile writes the rest: it loads sooner, and PyAV has no good Vorbis encoder.
"""

import errno
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from auricle.audio.arrays import Array, Floats
from auricle.files import NO_ROOM

if TYPE_CHECKING:
    import av

LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
# For each of Vorbis's channels, its place in the usual order. libsndfile leaves that to its caller.
_VORBIS_ORDERS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}
_BITS_PER_SAMPLE = 1.25  # 120 kbit/s in stereo at 48 kHz


@dataclass(frozen=True)
class Libsndfile:
    container: str
    subtype: str

    def holds(self, rate: int, channels: int) -> bool:
        try:
            soundfile.SoundFile(io.BytesIO(), "w", rate, channels, self.subtype, format=self.container).close()
        except soundfile.LibsndfileError:
            return False
        return True

    def write(self, path: Path, blocks: Iterable[Floats], rate: int, channels: int, comment: str | None) -> None:
        kind = {"format": self.container, "subtype": self.subtype}
        with (
            path.open("w+b") as file,
            _noticing_failed_writes(path),
            soundfile.SoundFile(file.fileno(), "w", rate, channels, closefd=False, **kind) as sound,
        ):
            if comment:
                sound.comment = comment
            order = _VORBIS_ORDERS.get(channels, slice(None))
            for block in blocks:
                sound.write(to_pcm16(block) if self.subtype == "PCM_16" else np.clip(block[:, order], -1, 1))

    def comment(self, file: BinaryIO) -> str | None:
        try:
            with soundfile.SoundFile(file) as sound:
                return sound.comment
        except soundfile.LibsndfileError:
            return None


@contextmanager
def _noticing_failed_writes(path: Path) -> Iterator[None]:
    """libsndfile says nothing of an Ogg page, or a last FLAC frame, that it could not write. Only errno does."""
    soundfile._ffi.errno = 0  # cffi keeps one for each thread, which only its own calls change
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise OSError(errno.EIO, error.error_string, str(path)) from None
    finally:
        if (number := soundfile._ffi.errno) in (*NO_ROOM, errno.EIO, errno.EROFS, errno.ESTALE):
            raise OSError(number, os.strerror(number), str(path))


@dataclass(frozen=True)
class FFmpeg:
    container: str
    codec: str
    most_channels: int
    quality: int | None = None  # on the codec's own scale, in place of a bit rate

    def holds(self, rate: int, channels: int) -> bool:
        import av

        return channels <= self.most_channels and rate in (av.Codec(self.codec, "w").audio_rates or [])

    def write(self, path: Path, blocks: Iterable[Floats], rate: int, channels: int, comment: str | None) -> None:
        import av

        if self.quality is None:
            options = {"b": str(round(_BITS_PER_SAMPLE * rate * channels))}
        else:
            options = {"flags": "+qscale", "global_quality": f"{self.quality}*QP2LAMBDA"}
        if channels > 2:  # Opus, whose default mapping scrambles 5 and 7
            options["mapping_family"] = "1"
        try:
            with av.open(str(path.absolute()), "w", format=self.container) as container:  # a relative "a:b" is a URL
                if comment:
                    container.metadata["comment"] = comment
                stream = container.add_stream(self.codec, rate, options, layout=LAYOUTS[channels])
                assert isinstance(stream, av.AudioStream)
                stream.format = next(kind for kind in stream.codec.audio_formats or [] if kind.packed.name == "flt")
                container.start_encoding()
                position = 0
                for block in blocks:
                    container.mux(stream.encode(as_frame(np.clip(block, -1, 1), rate, position)))
                    position += len(block)
                container.mux(stream.encode(None))
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None

    def comment(self, file: BinaryIO) -> str | None:
        import av

        try:
            with av.open(file, "r", format=self.container, metadata_errors="replace") as container:
                tags = [container.metadata, *(stream.metadata for stream in container.streams)]  # Ogg's are a stream's
                return next((own["comment"] for own in tags if "comment" in own), None)
        except (av.FFmpegError, OSError):
            return None


ENCODERS: dict[str, Libsndfile | FFmpeg] = {
    ".wav": Libsndfile("WAV", "PCM_16"),
    ".flac": Libsndfile("FLAC", "PCM_16"),
    ".mp3": FFmpeg("mp3", "libmp3lame", most_channels=2, quality=4),
    ".ogg": Libsndfile("OGG", "VORBIS"),
    ".opus": FFmpeg("ogg", "libopus", most_channels=len(LAYOUTS)),
}


def to_pcm16(samples: Floats) -> NDArray[np.int16]:
    """The inverse of reading, which divides by 32768."""
    scaled = samples * 32768
    return np.rint(scaled, out=scaled).clip(-32768, 32767, out=scaled).astype(np.int16)


def as_frame(samples: Array, rate: int, position: int) -> "av.AudioFrame":
    """Float32 or int16 [frames, channels] that begin at sample `position`, for FFmpeg."""
    import av

    kind = "flt" if samples.dtype == np.float32 else "s16"
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format=kind, layout=LAYOUTS[samples.shape[1]])
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), position
    return frame
