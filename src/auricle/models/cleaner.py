"""What every model that removes noise is to its callers, and `auricle.clean`."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import cast, overload

import numpy as np

from auricle.audio import Audio, AudioLike
from auricle.audio.arrays import Array, Floats
from auricle.audio.feed import Feed
from auricle.audio.stream import mono_at, overlapping
from auricle.errors import UsageError
from auricle.models import create, implementation_of, reused
from auricle.models.base import Layout, Model
from auricle.models.check import voice_like
from auricle.models.windows import batches
from auricle.runtime.checkpoint import Weights
from auricle.runtime.cores import spread
from auricle.runtime.precision import for_sound
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

DEFAULT_CLEANER = "metricgan-plus"
RATE = 16_000
# Longer audio is cleaned in pieces that overlap. The outer thirds of an overlap are only context, and the middle fades.
STEP, FADE = 30 * RATE, 1 << 14
OVERLAP = 3 * FADE
PIECES_AT_ONCE = 4  # of a stream, on each thread


class Cleaner(Model):
    """A model whose result is the clip itself, cleaned: 16 kHz mono, as long as it was and on the same scale."""

    feed = Feed(RATE, 1, "sinc")
    layout = Layout("floats", RATE, None)
    weights: Weights
    recipes: list[Recipe]  # of its networks

    @abstractmethod
    def clean_pieces(self, pieces: Sequence[Floats]) -> list[Floats]:
        """Clean each piece as if it were alone. None is longer than `STEP + OVERLAP` samples."""

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        cut = [[piece for piece, _ in overlapping([clip], STEP, OVERLAP)] for clip in clips]
        cleaned = iter(self.clean_pieces([piece for own in cut for piece in own]))
        return [np.concatenate(list(_join(islice(cleaned, len(own))))) for own in cut]

    def clean_blocks(self, blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
        """What `encode` gives for a recording that comes in blocks [frames, channels], in bounded memory."""
        pieces = (piece for piece, _ in overlapping(mono_at(blocks, rate, RATE), STEP, OVERLAP))
        groups = batches(pieces, lambda piece: 1, PIECES_AT_ONCE)
        return _join(chain.from_iterable(spread(self.clean_pieces, groups, self.settings.threads)))


def _join(pieces: Iterable[Floats]) -> Iterator[Floats]:
    """Consecutive blocks of the clip that these overlapping pieces cover."""
    tail = None
    for piece in pieces:
        if tail is not None:
            share = np.clip((np.arange(OVERLAP, dtype=np.float32) + 0.5) / FADE - 1, 0, 1)
            piece[:OVERLAP] = tail + share * (piece[:OVERLAP] - tail)
        yield piece[:STEP]
        tail = piece[STEP:]
    if tail is not None:
        yield tail


def load_cleaner(target: str, settings: Settings) -> Cleaner:
    """The cleaner that `NAME[=CHECKPOINT]` names. The last few are kept, compiled, for whoever asks again."""
    name, equals, checkpoint = target.partition("=")
    if not issubclass(implementation_of(name), Cleaner):
        raise UsageError(f"{name} does not clean audio: use {DEFAULT_CLEANER}")
    return cast(Cleaner, reused(create(name, checkpoint if equals else None, settings)))


def cleaner_for_ears(target: str, precision: str, device: str, threads: int | None) -> Cleaner:
    """`load_cleaner` with a user's options, where "auto" is the fastest precision that sounds the same."""
    cleaner = load_cleaner(target, Settings.choose(precision, device, threads))
    if precision != "auto":
        return cleaner
    return load_cleaner(target, for_sound(cleaner.settings, cleaner.recipes, partial(_trial_sound, target)))


def _trial_sound(target: str, settings: Settings) -> Array:
    return load_cleaner(target, settings).encode(voice_like())


def peak_of(samples: Floats) -> float:
    return float(max(samples.max(initial=0), -samples.min(initial=0)))


def normalized(samples: Floats, peak: float) -> Floats:
    """`samples` of a clip whose `peak` is brought to 1. Silence stays as it is."""
    return samples / np.float32(peak) if peak else samples


@overload
def clean(  # type: ignore[overload-overlap]  # a str is a sequence
    audio: AudioLike,
    model: str | Cleaner = ...,
    *,
    normalize: bool = ...,
    precision: str = ...,
    device: str = ...,
    threads: int | None = ...,
) -> Audio: ...
@overload
def clean(
    audio: Sequence[AudioLike],
    model: str | Cleaner = ...,
    *,
    normalize: bool = ...,
    precision: str = ...,
    device: str = ...,
    threads: int | None = ...,
) -> list[Audio]: ...
def clean(
    audio: AudioLike | Sequence[AudioLike],
    model: str | Cleaner = DEFAULT_CLEANER,
    *,
    normalize: bool = False,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
) -> Audio | list[Audio]:
    """Remove noise from a path or an `Audio`, giving 16 kHz mono. A list gives a list, and is faster.

    `model` is `NAME[=CHECKPOINT]`, or a model from `auricle.load`. The level is kept, unless `normalize` brings each
    clip's peak to 1. Any number of threads may call this at once.
    """
    if isinstance(model, str):
        model = cleaner_for_ears(model, precision, device, threads)
    elif not isinstance(model, Cleaner):
        given = model.name if isinstance(model, Model) else type(model).__name__
        raise UsageError(f"model must be NAME[=CHECKPOINT] or a loaded model that cleans, not {given}")
    elif (precision, device, threads) != ("auto", "auto", None):
        raise UsageError("a loaded model keeps its own precision, device and threads: give them to auricle.load")
    many = isinstance(audio, list | tuple)
    cleaned = model.encode(cast(Sequence[AudioLike], audio if many else [audio]))
    results = [Audio(normalized(samples, peak_of(samples)) if normalize else samples, RATE) for samples in cleaned]
    return results if many else results[0]
