"""Kaldi's filter bank, as CAM++ takes it."""

from functools import cache

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.products import Banded
from auricle.audio.spectra import frame, power_spectrum, triangles
from auricle.models.windows import even_spans

RATE, FRAME, HOP, FFT_SIZE, BANDS = 16_000, 400, 160, 512, 80

_EMPHASIS = np.float32(0.97)
_LOW_HZ = 20
_PASS_FRAMES = 256


def fbank(samples: Floats) -> Floats:
    """Log energies [frames, 80], of every whole frame."""
    window, filters = _window_and_filters()
    frames = frame(samples, FRAME, HOP)
    energies = np.empty((len(frames), BANDS), np.float32)
    for start, stop in even_spans(len(frames), _PASS_FRAMES):
        # Emphasis is linear, so it is done once for all frames. Kaldi's differs at a frame's first sample alone,
        # where the window is zero.
        span = samples[start * HOP : (stop - 1) * HOP + FRAME]
        emphasised = span.copy()
        emphasised[1:] -= _EMPHASIS * span[:-1]
        offsets = frames[start:stop].mean(axis=1, keepdims=True) * (1 - _EMPHASIS)
        power = power_spectrum(frame(emphasised, FRAME, HOP) - offsets, window, FFT_SIZE)
        filters(power, out=energies[start:stop])
    return np.log(np.maximum(energies, np.finfo(np.float32).eps, out=energies), out=energies)


@cache
def _window_and_filters() -> tuple[Floats, Banded]:
    def mel(hz: Array) -> Array:
        return 1127 * np.log1p(hz / 700)

    low, high = mel(np.array([_LOW_HZ, RATE / 2]))
    filters = triangles(np.linspace(low, high, BANDS + 2), mel(np.fft.rfftfreq(FFT_SIZE, 1 / RATE)))
    return (np.hanning(FRAME) ** 0.85).astype(np.float32), Banded(filters.astype(np.float32))
