"""The MOSS codec model. It streams any number of frames at a time, with the result of one pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from auricle.audio.arrays import Array, Floats, check_samples
from auricle.audio.convert import AudioFormat
from auricle.errors import AuricleError, UsageError
from auricle.models.base import Codec, OutputSpec
from auricle.models.moss_codec.sizes import CHANNELS, CODEBOOK_SIZE, CODEBOOKS, FRAME, HEAD_SIZE, HEADS, RATE, STAGES
from auricle.models.windows import batches, even_spans, unpack
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.device_arrays import DeviceArray, to_host
from auricle.runtime.kv_cache import PAGE_SIZE, PagedKVCache, PageTable
from auricle.runtime.network import Network
from auricle.runtime.parallel.largest_first import map_largest_first
from auricle.runtime.settings import Settings

_CPU_CALL_FRAMES, _GPU_CALL_FRAMES = 20, 400  # what stays in a CPU's cache, and 32 s


class StreamingState:
    """The KV caches of the encoder or the decoder, for recordings that advance together.

    However long it is, one recording takes 25 MB at most in calls of 20 frames. Longer calls make the caches grow.
    """

    def __init__(self, network: Network, side: str, recordings: int = 1, call_frames: int = _CPU_CALL_FRAMES) -> None:
        self._network = network
        self._stages = []
        for steps, _, _, layers, window in STAGES[side]:
            room = window + steps * call_frames + (1 + recordings) * PAGE_SIZE
            tables = [PageTable() for _ in range(recordings)]
            self._stages.append((PagedKVCache(network, layers, HEADS, HEAD_SIZE, window, room), tables, steps))

    def __call__(self, given: Array, *frames: int) -> list[DeviceArray]:
        """The network's outputs for so many more frames of each recording, which lie end to end in `given`."""
        paging = []
        for cache, tables, steps in self._stages:
            paging += cache.extend(tables, [count * steps for count in frames])
        return self._network.on_device(given, *paging)


class MossCodec(Codec):
    """The MOSS-Audio-Tokenizer-Nano codec."""

    input_format = AudioFormat(RATE, 2, "sinc")
    min_samples = FRAME
    codebooks = CODEBOOKS
    codebook_size = CODEBOOK_SIZE

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings, codebooks: int | None = None) -> None:
        super().__init__(name, checkpoint, settings.for_paged_attention(name))
        _check_config(checkpoint)
        width = self.keep_codebooks(codebooks)
        self.output_spec = OutputSpec("codes", RATE / FRAME, width, codebook_size=CODEBOOK_SIZE)
        self.weights = checkpoint.weights()
        self.encoder = self.network("encoder")
        self.decoder = self.network("decoder")
        self.call_frames = _GPU_CALL_FRAMES if settings.on_gpu else _CPU_CALL_FRAMES

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        groups = list(batches(clips, lambda clip: len(clip) // FRAME, self.call_frames))
        codes = map_largest_first(self._encode_group, groups, lambda group: sum(map(len, group)), self.calls_at_once())
        return list(chain.from_iterable(codes))

    def _encode_group(self, clips: list[Floats]) -> list[Array]:
        """The codes of one clip of any length, or of several that fit in one call."""
        if len(clips) == 1:
            return [np.concatenate(list(self.encode_stream(clips)))]
        counts = [len(clip) // FRAME for clip in clips]
        samples = np.concatenate([clip[: count * FRAME] for clip, count in zip(clips, counts, strict=True)])
        check_samples(samples)
        codes, _ = StreamingState(self.encoder, "encoder", len(clips), sum(counts))(samples, *counts)
        return unpack(to_host(codes)[:, : self.output_spec.width], counts)

    def decode_blocks(self, frames: Array) -> Iterator[Floats]:
        return self.decode_stream([frames])

    def encode_stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        """Codes, as soon as blocks [samples, 2] at 48 kHz complete a frame. A partial last frame is dropped."""
        encode = StreamingState(self.encoder, "encoder")
        buffered = np.empty((0, CHANNELS), np.float32)
        for block in map(np.asarray, blocks):
            if block.ndim != 2 or block.shape[1] != CHANNELS or block.dtype.kind != "f":
                raise UsageError(f"{self.name} streams floats [samples, 2], not {block.dtype} {list(block.shape)}")
            block = block.astype(np.float32, copy=False)
            check_samples(block)
            buffered = np.concatenate([buffered, block]) if len(buffered) else block
            for start, stop in even_spans(len(buffered) // FRAME, self.call_frames):
                codes, _ = encode(buffered[start * FRAME : stop * FRAME], stop - start)
                yield to_host(codes)[:, : self.output_spec.width]
            buffered = buffered[len(buffered) // FRAME * FRAME :].copy()  # the caller may fill its block again

    def decode_stream(self, blocks: Iterable[Array]) -> Iterator[Floats]:
        """Samples [samples, 2], as soon as each block of codes [frames, codebooks] comes."""
        return chain.from_iterable(map(self.start_decoding(), map(self.check_frames, blocks)))

    def start_decoding(self) -> Callable[[Array], Iterator[Floats]]:
        """A function that decodes one recording's next frames, each time that it is called."""
        decode = StreamingState(self.decoder, "decoder")

        def decode_more(block: Array) -> Iterator[Floats]:
            codes = np.full((len(block), CODEBOOKS), CODEBOOK_SIZE)
            codes[:, : block.shape[1]] = block
            for start, stop in even_spans(len(codes), self.call_frames):
                yield to_host(decode(codes[start:stop], stop - start)[0])

        return decode_more


def _check_config(checkpoint: Checkpoint) -> None:
    """Refuse the larger MOSS codecs, which have the same `model_type`, and windows that no tensor's shape shows."""
    config = checkpoint.config("config.json")
    usual = config.get("causal_transformer_context_duration")
    for side, stages in STAGES.items():
        found = [
            (given.get("num_layers"), given.get("num_heads"), given.get("context_duration", usual))
            for given in config.get(f"{side}_kwargs", [])
            if given.get("module_type") == "Transformer"
        ]
        if found != [(stage.layers, HEADS, stage.window * FRAME / (stage.steps * RATE)) for stage in stages]:
            raise AuricleError(f"{checkpoint.source} is not MOSS-Audio-Tokenizer-Nano: its {side} has other stages")
