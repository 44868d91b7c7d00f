"""Reading a recording for a model that takes mono. A long one is decoded and converted on several cores at once."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Floats
from auricle.audio.convert import AudioFormat
from auricle.audio.decoders.decoder import BLOCK_SAMPLES
from auricle.audio.read import Reader, open_audio
from auricle.audio.resample import resampled_length
from auricle.audio.stream import mono_blocks, soxr_stream
from auricle.files import PathLike
from auricle.runtime.parallel.cores import one_ahead, own_threads, parallel_map

_LONG_SECONDS = 60
_SPAN_BLOCKS = 2  # of a decoder, read at a time. They are whole, so that none is decoded twice.
_MAX_DECODERS = 4  # more would only wait for the thread that converts


def read_mono(path: PathLike, target: AudioFormat, threads: int) -> Audio:
    """Audio that converts to `target` exactly as the recording does: a short one itself, or a long one's mix."""
    with open_audio(path) as reader:
        if (reader.expected_frames or 0) < _LONG_SECONDS * reader.rate:
            return Audio(reader.read(), reader.rate)
        rate = target.rate if target.resampler == "soxr" else reader.rate  # the sinc's rounding depends on its blocks
        frames = 0

        def mixed(blocks: Generator[Floats]) -> Generator[Floats]:
            nonlocal frames
            for block in mono_blocks(blocks):
                frames += len(block)
                yield block[:, None]

        with closing(_blocks(path, reader, own_threads(threads))) as blocks:
            mono = [*soxr_stream(mixed(blocks), reader.rate, rate, 1), np.zeros((1, 1), np.float32)]
    return Audio(np.concatenate(mono)[: resampled_length(frames, reader.rate, rate)], rate)


def _blocks(path: PathLike, reader: Reader, threads: int) -> Generator[Floats]:
    size = _SPAN_BLOCKS * (BLOCK_SAMPLES // reader.channels)
    if threads > 1 and reader.has_random_access():
        with ExitStack() as stack:
            others = [stack.enter_context(open_audio(path)) for _ in range(min(threads, _MAX_DECODERS) - 1)]
            if all(_identity(other) == _identity(reader) for other in others):  # or the file was just replaced
                yield from _side_by_side([reader, *others], size)
                return
    in_order = (reader.read(size) for _ in iter(reader.at_end, True))
    yield from in_order if threads == 1 else one_ahead(in_order)


def _identity(reader: Reader) -> object:
    status = os.fstat(reader.file.fileno())
    return status.st_dev, status.st_ino, reader.rate, reader.channels, reader.expected_frames


def _side_by_side(readers: list[Reader], size: int) -> Iterator[Floats]:
    """Consecutive spans of one file. Each thread keeps a reader, as opening one may search megabytes for the end."""
    unclaimed, thread = list(readers), threading.local()

    def read(start: int) -> Floats:
        if not hasattr(thread, "reader"):
            thread.reader = unclaimed.pop()
        reader: Reader = thread.reader
        reader.skip_to(start)
        return reader.read(size)

    return parallel_map(read, range(0, readers[0].expected_frames or 0, size), len(readers))
