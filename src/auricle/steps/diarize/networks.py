"""The step's three networks, and the choice of "auto" precision for them."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from auricle.audio.arrays import Floats
from auricle.models.check import voice_like
from auricle.models.glm.speaker.cells import CellEmbedder
from auricle.models.pyannote.model import Segmenter
from auricle.models.pyannote.sizes import RATE
from auricle.models.silero import Silero, load_silero
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.precision import fastest_passing, mean_kl, native_bf16
from auricle.runtime.settings import Settings

# What a faster precision must keep to, against f32.
_MAX_MEAN_KL, _MIN_SIMILARITY = 0.005, 0.99


class Networks(NamedTuple):
    segmenter: Segmenter
    detector: Silero
    embedder: CellEmbedder


def load_networks(segmentation: Weights, embedding: Weights, settings: Settings, fastest: bool) -> Networks:
    """The networks, in "auto" precision if `fastest`. The last few are kept for whoever asks again."""
    return _networks(segmentation, embedding, embedding.digest, settings, fastest)


@lru_cache(maxsize=2)
def _networks(segmentation: Weights, embedding: Weights, digest: str, settings: Settings, fastest: bool) -> Networks:
    """`digest` is only a part of the cache's key, for a file that has been replaced."""
    for_segmenter = for_embedder = replace(settings, one_core_per_call=True)  # a short recording has several calls too
    if fastest:
        for_segmenter = _fastest_segmenter(segmentation, for_segmenter)
        for_embedder = _fastest_embedder(embedding, for_embedder)
    elif settings.precision == "int8":  # nearly all of the segmenter's time is an LSTM, which gains nothing
        for_segmenter = replace(for_segmenter, precision="f32")
    detector = load_silero(settings.threads, settings.backend)
    return Networks(Segmenter(segmentation, for_segmenter), detector, CellEmbedder(embedding, for_embedder))


def _fastest_segmenter(weights: Weights, exact: Settings) -> Settings:
    def passes(trial: Settings, expected: Floats) -> bool:
        return mean_kl(expected, _trial_classes(weights, trial)) <= _MAX_MEAN_KL

    recipes = [Segmenter(weights, exact).network.recipe]
    return fastest_passing(exact, native_bf16(exact), recipes, partial(_trial_classes, weights), passes)


def _fastest_embedder(weights: Weights, exact: Settings) -> Settings:
    def passes(trial: Settings, expected: Floats) -> bool:
        return bool((expected * _trial_embeddings(weights, trial)).sum(axis=1).mean() >= _MIN_SIMILARITY)

    integers, candidates = replace(exact, precision="int8"), native_bf16(exact)
    if not exact.uses_torch:
        from auricle.runtime.openvino.avx2 import has

        candidates = [integers] * has("AVX2") + candidates
    recipes = [network.recipe for network in CellEmbedder(weights, integers).networks]
    return fastest_passing(exact, candidates, recipes, partial(_trial_embeddings, weights), passes)


def _trial_classes(weights: Weights, settings: Settings) -> Floats:
    return Segmenter(weights, settings)([voice_like(10, RATE).samples[:, 0]], [np.array([0])])[0]


def _trial_embeddings(weights: Weights, settings: Settings) -> Floats:
    return np.vstack(CellEmbedder(weights, settings)([voice_like(4, RATE).samples[:, 0]])[0])
