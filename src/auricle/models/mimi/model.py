"""Run Mimi over clips of any length, in windows whose result equals one pass."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.feed import Feed
from auricle.errors import AuricleError
from auricle.models.base import Codec, Layout
from auricle.models.mimi.sizes import HEADS, LAYERS, RATE, STEP, STRIDES, WIDTH, WINDOW
from auricle.models.windows import batches, even_spans, unpack
from auricle.runtime.checkpoint import Checkpoint
from auricle.runtime.cores import spread
from auricle.runtime.network import Network, in_series
from auricle.runtime.settings import Settings

_ROW = STEP // STRIDES[-1]  # 120 samples, between the outer and the inner convolutions
_OUTER_REACH = 4  # earlier rows that the outer convolutions depend on, in either direction
_ENCODER_REACH, _DECODER_REACH = 3, 8  # earlier steps that the inner ones do, and in decoding those rows too
_WINDOW_ROWS = 200  # in one call
_WINDOW_STEPS = 256
_QUANTIZER_FRAMES = 128  # each takes 250 kB of buffers in each stream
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


class _Window(NamedTuple):
    steps: Floats  # [steps, 512]
    positions: Array  # of each step in its clip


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
        self._outer_encoder = self.network("convolutions", side="encoder", outer=True)
        self._inner_encoder = self.network("convolutions", side="encoder", outer=False)
        self._encoder_transformer = self.network("transformer", side="encoder")
        self._quantizer = self.network("quantizer", codebooks=self.layout.width)
        self._dequantizer = self.network("dequantizer", codebooks=self.codebooks)
        self._decoder_transformer = self.network("transformer", side="decoder")
        self._inner_decoder = self.network("convolutions", side="decoder", outer=False)
        self._outer_decoder = self.network("convolutions", side="decoder", outer=True)

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        """Short clips pass the transformer together, end to end, so that its weights are read once for all."""
        networks = [self._outer_encoder, self._encoder_transformer, self._quantizer]
        with in_series(networks, lone=len(clips) == 1 and _step_count(clips[0]) <= _WINDOW_STEPS):
            groups = spread(self._encode_steps, batches(clips, _step_count, _WINDOW_STEPS), self.settings.threads)
            return self._quantize([steps for group in groups for steps in group])

    def decode_blocks(self, frames: Array) -> Iterator[Floats]:
        vectors = np.full((len(frames), self.codebooks), self.codebooks * self.codebook_size)  # the zero vector
        vectors[:, : frames.shape[1]] = frames + np.arange(frames.shape[1]) * self.codebook_size

        def dequantize(start: int, stop: int) -> _Window:
            (steps,) = self._dequantizer(vectors[max(start - 1, 0) : stop])  # a step lies under two frames
            return _Window(steps[2 * (start - stop) :], np.arange(2 * start, 2 * stop))

        def with_reach(windows: Iterable[Floats]) -> Iterator[tuple[Floats, Floats]]:
            before: Floats = np.empty((0, WIDTH), np.float32)
            for steps in windows:
                yield before, steps
                before = steps[-_DECODER_REACH:]

        def synthesize(part: tuple[Floats, Floats]) -> Floats:
            (rows,) = self._inner_decoder(np.concatenate(part))
            return _outer(self._outer_decoder, rows, len(part[0]) * STRIDES[-1], len(rows), row_in=1, row_out=_ROW)

        windows = (dequantize(*span) for span in even_spans(len(frames), _WINDOW_STEPS // 2))
        return spread(synthesize, with_reach(_in_turn(self._decoder_transformer, windows)), self.settings.threads)

    def _encode_steps(self, clips: list[Floats]) -> list[Floats]:
        """The transformer takes windows in turn, while other cores convolve the next ones."""

        def convolve(part: tuple[Floats, int, int]) -> _Window:
            clip, start, stop = part
            first, end = max(start - _ENCODER_REACH, 0) * STRIDES[-1], min(stop * STRIDES[-1], -(-len(clip) // _ROW))
            rows = _outer(self._outer_encoder, clip[:, None], first, end, row_in=_ROW, row_out=1)
            (steps,) = self._inner_encoder(rows)
            return _Window(steps[start - stop :], np.arange(start, stop))

        parts = [(clip, *span) for clip in clips for span in even_spans(_step_count(clip), _WINDOW_STEPS)]
        groups = batches(spread(convolve, parts, self.settings.threads), lambda part: len(part.steps), _WINDOW_STEPS)
        windows = (_Window(*map(np.concatenate, zip(*group, strict=True))) for group in groups)
        steps = np.concatenate(list(_in_turn(self._encoder_transformer, windows)))
        return unpack(steps, [_step_count(clip) for clip in clips])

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


def _step_count(clip: Floats) -> int:
    return -(-len(clip) // STEP)


def _outer(network: Network, x: Floats, first: int, end: int, row_in: int, row_out: int) -> Floats:
    """The outer convolutions' result for these rows of `x`, given a row's length in and out.

    All windows but the last have one size, as each new size costs OpenVINO new kernels.
    """
    parts = []
    for start in range(first, end, _WINDOW_ROWS):
        begin = max(start - _OUTER_REACH, 0)
        (result,) = network(x[begin * row_in : min(start + _WINDOW_ROWS, end) * row_in])
        parts.append(result[(start - begin) * row_out :])
    return np.concatenate(parts)


def _in_turn(transformer: Network, windows: Iterable[_Window]) -> Iterator[Floats]:
    past: list[Array] = [np.zeros((1, HEADS, 0, WIDTH // HEADS), np.float32)] * (2 * LAYERS)
    for window in windows:
        steps, *past = transformer(window.steps[None], window.positions[None], *past)
        past = [part[:, :, 1 - WINDOW :] for part in past]
        yield steps[0]
