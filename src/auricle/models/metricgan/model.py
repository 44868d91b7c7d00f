"""The MetricGAN+ model. Pieces of unequal length are packed into rows, and each gets the result that it has alone."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from auricle.audio.arrays import Floats
from auricle.models.denoiser import OVERLAP, PIECES_AT_ONCE, STEP, Denoiser
from auricle.models.metricgan.stft import BINS, frames_in, inverse_stft, stft
from auricle.models.packing import groups, pack
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.parallel.cores import own_threads, parallel_map
from auricle.runtime.settings import Settings

_CALL_FRAMES = PIECES_AT_ONCE * frames_in(STEP + OVERLAP)  # a frame takes about 30 kB while the network runs


class MetricGanPlus(Denoiser):
    """SpeechBrain's MetricGAN+, which denoises by masking a spectrogram."""

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(name, checkpoint, settings)
        self.weights = checkpoint.weights("enhance_model.ckpt")
        self._masker = self.network("masker")
        self.recipes = [self._masker.recipe]

    def clean_pieces(self, pieces: Sequence[Floats]) -> list[Floats]:
        threads = 1 if self.settings.on_gpu else own_threads(self.settings.threads)
        calls = groups([frames_in(len(piece)) for piece in pieces], _CALL_FRAMES, threads)
        results = parallel_map(lambda call: self._clean([pieces[index] for index in call]), calls, threads)
        cleaned = dict(zip(chain.from_iterable(calls), chain.from_iterable(results), strict=True))
        return [cleaned[index] for index in range(len(pieces))]

    def _clean(self, pieces: list[Floats]) -> list[Floats]:
        shape, slots = pack([frames_in(len(piece)) for piece in pieces], self.settings.on_gpu)
        features, gaps = np.zeros((*shape, BINS), np.float32), np.ones((*shape, 1), np.float32)
        phases = []
        for piece, slot in zip(pieces, slots, strict=True):
            spectrum = stft(piece)
            magnitude = np.sqrt(np.square(np.abs(spectrum)) + np.float32(1e-14))
            features[slot], gaps[slot] = _log1p(magnitude), 0
            # Upstream gives an empty bin 1e-7 at phase 0, which turns silence into a buzz. Here it stays empty.
            spectrum *= 1 / magnitude
            phases.append(spectrum)
        (mask,) = self._masker(features, gaps)
        return [
            inverse_stft(phase * _expm1(mask[slot] * features[slot]), len(piece))
            for piece, slot, phase in zip(pieces, slots, phases, strict=True)
        ]


# Without AVX-512, NumPy's own log1p and expm1 take one value at a time: an eighth of all the work. These are as exact.
def _log1p(x: Floats) -> Floats:
    rounded = x + 1
    return np.log(rounded) + (x - (rounded - 1)) / rounded


def _expm1(x: Floats) -> Floats:
    return np.tanh(x / 2) * (np.exp(x) + 1)
