"""Score a corpus's clips against the utterances that the podcast was made from."""

from collections import Counter
from typing import NamedTuple

from word_errors import words_of

_OTHERS_SECONDS = 0.1  # of other people's speech in a clip that still counts as one person's


class Score(NamedTuple):
    clips: int
    seconds: float
    one_speaker: float  # the share of the clips
    wer: float
    speakers: int


def score(clips, utterances):
    """`clips` have a start, a duration, a speaker and a text.

    No word's time is known, so a clip's text is held against the run of its main speaker's words that fits it best.
    """
    pure = errors = words = 0
    for clip in clips:
        start, end = clip["start"], clip["start"] + clip["duration"]
        within = [each for each in utterances if each.start < end and start < each.end]
        seconds = Counter()
        for each in within:
            seconds[each.speaker] += min(end, each.end) - max(start, each.start)
        main = max(seconds, key=seconds.get, default=None)
        pure += main is not None and seconds.total() - seconds[main] <= _OTHERS_SECONDS
        found = words_of(clip["text"] or "")
        errors += _least_edits(found, words_of(" ".join(each.text for each in within if each.speaker == main)))
        words += len(found)
    seconds, speakers = sum(clip["duration"] for clip in clips), {clip["speaker"] for clip in clips}
    return Score(len(clips), seconds, pure / len(clips), errors / words, len(speakers))


def _least_edits(found, expected):
    """The edit distance from `found` to the nearest run of `expected`."""
    row = [0] * (len(expected) + 1)
    for count, word in enumerate(found, 1):
        above, row = row, [count]
        for index, wanted in enumerate(expected):
            row.append(min(above[index] + (word != wanted), above[index + 1] + 1, row[-1] + 1))
    return min(row)
