"""MetricGAN+'s spectrogram and its inverse: Hamming frames of 512 that overlap by half, with zeros past the ends."""

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.spectra import frame

SIZE, HOP = 512, 256
BINS = SIZE // 2 + 1

_WINDOW = (0.54 - 0.46 * np.cos(2 * np.pi * np.arange(SIZE) / SIZE)).astype(np.float32)
_RISING, _FALLING = _WINDOW.reshape(2, HOP)
_COVER = _RISING**2 + _FALLING**2


def frames_in(samples: int) -> int:
    return 1 + samples // HOP


def stft(samples: Floats) -> Array:
    """Complex [frames, 257], unscaled."""
    frames = frame(np.pad(samples, HOP), SIZE, HOP)
    return np.fft.rfft(frames * (_WINDOW * SIZE), norm="forward")  # as in `power_spectrum`, this stays in float32


def inverse_stft(spectrum: Array, samples: int) -> Floats:
    frames: Array = np.fft.irfft(spectrum)
    hops = frames[:, HOP:] * (_FALLING / _COVER)
    hops[:-1] += frames[1:, :HOP] * (_RISING / _COVER)
    hops[-1] = frames[-1, HOP:] / _FALLING  # which lies under one frame only
    return hops.reshape(-1)[:samples]
