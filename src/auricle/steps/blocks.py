"""Blocks of 16 kHz mono samples, the form in which the steps for speech take a recording."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from auricle.audio import AudioLike, as_audio
from auricle.audio.arrays import Floats
from auricle.audio.read import Reader, open_audio
from auricle.audio.stream import mono_at

RATE = 16_000
_BLOCK_SECONDS = 10
_SPOOL_BYTES = 32 << 20  # in memory, which is nearly nine minutes


def speech_blocks(source: AudioLike) -> Iterator[Floats]:
    """Blocks [samples] of 16 kHz mono. A file is read as the blocks are taken."""
    if isinstance(source, str | os.PathLike):
        with open_audio(source) as reader:
            yield from reader_blocks(reader)
    else:
        audio = as_audio(source)
        yield from mono_at([audio.samples], audio.rate, RATE)


def reader_blocks(reader: Reader) -> Iterator[Floats]:
    """`speech_blocks` of a recording that is open."""
    blocks = (reader.read(_BLOCK_SECONDS * reader.rate) for _ in iter(reader.at_end, True))
    return mono_at(blocks, reader.rate, RATE)


def first_blocks(blocks: Iterator[Floats], seconds: float) -> tuple[list[Floats], bool]:
    """Take blocks until they are longer than `seconds`. Gives them, and whether they are all that there was."""
    taken, samples = [], 0
    for block in blocks:
        taken.append(block)
        if (samples := samples + len(block)) > seconds * RATE:
            return taken, False
    return taken, True


class Spool(ExitStack):
    """Keeps blocks for a second step, so that a recording is decoded and resampled once.

    A long one waits in a file that has no name, so that nothing is left of it if the process is killed.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._file = self.enter_context(SpooledTemporaryFile(_SPOOL_BYTES, dir=str(folder)))  # noqa: SIM115

    def keep(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        for block in blocks:
            self._file.write(block.tobytes())
            yield block

    def __iter__(self) -> Iterator[Floats]:
        self._file.seek(0)
        while block := self._file.read(4 * _BLOCK_SECONDS * RATE):
            yield np.frombuffer(block, np.float32)
