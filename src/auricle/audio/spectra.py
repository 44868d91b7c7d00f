"""Short-time spectra and mel filters. Time is the first axis."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from auricle.audio.arrays import Array, Floats
from auricle.audio.products import Banded

_PASS_VALUES = 1 << 17  # windowed samples transformed at a time, to stay in the cache


@lru_cache
def hann(size: int) -> Floats:
    """The periodic Hann window."""
    return (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)).astype(np.float32)


def frame(samples: Floats, size: int, hop: int) -> Floats:
    """A view [frames, size] of every whole frame."""
    return sliding_window_view(samples, size)[::hop]


def power_spectrum(frames: Floats, window: Floats, size: int | None = None) -> Floats:
    """Squared magnitudes [frames, size // 2 + 1] of `frames`, windowed and then padded with zeros to `size`."""
    size = size or len(window)
    power = np.empty((len(frames), size // 2 + 1), np.float32)
    step = _PASS_VALUES // size
    # Unscaled, NumPy transforms float32 in float64 at a third of the speed; so the window undoes its 1 / size.
    window = window * np.float32(size)
    padded = np.zeros((min(step, len(frames)), size), np.float32)  # NumPy is half as fast where it has to pad
    for start in range(0, len(frames), step):
        rows = padded[: len(frames) - start]
        np.multiply(frames[start : start + step], window, out=rows[:, : len(window)])
        parts = np.fft.rfft(rows, norm="forward").view(np.float32)
        np.square(parts, out=parts)
        np.add(parts[:, 0::2], parts[:, 1::2], out=power[start : start + step])
    return power


def triangles(edges: Array, bins: Array) -> Array:
    """Filters [bins, len(edges) - 2] of height 1, each over three consecutive edges."""
    rising = (bins[:, None] - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - bins[:, None]) / (edges[2:] - edges[1:-1])
    return np.maximum(0, np.minimum(rising, falling))


@lru_cache
def slaney_filters(rate: int, size: int, bands: int, top_hz: float) -> Floats:
    """librosa's default mel filters [size // 2 + 1, bands], from 0 Hz to `top_hz` (1 kHz or more)."""
    log_step = np.log(6.4) / 27  # the scale is linear up to 1 kHz, which is mel 15
    mels = np.linspace(0, 15 + np.log(top_hz / 1000) / log_step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * log_step))
    filters = triangles(edges, np.fft.rfftfreq(size, 1 / rate))
    return (filters * 2 / (edges[2:] - edges[:-2])).astype(np.float32)


@lru_cache
def slaney_bank(rate: int, size: int, bands: int, top_hz: float) -> Banded:
    """`slaney_filters`, to be called on spectra."""
    return Banded(slaney_filters(rate, size, bands, top_hz))
