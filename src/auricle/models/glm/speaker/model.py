"""One speaker embedding for each clip."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat
from auricle.errors import AuricleError
from auricle.models.base import Model, OutputSpec
from auricle.models.glm.speaker.fbank import BANDS, FRAME, HOP, RATE, fbank
from auricle.models.glm.speaker.tables import EMBEDDING, tables_for
from auricle.models.glm.tokens.model import CONFIG_FILES
from auricle.models.table import model_info
from auricle.models.windows import batches
from auricle.runtime.checkpoints import hub
from auricle.runtime.checkpoints.checkpoint import Checkpoint, Weights
from auricle.runtime.device_arrays import DeviceArray, concatenate
from auricle.runtime.network import Network
from auricle.runtime.parallel.cores import parallel_map
from auricle.runtime.settings import Settings

log = logging.getLogger(__name__)

FILES = ("campplus.onnx", "frontend/campplus.onnx")
_SHA256 = "a6ac6a63997761ae2997373e2ee1c47040854b4b759ea41ec48e4e42df0f4d73"
_FORMER_DEFAULT = "FunAudioLLM/CosyVoice-300M"  # a copy that was downloaded from it is still used
_RECEPTIVE_FIELD = 12  # frames each way that the head depends on
_GAP = 2  # frames of zeros between clips: the widest padding of any of the head's convolutions
_WINDOW = 800  # frames in one call of the head
_GRAIN = 50  # a last window is a multiple of this, because each new length costs as much as 2 s of audio to prepare
_CALL_SECONDS = 20  # in one call of the body, unless one clip is longer
_GPU_SCALE = 12  # by which both kinds of call are longer on a GPU


class GlmSpeaker(Model):
    """GLM-TTS's speaker embedding: one CAM++ vector for each clip."""

    input_format = AudioFormat(RATE, 1, "sinc")
    output_spec = OutputSpec("floats", None, EMBEDDING)
    min_samples = FRAME + 2 * HOP  # two steps: the fewest that have a standard deviation

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings) -> None:
        if _has_tokenizer_alone(checkpoint) and (published := model_info(name).default_checkpoint):
            log.warning("%s has no CAM++, so that of %s is used.", checkpoint.source, published)
            checkpoint = Checkpoint(published)
        super().__init__(name, checkpoint, settings)
        if checkpoint.source == model_info(name).default_checkpoint:
            self.weights = _default_weights(checkpoint)
        else:
            self.weights = checkpoint.weights(*FILES)
        self._head, self._body = self.network("head"), self.network("body")

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        # The longest go first: buffers are then allocated once, and no core is left waiting long for the last.
        order = sorted(range(len(clips)), key=lambda index: -len(clips[index]))
        calls = batches((clips[index] for index in order), len, _CALL_SECONDS * RATE * call_scale(self.settings))
        embeddings = [own for call in parallel_map(self._encode_call, calls, self.settings.threads) for own in call]
        return [embeddings[index] for index in np.argsort(order)]

    def _encode_call(self, clips: list[Floats]) -> Floats:
        steps = head_steps(self._head, [fbank(clip) for clip in clips])
        return self._body(concatenate(steps), *tables_for([len(own) for own in steps]))[0]


def call_scale(settings: Settings) -> int:
    """How many times as long as on a CPU the calls of CAM++ are."""
    return _GPU_SCALE if settings.on_gpu else 1


def head_steps(head: Network, clips: list[Floats]) -> list[DeviceArray]:
    """Each filter bank's [ceil(frames / 2), 128], from windows over one strip of them all."""
    starts = np.cumsum([0] + [len(clip) + len(clip) % 2 + _GAP for clip in clips])
    length = starts[-1] + -starts[-1] % _GRAIN
    strip = np.zeros((length, BANDS), np.float32)
    real = np.zeros(len(strip), np.float32)
    for clip, start in zip(clips, starts, strict=False):
        np.subtract(clip, clip.mean(axis=0, dtype=np.float64), out=strip[start : start + len(clip)])
        real[start : start + len(clip)] = 1
    parts, window = [], _WINDOW * call_scale(head.settings)
    for start in range(0, length, window):
        frames = slice(max(start - _RECEPTIVE_FIELD, 0), start + window + _RECEPTIVE_FIELD)
        (steps,) = head.on_device(strip[frames], real[frames])
        parts.append(steps[(start - frames.start) // 2 :][: window // 2])
    steps = concatenate(parts)
    return [steps[start // 2 :][: -(-len(clip) // 2)] for clip, start in zip(clips, starts, strict=False)]


def _default_weights(checkpoint: Checkpoint) -> Weights:
    """The CAM++ file of every CosyVoice release. Its makers have moved it before, so it is known by its hash."""
    weights = Weights((hub.cached(_FORMER_DEFAULT, FILES[0]) or checkpoint.file(FILES[0]),))
    if weights.digest != _SHA256:
        raise AuricleError(
            f"{weights.files[0]} is not the expected CAM++: its SHA-256 is {weights.digest}, not {_SHA256}. "
            "Delete it to download it again, or give another copy as glm-speaker=PATH."
        )
    return weights


def _has_tokenizer_alone(checkpoint: Checkpoint) -> bool:
    """As GLM-TTS's hub repository has, and so any download of it."""
    if not checkpoint.is_local:
        return checkpoint.repository == model_info("glm-tokens").default_checkpoint
    held = {name for name in (*CONFIG_FILES, *FILES) if Path(checkpoint.source, name).is_file()}
    return bool(held) and held.isdisjoint(FILES)
