"""CAM++ for diarization: one pass over a clip gives its embedding, and one for each quarter of a second of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.models.glm.speaker.fbank import fbank
from auricle.models.glm.speaker.model import FILES, call_scale, head_steps
from auricle.models.glm.speaker.tables import WIDTH, tables_for
from auricle.models.table import COMPONENTS
from auricle.models.windows import even_spans, unpack
from auricle.runtime.checkpoints.checkpoint import Checkpoint, Weights
from auricle.runtime.checkpoints.pinned import PinnedFile
from auricle.runtime.device_arrays import concatenate
from auricle.runtime.network import Network
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

# 3D-Speaker's Chinese and English checkpoint.
PUBLISHED = PinnedFile(
    str(COMPONENTS["campplus"].default_checkpoint),
    "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    "Then give that file as the checkpoint: --diarize=FILE.",
)
_PUBLISHED_MEAN = np.array([1.0040566, 0.22403595, 0.25685287], "<f4")  # how its first batch norm's mean begins
_BUILDERS = ("head", "span_body")
_CELL = 13  # steps of 20 ms, at most
_GRAIN = 32  # a call of the body is a multiple of this many steps, because each new length must be prepared


class Embeddings(NamedTuple):
    """Of length 1. A clip is divided evenly into cells, and each cell is pooled with its two neighbours."""

    whole: Floats  # [192]
    cells: Floats  # [cells, 192]


class CellEmbedder:
    """Any number of threads may call it at once."""

    def __init__(self, weights: Weights, settings: Settings) -> None:
        module = "network"
        if settings.precision == "int8":  # which this form of the network does itself, in place of the runtime
            module, settings = "integers", replace(settings, precision="f32")
        self.call_scale = call_scale(settings)
        self.networks = [Network(Recipe(f"{__package__}.{module}:{name}", weights), settings) for name in _BUILDERS]

    def __call__(self, clips: Sequence[Floats]) -> list[Embeddings]:
        """`clips` are 16 kHz mono, of 45 ms or more."""
        head, body = self.networks
        steps = head_steps(head, [fbank(clip) for clip in clips])
        lengths = [len(own) for own in steps]
        spans = [_spans(length) + first for length, first in zip(lengths, np.cumsum([0, *lengths]), strict=False)]
        filler = 2 + -(sum(lengths) + 2) % _GRAIN  # a clip of zeros, which needs two steps like any other
        steps, lengths = [*steps, head.to_device(np.zeros((filler, WIDTH), np.float32))], [*lengths, filler]
        starts, stops = np.concatenate(spans).T[..., None]
        step, counts = np.arange(sum(lengths)), (stops - starts).astype(np.float32)
        means = ((starts <= step) & (step < stops)) / counts
        (found,) = body(concatenate(steps), means, counts / (counts - 1), *tables_for(lengths))
        found /= np.linalg.norm(found, axis=1, keepdims=True)
        return [Embeddings(own[0], own[1:]) for own in unpack(found, [len(own) for own in spans])]


def _spans(length: int) -> Array:
    """[1 + cells, 2]: the steps of the whole clip, and then of each cell with its neighbours."""
    starts, stops = zip(*even_spans(length, _CELL), strict=True)
    return np.array([(0, length), *zip((0, *starts[:-1]), (*stops[1:], length), strict=True)])


def find_weights(checkpoint: Checkpoint) -> Weights:
    """The CAM++ in a hub repository or a folder, or the file itself."""
    if checkpoint.source == PUBLISHED.repository:
        return PUBLISHED.weights()
    return checkpoint.weights(PUBLISHED.name, *FILES)


def has_published_tensors(weights: Weights) -> bool:
    """Whether this is any export of the published checkpoint. ONNX stores a tensor's floats as they are."""
    return _PUBLISHED_MEAN.tobytes() in weights.files[0].read_bytes()
