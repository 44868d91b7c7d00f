"""Write blocks of samples to a file, atomically."""

import io
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from auricle.audio.arrays import Floats, peak_of
from auricle.audio.encoders import ENCODERS, to_pcm16
from auricle.audio.sound import Audio
from auricle.errors import UsageError
from auricle.files import replacing

_MAX_WAV_BYTES = 2**32 - 1
_MAX_PCM16 = 32767 / 32768
_SPOOL_BYTES = 1 << 20  # kept in memory
_BLOCK_FRAMES = 1 << 16  # libsndfile's Vorbis encoder overflows the stack on a long write


def check_output(path: Path) -> None:
    """Refuse a path that cannot be written, before any work is done for it."""
    if path.suffix.lower() not in ENCODERS:
        raise UsageError(f"cannot tell a format from the name {path}: end it in one of {', '.join(ENCODERS)}")
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")


def check_room(path: Path, frames: int, channels: int) -> None:
    """Refuse a WAV file that would be too long for its 32-bit sizes."""
    if path.suffix.lower() == ".wav" and 2 * frames * channels > _MAX_WAV_BYTES:
        raise UsageError(f"{path} might pass the 4 GB that a WAV file can hold: use .flac or .opus")


def lossless_suffix(rate: int, channels: int) -> str:
    """The extension of a lossless format for such audio: ".flac", or ".wav" past FLAC's limits, such as 8 channels."""
    return ".flac" if ENCODERS[".flac"].supports(rate, channels) else ".wav"


def unclipped_gain(peak: float) -> float:
    """The gain that brings a peak within full scale: 1 if it is."""
    return 1.0 if peak <= 1 else _MAX_PCM16 / peak


@contextmanager
def spooled(blocks: Iterable[Floats], channels: int, folder: Path) -> Iterator[tuple[Iterator[Floats], int, float]]:
    """The same samples [frames, channels] again, their frames and their peak. They wait in a file in `folder`."""
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=str(folder)) as spool:
        frames, peak = 0, 0.0
        for block in blocks:
            spool.write(np.asarray(block, np.float32).tobytes())
            frames, peak = frames + len(block), max(peak, peak_of(block))
        spool.seek(0)
        stored = iter(lambda: spool.read(4 * channels * _BLOCK_FRAMES), b"")
        yield (np.frombuffer(data, np.float32).reshape(-1, channels) for data in stored), frames, peak


def stream_wav(file: BinaryIO, blocks: Iterable[Floats], rate: int, channels: int) -> None:
    """Write 16-bit WAV to a pipe, block by block. Its sizes are the greatest, which players take for "unknown"."""
    layout = struct.pack("<IHHIIHH", 16, 1, channels, rate, 2 * rate * channels, 2 * channels, 16)
    unknown = struct.pack("<I", _MAX_WAV_BYTES)
    header = b"RIFF" + unknown + b"WAVEfmt " + layout + b"data" + unknown
    for block in blocks:
        file.write(header + to_pcm16(block).astype("<i2").tobytes())
        file.flush()
        header = b""


def wav_bytes(audio: Audio) -> bytes:
    """A 16-bit WAV file's content."""
    file = io.BytesIO()
    soundfile.write(file, to_pcm16(audio.samples), audio.rate, format="WAV")
    return file.getvalue()


def write_audio(path: Path, blocks: Iterable[Floats], rate: int, channels: int, comment: str | None = None) -> None:
    """Write `blocks` [frames, channels], clipped to full scale, in the format of the path's extension."""
    check_output(path)
    encoder = ENCODERS[path.suffix.lower()]
    if not encoder.supports(rate, channels):
        raise UsageError(f"{path.suffix} cannot hold {channels} channels at {rate} Hz: use .wav")
    path.parent.mkdir(parents=True, exist_ok=True)
    parts = (block[start : start + _BLOCK_FRAMES] for block in blocks for start in range(0, len(block), _BLOCK_FRAMES))
    with replacing(path) as temporary:
        encoder.write(temporary, parts, rate, channels, comment)
