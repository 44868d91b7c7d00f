"""The levels model."""

from collections.abc import Sequence

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Array, Floats, peak_of
from auricle.audio.convert import Converter
from auricle.audio.spectra import frame, hann, power_spectrum
from auricle.models.base import Model, OutputSpec
from auricle.models.levels.loudness import loudness

_PEAK_FLOOR = -120.0  # dBFS
_FULL_SCALE = 0.999  # so that the largest 16-bit value counts
_RANGE = 1e-6  # 60 dB: bands weaker than the strongest by more than this are empty
_ROUNDING = 1e-12  # of the strongest band, even a constant offset's: float32 leaves less than this everywhere
_BAND_HZ = 32  # at most
_BLOCK = 1 << 19  # samples of one channel at a time


class Levels(Model):
    """Measurements of a clip as it was recorded: at its own rate, with all its channels."""

    takes_original_audio = True
    output_spec = OutputSpec.scores("loudness", "peak", "clipped", "bandwidth")

    def preprocess(self, clip: Converter) -> Floats:
        """The scores themselves: they need the rate, and are far smaller than the samples to keep for a batch."""
        audio = clip.audio
        return np.array([loudness(audio), *_peak_and_clipped(audio), _bandwidth(audio)], np.float32)

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        return [scores.copy() for scores in clips]


def _peak_and_clipped(audio: Audio) -> tuple[float, float]:
    """The largest sample in dBFS, and the share of samples at full scale or beyond."""
    peak, clipped = 10 ** (_PEAK_FLOOR / 20), 0
    for start in range(0, audio.frames, _BLOCK):
        block = audio.samples[start : start + _BLOCK]
        peak = max(peak, peak_of(block))
        if peak >= _FULL_SCALE:
            clipped += int(np.count_nonzero(np.abs(block) >= _FULL_SCALE))
    return 20 * float(np.log10(peak)), clipped / audio.samples.size


def _bandwidth(audio: Audio) -> float:
    """The highest frequency, in Hz, at which the mean spectrum is within 60 dB of its strongest band."""
    size = 1 << (audio.rate // _BAND_HZ).bit_length()
    power = np.zeros(size // 2 + 1)
    for channel in audio.samples.T:
        length = min(size, len(channel))
        frames = frame(channel, length, max(length // 2, 1))
        for start in range(0, len(frames), _BLOCK // size):
            power += power_spectrum(frames[start : start + _BLOCK // size], hann(length), size).sum(axis=0)
    floor = max(power[2:].max(initial=0) * _RANGE, power.max() * _ROUNDING)
    power[:2] = 0  # where a constant offset lies
    filled = np.flatnonzero(power > floor)
    return float(filled[-1]) * audio.rate / size if len(filled) else 0.0
