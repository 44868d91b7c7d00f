"""Cut a transcript into clips that each hold whole sentences of one speaker."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace

from auricle.steps.diarize import Diarization, Turn
from auricle.steps.speaker_turns import with_speakers
from auricle.steps.transcribe import Clip, Transcript, Word, cut_clips
from auricle.steps.transcribe.cutting import pause_between

# In seconds.
_SAME_SENTENCE_GAP = 1.5  # words that are further apart belong to different sentences, whatever their punctuation
_INSIDE = 0.001  # by which a time lies clear of a region's edge
_SLIVER, _LONG_WORD = 0.1, 0.6  # a word this long has been given a pause too, so its middle may just miss its region
_TIME_ERROR = 0.3  # of a word's start or end, and of the edge of a region


def whole_sentences(
    transcript: Transcript, diarization: Diarization, min_seconds: float, max_seconds: float
) -> list[tuple[Clip, str]]:
    """The clips in each speaker's regions, with that speaker. A sentence that runs on outside one is left out."""
    speakers = [each.speaker for each in with_speakers(transcript, diarization).segments for _ in each.words]
    words = list(_moved_out_of_pauses(transcript, speakers, diarization.regions))
    transcript = Transcript.of(words, transcript.duration, transcript.holes, transcript.activity)
    regions = list(filter(None, map(_Trimmer(transcript, speakers), diarization.regions)))
    starts = [region.start for region in regions]
    return [
        (clip, regions[bisect_right(starts, (clip.start + clip.end) / 2) - 1].speaker)
        for clip in cut_clips(transcript, min_seconds, max_seconds, [region[:2] for region in regions])
        if clip.end - clip.start >= min_seconds - 1e-6
    ]


class _Trimmer:
    """Narrows a region to the whole sentences of its speaker. `speakers` has one for each word."""

    def __init__(self, transcript: Transcript, speakers: list[str | None]) -> None:
        self._transcript, self._words, self._speakers = transcript, transcript.words, speakers
        self._middles = [(word.start + word.end) / 2 for word in self._words]

    def __call__(self, region: Turn) -> Turn | None:
        first, stop = bisect_left(self._middles, region.start), bisect_right(self._middles, region.end)
        if not (own := [index for index in range(first, stop) if self._speakers[index] == region.speaker]):
            return None
        # Others' words at the ends are a neighbour's, and only seem to lie in the region.
        start = self._words[own[0] - 1].end + _INSIDE if own[0] > first else region.start
        end = self._words[own[-1] + 1].start - _INSIDE if own[-1] + 1 < stop else region.end
        edges = [time for index in range(own[0] + 1, own[-1] + 1) if (time := self._pause_before(index)) is not None]
        if not self._runs_on(own[0]) and self._has_pause(start, self._words[own[0]].start):
            edges.insert(0, start)
        if not self._runs_on(own[-1] + 1) and self._has_pause(self._words[own[-1]].end, end):
            edges.append(end)
        if not edges:
            return None
        start, end = max(edges[0], region.start), min(edges[-1], region.end)
        return Turn(start, end, region.speaker) if start < end else None

    def _runs_on(self, index: int) -> bool:
        """Whether the word at `index` goes on with the sentence of the one before it."""
        if not 0 < index < len(self._words) or self._words[index - 1].ends_sentence:
            return False
        is_near = self._words[index].start - self._words[index - 1].end < _SAME_SENTENCE_GAP
        return is_near and self._speakers[index - 1] == self._speakers[index]

    def _pause_before(self, index: int) -> float | None:
        """The time of a pause that parts the word at `index` from an earlier sentence."""
        low, high = self._middles[index - 1] + _INSIDE, self._middles[index] - _INSIDE
        if low > high or self._runs_on(index):
            return None
        time = pause_between(self._words[index - 1], self._words[index], self._transcript.activity)
        return None if time is None else min(max(time, low), high)

    def _has_pause(self, start: float, end: float) -> bool:
        """Whether speech stops at a region's edge. A recogniser also puts a full stop where its window was cut."""
        start, end = min(start, end) - _TIME_ERROR, max(start, end) + _TIME_ERROR
        return start <= 0 or end >= self._transcript.duration or self._transcript.activity.has_pause(start, end)


def _moved_out_of_pauses(transcript: Transcript, speakers: list[str | None], regions: list[Turn]) -> Iterator[Word]:
    """The words, with each that is timed in the pause beside its speaker's region moved to that region's edge."""
    starts, last = [region.start for region in regions], 0.0
    for word, speaker in zip(transcript.words, speakers, strict=True):
        middle = (word.start + word.end) / 2
        after = bisect_right(starts, middle)
        own = [region for region in regions[max(after - 2, 0) : after + 1] if region.speaker == speaker]
        edges = [min(max(middle, region.start + _INSIDE), region.end - _INSIDE) for region in own]
        edge = min(edges, key=lambda time: abs(time - middle), default=middle)
        span = min(edge, middle), max(edge, middle)
        is_pause = span[1] - span[0] < _SAME_SENTENCE_GAP and not transcript.activity.speech_seconds(*span)
        if edge != middle and (is_pause or (span[1] - span[0] < _SLIVER and word.end - word.start > _LONG_WORD)):
            word = replace(word, start=edge, end=edge)
        word = replace(word, start=max(word.start, last), end=max(word.end, last))
        last = word.end
        yield word
