"""The two resamplers that upstream models were built with. They are not interchangeable: codes differ."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import numpy as np
import soxr

from auricle.audio.arrays import Floats
from auricle.audio.products import product
from auricle.audio.spectra import frame

Resampler = Literal["soxr", "sinc"]

_ZERO_CROSSINGS = 6
_ROLL_OFF = 0.99
_BAND_OUTPUTS = 32  # neighbouring outputs that share one matrix product
_MIN_PERIOD = 512  # input samples in a row of that product
_PASS_SAMPLES = 1 << 18  # input samples filtered at a time, to stay in the cache


def resample(samples: Floats, rate: int, new_rate: int, method: Resampler) -> Floats:
    """Resample [frames] or [frames, channels]. "soxr" is librosa's default (HQ), and "sinc" is torchaudio's."""
    if rate == new_rate:
        return samples
    if method == "soxr":
        return soxr_in_blocks(samples, rate, new_rate)
    if samples.ndim == 2:
        return np.stack([_sinc(channel, rate, new_rate) for channel in samples.T], axis=1)
    return _sinc(samples, rate, new_rate)


def soxr_in_blocks(
    samples: Floats, rate: int, new_rate: int, mix: Callable[[Floats], Floats] = lambda block: block
) -> Floats:
    """Resample with soxr. `mix` downmixes block by block, so that a long clip is never copied at its own rate."""
    channels = mix(samples[:0]).shape[1:]
    result = np.zeros((resampled_length(len(samples), rate, new_rate), *channels), np.float32)
    stream, done = soxr.ResampleStream(rate, new_rate, math.prod(channels), quality="HQ"), 0
    for start in range(0, len(samples), _PASS_SAMPLES):
        block = np.ascontiguousarray(mix(samples[start : start + _PASS_SAMPLES]))
        made = stream.resample_chunk(block, last=start + _PASS_SAMPLES >= len(samples))[: len(result) - done]
        result[done : done + len(made)] = made
        done += len(made)
    return result


def resampled_length(frames: int, rate: int, new_rate: int) -> int:
    """The length of "soxr"'s result, which is librosa's: soxr itself may give a sample less."""
    return math.ceil(frames * (new_rate / rate))


def _sinc(samples: Floats, rate: int, new_rate: int) -> Floats:
    inputs, outputs, half_width, bands = _filter_bank(rate, new_rate)
    exact = len(samples) * new_rate / rate
    length = min(math.ceil(np.float32(exact)), _bank_length(len(samples), rate, new_rate))  # upstream rounds so
    periods = -(-length // outputs)
    result = np.empty((periods, outputs), np.float32)
    step = max(16, _PASS_SAMPLES // inputs)
    for first in range(0, periods, step):
        rows = result[first : first + step]
        start = first * inputs - half_width
        padded = np.zeros(len(rows) * inputs + 2 * half_width + 1, np.float32)
        present = samples[max(start, 0) : start + len(padded)]
        padded[max(-start, 0) :][: len(present)] = present
        windows = frame(padded, inputs + 2 * half_width + 1, inputs)
        for band, (offset, taps) in enumerate(bands):
            columns = slice(band * _BAND_OUTPUTS, (band + 1) * _BAND_OUTPUTS)
            product(windows[:, offset : offset + len(taps)], taps, out=rows[:, columns])
    return result.reshape(-1)[:length]


def _bank_length(frames: int, rate: int, new_rate: int) -> int:
    """How many outputs upstream's convolution has, before it trims them."""
    common = math.gcd(rate, new_rate)
    return (frames // (rate // common) + 1) * (new_rate // common)


@lru_cache(maxsize=16)
def _filter_bank(rate: int, new_rate: int) -> tuple[int, int, int, list[tuple[int, Floats]]]:
    """A Hann-windowed sinc as a banded matrix from one period's inputs to its outputs.

    Returns the inputs and outputs in a period, the filter's half width in inputs, and for each band of outputs its
    first input (from `half_width` before the period) and its taps [inputs, outputs]. Only the band is stored, so
    rates with no common factor cost no more than others.
    """
    common = math.gcd(rate, new_rate)
    p, q = rate // common, new_rate // common
    cutoff = _ROLL_OFF * min(p, q)
    half_width = math.ceil(_ZERO_CROSSINGS * p / cutoff)
    repeats = -(-_MIN_PERIOD // p)
    bands = []
    for first in range(0, q * repeats, _BAND_OUTPUTS):
        m = np.arange(first, min(first + _BAND_OUTPUTS, q * repeats))
        k = np.arange(m[0] * p // q - half_width, m[-1] * p // q + half_width + 2)[:, None]
        phase = (m % q).astype(np.float32) / np.float32(q)  # rounded to float32, as upstream does
        u = np.clip(((k - m // q * p) / p - phase) * cutoff, -_ZERO_CROSSINGS, _ZERO_CROSSINGS)
        taps = cutoff / p * np.sinc(u) * np.cos(np.pi * u / (2 * _ZERO_CROSSINGS)) ** 2
        taps[np.abs(u) == _ZERO_CROSSINGS] = 0  # rounding leaves denormals there, which are slow
        bands.append((int(k[0, 0]) + half_width, taps.astype(np.float32)))
    return p * repeats, q * repeats, half_width, bands
