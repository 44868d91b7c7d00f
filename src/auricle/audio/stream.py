"""Work on a stream of blocks in bounded memory. No result depends on how the stream was cut into blocks."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import soxr

from auricle.audio.arrays import Floats, check_layout
from auricle.audio.convert import to_mono, to_stereo
from auricle.audio.polarity import SECTION_FRAMES
from auricle.audio.resample import resample

_RESAMPLED_SECONDS = 8  # at a time


def overlapping(
    blocks: Iterable[Floats], step: int, overlap: int, join: Callable[[list[Floats]], Floats] = np.concatenate
) -> Iterator[tuple[Floats, bool]]:
    """Windows of `step + overlap` samples that start `step` apart, each with whether it is the last.

    The last may be shorter, but holds more than `overlap` samples unless it is also the first.
    """
    pending: list[Floats] = []
    count = 0
    for block in blocks:
        pending.append(block)
        count += len(block)
        if count > step + overlap:
            samples = _joined(pending, join)
            while len(samples) > step + overlap:
                yield samples[: step + overlap], False
                samples = samples[step:]
            pending, count = [samples], len(samples)
    if count:
        yield _joined(pending, join), True


def mono_blocks(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """What `to_mono` gives for the whole of blocks [frames, channels]."""
    for channels, run in itertools.groupby(blocks, lambda block: block.shape[1]):
        if channels == 1:
            yield from (block[:, 0] for block in run)
        else:
            for window, last in overlapping(run, SECTION_FRAMES, SECTION_FRAMES // 2):
                yield to_mono(window if last else window[:SECTION_FRAMES])


def mono_at(blocks: Iterable[Floats], rate: int, new_rate: int) -> Iterator[Floats]:
    """Mix blocks [frames, channels] to mono and resample them, as `to_mono` and "sinc" do for the whole."""
    mono = mono_blocks(blocks)
    if rate == new_rate:
        yield from mono
        return
    period = rate // math.gcd(rate, new_rate)  # inputs between two outputs that fall on an input
    margin = period * math.ceil(rate / 100 / period)  # 10 ms is more than the filter's half width
    new_margin, start = margin * new_rate // rate, 0
    for window, last in overlapping(mono, _RESAMPLED_SECONDS * rate, 2 * margin):
        yield resample(window, rate, new_rate, "sinc")[start : None if last else -new_margin]
        start = new_margin


def soxr_stream(blocks: Iterable[Floats], rate: int, new_rate: int, channels: int) -> Iterator[Floats]:
    """Resample blocks [frames, channels] with soxr, each as soon as it comes."""
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, channels, quality="HQ")
    yield from filter(len, map(resampler.resample_chunk, blocks))
    yield from filter(len, [resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)])


def conform(blocks: Iterable[tuple[int, Floats]], rate: int, channels: int) -> Iterator[Floats]:
    """Bring blocks [frames, channels] that each come with their own rate to one rate and channel count."""
    for (own_rate, own_channels), run in itertools.groupby(blocks, lambda pair: (pair[0], pair[1].shape[1])):
        check_layout(own_rate, own_channels)
        mixed: Iterable[Floats] = (block for _, block in run)
        if own_channels != channels == 1:
            mixed = (block[:, None] for block in mono_blocks(mixed))
        elif own_channels != channels:  # surround gets it in its front left and right
            mixed = (np.pad(to_stereo(block), ((0, 0), (0, channels - 2))) for block in mixed)
        yield from soxr_stream(mixed, own_rate, rate, channels)


def _joined(blocks: list[Floats], join: Callable[[list[Floats]], Floats] = np.concatenate) -> Floats:
    return blocks[0] if len(blocks) == 1 else join(blocks)
