"""Cut a recording at its pauses while it streams. Positions are counted in the recording's own frames."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from auricle.audio.arrays import Floats
from auricle.models.silero import FRAME, RATE, load_silero

_BEGINS, _ENDS = 0.5, 0.35  # speech begins at the first probability and lasts down to the second, as Silero advises
_PAUSE = 0.6  # seconds of no speech that end a clip
_PAD = 0.25  # seconds kept on each side of speech; under half of a pause, so that clips do not overlap
_JOIN = 1.0  # seconds between padded clips, or the minimum length if that is more, across which a short one is joined
_SMOOTHING = 5  # probabilities, whose mean finds the quietest moment

Interval = tuple[int, int]


def cut_at_pauses(
    blocks: Iterable[Floats], rate: int, min_seconds: float, max_seconds: float, threads: int = 1, backend: str = "auto"
) -> Iterator[tuple[int, Floats]]:
    """The start frame and the samples [frames, channels] of each clip of speech in `blocks` [frames, channels].

    Clips are from `min_seconds` to `max_seconds` long, unless the whole recording is shorter. They do not overlap,
    except that the last may reach back to make up the minimum. `threads` is how many may be calling at once.
    """
    buffer = _BlockBuffer()
    cutter = Cutter(rate, min_seconds, max_seconds)
    for probabilities in load_silero(threads, backend).probabilities(buffer.keep(blocks), rate):
        for start, stop in cutter.push(probabilities):
            yield start, buffer.samples(start, stop)
        buffer.forget(cutter.needed_from)
    for start, stop in cutter.finish(buffer.frames):
        yield start, buffer.samples(start, stop)


class Cutter:
    """Turns speech probabilities into spans. It gives each one as soon as nothing that follows could change it."""

    def __init__(self, rate: int, min_seconds: float, max_seconds: float) -> None:
        self._rate = rate
        self._max_frames = max(1, round(max_seconds * rate))
        self._min_frames = min(int(np.ceil(min_seconds * rate - 1e-6)), self._max_frames)
        self._pad, self._pause = round(_PAD * rate), round(_PAUSE * rate)
        self._join = max(round(_JOIN * rate), self._min_frames)
        self._edge = max(self._min_frames, min(rate, self._max_frames // 4), 1)  # no split comes nearer to either end
        self._speech: deque[Interval] = deque()  # padded, and not yet given
        self._speaking = False
        self._given = 0  # where the last span stopped
        self._count = 0  # probabilities so far
        self._recent: Floats = np.empty(0, np.float32)  # the last of them

    @property
    def needed_from(self) -> int:
        """No later span starts before this."""
        return (self._speech[0][0] if self._speech else self._frame_at(self._count) - self._pad) - self._min_frames

    def push(self, probabilities: Floats) -> Iterator[Interval]:
        self._note_speech(probabilities)
        self._count += len(probabilities)
        self._recent = np.concatenate([self._recent, probabilities])
        yield from self._cut(self._frame_at(self._count - 1), ended=False)  # the last frame may lie past the end
        self._recent = self._recent[-(self._count - self._index(self.needed_from) + _SMOOTHING) :]

    def finish(self, frames: int) -> Iterator[Interval]:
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
            start, stop = self._frame_at(self._count + first) - self._pad, self._frame_at(self._count + end) + self._pad
            if self._speech and start - self._speech[-1][1] + 2 * self._pad < self._pause:
                start = self._speech.pop()[0]
            self._speech.append((max(start, self._given), stop))

    def _cut(self, known: int, ended: bool) -> Iterator[Interval]:
        speech = self._speech
        while speech:
            start, stop = speech[0]
            if not ended and known < min(stop, start + self._max_frames) + self._join + self._edge + self._pause:
                return
            if (
                len(speech) > 1
                and stop - start <= self._max_frames + self._edge
                and self._belong_together(speech[0], speech[1])
            ):
                speech.popleft()
                speech[0] = start, speech[0][1]
                continue
            if stop - start > self._max_frames:
                split = self._quietest(start, stop)
                speech[0], stop = (split, stop), split
            else:
                speech.popleft()
            if stop - start < self._min_frames:
                start = max(start - (self._min_frames - stop + start) // 2, self._given)
                stop = min(start + self._min_frames, known)
                start = max(stop - self._min_frames, 0)
            self._given = stop
            yield start, stop

    def _belong_together(self, first: Interval, second: Interval) -> bool:
        shorter = min(first[1] - first[0], second[1] - second[0])
        return shorter < self._min_frames and second[0] - first[1] <= self._join

    def _quietest(self, start: int, stop: int) -> int:
        """Where to split a span that is too long, leaving enough on both sides if that can be done."""
        low, high = start + self._edge, start + self._max_frames
        if stop - self._edge >= low:
            high = min(high, stop - self._edge)
        first, end = self._index(low), self._index(high) + 1
        around = np.arange(first, end)[:, None] + np.arange(_SMOOTHING) - _SMOOTHING // 2
        means = self._recent.take(around - (self._count - len(self._recent)), mode="clip").mean(axis=1)
        best = first + int(means.argmin())
        return min(max((self._frame_at(best) + self._frame_at(best + 1)) // 2, low), high)

    def _frame_at(self, index: int) -> int:
        return index * FRAME * self._rate // RATE

    def _index(self, frame: int) -> int:
        return frame * RATE // (FRAME * self._rate)


class _BlockBuffer:
    """The blocks that have gone by and may still be wanted."""

    def __init__(self) -> None:
        self.frames = 0
        self._blocks: deque[tuple[int, Floats]] = deque()

    def keep(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        for block in blocks:
            self._blocks.append((self.frames, block))
            self.frames += len(block)
            yield block

    def samples(self, start: int, stop: int) -> Floats:
        return np.concatenate([block[max(start - at, 0) : stop - at] for at, block in self._blocks if at < stop])

    def forget(self, before: int) -> None:
        while len(self._blocks) > 1 and self._blocks[1][0] <= before:
            self._blocks.popleft()
