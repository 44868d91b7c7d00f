"""Cut a recording at its pauses while it streams. Places are counted in the recording's own frames."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from auricle.audio.arrays import Floats
from auricle.models.silero import FRAME, RATE, Silero

DEFAULT_MIN_SECONDS, DEFAULT_MAX_SECONDS = 1.0, 30.0

_BEGINS, _ENDS = 0.5, 0.35  # speech begins at the first probability and lasts down to the second, as Silero advises
_PAUSE = 0.6  # seconds of no speech that end a clip
_PAD = 0.25  # seconds kept on each side of speech; under half of a pause, so that clips do not overlap
_JOIN = 1.0  # seconds between padded clips, or the minimum length if that is more, across which a short one is joined
_SMOOTHING = 5  # probabilities, whose mean finds the quietest moment

Span = tuple[int, int]

_silero = cache(Silero)


def segments(
    blocks: Iterable[Floats], rate: int, min_seconds: float, max_seconds: float, threads: int = 1
) -> Iterator[tuple[int, Floats]]:
    """The start frame and the samples [frames, channels] of each clip of speech in `blocks` [frames, channels].

    Clips are from `min_seconds` to `max_seconds` long, unless the whole recording is shorter. They do not overlap,
    except that the last may reach back to make up the minimum. `threads` is how many may be calling at once.
    """
    tape = _Tape()
    cutter = Cutter(rate, min_seconds, max_seconds)
    for probabilities in _silero(threads).probabilities(tape.record(blocks), rate):
        for start, stop in cutter.hear(probabilities):
            yield start, tape.play(start, stop)
        tape.forget(cutter.needed_from)
    for start, stop in cutter.finish(tape.frames):
        yield start, tape.play(start, stop)


class Cutter:
    """Turns speech probabilities into spans. It gives each one as soon as nothing that follows could change it."""

    def __init__(self, rate: int, min_seconds: float, max_seconds: float) -> None:
        self._rate = rate
        self._most = max(1, round(max_seconds * rate))
        self._least = min(int(np.ceil(min_seconds * rate - 1e-6)), self._most)
        self._pad, self._pause = round(_PAD * rate), round(_PAUSE * rate)
        self._join = max(round(_JOIN * rate), self._least)
        self._edge = max(self._least, min(rate, self._most // 4), 1)  # no split comes nearer to either end
        self._speech: deque[Span] = deque()  # padded, and not yet given
        self._speaking = False
        self._given = 0  # where the last span stopped
        self._heard = 0  # probabilities so far
        self._recent: Floats = np.empty(0, np.float32)  # the last of them

    @property
    def needed_from(self) -> int:
        """No later span starts before this."""
        return (self._speech[0][0] if self._speech else self._place(self._heard) - self._pad) - self._least

    def hear(self, probabilities: Floats) -> Iterator[Span]:
        self._note_speech(probabilities)
        self._heard += len(probabilities)
        self._recent = np.concatenate([self._recent, probabilities])
        yield from self._cut(self._place(self._heard - 1), ended=False)  # the last frame may lie past the end
        self._recent = self._recent[-(self._heard - self._index(self.needed_from) + _SMOOTHING) :]

    def finish(self, frames: int) -> Iterator[Span]:
        """The spans that are left, given the recording's length."""
        self._speech = deque((start, min(stop, frames)) for start, stop in self._speech if start < frames)
        return self._cut(frames, ended=True)

    def _note_speech(self, probabilities: Floats) -> None:
        decisive = np.flatnonzero((probabilities >= _BEGINS) | (probabilities < _ENDS))
        states = np.concatenate([[self._speaking], probabilities[decisive] >= _BEGINS])
        changes = decisive[states[1:] != states[:-1]].tolist()
        bounds = [0] * self._speaking + changes + [len(probabilities)]
        self._speaking = bool(states[-1])
        for first, end in zip(bounds[::2], bounds[1::2], strict=False):
            start, stop = self._place(self._heard + first) - self._pad, self._place(self._heard + end) + self._pad
            if self._speech and start - self._speech[-1][1] + 2 * self._pad < self._pause:
                start = self._speech.pop()[0]
            self._speech.append((max(start, self._given), stop))

    def _cut(self, known: int, ended: bool) -> Iterator[Span]:
        speech = self._speech
        while speech:
            start, stop = speech[0]
            if not ended and known < min(stop, start + self._most) + self._join + self._edge + self._pause:
                return
            if (
                len(speech) > 1
                and stop - start <= self._most + self._edge
                and self._belong_together(speech[0], speech[1])
            ):
                speech.popleft()
                speech[0] = start, speech[0][1]
                continue
            if stop - start > self._most:
                split = self._quietest(start, stop)
                speech[0], stop = (split, stop), split
            else:
                speech.popleft()
            if stop - start < self._least:
                start = max(start - (self._least - stop + start) // 2, self._given)
                stop = min(start + self._least, known)
                start = max(stop - self._least, 0)
            self._given = stop
            yield start, stop

    def _belong_together(self, first: Span, second: Span) -> bool:
        shorter = min(first[1] - first[0], second[1] - second[0])
        return shorter < self._least and second[0] - first[1] <= self._join

    def _quietest(self, start: int, stop: int) -> int:
        """Where to split a span that is too long, leaving enough on both sides if that can be done."""
        low, high = start + self._edge, start + self._most
        if stop - self._edge >= low:
            high = min(high, stop - self._edge)
        first, end = self._index(low), self._index(high) + 1
        around = np.arange(first, end)[:, None] + np.arange(_SMOOTHING) - _SMOOTHING // 2
        means = self._recent.take(around - (self._heard - len(self._recent)), mode="clip").mean(axis=1)
        best = first + int(means.argmin())
        return min(max((self._place(best) + self._place(best + 1)) // 2, low), high)

    def _place(self, index: int) -> int:
        return index * FRAME * self._rate // RATE

    def _index(self, place: int) -> int:
        return place * RATE // (FRAME * self._rate)


class _Tape:
    """The blocks that have gone by and may still be wanted."""

    def __init__(self) -> None:
        self.frames = 0
        self._blocks: deque[tuple[int, Floats]] = deque()

    def record(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        for block in blocks:
            self._blocks.append((self.frames, block))
            self.frames += len(block)
            yield block

    def play(self, start: int, stop: int) -> Floats:
        return np.concatenate([block[max(start - at, 0) : stop - at] for at, block in self._blocks if at < stop])

    def forget(self, before: int) -> None:
        while len(self._blocks) > 1 and self._blocks[1][0] <= before:
            self._blocks.popleft()
