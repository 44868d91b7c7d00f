"""Cut a transcribed recording into clips that end where sentences do."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple

from auricle.errors import UsageError
from auricle.steps.transcribe.activity import PAUSE, Activity
from auricle.steps.transcribe.transcript import Passage, Span, Transcript, Word

# In seconds. Before a pause a word's end is given late, and after one the next start is given early.
_BEFORE_END, _AFTER_START = 0.3, 0.2
_PAD = 0.25  # kept on each side of speech
_STRAY = 0.7  # how far a word's sound may lie outside its times
_LONG_PAUSE = 1.5

# What each choice costs. The cuts with the least total are taken, so those that cost less than nothing are wanted.
_SENTENCE_END = -1.0
_CHANGE = -4.0  # between doubtful and sound text, languages, or the author's words and others
_AT_LONG_PAUSE = -2.0
_CLAUSE_END, _OTHER_PAUSE = 3.0, 5.0  # less the seconds of the pause
_NO_PAUSE = 20.0
_PADDED, _TOO_SHORT = 1.5, 100.0


@dataclass(frozen=True)
class Clip(Passage):
    """A span of the recording, in seconds. The times of its words count from its own start."""

    start: float
    end: float
    words: tuple[Word, ...]

    @property
    def aligned(self) -> bool:
        """Whether all of its text is the author's."""
        return all(word.aligned for word in self.words)

    @property
    def recognized(self) -> str:
        """The text as it was recognised, before any author's replaced it."""
        return "".join(word.text if word.recognized is None else word.recognized for word in self.words).strip()


class _Cut(NamedTuple):
    time: float  # which neither clip may pass
    end: float  # of the clip before
    start: float  # of the clip after
    cost: float


def cut_clips(
    transcript: Transcript, min_seconds: float, max_seconds: float, regions: Sequence[tuple[float, float]] | None = None
) -> list[Clip]:
    """Clips that hold each word once, do not overlap, and span no hole.

    A clip is one sentence, or several if one is too short or no pause follows it. A longer sentence is cut at its best
    pauses. With `regions`, which must not overlap, each clip lies within one, and words outside them are left out.
    A clip is under `min_seconds` only where the recording, its region or the space between holes is too short.
    """
    if not 0 <= min_seconds <= max_seconds or not max_seconds:
        raise UsageError(f"clips cannot be from {min_seconds:g} to {max_seconds:g} seconds long")
    spans = list(_without_holes(transcript, sorted([(0.0, transcript.duration)] if regions is None else regions)))
    starts = [span.start for span in spans]

    def span_of(word: Word) -> Span | None:
        middle = (word.start + word.end) / 2
        index = bisect_right(starts, middle) - 1
        return spans[index] if index >= 0 and middle <= spans[index].end else None

    runs = ((span, list(words)) for span, words in groupby(transcript.words, span_of) if span)
    return [clip for span, words in runs for clip in _cut(words, span, transcript.activity, min_seconds, max_seconds)]


def _without_holes(transcript: Transcript, regions: Sequence[tuple[float, float]]) -> Iterator[Span]:
    ends = [hole.end for hole in transcript.holes]
    for start, end in regions:
        start, end = max(start, 0.0), min(end, transcript.duration)
        for hole in transcript.holes[bisect_right(ends, start) :]:
            if hole.start >= end:
                break
            if hole.start > start:
                yield Span(start, hole.start)
            start = hole.end
        if start < end:
            yield Span(start, end)


