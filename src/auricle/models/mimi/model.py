"""Run Mimi over clips of any length, in windows whose result equals one pass."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.feed import Feed
from auricle.errors import AuricleError
from auricle.models.base import Codec, Layout
from auricle.models.mimi.sizes import HEADS, LAYERS, RATE, STEP, STRIDES, WIDTH, WINDOW
from auricle.models.windows import batches, even_spans, rejoin, unpack
from auricle.runtime.checkpoint import Checkpoint
from auricle.runtime.cores import spread
from auricle.runtime.network import Network
from auricle.runtime.settings import Settings

_ENCODER_REACH, _DECODER_REACH = 4, 8  # earlier steps that each stack of convolutions depends on
_CONVOLUTION_STEPS = 200  # in one call
_TRANSFORMER_STEPS = 256
_QUANTIZER_FRAMES = 512
# What the networks take for granted, and tensor shapes would not show.
_CONFIG = {
    "model_type": "mimi",
    "sampling_rate": RATE,
    "upsampling_ratios": list(reversed(STRIDES)),
    "num_attention_heads": HEADS,
    "num_semantic_quantizers": 1,
    "sliding_window": WINDOW,
    "use_causal_conv": True,
    "pad_mode": "constant",
    "hidden_act": "gelu",
}


class Mimi(Codec):
    feed = Feed(RATE, 1, "soxr")

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings, codebooks: int | None = None) -> None:
        super().__init__(name, checkpoint, settings)
        config = checkpoint.config("config.json")
        for key, value in _CONFIG.items():
            if config.get(key, value) != value:
                raise AuricleError(f"{checkpoint.source} is not a Mimi model: its {key} is {config[key]!r}")
        self.codebooks = config.get("num_quantizers", 32)
        self.codebook_size = config.get("codebook_size", 2048)
        self.layout = Layout("codes", RATE / (2 * STEP), self.keep_codebooks(codebooks))
        self.weights = checkpoint.weights()
        self._encoder = self.network("encoder")
        self._encoder_transformer = self.network("transformer", side="encoder")
        self._quantizer = self.network("quantizer", codebooks=self.layout.width)
        self._dequantizer = self.network("dequantizer", codebooks=self.codebooks)
        self._decoder_transformer = self.network("transformer", side="decoder")
        self._decoder = self.network("decoder")

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        return self._quantize(self._transform(self._encoder_transformer, self._convolve(clips)))

    def decode_blocks(self, frames: Array) -> Iterator[Floats]:
        rows = np.full((len(frames), self.codebooks), self.codebooks * self.codebook_size)  # the zero row
        rows[:, : frames.shape[1]] = frames + np.arange(frames.shape[1]) * self.codebook_size
        parts = [
            self._dequantizer(rows[max(start - 1, 0) : stop])[0][-2 * (stop - start) :]
            for start, stop in even_spans(len(rows), _QUANTIZER_FRAMES)
        ]
        (steps,) = self._transform(self._decoder_transformer, [np.concatenate(parts)])

        def window(span: tuple[int, int]) -> Floats:
            start, stop = span
            return self._decoder(steps[max(start - _DECODER_REACH, 0) : stop])[0][(start - stop) * STEP :, None]

        return spread(window, even_spans(len(steps), _CONVOLUTION_STEPS), self.settings.threads)

    def _convolve(self, clips: Sequence[Floats]) -> list[Floats]:
        def window(part: tuple[Floats, int, int]) -> Floats:
            clip, start, stop = part
            return self._encoder(clip[max(start - _ENCODER_REACH, 0) * STEP : stop * STEP])[0][start - stop :]

        spans = [even_spans(-(-len(clip) // STEP), _CONVOLUTION_STEPS) for clip in clips]
        parts = [(clip, *span) for clip, own in zip(clips, spans, strict=True) for span in own]
        return rejoin(spread(window, parts, self.settings.threads), map(len, spans))

    def _transform(self, network: Network, clips: Sequence[Floats]) -> list[Floats]:
        """Short clips share a call, end to end, so that the weights are read once for all of them."""
        groups = batches(clips, len, _TRANSFORMER_STEPS)
        return [
            clip for group in spread(partial(_run_in_turn, network), groups, self.settings.threads) for clip in group
        ]

    def _quantize(self, clips: Sequence[Floats]) -> list[Array]:
        # Frame t lies over steps 2t - 2 to 2t + 1, and each clip's first and last steps are repeated past its ends.
        under, offset = [], 0
        for clip in clips:
            places = np.arange(0, len(clip), 2)[:, None] + np.arange(-2, 2)
            under.append(offset + places.clip(0, len(clip) - 1))
            offset += len(clip)
        steps, places = np.concatenate(clips), np.concatenate(under)
        spans = even_spans(len(places), _QUANTIZER_FRAMES)
        codes = spread(lambda span: self._quantizer(steps[places[slice(*span)]])[0], spans, self.settings.threads)
        return unpack(np.concatenate(list(codes)), [len(own) for own in under])


def _run_in_turn(transformer: Network, clips: list[Floats]) -> list[Floats]:
    steps = np.concatenate(clips)
    positions = np.concatenate([np.arange(len(clip)) for clip in clips])
    past: list[Array] = [np.zeros((1, HEADS, 0, WIDTH // HEADS), np.float32)] * (2 * LAYERS)
    for start, stop in even_spans(len(steps), _TRANSFORMER_STEPS):
        past = [part[:, :, 1 - WINDOW :] for part in past]
        steps[start:stop], *past = transformer(steps[None, start:stop], positions[None, start:stop], *past)
    return unpack(steps, [len(clip) for clip in clips])
