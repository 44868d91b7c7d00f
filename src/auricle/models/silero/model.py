"""The streaming Silero VAD model, which takes many frames in each call."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from auricle.audio.arrays import Floats
from auricle.audio.spectra import frame, hann
from auricle.audio.stream import mono_at, overlapping
from auricle.models.silero.sizes import CONTEXT, FFT_SIZE, FRAME, HOP, RATE, UNITS
from auricle.runtime.checkpoints.packaged import packaged_weights
from auricle.runtime.network import Network
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

_CALL_FRAMES = 512


class Silero:
    """The voice activity detector. It is thread-safe, and always runs in f32 on the CPU so that cuts never vary."""

    def __init__(self, threads: int = 1, backend: str = "auto") -> None:
        self.weights = packaged_weights("silero_vad", "data/silero_vad_16k_sequence.onnx", "silero-vad>=6.3,<7")
        recipe = Recipe(f"{__package__}.network:detector", self.weights)
        self._detector = Network(recipe, Settings(threads=threads, backend=backend))

    def probabilities(self, blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
        """Runs of one probability for each 32 ms of `blocks` [frames, channels]. Zeros fill the last frame."""
        samples = chain([np.zeros(CONTEXT, np.float32)], mono_at(blocks, rate, RATE))
        state = [np.zeros((1, 1, UNITS), np.float32)] * 2
        for window, _ in overlapping(samples, _CALL_FRAMES * FRAME, CONTEXT):
            if missing := (CONTEXT - len(window)) % FRAME:
                window = np.pad(window, (0, missing))
            if len(window) > CONTEXT:
                probabilities, *state = self._detector(_magnitudes(window), *state)
                yield probabilities


@cache
def load_silero(threads: int, backend: str) -> Silero:
    """The detector that every step of this process shares."""
    return Silero(threads, backend)


def _magnitudes(samples: Floats) -> Floats:
    """[4, frames, 129]."""
    frames = frame(samples, CONTEXT + FRAME, FRAME)
    mirrored = np.concatenate([frames, frames[:, -2 : -2 - CONTEXT : -1]], axis=1)
    pieces = sliding_window_view(mirrored, FFT_SIZE, axis=1)[:, ::HOP].transpose(1, 0, 2)
    windowed = np.multiply(pieces, hann(FFT_SIZE) * FFT_SIZE, order="C")
    spectra = np.fft.rfft(windowed, norm="forward")  # as in `power_spectrum`, this stays in float32
    return np.abs(spectra)
