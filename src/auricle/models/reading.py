"""Reading a recording for a model that takes mono. A long one is decoded and converted on several cores at once."""

import math
from collections.abc import Generator
from contextlib import closing

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Floats
from auricle.audio.convert import AudioFormat
from auricle.audio.read import Reader, open_audio
from auricle.audio.resample import resampled_length
from auricle.audio.stream import mono_blocks, soxr_stream
from auricle.files import PathLike
from auricle.runtime.parallel.cores import one_ahead, own_threads, parallel_map

_LONG_SECONDS = 60
_BLOCK_SECONDS = 15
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
    in_order = (reader.read(_BLOCK_SECONDS * reader.rate) for _ in iter(reader.at_end, True))
    if threads == 1:
        yield from in_order
    elif reader.expected_frames and reader.has_random_access():
        starts = range(0, math.ceil(reader.expected_frames / reader.rate), _BLOCK_SECONDS)
        decoders = min(threads, _MAX_DECODERS)
        yield from parallel_map(lambda start: Audio.read(path, start, _BLOCK_SECONDS).samples, starts, decoders)
    else:
        yield from one_ahead(in_order)
