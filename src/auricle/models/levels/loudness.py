"""Integrated loudness, by ITU-R BS.1770."""

from functools import lru_cache

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Array, Floats
from auricle.audio.spectra import frame

FLOOR = -70.0  # LUFS: the standard's absolute gate, below which a block does not count

_OFFSET = -0.691  # cancels the weighting's gain at 997 Hz
_STEPS_PER_SECOND, _STEPS_PER_BLOCK = 10, 4
_MIN_STEPS = 4  # in one transform
_ROWS = 8  # transforms in one call: NumPy does four side by side, at over twice the speed
# The K-weighting, as the standard gives it for 48 kHz: a shelf and a high-pass, each as numerator and denominator.
_FILTERS: list[tuple[list[float], list[float]]] = [
    ([1.53512485958697, -2.69169618940638, 1.19839281085285], [1, -1.69065929318241, 0.73248077421585]),
    ([1, -2, 1], [1, -1.99004745483398, 0.99007225036621]),
]
# In the order of WAV and FLAC: the channels beside the listener count for more, and the LFE channel for nothing.
_CHANNEL_WEIGHTS = {
    5: [1, 1, 1, 1.41, 1.41],
    6: [1, 1, 1, 0, 1.41, 1.41],
    7: [1, 1, 1, 0, 1, 1.41, 1.41],
    8: [1, 1, 1, 0, 1, 1, 1.41, 1.41],
}


def loudness(audio: Audio) -> float:
    """The integrated loudness in LUFS. A clip shorter than the standard's block of 400 ms is one block."""
    step = round(audio.rate / _STEPS_PER_SECOND)
    weights = _CHANNEL_WEIGHTS.get(audio.channels, [1] * audio.channels)
    energies: Array = np.dot(weights, [_weighted_energies(channel, step, audio.rate) for channel in audio.samples.T])
    if audio.frames < _STEPS_PER_BLOCK * step:
        blocks = energies.sum(keepdims=True) / audio.frames
    else:
        blocks = np.convolve(energies[: audio.frames // step], np.ones(_STEPS_PER_BLOCK), "valid")
        blocks /= _STEPS_PER_BLOCK * step
    blocks = blocks[blocks > 10 ** ((FLOOR - _OFFSET) / 10)]
    if not len(blocks):
        return FLOOR
    return _OFFSET + 10 * float(np.log10(blocks[blocks > blocks.mean() / 10].mean()))


def _weighted_energies(samples: Floats, step: int, rate: int) -> Array:
    """The sum of squares of each `step` of the weighted samples. The filter's response dies out within one step."""
    size = 1 << (step * _MIN_STEPS).bit_length()
    length = (size // step - 1) * step  # that a transform yields, after one step of what came before
    energies = []
    for start in range(0, len(samples), _ROWS * length):
        before = min(start, step)
        part = samples[start - before : start + _ROWS * length]
        count = len(part) - before
        padded = np.zeros((count - 1) // length * length + size, np.float32)
        padded[step - before :][: len(part)] = part
        spectra = np.fft.rfft(frame(padded, size, length), norm="forward")
        spectra *= _response(size, rate)
        squares = np.square(np.fft.irfft(spectra)[:, step : step + length]).reshape(-1)[:count]
        energies.append(np.add.reduceat(squares, np.arange(0, count, step)))
    return np.concatenate(energies, dtype=np.float64)


@lru_cache(maxsize=16)
def _response(size: int, rate: int) -> Array:
    """The K-weighting's frequency response at any rate. It is flat long before 24 kHz, and is kept so above."""
    z = np.exp(2j * np.pi * np.minimum(np.fft.rfftfreq(size, 1 / rate), 24_000) / 48_000)
    response = np.prod([np.polyval(above, z) / np.polyval(below, z) for above, below in _FILTERS], axis=0)
    return (response * size).astype(np.complex64)  # `size` undoes the scaling that keeps NumPy's FFT in float32
