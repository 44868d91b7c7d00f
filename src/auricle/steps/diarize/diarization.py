"""What diarizing a recording gives. Times are in seconds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.errors import UsageError
from auricle.steps.diarize.cutting import cut_region
from auricle.steps.diarize.frames import FRAME_SECONDS, Frames, frames_at, nearest, runs, time_of
from auricle.steps.diarize.scan import Scan
from auricle.steps.diarize.thresholds import Thresholds
from auricle.steps.diarize.timeline import Timeline, Use, timeline
from auricle.steps.diarize.voices import NOBODY, label


class Timed(Protocol):
    """A word, a clip or anything else with times."""

    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


class Turn(NamedTuple):
    """A span of one speaker. The name holds within its recording."""

    start: float
    end: float
    speaker: str


class Speaker(NamedTuple):
    """One voice of a recording."""

    embedding: Floats  # [192]: the centroid of its pieces, of length 1
    seconds: float  # for which it speaks alone


@dataclass(frozen=True, eq=False)
class Diarization:
    """Who speaks when in one recording. It holds no audio, and it pickles."""

    duration: float
    turns: list[Turn]  # by their starts; they overlap where people do
    speakers: dict[str, Speaker]  # speaker_1, speaker_2 and so on, in the order in which they first speak
    regions: list[Turn]  # where clips of one speaker may lie; they never overlap
    _names: dict[int, str] = field(repr=False)
    _timeline: Timeline = field(repr=False)
    _frames: Frames = field(repr=False)

    @classmethod
    def of(
        cls, scan: Scan, thresholds: Thresholds, num_speakers: int | None = None, for_sentences: bool = False
    ) -> "Diarization":
        labels = label(scan, thresholds, num_speakers)
        line = timeline(scan, labels, for_sentences)
        voices, firsts, counts = np.unique(labels.voice, return_index=True, return_counts=True)
        order = [index for index in np.argsort(firsts) if voices[index] != NOBODY]
        names = {int(voices[index]): f"speaker_{number}" for number, index in enumerate(order, 1)}
        speakers = {
            names[voices[index]]: Speaker(labels.centroids[voices[index]], float(counts[index] * FRAME_SECONDS))
            for index in order
        }

        def timed(start: int, stop: int, voice: int) -> Turn:
            return Turn(time_of(start), time_of(stop), names[voice])

        spans = ((*run, voice) for voice in names for run in runs((line.first == voice) | (line.second == voice)))
        turns, regions = sorted(timed(*span) for span in spans), [timed(*region) for region in line.regions]
        return cls(scan.duration, turns, speakers, regions, names, line, scan.frames)

    def clips(self, min_seconds: float, max_seconds: float) -> list[Turn]:
        """Clips of one speaker each, cut from the regions at pauses. They are in order and never overlap."""
        least = max(1, math.ceil(min_seconds / FRAME_SECONDS))
        most = math.floor(min(max_seconds / FRAME_SECONDS, least + len(self._frames.level)))  # it may be infinite
        if min_seconds < 0 or least > most:
            raise UsageError(f"clips of one speaker cannot be from {min_seconds:g} to {max_seconds:g} seconds long")
        speaking = self._timeline.uses == Use.KEPT
        return [
            Turn(time_of(first + start), time_of(first + stop), self._names[voice])
            for first, end, voice in self._timeline.regions
            for start, stop in cut_region(speaking[first:end], self._frames.level[first:end], least, most)
        ]

    def speech_seconds(self, clips: Iterable[Timed]) -> dict[str, float]:
        """How much of the speech is in `clips`, under "kept", and why the rest is not. The sum is all that was found.

        The other keys are "overlap", "near_another_voice", "unsure", "music", "too_short" and "voice_under_5_s".
        """
        uses = self._timeline.uses
        final = np.where(uses == Use.KEPT, Use.TOO_SHORT, uses)
        for start, stop in self._frames_of(clips):
            final[start:stop] = np.where(uses[start:stop] == Use.SILENCE, Use.SILENCE, Use.KEPT)
        counts = np.bincount(final, minlength=len(Use))
        return {use.name.lower(): float(counts[use] * FRAME_SECONDS) for use in Use if use != Use.SILENCE}

    def speech_at(self, times: Array) -> Floats:
        """Silero's probability of speech at each of these times."""
        return self._frames.speech.take(frames_at(times - FRAME_SECONDS / 2, len(self._frames.speech)), mode="clip")

    def speaker_changes(self) -> list[float]:
        """When another speaker takes over: in the middle of the pause or of the overlap between the two."""
        spoken = np.flatnonzero(self._timeline.first != NOBODY)
        last = np.flatnonzero(np.diff(self._timeline.first[spoken]))
        return [time_of(frame) for frame in (spoken[last] + 1 + spoken[last + 1]) // 2]

    def speakers_of(self, words: Iterable[Timed]) -> list[str | None]:
        """For each word, the speaker who is heard most during it, or else nearest to it.

        Where two speak at once, it is the one who was heard alone nearest in time. A word has none if it is nearer to
        music than to any speaker, or if nobody speaks at all.
        """
        first, spans = self._timeline.first, self._frames_of(words)
        if not len(spoken := np.flatnonzero((first != NOBODY) | (self._timeline.uses == Use.MUSIC))):
            return [None] * len(spans)
        found: list[str | None] = []
        for (start, stop), near in zip(spans, nearest(spoken, spans.mean(axis=1)), strict=True):
            heard = first[start:stop][first[start:stop] != NOBODY]
            found.append(self._names.get(int(np.bincount(heard).argmax() if len(heard) else first[near])))
        return found

    def _frames_of(self, spans: Iterable[Timed]) -> Array:
        times = np.array([(span.start, span.end) for span in spans], np.float64).reshape(-1, 2)
        return frames_at(times, len(self._frames.level))
