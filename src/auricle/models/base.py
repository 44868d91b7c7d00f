"""The base classes of the models, which turn each clip into one result."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from auricle.audio import Audio, AudioLike, as_audio
from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat, Converter
from auricle.errors import AudioError, UsageError
from auricle.models import restore
from auricle.models.reading import read_mono
from auricle.models.windows import batches
from auricle.runtime.checkpoints.checkpoint import Checkpoint, Weights
from auricle.runtime.network import Network
from auricle.runtime.parallel.cores import parallel_map
from auricle.runtime.parallel.forks import fork_safe
from auricle.runtime.parallel.largest_first import map_largest_first
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

_RESULTS_AHEAD = 32  # for each thread, so that one long clip holds up no other
_BATCH_BYTES = 64 << 20  # of a list's audio, held in memory at a time


@dataclass(frozen=True)
class OutputSpec:
    """The type and shape of a model's result for one clip. `corpus/columns.py` says how each kind is stored.

    Codes and floats are [frames, width], [frames] if there is no width, or [width] if there is no frame rate.
    Scores are [width] too, with a name in `fields` for each value, and users get them as a dict.
    """

    kind: Literal["codes", "floats", "scores", "text", "records"]
    frame_rate: float | None = None
    width: int | None = None
    fields: tuple[str, ...] = ()
    field_types: tuple[str, ...] = ()  # of records, by Arrow's names, such as "string" and "float32"
    codebook_size: int | None = None

    @classmethod
    def scores(cls, *fields: str) -> "OutputSpec":
        return cls("scores", None, len(fields), fields)

    def to_value(self, result: Any) -> Any:
        """A result of `encode_clips`, in the form that users get."""
        return dict(zip(self.fields, result.tolist(), strict=True)) if self.kind == "scores" else result


class Model(ABC):
    """A published model. A subclass's `__init__` sets `output_spec` and `weights`, and loads no tensors."""

    input_format: AudioFormat  # the audio that upstream would give it
    takes_original_audio = False  # then it has no `input_format`, and has its own `preprocess`
    output_spec: OutputSpec
    weights: Weights | None = None  # None if there is no network
    min_samples = 1  # at the input format's rate

    def __init__(self, name: str, checkpoint: Checkpoint | None, settings: Settings) -> None:
        self.name = name
        self.checkpoint = checkpoint
        self.settings = settings
        self.options: dict[str, Any] = {}  # the subclass's own arguments, set by `create`

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[Any, ...]]:
        """Pickle by name. The weights' digest is included so that `datasets` does not reuse other weights' results."""
        digest = self.weights and self.weights.digest
        return restore, (self.name, self.checkpoint, self.settings, self.options, digest)

    @abstractmethod
    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        """Encode clips from `preprocess`, and leave them unchanged. Several threads may call this at once."""

    @overload
    def encode(self, audio: AudioLike) -> Array: ...  # type: ignore[overload-overlap]  # a str is a sequence
    @overload
    def encode(self, audio: Sequence[AudioLike]) -> list[Array]: ...
    @fork_safe
    def encode(self, audio: AudioLike | Sequence[AudioLike]) -> Array | list[Array]:
        """Encode a path or an `Audio`. A list gives a list, and is faster than one call for each."""
        if not isinstance(audio, list | tuple):
            return self.encode([audio])[0]  # type: ignore[list-item]
        if self.weights is None:  # nothing gains from a batch, so a clip is encoded while it is in its reader's cache
            return list(parallel_map(self._encode_alone, audio, self.settings.threads, ahead=_RESULTS_AHEAD))
        # The readers are idle while a batch is encoded, so the networks may take every core.
        clips = parallel_map(self._read, audio, self.settings.threads, caller_shares=False)
        groups = batches(clips, lambda clip: clip.nbytes, _BATCH_BYTES)
        return [self.output_spec.to_value(result) for group in groups for result in self.encode_clips(group)]

    def preprocess(self, clip: Converter) -> Floats:
        """The clip at this model's rate and channels. Raises `AudioError` if the model cannot take it."""
        samples = clip(self.input_format)
        if len(samples) < self.min_samples:
            shortest = self.min_samples / self.input_format.rate
            raise AudioError("too short", f"{self.name} needs at least {shortest:.3g} s")
        return samples

    def network(self, builder: str, **options: Any) -> Network:
        """A network made from this model's weights by `builder`: a function in the `network.py` beside the class."""
        assert self.weights
        package = type(self).__module__.rpartition(".")[0]
        return Network(Recipe(f"{package}.network:{builder}", self.weights, options), self.settings)

    def _encode_alone(self, source: AudioLike) -> Any:
        return self.output_spec.to_value(self.encode_clips([self._read(source)])[0])

    def _read(self, source: AudioLike) -> Floats:
        try:
            is_mono = not self.takes_original_audio and self.input_format.channels == 1
            if is_mono and isinstance(source, str | os.PathLike):
                return self.preprocess(Converter(read_mono(source, self.input_format, self.settings.threads)))
            return self.preprocess(Converter(as_audio(source)))
        except AudioError as error:
            path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
            raise AudioError(error.reason, error.detail, path) from None


class Codec(Model):
    """A model whose results can be turned back into audio, at the input format's rate and channels."""

    codebooks: int  # for codes: how many the model has
    codebook_size: int

    @abstractmethod
    def decode_blocks(self, frames: Array) -> Iterator[Floats]:
        """Consecutive blocks [samples, channels] of the audio for frames that `check_frames` has passed."""

    @overload
    def decode(self, frames: Array) -> Audio: ...
    @overload
    def decode(self, frames: list[Array]) -> list[Audio]: ...
    @fork_safe
    def decode(self, frames: Array | list[Array]) -> Audio | list[Audio]:
        """Decode what `encode` gave. A list of arrays gives a list."""
        if isinstance(frames, list) and all(getattr(item, "ndim", 0) == 2 for item in frames):
            return map_largest_first(self._decode, frames, len, self.calls_at_once())
        return self._decode(frames)

    def calls_at_once(self) -> int:
        """How many clips or windows to run side by side."""
        return self.settings.calls_at_once

    def keep_codebooks(self, count: int | None) -> int:
        """The number of codebooks to encode, from the user's `codebooks` option."""
        if count is not None and not (isinstance(count, int) and 1 <= count <= self.codebooks):
            raise UsageError(f"codebooks must be from 1 to {self.codebooks} for {self.name}, not {count!r}")
        return count or self.codebooks

    def check_frames(self, given: Any) -> Array:
        frames = np.asarray(given)
        codes = self.output_spec.kind == "codes"
        widths = range(1, self.codebooks + 1) if codes else [self.output_spec.width]
        if frames.ndim != 2 or not len(frames) or frames.shape[1] not in widths:
            width = f"1 to {self.codebooks}" if codes else self.output_spec.width
            raise UsageError(f"{self.name} decodes [frames, {width}], time first, not {list(frames.shape)}")
        if not codes:
            if frames.dtype.kind != "f" or not np.isfinite(frames).all():
                raise UsageError(f"{self.name} decodes finite floats")
            return frames.astype(np.float32, copy=False)
        if frames.dtype.kind not in "iu" or frames.min() < 0 or frames.max() >= self.codebook_size:
            raise UsageError(f"{self.name}'s codes are whole numbers from 0 to {self.codebook_size - 1}")
        return frames.astype(np.int64, copy=False)

    def _decode(self, frames: Any) -> Audio:
        return Audio(np.concatenate(list(self.decode_blocks(self.check_frames(frames)))), self.input_format.rate)
