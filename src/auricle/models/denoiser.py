"""The base class of the denoisers, and `auricle.clean`."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import TypedDict, Unpack, cast, overload

import numpy as np

from auricle.audio import Audio, AudioLike
from auricle.audio.arrays import Array, Floats, peak_of
from auricle.audio.convert import AudioFormat
from auricle.audio.stream import mono_at, overlapping
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.models import cached_model, create
from auricle.models.base import Model, OutputSpec
from auricle.models.check import voice_like
from auricle.models.choice import choose_denoiser
from auricle.models.windows import batches
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.parallel.cores import parallel_map
from auricle.runtime.precision import fastest_for_audio
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

DEFAULT_DENOISER = "metricgan-plus"
RATE = 16_000
# Longer audio is cleaned in pieces that overlap. The outer thirds of an overlap are only context, and the middle fades.
STEP, FADE = 30 * RATE, 1 << 14
OVERLAP = 3 * FADE
PIECES_AT_ONCE = 4  # of a stream, on each thread


class Denoiser(Model):
    """A model whose result is the clip itself, cleaned: 16 kHz mono, as long as it was and on the same scale."""

    input_format = AudioFormat(RATE, 1, "sinc")
    output_spec = OutputSpec("floats", RATE, None)
    weights: Weights
    recipes: list[Recipe]  # of its networks

    @abstractmethod
    def clean_pieces(self, pieces: Sequence[Floats]) -> list[Floats]:
        """Clean each piece as if it were alone. None is longer than `STEP + OVERLAP` samples."""

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        split = [[piece for piece, _ in overlapping([clip], STEP, OVERLAP)] for clip in clips]
        cleaned = iter(self.clean_pieces([piece for clip_pieces in split for piece in clip_pieces]))
        return [np.concatenate(list(_join(islice(cleaned, len(clip_pieces))))) for clip_pieces in split]

    def clean_blocks(self, blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
        """What `encode` gives for a recording that comes in blocks [frames, channels], in bounded memory."""
        pieces = (piece for piece, _ in overlapping(mono_at(blocks, rate, RATE), STEP, OVERLAP))
        groups = batches(pieces, lambda piece: 1, PIECES_AT_ONCE)
        return _join(chain.from_iterable(parallel_map(self.clean_pieces, groups, self.settings.threads)))


def _join(pieces: Iterable[Floats]) -> Iterator[Floats]:
    """Consecutive blocks of the clip that these overlapping pieces cover."""
    tail = None
    for piece in pieces:
        if tail is not None:
            weight = np.clip((np.arange(OVERLAP, dtype=np.float32) + 0.5) / FADE - 1, 0, 1)
            piece[:OVERLAP] = tail + weight * (piece[:OVERLAP] - tail)
        yield piece[:STEP]
        tail = piece[STEP:]
    if tail is not None:
        yield tail


def load_denoiser(target: PathLike, settings: Settings) -> Denoiser:
    """The denoiser that `NAME[=CHECKPOINT]` names, through the cache of loaded models."""
    return cast(Denoiser, cached_model(create(*choose_denoiser(target), settings)))


def load_fastest_denoiser(
    target: PathLike, precision: str, device: str, threads: int | None, backend: str = "auto"
) -> Denoiser:
    """`load_denoiser` with a user's options, where "auto" is the fastest precision that sounds the same."""
    settings = Settings.choose(precision, device, threads, backend)
    return load_denoiser(target, fastest_settings(target, settings) if precision == "auto" else settings)


def fastest_settings(target: PathLike, exact: Settings) -> Settings:
    """`exact`, in the fastest precision in which this denoiser sounds the same."""
    return fastest_for_audio(exact, load_denoiser(target, exact).recipes, partial(_trial_sound, target))


def _trial_sound(target: PathLike, settings: Settings) -> Array:
    return load_denoiser(target, settings).encode(voice_like())


def normalized(samples: Floats, peak: float) -> Floats:
    """`samples` scaled so that their clip's `peak` becomes 1. Silence stays as it is."""
    return samples / np.float32(peak) if peak else samples


class _Options(TypedDict, total=False):
    """The keyword arguments of `auricle.clean`."""

    normalize: bool
    precision: str
    device: str
    threads: int | None
    backend: str


@overload
def clean(audio: AudioLike, model: PathLike | Denoiser = ..., **options: Unpack[_Options]) -> Audio: ...  # type: ignore[overload-overlap]
@overload
def clean(audio: Sequence[AudioLike], model: PathLike | Denoiser = ..., **options: Unpack[_Options]) -> list[Audio]: ...
def clean(
    audio: AudioLike | Sequence[AudioLike],
    model: PathLike | Denoiser = DEFAULT_DENOISER,
    *,
    normalize: bool = False,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    backend: str = "auto",
) -> Audio | list[Audio]:
    """Remove noise from a path or an `Audio`, giving 16 kHz mono. A list gives a list, and is faster.

    `model` is `NAME[=CHECKPOINT]`, or a model from `auricle.load`. The level is kept, unless `normalize` brings each
    clip's peak to 1. Any number of threads may call this at once.
    """
    if isinstance(model, str | os.PathLike):
        model = load_fastest_denoiser(model, precision, device, threads, backend)
    elif not isinstance(model, Denoiser):
        given = model.name if isinstance(model, Model) else type(model).__name__
        raise UsageError(f"model must be NAME[=CHECKPOINT] or a loaded model that cleans, not {given}")
    elif (precision, device, threads, backend) != ("auto", "auto", None, "auto"):
        raise UsageError("a loaded model keeps its own precision, device, threads and backend: set them in `load`")
    many = isinstance(audio, list | tuple)
    cleaned = model.encode(cast(Sequence[AudioLike], audio if many else [audio]))
    results = [Audio(normalized(samples, peak_of(samples)) if normalize else samples, RATE) for samples in cleaned]
    return results if many else results[0]
