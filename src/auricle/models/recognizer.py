"""What every speech recogniser is to its callers: windows of audio in, timed words out."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat
from auricle.models import cached_model
from auricle.models.base import Model, OutputSpec
from auricle.models.choice import checkpoint_for, choose_recognizer
from auricle.models.table import RECOGNIZERS
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.settings import Settings

RATE = 16_000


@dataclass(frozen=True)
class RecognizedWord:
    """A word with its punctuation and any space before it, so that joining the words' `text` gives the transcript."""

    text: str
    start: float  # seconds from the window's start
    end: float
    tokens: tuple[int, ...]
    log_probs: tuple[float, ...]  # of its tokens that are not punctuation


@dataclass(frozen=True)
class Hypothesis:
    """What a recogniser made of one window."""

    words: tuple[RecognizedWord, ...]
    language: str | None = None  # an ISO 639 code, where the model tells
    failed: bool = False  # the model's own guards rejected every attempt


class Recognizer(Model):
    """A model that turns speech into text."""

    input_format = AudioFormat(RATE, 1, "soxr")
    output_spec = OutputSpec("codes")
    weights: Weights
    languages: frozenset[str]
    min_confidence = 0.0  # under which a sentence is doubtful; 0 for a model whose own guards say so
    batch_seconds = 120.0  # of audio that is worth giving to one call

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[Any, ...]]:
        assert self.checkpoint
        return load_recognizer, (f"{self.name}={self.checkpoint.source}", self.settings)

    @abstractmethod
    def recognize(self, windows: Sequence[Floats], language: str | None = None) -> list[Hypothesis]:
        """Transcribe mono 16 kHz windows. A result does not depend on its batch. Several threads may call this."""

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        """The tokens of the words in each clip, taken as one window."""
        found = self.recognize(clips)
        return [np.array([token for word in each.words for token in word.tokens], np.int64) for each in found]

    def fastest_settings(self) -> Settings:
        """What "auto" precision is for this model, which was made with f32 settings, on this machine."""
        return self.settings


def create_recognizer(target: str, settings: Settings) -> Recognizer:
    """The recogniser that `NAME[=CHECKPOINT]` names. Its files are fetched, and no network is loaded yet."""
    name, checkpoint = choose_recognizer(target)
    row = RECOGNIZERS[name]
    return cast(Recognizer, resolve_name(row.implementation)(name, checkpoint_for(name, checkpoint, row), settings))


def load_recognizer(target: str, settings: Settings, fastest: bool = False) -> Recognizer:
    """`create_recognizer`, in "auto" precision if `fastest`. The last few are kept for whoever asks again."""
    recognizer = create_recognizer(target, settings)
    if fastest and (chosen := recognizer.fastest_settings()) != recognizer.settings:
        recognizer = create_recognizer(target, chosen)
    return cast(Recognizer, cached_model(recognizer))
