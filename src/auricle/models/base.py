"""What every model is to its callers: clips in, one array for each out."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from auricle.audio import Audio, AudioLike, as_audio
from auricle.audio.arrays import Array, Floats
from auricle.audio.feed import Feed, Feeder
from auricle.errors import AudioError, UsageError
from auricle.models import restore
from auricle.models.windows import batches
from auricle.runtime.checkpoint import Checkpoint, Weights
from auricle.runtime.cores import spread
from auricle.runtime.forks import survives_forks
from auricle.runtime.network import Network
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

_BATCH_BYTES = 64 << 20  # of a list's audio, held in memory at a time


@dataclass(frozen=True)
class Layout:
    """One clip's result: [frames, width], [frames] if there is no width, or [width] if there is no frame rate.

    Scores are [width] too, with a name for each value, and users get them as a dict.
    """

    kind: Literal["codes", "floats", "scores"]
    frame_rate: float | None
    width: int | None
    fields: tuple[str, ...] = ()

    @classmethod
    def scores(cls, *fields: str) -> "Layout":
        return cls("scores", None, len(fields), fields)

    def present(self, result: Array) -> Any:
        return dict(zip(self.fields, result.tolist(), strict=True)) if self.fields else result


class Model(ABC):
    """A subclass's `__init__` reads its config and sets `feed`, `layout` and `weights`. It must stay cheap."""

    feed: Feed  # the audio that upstream would give it
    hears_as_recorded = False  # then there is no feed, and the subclass has its own `hear`
    layout: Layout
    weights: Weights | None = None  # None if there is no network
    min_samples = 1  # at the feed's rate

    def __init__(self, name: str, checkpoint: Checkpoint | None, settings: Settings) -> None:
        self.name = name
        self.checkpoint = checkpoint
        self.settings = settings
        self.options: dict[str, Any] = {}  # the subclass's own arguments, which `create` notes

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[Any, ...]]:
        """A few hundred bytes. The digest is among them so that `datasets` does not reuse other weights' results."""
        digest = self.weights and self.weights.digest
        return restore, (self.name, self.checkpoint, self.settings, self.options, digest)

    @abstractmethod
    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        """Encode clips that `hear` has prepared, and leave them unchanged. Several threads may call this at once."""

    @overload
    def encode(self, audio: AudioLike) -> Array: ...  # type: ignore[overload-overlap]  # a str is a sequence
    @overload
    def encode(self, audio: Sequence[AudioLike]) -> list[Array]: ...
    @survives_forks
    def encode(self, audio: AudioLike | Sequence[AudioLike]) -> Array | list[Array]:
        """Encode a path or an `Audio`. A list gives a list, and is faster than one call for each."""
        if not isinstance(audio, list | tuple):
            return self.encode([audio])[0]  # type: ignore[list-item]
        clips = spread(self._read, audio, self.settings.threads, beside=False)  # readers rest while a batch is encoded
        groups = batches(clips, lambda clip: clip.nbytes, _BATCH_BYTES)
        return [self.layout.present(result) for group in groups for result in self.encode_clips(group)]

    def hear(self, clip: Feeder) -> Floats:
        """The clip at this model's rate and channels. Raises `AudioError` if the model cannot take it."""
        samples = clip(self.feed)
        if len(samples) < self.min_samples:
            shortest = self.min_samples / self.feed.rate
            raise AudioError("too short", f"{self.name} needs at least {shortest:.3g} s")
        return samples

    def network(self, builder: str, **options: Any) -> Network:
        """A network made from this model's weights by `builder`: a function in the `network.py` beside the class."""
        assert self.weights
        package = type(self).__module__.rpartition(".")[0]
        return Network(Recipe(f"{package}.network:{builder}", self.weights, options), self.settings)

    def _read(self, source: AudioLike) -> Floats:
        try:
            return self.hear(Feeder(as_audio(source)))
        except AudioError as error:
            path = None if isinstance(source, Audio) else os.fspath(source)
            raise AudioError(error.reason, error.detail, path) from None


class Codec(Model):
    """A model whose results can be turned back into audio, at the feed's rate and channels."""

    codebooks: int  # for codes: how many the model has
    codebook_size: int

    @abstractmethod
    def decode_blocks(self, frames: Array) -> Iterator[Floats]:
        """Consecutive blocks [samples, channels] of the audio for frames that `check_frames` has passed."""

    @overload
    def decode(self, frames: Array) -> Audio: ...
    @overload
    def decode(self, frames: list[Array]) -> list[Audio]: ...
    @survives_forks
    def decode(self, frames: Array | list[Array]) -> Audio | list[Audio]:
        """Decode what `encode` gave. A list of arrays gives a list."""
        if isinstance(frames, list) and all(getattr(item, "ndim", 0) == 2 for item in frames):
            return list(spread(self._decode, frames, self.calls_at_once()))
        return self._decode(frames)

    def calls_at_once(self) -> int:
        """How many clips or windows to run side by side."""
        return self.settings.threads

    def keep_codebooks(self, count: int | None) -> int:
        """Check the `codebooks` option."""
        if count is not None and not (isinstance(count, int) and 1 <= count <= self.codebooks):
            raise UsageError(f"codebooks must be from 1 to {self.codebooks} for {self.name}, not {count!r}")
        return count or self.codebooks

    def check_frames(self, given: Any) -> Array:
        frames = np.asarray(given)
        codes = self.layout.kind == "codes"
        widths = range(1, self.codebooks + 1) if codes else [self.layout.width]
        if frames.ndim != 2 or not len(frames) or frames.shape[1] not in widths:
            width = f"1 to {self.codebooks}" if codes else self.layout.width
            raise UsageError(f"{self.name} decodes [frames, {width}], time first, not {list(frames.shape)}")
        if not codes:
            if frames.dtype.kind != "f" or not np.isfinite(frames).all():
                raise UsageError(f"{self.name} decodes finite floats")
            return frames.astype(np.float32, copy=False)
        if frames.dtype.kind not in "iu" or frames.min() < 0 or frames.max() >= self.codebook_size:
            raise UsageError(f"{self.name}'s codes are whole numbers from 0 to {self.codebook_size - 1}")
        return frames.astype(np.int64, copy=False)

    def _decode(self, frames: Any) -> Audio:
        return Audio(np.concatenate(list(self.decode_blocks(self.check_frames(frames)))), self.feed.rate)