def _cut(words: list[Word], span: Span, activity: Activity, shortest: float, longest: float) -> Iterator[Clip]:
    cuts = [_Cut(span.start, span.start, _sound_start(words[0], span.start, activity), 0)]
    for before, after in pairwise(words):
        cuts.append(_between(before, after, Span(cuts[-1].time, span.end), activity))
    cuts.append(_Cut(span.end, _sound_end(words[-1], span.end, activity), span.end, 0))
    for first, stop in pairwise(_cheapest(cuts, shortest, longest)):
        start, end = cuts[first].start, cuts[stop].end
        if end - start < shortest:  # make it up from the pauses around it
            start = max(cuts[first].time, (start + end - shortest) / 2)
            end = min(cuts[stop].time, start + shortest)
            start = max(cuts[first].time, end - shortest)
        if end - start > longest:  # a single word
            start = min(max(start, words[first].start), end - longest)
            end = start + longest
        yield Clip(start, end, tuple(_within(word, start, end) for word in words[first:stop]))


def _cheapest(cuts: list[_Cut], shortest: float, longest: float) -> list[int]:
    """The indices of the cuts to make, with the first and the last."""
    totals, previous = [0.0] + [math.inf] * (len(cuts) - 1), [0] * len(cuts)
    for stop, cut in enumerate(cuts[1:], 1):
        for first in reversed(range(stop)):
            length = cut.end - cuts[first].start
            if length > longest and first < stop - 1:
                break
            total = totals[first] + cut.cost
            if length < shortest:
                total += _TOO_SHORT if cut.time - cuts[first].time < shortest else _PADDED
            if total < totals[stop]:
                totals[stop], previous[stop] = total, first
    chosen = [len(cuts) - 1]
    while chosen[-1]:
        chosen.append(previous[chosen[-1]])
    return chosen[::-1]


def pause_between(before: Word, after: Word, activity: Activity) -> float | None:
    """The time at which a cut between two words would lie, if that is in a pause."""
    time = _between(before, after, Span(0, math.inf), activity).time
    return time if activity.probability_at(time) < PAUSE else None


def _between(before: Word, after: Word, limits: Span, activity: Activity) -> _Cut:
    """The best cut between two words. Their own times are too rough for it, so it is the quietest moment near them."""
    low = max(before.end - _BEFORE_END, (2 * before.start + before.end) / 3, limits.start)
    high = min(after.start + _AFTER_START, (after.start + after.end) / 2, limits.end)
    time = activity.quietest(low, max(low, high))
    if (probability := activity.probability_at(time)) >= PAUSE:
        cost = _NO_PAUSE + probability - 2 * before.ends_sentence - (not before.word[-1].isalnum())
        return _Cut(time, time, time, cost)
    earlier, later = activity.speech_span(before.start, time, PAUSE), activity.speech_span(time, after.end, PAUSE)
    quiet = Span(earlier[1] if earlier else min(before.end, time), later[0] if later else max(after.start, time))
    pause = quiet.end - quiet.start
    if pause > 2 * _PAD:
        time = min(max(time, quiet.start + _PAD), quiet.end - _PAD, limits.end)
    if before.ends_sentence:
        cost = _SENTENCE_END
    else:
        cost = (_OTHER_PAUSE if before.word[-1].isalnum() else _CLAUSE_END) - min(pause, 2 * _LONG_PAUSE)
    if (before.doubtful, before.aligned, before.language) != (after.doubtful, after.aligned, after.language):
        cost = min(cost, 0) + _CHANGE
    cost += _AT_LONG_PAUSE * (pause >= _LONG_PAUSE)
    return _Cut(time, _sound_end(before, time, activity), _sound_start(after, time, activity), cost)


def _sound_start(word: Word, limit: float, activity: Activity) -> float:
    speech = activity.speech_span(max(limit, word.start - _STRAY), word.end, PAUSE)
    return max(limit, (speech[0] if speech else word.start) - _PAD)


def _sound_end(word: Word, limit: float, activity: Activity) -> float:
    speech = activity.speech_span(word.start, min(limit, word.end + _STRAY), PAUSE)
    return min(limit, (speech[1] if speech else word.end) + _PAD)


def _within(word: Word, start: float, end: float) -> Word:
    begins, ends = (min(max(time, start), end) - start for time in (word.start, word.end))
    return replace(word, start=begins, end=ends)
