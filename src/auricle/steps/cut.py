"""The step that cuts a segment into clips: at a fixed length, or at pauses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from auricle.audio.arrays import Floats
from auricle.models.silero import Silero
from auricle.runtime.settings import Settings
from auricle.sources.segment import DURATION_SLACK
from auricle.sources.source_file import SpanReader
from auricle.steps.pauses import cut_at_pauses

_BLOCK_SECONDS = 20  # read at a time while looking for pauses
_SHORTEST_SECONDS = 1  # of the last clip that is cut by length, or a tenth of that length if that is less


class Piece(NamedTuple):
    """One clip's samples [frames, channels]."""

    start: int  # frames into the file
    samples: Floats
    whole: bool  # it is all of the segment


@dataclass(frozen=True)
class CutStep:
    """How a corpus cuts. With a recogniser, the last two methods also end clips where sentences do."""

    method: Literal["length", "pauses", "speakers"] = "length"
    min_seconds: float = 0.0
    max_seconds: float = 600.0
    weights_sha256: str | None = None  # of the voice activity detector

    @classmethod
    def for_speech(cls, method: Literal["pauses", "speakers"]) -> Self:
        return cls(method, 1.0, 30.0, Silero().weights.digest)

    def __call__(self, span: SpanReader, settings: Settings) -> Iterator[Piece]:
        """The clips by length or at pauses, while the span is read. None is kept, so the caller can free a long one."""
        if self.method == "length":
            return _by_length(span, max(1, round(self.max_seconds * span.rate)))
        limits, blocks = (self.min_seconds, self.max_seconds), span.blocks(_BLOCK_SECONDS)
        cuts = cut_at_pauses(blocks, span.rate, *limits, settings.threads, settings.backend)
        return (Piece(span.first + at, samples, span.ended and len(samples) == span.frames) for at, samples in cuts)


def _by_length(span: SpanReader, most: int) -> Iterator[Piece]:
    """Clips of `most` frames. The last is never a sliver: it is left out, or takes some of the one before."""
    shortest = min(round(_SHORTEST_SECONDS * span.rate), most // 10)
    negligible = min(round(DURATION_SLACK * span.rate), most // 10)

    def read() -> list[Piece]:
        start, samples = span.position, span.read(most)
        if span.ended or (left := span.frames_left(shortest)) >= shortest:
            return [Piece(start, samples, span.ended and start == span.first)]
        tail = span.read(shortest)
        if not span.ended:  # a rounded duration turned out to mean the whole file
            tail = np.concatenate([tail, span.read(most - shortest)])
        if left < negligible and len(tail) < negligible:
            return [Piece(start, samples, start == span.first)]
        split = most - max(shortest - len(tail), 0)
        last = Piece(start + split, np.concatenate([samples[split:], tail]), False)
        return [Piece(start, samples[:split], False), last]

    while not span.ended:
        pieces = read()
        while pieces:
            yield pieces.pop(0)
