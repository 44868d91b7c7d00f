"""The Mimi model. It runs clips of any length in windows, with the result of one pass."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat
from auricle.audio.stream import overlapping
from auricle.models.base import Codec, OutputSpec
from auricle.models.mimi.sizes import HEADS, LAYERS, OUTER_CONTEXT, OUTER_ROWS, RATE, ROW, STEP, STRIDES, WIDTH, WINDOW
from auricle.models.windows import batches, even_spans, unpack
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.device_arrays import DeviceArray, concatenate, to_host
from auricle.runtime.network import Network, pipeline
from auricle.runtime.parallel.cores import large_calls_at_once, parallel_map
from auricle.runtime.settings import Settings

_ENCODER_CONTEXT, _DECODER_CONTEXT = 3, 8  # the convolutions' receptive fields, in earlier steps
_GAP = 2  # steps of silence between clips: the widest padding of any convolution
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


class _CallSizes(NamedTuple):
    """How much each network takes at a time."""

    outer_rows: int
    window_steps: int  # for the inner convolutions and the transformer
    group_steps: int  # of clips that lie end to end. Only a group's last window is partly empty.
    quantizer_frames: int  # on a CPU, each takes 250 kB of buffers in each stream


# A CPU's calls are sized for its cache. A GPU's are long enough to hide the launching of their operations.
_CPU_SIZES = _CallSizes(OUTER_ROWS, 256, 1024, 128)
_GPU_SIZES = _CallSizes(4096, 1024, 4096, 8192)


class _Window(NamedTuple):
    """Consecutive steps for the transformer."""

    steps: DeviceArray  # [steps, 512]
    positions: Array  # of each step in its clip


class Mimi(Codec):
    """Kyutai's Mimi codec."""

    input_format = AudioFormat(RATE, 1, "soxr")

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings, codebooks: int | None = None) -> None:
        super().__init__(name, checkpoint, settings)
        config = checkpoint.config("config.json")
        checkpoint.check_config(config, _CONFIG, "a Mimi model")
        self.codebooks = config.get("num_quantizers", 32)
        self.codebook_size = config.get("codebook_size", 2048)
        width = self.keep_codebooks(codebooks)
        self.output_spec = OutputSpec("codes", RATE / (2 * STEP), width, codebook_size=self.codebook_size)
        self.weights = checkpoint.weights()
        self._sizes = _GPU_SIZES if settings.on_gpu else _CPU_SIZES
        winograd = settings.stored_as == settings.precision == "f32" and not settings.uses_torch
        self._outer_encoder = self.network("outer_encoder", winograd=winograd)
        self._inner_encoder = self.network("inner_encoder")
        self._encoder_transformer = self.network("transformer", side="encoder")
        self._quantizer = self.network("quantizer", codebooks=width)
        self._dequantizer = self.network("dequantizer", codebooks=self.codebooks)
        self._decoder_transformer = self.network("transformer", side="decoder")
        self._inner_decoder = self.network("decoder", outer=False)
        self._outer_decoder = self.network("decoder", outer=True, winograd=winograd)

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        networks = [self._outer_encoder, self._encoder_transformer, self._quantizer]
        with pipeline(networks, lone=len(clips) == 1 and _step_count(clips[0]) <= self._sizes.window_steps):
            groups = batches(clips, _step_count, self._sizes.group_steps)
            steps = concatenate(list(parallel_map(self._encode_steps, groups, self.calls_at_once())))
            return self._quantize(steps, [_step_count(clip) for clip in clips])

    def decode_blocks(self, frames: Array) -> Iterator[Floats]:
        vectors = np.full((len(frames), self.codebooks), self.codebooks * self.codebook_size)  # the zero vector
        vectors[:, : frames.shape[1]] = frames + np.arange(frames.shape[1]) * self.codebook_size

        def dequantize(start: int, stop: int) -> _Window:
            (steps,) = self._dequantizer.on_device(vectors[max(start - 1, 0) : stop])  # a step lies under two frames
            return _Window(steps[2 * (start - stop) :], np.arange(2 * start, 2 * stop))

        def with_context(windows: Iterable[DeviceArray]) -> Iterator[list[DeviceArray]]:
            before: list[DeviceArray] = []
            for steps in windows:
                yield [*before, steps]
                before = [steps[-_DECODER_CONTEXT:]]

        def synthesize(parts: list[DeviceArray]) -> Floats:
            (rows,), size = self._inner_decoder.on_device(concatenate(parts)), self._sizes.outer_rows
            blocks = []  # all but the last have one size, as each new size costs OpenVINO new kernels
            for start in range(len(rows) - len(parts[-1]) * STRIDES[-1], len(rows), size):
                begin = max(start - OUTER_CONTEXT, 0)
                blocks.append(self._outer_decoder.on_device(rows[begin : start + size])[0][(start - begin) * ROW :])
            return to_host(concatenate(blocks))

        windows = (dequantize(*span) for span in even_spans(len(frames), self._sizes.window_steps // 2))
        return parallel_map(
            synthesize, with_context(_stream_transformer(self._decoder_transformer, windows)), self.calls_at_once()
        )

    def _encode_steps(self, clips: list[Floats]) -> DeviceArray:
        """The transformer's output for the clips, end to end. It takes windows in turn, while others are convolved."""
        counts, threads = [_step_count(clip) for clip in clips], large_calls_at_once(self.settings.threads)
        threads, size = 1 if self.settings.on_gpu else threads, self._sizes.window_steps  # a GPU's calls do not wait
        positions = np.concatenate([np.r_[:count, [-1] * _GAP] for count in counts])[:-_GAP]  # -1 in the gaps

        def convolve(part: tuple[int, tuple[DeviceArray, bool]]) -> _Window:
            index, (rows, _) = part
            own = positions[index * size :][: size + _ENCODER_CONTEXT]
            (steps,) = self._inner_encoder.on_device(rows, (own >= 0).astype(np.float32)[:, None])
            wanted = own >= 0
            wanted[: _ENCODER_CONTEXT if index else 0] = False
            return _Window(steps[self._inner_encoder.to_device(np.flatnonzero(wanted))], own[wanted])

        rows = parallel_map(self._rows, _outer_windows(clips, self._sizes.outer_rows), threads)
        parts = enumerate(overlapping(rows, size * STRIDES[-1], _ENCODER_CONTEXT * STRIDES[-1], concatenate))
        steps = _stream_transformer(self._encoder_transformer, parallel_map(convolve, parts, threads))
        return concatenate(list(steps))

    def _rows(self, window: tuple[Floats, Array]) -> DeviceArray:
        samples, valid = window
        rows = len(valid) - OUTER_CONTEXT
        missing = 0 if self.settings.on_gpu else OUTER_ROWS - rows  # on a CPU the network has one size
        samples, valid = np.pad(samples, (0, missing * ROW)), np.pad(valid, (0, missing))
        return self._outer_encoder.on_device(samples[:, None], valid[:, None])[0][:rows]

    def _quantize(self, steps: DeviceArray, counts: Sequence[int]) -> list[Array]:
        # Frame t lies over steps 2t - 2 to 2t + 1, and each clip's first and last steps are repeated past its ends.
        under, offset = [], 0
        for count in counts:
            indices = np.arange(0, count, 2)[:, None] + np.arange(-2, 2)
            under.append(offset + indices.clip(0, count - 1))
            offset += count
        steps, indices = map(self._quantizer.to_device, (steps, np.concatenate(under)))
        spans = even_spans(len(indices), self._sizes.quantizer_frames)
        codes = parallel_map(
            lambda span: self._quantizer.on_device(steps[indices[slice(*span)]])[0], spans, self.calls_at_once()
        )
        return unpack(to_host(concatenate(list(codes))), [len(own) for own in under])


def _step_count(clip: Floats) -> int:
    return -(-len(clip) // STEP)


def _outer_windows(clips: Sequence[Floats], size: int) -> Iterator[tuple[Floats, Array]]:
    """Windows of samples, with the count of valid samples in each row. Each clip starts a step and fills whole ones."""
    blocks, valid = [], []
    for index, clip in enumerate(clips):
        before, rows = _GAP * STRIDES[-1] if index else OUTER_CONTEXT, _step_count(clip) * STRIDES[-1]
        blocks += [np.zeros(before * ROW, np.float32), clip, np.zeros(rows * ROW - len(clip), np.float32)]
        valid += [np.zeros(before, np.int32), (len(clip) - ROW * np.arange(rows)).clip(0, ROW).astype(np.int32)]
    counts = np.concatenate(valid)
    for index, (samples, _) in enumerate(overlapping(blocks, size * ROW, OUTER_CONTEXT * ROW)):
        yield samples, counts[index * size :][: OUTER_CONTEXT + size]


def _stream_transformer(transformer: Network, windows: Iterable[_Window]) -> Iterator[DeviceArray]:
    past = [transformer.to_device(np.zeros((1, HEADS, 0, WIDTH // HEADS), np.float32))] * (2 * LAYERS)
    for window in windows:
        expired = past[0].shape[2] - min(window.positions[0], WINDOW - 1)  # too old, or of another clip
        past = [part[:, :, expired:] for part in past]
        steps, *past = transformer.on_device(window.steps[None], window.positions[None], *past)
        yield steps[0]
