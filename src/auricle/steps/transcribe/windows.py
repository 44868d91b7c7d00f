"""Find the speech in a stream of samples, and cut it at pauses into windows that a recogniser can take."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from auricle.audio.arrays import Floats, check_samples
from auricle.errors import UsageError
from auricle.models.silero import FRAME, RATE, Silero
from auricle.steps.transcribe.activity import ENERGY_HOP, SPEECH, VAD_STEP, Activity, energies

# All in seconds.
MAX_WINDOW = 29.99  # with its context; still within Whisper's 30 once it is rounded to samples
MIN_SPEECH = 0.3  # in a window; recognisers make words of scraps and of noise
_PAD = 0.5  # kept on each side of speech
_LONG_PAUSE = 3.0  # ends a window, and is left out
_CONTEXT = (3.0, 1.0)  # a window that follows another begins at a pause this far back
_MIN_TAIL = 3.0  # left for the last window
_MIN_TURN = 3.0  # of a window that ends because the speaker changes
_CHANGE_ERROR = 0.3  # of the time at which the speaker changes
_LOOK_AHEAD = MAX_WINDOW + _LONG_PAUSE + 1
_PIECE = 10 * RATE  # samples taken from a block at a time


@dataclass(frozen=True, eq=False)
class Window:
    """A stretch of a recording from `offset` to `end`. What precedes `start` is context, which the last window had."""

    samples: Floats
    offset: float
    start: float
    activity: Activity  # of the recording, at least as far as this window's end

    @property
    def end(self) -> float:
        return self.offset + len(self.samples) / RATE

    def part(self, start: float, end: float) -> "Window":
        first, stop = (max(0, round((time - self.offset) * RATE)) for time in (start, end))
        offset = self.offset + first / RATE
        return Window(self.samples[first:stop], offset, offset, self.activity)


@dataclass(frozen=True, eq=False)
class KnownSpeech:
    """What an earlier step found in a recording. It takes Silero's place."""

    speech: Floats  # the probability for each 32 ms
    changes: Sequence[float]  # when another speaker takes over, in order

    def probabilities(self, blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
        samples = 0
        for block in blocks:
            first, samples = samples // FRAME, samples + len(block)
            yield self.speech[first : samples // FRAME]
        yield self.speech[samples // FRAME :]


class Windows:
    """The windows of blocks of 16 kHz mono samples, whatever the blocks' sizes. Iterate once."""

    def __init__(self, blocks: Iterable[Floats], detector: Silero | KnownSpeech) -> None:
        self._blocks, self._detector = blocks, detector
        self._changes = detector.changes if isinstance(detector, KnownSpeech) else ()
        self._probabilities, self._energy = _Series(), _Series()
        self._held = np.empty(0, np.float32)  # the last samples read
        self._read = 0  # samples
        self._position = 0.0  # up to which windows have been given
        self._joined = False  # the last one was cut off within speech

    @property
    def duration(self) -> float:
        """Of what has been read so far."""
        return self._read / RATE

    @property
    def activity(self) -> Activity:
        return Activity(self._probabilities.values, self._energy.values)

    def __iter__(self) -> Iterator[Window]:
        for probabilities in self._detector.probabilities(self._record(), RATE):
            self._probabilities.extend(probabilities)
            yield from self._cut(min(self.duration, len(self._probabilities.values) * VAD_STEP), ended=False)
            self._held = self._held[max(0, self._index(self._position - _CONTEXT[0] - 1)) :]
        yield from self._cut(self.duration, ended=True)

    def _record(self) -> Iterator[Floats]:
        for block in map(np.asarray, self._blocks):
            if block.ndim != 1 or block.dtype.kind != "f":
                raise UsageError(f"a block must be mono floats [samples], not {block.dtype} {list(block.shape)}")
            for start in range(0, len(block), _PIECE):
                piece = block[start : start + _PIECE].astype(np.float32)
                check_samples(piece)
                self._held = np.concatenate([self._held, piece])
                self._energy.extend(energies(self._held[-len(piece) - self._read % ENERGY_HOP :]))
                self._read += len(piece)
                yield piece[:, None]

    def _cut(self, known: float, ended: bool) -> Iterator[Window]:
        activity = self.activity
        while speech := activity.speech_span(self._position, known):
            if speech[0] - _PAD > self._position:
                self._position = speech[0] - _PAD
                self._joined &= activity.speech_seconds(self._position - _CONTEXT[1], self._position) > 0
            start = self._position
            if not ended and known < start + _LOOK_AHEAD:
                return
            offset = activity.clearest_pause(*(start - back for back in _CONTEXT)) if self._joined else start
            self._position, joins_next = _window_end(activity, offset, speech[0], known)
            # Parakeet often skips what follows a change of speaker within a window.
            turn = bisect_left(self._changes, speech[0] + _MIN_TURN)
            if turn < len(self._changes) and (change := self._changes[turn]) + _CHANGE_ERROR + _PAD < self._position:
                self._position, joins_next = activity.quietest(change - _CHANGE_ERROR, change + _CHANGE_ERROR), False
            if activity.speech_seconds(start, self._position) > MIN_SPEECH:
                first, stop = self._index(offset), self._index(self._position)
                yield Window(self._held[first:stop].copy(), round(offset * RATE) / RATE, start, activity)
            self._joined = joins_next
        if known - _LONG_PAUSE > self._position:
            self._position, self._joined = known - _PAD - VAD_STEP, False

    def _index(self, time: float) -> int:
        return round(time * RATE) - (self._read - len(self._held))


def _window_end(activity: Activity, offset: float, speech_start: float, known: float) -> tuple[float, bool]:
    """Where a window from `offset` ends, and whether the speech goes on after it."""
    limit = offset + MAX_WINDOW
    first, probabilities = activity.between(speech_start, min(known, limit + _LONG_PAUSE))
    ends = (first + np.flatnonzero(probabilities >= SPEECH) + 1) * VAD_STEP
    last = float(ends[np.append(np.diff(ends) >= _LONG_PAUSE, True).argmax()]) if len(ends) else speech_start
    if min(last, known) <= limit:
        return min(last + _PAD, known, limit), False
    return activity.clearest_pause(offset + MAX_WINDOW / 2, min(limit, last - _MIN_TAIL)), True


class _Series:
    """An array that grows at its end in amortised constant time. Earlier views of it stay valid."""

    def __init__(self) -> None:
        self._room = np.empty(0, np.float32)
        self.values = self._room

    def extend(self, values: Floats) -> None:
        start, stop = len(self.values), len(self.values) + len(values)
        if stop > len(self._room):
            self._room = np.pad(self.values, (0, max(start, len(values))))
        self._room[start:stop] = values
        self.values = self._room[:stop]
