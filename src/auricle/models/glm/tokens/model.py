"""GLM-TTS's speech tokens. The 30 s pieces of a call are concatenated, so nothing is padded or masked."""

from collections.abc import Sequence

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat
from auricle.audio.spectra import frame
from auricle.errors import AuricleError
from auricle.models.base import Model, OutputSpec
from auricle.models.whisper.mel import HOP, PIECE_SAMPLES, RATE, log_mel, pad_piece, pieces
from auricle.models.windows import batches, rejoin, unpack
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.parallel.cores import large_calls_at_once, parallel_map
from auricle.runtime.settings import Settings

STEP = 2 * HOP  # samples for each step of the transformer
TOKEN = 2 * STEP
CONFIG_FILES = ("speech_tokenizer/config.json", "ckpt/speech_tokenizer/config.json")
_CONFIG = {
    "activation_function": "gelu",
    "pooling_kernel_size": 2,
    "pooling_type": "avg",
    "encoder_causal_attention": False,
    "encoder_causal_convolution": False,
    "quantize_causal_encoder": False,
}


class GlmTokens(Model):
    """Speech tokens as the authors' code gives them: a step attends to its own 4 s block and to those before it."""

    input_format = AudioFormat(RATE, 1, "sinc")

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(name, checkpoint, settings)
        found, _ = checkpoint.locate(*(["config.json"] if checkpoint.named_file else CONFIG_FILES))
        config, folder = checkpoint.config(found), found.removesuffix("config.json")
        try:
            self._mels, self._block = config["num_mel_bins"], config["quantize_causal_block_size"]
            width, heads = config["d_model"], config["encoder_attention_heads"]
            layers, codes = config["quantize_position"], config["quantize_vocab_size"]
        except KeyError as error:
            raise AuricleError(f"{checkpoint.source} is not GLM-TTS's tokenizer: {found} has no {error}") from None
        checkpoint.check_config(config, _CONFIG | {"pooling_position": layers}, "GLM-TTS's tokenizer")
        self.output_spec = OutputSpec("codes", RATE / TOKEN, codebook_size=codes)
        self._slots = -(-PIECE_SAMPLES // STEP // self._block)  # blocks in a call: those of one whole piece
        self.weights = checkpoint.weights(folder + "model.safetensors", folder + "model.safetensors.index.json")
        sizes = {"mels": self._mels, "width": width, "heads": heads, "layers": layers, "codes": codes}
        self._tokenizer = self.network("tokenizer", slots=self._slots, **sizes)

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        cut = [pieces(clip) for clip in clips]
        calls = batches((piece for own in cut for piece in own), self._blocks_in, self._slots)
        tokens = parallel_map(self._encode_call, calls, large_calls_at_once(self.settings.threads))
        return rejoin((piece for call in tokens for piece in call), map(len, cut))

    def inputs(self, call: Sequence[Floats]) -> list[Array]:
        """The network's arguments for pieces that fit in one call."""
        features, positions, weights, spans = [], [], [], []
        offset = 0
        for piece in call:
            steps, valid = _steps_in(piece), -(-len(piece) // STEP)  # the last step may lie wholly in the padding
            mel = pad_piece(log_mel(piece, self._mels, steps * STEP)).T[: 2 * steps]
            features.append(frame(np.pad(mel, ((1, 1), (0, 0))).ravel(), 3 * self._mels, self._mels))
            positions.append(np.arange(steps))
            weights.append(self._pooling_weights(steps, valid))
            spans += [
                np.array([start, stop, 0, visible]) + offset for start, stop, visible in self._spans(steps, valid)
            ]
            offset += steps
        spans += [np.array([0, 0, 0, 1])] * (self._slots - len(spans))  # spare slots have no queries
        return [np.concatenate(features), np.concatenate(positions), np.stack(spans), np.concatenate(weights)]

    def _encode_call(self, call: Sequence[Floats]) -> list[Array]:
        (tokens,) = self._tokenizer(*self.inputs(call))
        return unpack(tokens, [_steps_in(piece) // 2 for piece in call])

    def _blocks_in(self, piece: Floats) -> int:
        return -(-_steps_in(piece) // self._block)

    def _spans(self, steps: int, valid: int) -> list[tuple[int, int, int]]:
        """Where each block starts and stops, and how many steps it attends to."""
        stops = [(start, min(start + self._block, steps)) for start in range(0, steps, self._block)]
        return [(start, stop, min(stop, valid)) for start, stop in stops]

    def _pooling_weights(self, steps: int, valid: int) -> Floats:
        """Each step's weight in its token."""
        return np.full(steps, 0.5, np.float32)


class GlmTokensVllm(GlmTokens):
    """Speech tokens as vllm-omni gives them: every step attends to the whole piece, and padding counts as zero."""

    def _spans(self, steps: int, valid: int) -> list[tuple[int, int, int]]:
        return [(0, steps, valid)]

    def _pooling_weights(self, steps: int, valid: int) -> Floats:
        return super()._pooling_weights(steps, valid) * (np.arange(steps) < valid)


def _steps_in(piece: Floats) -> int:
    return 2 * -(-len(piece) // TOKEN)
