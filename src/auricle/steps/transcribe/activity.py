"""Where a recording holds speech and where it is quiet: all that is kept of its sound, at 2 MB an hour."""

import math
from dataclasses import dataclass

import numpy as np

from auricle.audio.arrays import Floats
from auricle.models.silero import FRAME, RATE

SPEECH, PAUSE = 0.5, 0.35  # Silero's probability from which there is speech, and under which there is none
VAD_STEP = FRAME / RATE  # 32 ms
ENERGY_HOP = 160
_ENERGY_STEP = ENERGY_HOP / RATE  # 10 ms
_QUIET_STEPS = 9  # the quietest moment is the middle of the quietest 90 ms


def energies(samples: Floats) -> Floats:
    """The sum of squares of each whole 10 ms."""
    frames = samples[: len(samples) // ENERGY_HOP * ENERGY_HOP].reshape(-1, ENERGY_HOP)
    return np.square(frames).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Activity:
    """Times are in seconds from the recording's start, and may lie outside it."""

    probabilities: Floats  # Silero's, for each 32 ms
    energy: Floats  # of each 10 ms

    def between(self, start: float, end: float) -> tuple[int, Floats]:
        """The index of the first probability whose middle lies in this span, and all those that do."""
        first, stop = (max(0, round(time / VAD_STEP)) for time in (start, end))
        return first, self.probabilities[first:stop]

    def probability_at(self, time: float) -> float:
        return float(self.probabilities.take(int(time / VAD_STEP), mode="clip"))

    def speech_seconds(self, start: float, end: float) -> float:
        return np.count_nonzero(self.between(start, end)[1] >= SPEECH) * VAD_STEP

    def has_pause(self, start: float, end: float) -> bool:
        return bool((self.between(start, end)[1] < PAUSE).any())

    def speech_span(self, start: float, end: float, threshold: float = SPEECH) -> tuple[float, float] | None:
        """From the first speech in this span to the last, if there is any."""
        first, probabilities = self.between(start, end)
        if not len(found := np.flatnonzero(probabilities >= threshold)):
            return None
        return max(start, float(first + found[0]) * VAD_STEP), min(end, float(first + found[-1] + 1) * VAD_STEP)

    def quietest(self, start: float, end: float) -> float:
        """The moment of least energy in this span."""
        first, stop = max(0, math.ceil(start / _ENERGY_STEP)), min(len(self.energy), int(end / _ENERGY_STEP))
        if stop <= first:
            return (start + end) / 2
        return (first + _lowest(self.energy, first, stop, _QUIET_STEPS) + 0.5) * _ENERGY_STEP

    def clearest_pause(self, start: float, end: float) -> float:
        """The quietest moment of the half second in this span that is least like speech."""
        first, probabilities = self.between(start, end)
        if not len(probabilities):
            return (start + end) / 2
        middle = (first + _lowest(self.probabilities, first, first + len(probabilities), 15) + 0.5) * VAD_STEP
        return self.quietest(max(start, middle - 0.2), min(end, middle + 0.2))


def _lowest(values: Floats, first: int, stop: int, width: int) -> int:
    """Where the sum of `width` neighbours is lowest, counted from `first`; the middle one of several equal places."""
    sums = np.convolve(values.take(range(first - width // 2, stop + width // 2), mode="clip"), np.ones(width), "valid")
    lowest = np.flatnonzero(sums == sums.min())
    return int(lowest[len(lowest) // 2])
