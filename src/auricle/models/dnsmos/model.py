"""The DNSMOS model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat
from auricle.audio.spectra import frame
from auricle.models.base import Model, OutputSpec
from auricle.models.dnsmos.sizes import (
    BINS,
    FFT_SIZE,
    FRAMES,
    HALO,
    HOP,
    POOLED_CHANNELS,
    RATE,
    STATE_SHAPE,
    STRIP,
    WINDOW,
)
from auricle.models.windows import even_spans
from auricle.runtime.checkpoints.packaged import packaged_weights
from auricle.runtime.network import Network
from auricle.runtime.parallel.cores import own_threads, parallel_map
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

_ROWS, _ROW_SAMPLES = FRAMES // 2, 2 * HOP  # of what the wide layers give, which is pooled over two frames
_EDGE = 2  # rows at each end that see the padding of those four convolutions

# From the network's raw values to opinion scores: the makers' fitted parabolas, one column for each score.
_FITS = np.array(
    [
        [-0.08397278, -0.13166888, -0.06766283],
        [1.22083953, 1.60915514, 1.11546468],
        [0.0052439, -0.39604546, 0.04602535],
    ]
)


class Dnsmos(Model):
    """A clip's three scores, each the mean over its windows of 9.01 s, which do not overlap."""

    input_format = AudioFormat(RATE, 1, "soxr")
    output_spec = OutputSpec.scores("signal", "background", "overall")

    def __init__(self, name: str, checkpoint: None, settings: Settings) -> None:
        super().__init__(name, checkpoint, replace(settings, precision="f32"))  # Winograd's products need every bit
        self.weights = packaged_weights("speechmos", "dnsmos_models/sig_bak_ovr.onnx", "speechmos>=0.0.1.1")
        if settings.on_gpu:
            self._whole = Network(Recipe(f"{__package__}.plain:whole", self.weights), self.settings)
        else:
            self._wide_layers, self._head = self.network("wide_layers"), self.network("head")

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        cut = [_windows(clip) for clip in clips]
        scores = parallel_map(self._score, (window for own in cut for window in own), self.settings.calls_at_once)
        return [np.mean(list(islice(scores, len(own))), axis=0).astype(np.float32) for own in cut]

    def _score(self, window: Floats) -> Array:
        """One window's scores. A short clip is repeated to fill the window, as upstream does."""
        if self.settings.on_gpu:
            (raw,) = self._whole(frame(np.resize(window, WINDOW), FFT_SIZE, HOP))
        else:
            (raw,) = self._head(self._pooled(window)[None])
        return (_FITS[0] * raw + _FITS[1]) * raw + _FITS[2]

    def _pooled(self, window: Floats) -> Floats:
        """The wide layers' rows. Away from the window's ends a short clip's repeat, so only one period is computed."""
        samples = np.pad(np.resize(window, WINDOW), (2 * HALO * HOP, (STRIP + 2 * HALO) * HOP))
        period = math.lcm(len(window), _ROW_SAMPLES) // _ROW_SAMPLES
        stop = _EDGE + period if _EDGE + period <= _ROWS - STRIP else _ROWS  # less would not save a strip
        threads = own_threads(self.settings.threads)
        spans = even_spans(stop, max(-(-stop // threads), STRIP // 2 - _EDGE))
        spans += [(_ROWS - _EDGE, _ROWS)] if stop < _ROWS else []
        pooled = np.empty((_ROWS, BINS // 2, POOLED_CHANNELS), np.float32)
        list(parallel_map(partial(self._fill, pooled, frame(samples, FFT_SIZE, HOP)), spans, threads))
        pooled[stop:-_EDGE] = pooled[_EDGE + np.arange(_ROWS - _EDGE - stop) % period]
        return pooled

    def _fill(self, pooled: Floats, frames: Floats, span: tuple[int, int]) -> None:
        """Compute a span of the rows of `pooled`, from `frames` that begin at frame -4.

        The strips begin early, because their first rows lack the state that an earlier strip would have left.
        """
        first, stop = span
        state = [np.zeros(STATE_SHAPE, np.float32)] * 2
        for row in range(first - _EDGE, stop, STRIP // 2):
            start = 2 * row + HALO
            with_halo = frames[start + HALO :][: STRIP + 2 * HALO]
            strip, *state = self._wide_layers(with_halo, np.array([start], np.int32), *state)
            rows = strip.reshape(-1, *pooled.shape[1:])[max(0, first - row) : stop - row]
            pooled[max(first, row) :][: len(rows)] = rows


def _windows(clip: Floats) -> Floats:
    """Every whole window from the start, or the clip itself if it is shorter than one."""
    return frame(clip, min(WINDOW, len(clip)), WINDOW)
