"""Break a transcript into subtitle cues: one speaker's words on one or two lines, for long enough to be read."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise

from auricle.steps.transcribe import Transcript, Word

LINE_WIDTH = 42  # columns, of which a Chinese, Japanese or Korean character takes two
MAX_SECONDS = 7.0
MIN_SECONDS = 1.0  # if the next cue leaves room
_COLUMNS_A_SECOND = 17  # a comfortable speed of reading
_LEAST_MS = 100  # a cue stays this long even if that delays the next
_PAUSE, _LONG_PAUSE = 0.3, 1.5  # seconds. No cue spans a long one.

# What each choice costs. The breaks with the least total are made.
_AT_PUNCTUATION, _AT_PAUSE, _AT_SPACE, _AFTER_SHORT_WORD, _UNSPACED, _BEFORE_CONTINUATION = 2, 3, 6, 8, 9, 30
_JOINED_SENTENCES = 2
_FLASH = 8  # for a cue that has no time on the screen, falling to 0 at MIN_SECONDS
_UNEVEN = 5  # for a full cue, or for lines that differ by a whole line; it grows as the square

_CONTINUATIONS = "ーゝゞヽヾ々ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮๆ"  # these do not begin a line
_LINE_BREAKING = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


@dataclass(frozen=True)
class Cue:
    """One subtitle. Its first line begins with the speaker's name, if there is one. The text is not escaped."""

    start_ms: int
    end_ms: int
    lines: tuple[str, ...]
    speaker: str | None


def make_cues(transcript: Transcript) -> list[Cue]:
    """Cues that hold every word once and in order. Each ends after it starts, and none overlaps another."""
    spoken: list[Cue] = []
    for speaker, segments in groupby(transcript.segments, lambda segment: segment.speaker):
        words = [replace(word, word=single_line(word.word)) for segment in segments for word in segment.words]
        for run in _between_long_pauses([word for word in words if word.word]):
            spoken += _Layout(run, single_line(speaker or "")).cues()
    return _timed_for_reading(spoken, round(1000 * transcript.duration))


def single_line(text: str) -> str:
    """With one space for each run of white space and control characters."""
    return _LINE_BREAKING.sub(" ", text).strip()


def _width(text: str) -> int:
    visible = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)


def _between_long_pauses(words: list[Word]) -> Iterator[list[Word]]:
    starts = [
        index for index, word in enumerate(words) if not index or word.start - words[index - 1].end >= _LONG_PAUSE
    ]
    return (words[start:stop] for start, stop in pairwise([*starts, len(words)]))


def _break_cost(before: Word, after: Word) -> float:
    if before.ends_sentence:
        return 0
    if unicodedata.category(before.word[-1])[0] == "P":
        return _AT_PUNCTUATION
    if after.word[0] in _CONTINUATIONS:
        return _BEFORE_CONTINUATION
    if after.start - before.end >= _PAUSE:
        return _AT_PAUSE
    if not after.spaced:
        return _UNSPACED
    return _AFTER_SHORT_WORD if _width(before.word) <= 3 else _AT_SPACE  # most articles and prepositions are short


class _Layout:
    """The cues of one speaker's run of words. `first` and `stop` give a slice of the words."""

    def __init__(self, words: Sequence[Word], speaker: str) -> None:
        self._words, self._speaker = words, speaker
        self._label = f"{speaker}: " if speaker else ""
        self._label_width = _width(self._label)
        self._columns = [0, *accumulate(_width(word.text) for word in words)]  # before each word
        self._sentences = [0, *accumulate(word.ends_sentence for word in words)]  # likewise
        self._costs = [0, *(_break_cost(*pair) for pair in pairwise(words)), 0]  # of a break before each word

    def cues(self) -> Iterator[Cue]:
        for first, stop in pairwise(self._cheapest_breaks()):
            end = self._words[stop - 1].end
            start = max(self._words[first].start, end - MAX_SECONDS)
            yield Cue(round(1000 * start), round(1000 * end), self._lines(first, stop), self._speaker or None)

    def _cheapest_breaks(self) -> list[int]:
        count = len(self._words)
        totals, previous = [0.0] + [math.inf] * count, [0] * (count + 1)
        for first in range(count):
            most = self._line_stop(self._line_stop(first, self._label_width), 0)
            for stop in range(first + 1, max(most, first + 1) + 1):  # a word that fits nowhere is a cue by itself
                if stop > first + 1 and self._words[stop - 1].end - self._words[first].start > MAX_SECONDS:
                    break
                if (total := totals[first] + self._cue_cost(first, stop)) < totals[stop]:
                    totals[stop], previous[stop] = total, first
        breaks = [count]
        while breaks[-1]:
            breaks.append(previous[breaks[-1]])
        return breaks[::-1]

    def _cue_cost(self, first: int, stop: int) -> float:
        seconds = self._words[stop].start - self._words[first].start if stop < len(self._words) else MIN_SECONDS
        return (
            self._costs[stop]
            + _JOINED_SENTENCES * (self._sentences[stop - 1] - self._sentences[first])
            + _FLASH * max(0, 1 - seconds / MIN_SECONDS)
            + _UNEVEN * (self._line_width(first, stop) / (2 * LINE_WIDTH)) ** 2
        )

    def _line_width(self, first: int, stop: int) -> int:
        return self._columns[stop] - self._columns[first] - self._words[first].spaced

    def _line_stop(self, first: int, indent: int) -> int:
        """Where the longest line from `first` ends."""
        if first == len(self._words):
            return first
        limit = self._columns[first] + self._words[first].spaced + LINE_WIDTH - indent
        return max(first, bisect_right(self._columns, limit) - 1)

    def _lines(self, first: int, stop: int) -> tuple[str, ...]:
        def text(start: int, end: int) -> str:
            return "".join(word.text for word in self._words[start:end]).strip()

        def cost(split: int) -> tuple[int, float]:
            upper, lower = self._label_width + self._line_width(first, split), self._line_width(split, stop)
            uneven = _UNEVEN * ((upper - lower) / LINE_WIDTH) ** 2
            return max(0, lower - LINE_WIDTH), (self._costs[split] if split > first else _UNSPACED) + uneven

        most = self._line_stop(first, self._label_width)
        splits = range(first if self._label else first + 1, most + 1)  # a long name may have a line to itself
        if most >= stop or not splits:
            return (self._label + text(first, stop),)
        split = min(splits, key=cost)
        return (self._label + text(first, split)).rstrip(), text(split, stop)


def _timed_for_reading(cues: list[Cue], duration_ms: int) -> list[Cue]:
    """Keep each cue up for as long as it takes to read, as far as the next one and the recording's end allow."""
    starts = [-_LEAST_MS]
    for cue in cues:
        starts.append(max(cue.start_ms, starts[-1] + _LEAST_MS))
    timed = []
    for cue, (start, limit) in zip(cues, pairwise([*starts[1:], duration_ms]), strict=True):
        seconds = min(max(_width("".join(cue.lines)) / _COLUMNS_A_SECOND, MIN_SECONDS), MAX_SECONDS)
        end = min(max(cue.end_ms, start + round(1000 * seconds)), limit)
        timed.append(replace(cue, start_ms=start, end_ms=max(end, start + _LEAST_MS)))
    return timed
