"""Whisper's encoder states, for clips of any length."""

from collections.abc import Sequence

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.models.base import Model, OutputSpec
from auricle.models.whisper.mel import HOP, INPUT_FORMAT, PIECE_FRAMES, RATE, log_mel, pad_piece, pieces, whisper_config
from auricle.models.windows import batches, rejoin
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.parallel.cores import parallel_map
from auricle.runtime.settings import Settings

STATE_SAMPLES = 2 * HOP
PIECE_STATES = PIECE_FRAMES // 2
SPARE_STATES = 7  # a SpeechLLM joins up to 8 states into a slot, so its last slot reads past the clip's end
_GPU_BATCH = 16


def encoder_sizes(config: dict[str, int]) -> dict[str, int]:
    """The arguments of an encoder's builder."""
    return {
        "mels": config["num_mel_bins"],
        "width": config["d_model"],
        "heads": config["encoder_attention_heads"],
        "layers": config["encoder_layers"],
    }


class Whisper(Model):
    """Encoder states [frames, width], at 50 frames a second."""

    input_format = INPUT_FORMAT

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(name, checkpoint, settings)
        config = whisper_config(checkpoint)
        self.mels = config["num_mel_bins"]
        self.output_spec = OutputSpec("floats", RATE / STATE_SAMPLES, config["d_model"])
        self.weights = checkpoint.weights()
        self._encoder = self.network("piece_encoder", **encoder_sizes(config))

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        cut = [pieces(clip) for clip in clips]
        size = _GPU_BATCH if self.settings.on_gpu else 1  # one piece already fills a core
        groups = batches((piece for own in cut for piece in own), lambda _: 1, size)
        states = parallel_map(self._encode_pieces, groups, self.settings.calls_at_once)
        return rejoin((piece for group in states for piece in group), map(len, cut))

    def _encode_pieces(self, group: list[Floats]) -> list[Floats]:
        """The padding stays: attention reads it, and without it the states are quite different."""
        kept = [min(PIECE_STATES, -(-len(piece) // STATE_SAMPLES) + SPARE_STATES) for piece in group]
        features = np.stack([pad_piece(log_mel(piece, self.mels)) for piece in group])
        (states,) = self._encoder(features, np.arange(max(kept)))
        return [own[:count] for own, count in zip(states, kept, strict=True)]
