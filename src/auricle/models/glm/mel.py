"""The mel spectrogram that prompts GLM-TTS's flow model."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat
from auricle.audio.spectra import frame, hann, power_spectrum, slaney_bank
from auricle.models.base import Model, OutputSpec
from auricle.models.windows import even_spans, rejoin
from auricle.runtime.parallel.cores import own_threads, parallel_map

RATE, FFT_SIZE, HOP, BANDS, TOP_HZ = 24_000, 1920, 480, 80, 8000

_MARGIN = (FFT_SIZE - HOP) // 2  # reflected at each end
_BINS = FFT_SIZE * TOP_HZ // RATE  # no band reaches those above
_PASS_FRAMES, _PIECE_FRAMES = 256, 2048


class GlmMel(Model):
    """The mel spectrogram that GLM-TTS uses."""

    input_format = AudioFormat(RATE, 1, "sinc")
    output_spec = OutputSpec("floats", RATE / HOP, BANDS)
    min_samples = _MARGIN + 1

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        cut, threads = [_pieces(clip) for clip in clips], own_threads(self.settings.threads)
        return rejoin(parallel_map(_log_mel, chain.from_iterable(cut), threads), map(len, cut))


def _pieces(samples: Floats) -> list[Floats]:
    """A clip's frames, in runs that one core takes at a time."""
    frames = frame(np.pad(samples, _MARGIN, "reflect"), FFT_SIZE, HOP)
    return [frames[start:stop] for start, stop in even_spans(len(frames), _PIECE_FRAMES)]


def _log_mel(frames: Floats) -> Floats:
    filters = slaney_bank(RATE, FFT_SIZE, BANDS, TOP_HZ)
    mel = np.empty((len(frames), BANDS), np.float32)
    for start, stop in even_spans(len(frames), _PASS_FRAMES):
        power = power_spectrum(frames[start:stop], hann(FFT_SIZE))
        filters(np.sqrt(power[:, :_BINS] + 1e-9), out=mel[start:stop])
    return np.log(np.maximum(mel, 1e-5, out=mel), out=mel)
