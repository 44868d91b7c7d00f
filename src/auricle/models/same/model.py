"""The SAME model. It runs clips of any length in windows, with the result of one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import pairwise

import numpy as np

from auricle.audio import AudioLike
from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat
from auricle.errors import UsageError
from auricle.models.base import Codec, OutputSpec
from auricle.models.same.receptive_field import Window, receptive_field
from auricle.models.same.sizes import FRAME, LATENT, RATE, read_sizes
from auricle.models.windows import batches, even_spans, rejoin, unpack
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.parallel.cores import large_calls_at_once, parallel_map
from auricle.runtime.parallel.forks import fork_safe
from auricle.runtime.settings import Settings

Part = tuple[Floats, Window]  # a clip's samples, and the frames of it to encode

# Frames in one call. SAME-S's stay in the cache; SAME-L's are long enough that their halo adds only 3%.
_BLOCK_FRAMES, _BAND_FRAMES, _GPU_FRAMES = 64, 340, 1024


class Same(Codec):
    """Stable Audio 3's SAME autoencoder."""

    input_format = AudioFormat(RATE, 2, "sinc")
    output_spec = OutputSpec("floats", RATE / FRAME, LATENT)

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(name, checkpoint, settings)
        encoder, decoder = read_sizes(checkpoint)
        if name != (held := "same-l" if encoder.banded else "same-s"):
            raise UsageError(f"{checkpoint.source} holds {held}, not {name}")
        self.weights = checkpoint.weights("model.safetensors")
        self.call_frames = _GPU_FRAMES if settings.on_gpu else _BAND_FRAMES if encoder.banded else _BLOCK_FRAMES
        self._banded = encoder.banded
        self._encoder, self._encoder_field = self.network("encoder", **asdict(encoder)), receptive_field(encoder)
        self._decoder, self._decoder_field = self.network("decoder", **asdict(decoder)), receptive_field(decoder)
        self._decoder_margin = decoder.kernel // 2

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        """Encode as if silence followed each clip. Only the silence inside the receptive field is computed."""
        counts = [frames_in(len(clip)) for clip in clips]
        windows = [Window(0, count, self._padded_length(count + self._encoder_field.radius)) for count in counts]
        return self._encode_parts(list(zip(clips, windows, strict=True)))

    @fork_safe
    def encode_tight(self, audio: AudioLike) -> Floats:
        """What upstream's Python `encode` gives: no silence follows, and SAME-S's frames are rounded up to even."""
        clip = self._read(audio)
        total = self._padded_length(frames_in(len(clip)))
        return self._encode_parts([(clip, Window(0, total, total))])[0]

    def encode_after(self, clip: Floats, frames: int) -> Floats:
        """The latents of the zeros that pad `clip` to `frames`, as far as they differ from those of `silence`."""
        start, total = frames_in(len(clip)), self._padded_length(frames)
        return self._encode_parts([(clip, Window(start, min(start + self._encoder_field.radius, frames), total))])[0]

    def silence(self, frames: int) -> Floats:
        """The latents of so many frames of zeros. Away from both ends they repeat in twos, so few are computed."""
        total, edge = self._padded_length(frames), self._encoder_field.radius
        computed = min(total, 2 * edge + 2)
        (latents,) = self._encode_parts([(np.zeros((0, 2), np.float32), Window(0, computed, computed))])
        if computed < total:
            middle = np.resize(latents[edge:-edge], (total - 2 * edge, LATENT))
            latents = np.concatenate([latents[:edge], middle, latents[-edge:]])
        return latents[:frames]

    def decode_blocks(self, frames: Array) -> Iterator[Floats]:
        """Decode window by window. After an odd number of latents SAME-S gives one more frame, as upstream does."""
        field, margin = self._decoder_field, self._decoder_margin
        total = len(frames) + -len(frames) % field.multiple

        def decode(wanted: Window) -> Floats:
            window = Window(max(wanted.start - margin, 0), min(wanted.stop + margin, total), total)
            reads = np.array(field.reads(window))
            real = (reads < len(frames)).astype(np.float32)[:, None]
            (samples,) = self._decoder(frames.take(reads, axis=0, mode="clip"), real, *field.tables([window]))
            return samples[(wanted.start - window.start) * FRAME :][: len(wanted) * FRAME]

        return parallel_map(decode, self._cut(Window(0, total, total)), self.calls_at_once())

    def calls_at_once(self) -> int:
        is_large = self._banded and not self.settings.on_gpu
        return large_calls_at_once(self.settings.threads) if is_large else super().calls_at_once()

    def _padded_length(self, frames: int) -> int:
        """The least length from `frames` up that the encoder takes."""
        return frames + -frames % self._encoder_field.multiple

    def _encode_parts(self, parts: Sequence[Part]) -> list[Array]:
        cut = [[(clip, window) for window in self._cut(whole)] for clip, whole in parts]
        calls = batches((part for own in cut for part in own), lambda part: len(part[1]), self.call_frames)
        latents = parallel_map(self._encode_call, calls, self.calls_at_once())
        return rejoin((window for call in latents for window in call), map(len, cut))

    def _cut(self, whole: Window) -> list[Window]:
        """Split into windows at odd frames, where no pair of SAME-S's later layers is divided."""
        inner = [(whole.start + start) | 1 for start, _ in even_spans(len(whole), self.call_frames)[1:]]
        return [Window(start, stop, whole.total) for start, stop in pairwise([whole.start, *inner, whole.stop])]

    def _encode_call(self, parts: list[Part]) -> list[Array]:
        windows = [window for _, window in parts]
        reads = [self._encoder_field.reads(window) for window in windows]
        lengths = [len(frames) * FRAME for frames in reads]
        samples = np.zeros((sum(lengths), 2), np.float32)
        for (clip, _), frames, target in zip(parts, reads, unpack(samples, lengths), strict=True):
            present = clip[frames.start * FRAME : frames.stop * FRAME]
            np.clip(present, -1, 1, out=target[: len(present)])  # as upstream's dataset script does
        (latents,) = self._encoder(samples, *self._encoder_field.tables(windows))
        return unpack(latents, [len(window) for window in windows])


def frames_in(samples: int) -> int:
    return -(-samples // FRAME)
