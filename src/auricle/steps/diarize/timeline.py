"""Decide for each frame who speaks, and whether it may be in a clip of one speaker."""

from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from auricle.audio.arrays import Array
from auricle.steps.diarize.frames import FRAME_SECONDS, Frames, frames_in, nearest, runs
from auricle.steps.diarize.scan import Scan
from auricle.steps.diarize.voices import NOBODY, Labels

# A frame stays out of clips if its probability of two speakers, given any, is this many times its voice's median.
# That limit is kept within bounds, and outside solo speech it is the higher bound.
_OVERLAP_FACTOR, _OVERLAP_BOUNDS = 10, (0.004, 0.022)
# In a lively meeting a faint peak is often a real second voice. In a monologue it is the speaker's own sound.
# Where people take clean turns, as the recording's median tells, it is seldom another's unless the voice changes
# nearby, and there it is let pass if it would cost a whole sentence.
_CLEAR_PEAK, _CHANGE = 0.1, frames_in(0.5)
_CLEAN_MEDIAN, _OTHERS_IN_A_MONOLOGUE = 0.003, 0.01
_MARGIN = frames_in(0.1)  # between a clip and anything that must stay out of it
_MIN_VOICE_SECONDS = 5.0  # a voice with less may be no person, and gets no clips
# The network takes short pauses for speech. A pause is this far under the loudest frame nearby, and this likely.
_PAUSE_DB, _NEARBY, _PAUSE_PROBABILITY = 30, frames_in(2), 0.2
_MIN_PAUSE, _PAUSE_EDGE = frames_in(0.17), 2


class Use(IntEnum):
    """What became of a frame. Each but the first is speech, as the segmentation network hears it."""

    SILENCE = 0
    KEPT = 1
    OVERLAP = 2
    NEAR_ANOTHER_VOICE = 3
    UNSURE = 4
    MUSIC = 5
    TOO_SHORT = 6
    VOICE_UNDER_5_S = 7


class Timeline(NamedTuple):
    """Each is of every frame, apart from the regions."""

    first: Array  # the voice that speaks, or `NOBODY`
    second: Array  # the other voice of an overlap
    uses: Array  # a `Use`; `KEPT` for any speech within a region
    regions: list[tuple[int, int, int]]  # start, stop and voice


def timeline(scan: Scan, labels: Labels, for_sentences: bool) -> Timeline:
    count, music = _count(scan.frames), labels.music
    first, second = _speakers(labels.voice, np.where(music, 0, count))
    seconds = np.bincount(labels.voice[labels.voice != NOBODY], minlength=len(labels.centroids)) * FRAME_SECONDS
    doubtful = _may_overlap(scan.frames, labels.voice, count, for_sentences)
    causes = {
        Use.SILENCE: count == 0,
        Use.MUSIC: music,
        Use.OVERLAP: count == 2,
        Use.VOICE_UNDER_5_S: np.isin(labels.voice, np.flatnonzero(seconds < _MIN_VOICE_SECONDS)),
        Use.NEAR_ANOTHER_VOICE: doubtful,
        Use.UNSURE: ~labels.sure,
    }
    uses = np.select(list(causes.values()), list(causes), Use.KEPT).astype(np.int8)
    regions = _regions(np.where(uses == Use.KEPT, labels.voice, NOBODY), (uses != Use.SILENCE) | doubtful)
    outside = uses == Use.KEPT
    for start, stop, _ in regions:
        outside[start:stop] = False
    uses[outside] = Use.NEAR_ANOTHER_VOICE
    return Timeline(first, second, uses, regions)


def _count(frames: Frames) -> Array:
    """How many people speak."""
    count = frames.counts.argmax(axis=1)
    quiet = frames.level < maximum_filter1d(frames.level, 2 * _NEARBY + 1) - _PAUSE_DB
    for start, stop in runs(quiet & (frames.counts[:, 0] > _PAUSE_PROBABILITY)):
        if stop - start >= _MIN_PAUSE:
            count[start + _PAUSE_EDGE : stop - _PAUSE_EDGE] = 0
    return count


def _may_overlap(frames: Frames, voice: Array, count: Array, for_sentences: bool) -> Array:
    """Where a second person may be speaking. Some voices raise that probability by themselves, and others do not."""
    two, solo = frames.counts[:, 2] / (1.001 - frames.counts[:, 0]), voice != NOBODY
    limits = np.full(len(two), _OVERLAP_BOUNDS[1])
    for own in np.unique(voice[solo]):
        limits[voice == own] = np.clip(_OVERLAP_FACTOR * np.median(two[voice == own]), *_OVERLAP_BOUNDS)
    doubtful = two > limits
    most = np.bincount(voice[solo], minlength=1).max()
    is_monologue = solo.sum() - most + np.sum(count == 2) < _OTHERS_IN_A_MONOLOGUE * most
    if is_monologue or (for_sentences and most and np.median(two[solo]) < _CLEAN_MEDIAN):
        for start, stop in runs(doubtful):
            around = voice[max(start - _CHANGE, 0) : stop + _CHANGE]
            is_change = len(np.unique(around[around != NOBODY])) > 1
            doubtful[start:stop] = is_change or two[start:stop].max() >= _CLEAR_PEAK
    return doubtful


def _speakers(voice: Array, count: Array) -> tuple[Array, Array]:
    """Speech outside the pieces, and the second voice of an overlap, take the voices heard alone nearest in time."""
    first, second = np.full((2, len(voice)), NOBODY, np.int32)
    if not len(alone := np.flatnonzero(voice != NOBODY)):
        return first, second
    first[count > 0] = voice[nearest(alone, np.flatnonzero(count > 0))]
    for own in np.unique(first[count == 2]):
        overlapped = np.flatnonzero((count == 2) & (first == own))
        if len(others := alone[voice[alone] != own]):
            second[overlapped] = voice[nearest(others, overlapped)]
    return first, second


def _regions(owner: Array, occupied: Array) -> list[tuple[int, int, int]]:
    """Each run of `occupied` frames with one owner, grown into the silence around it. Two owners share a silence."""
    marks = np.flatnonzero(occupied)
    regions = []
    for low, high in _equal_runs(owner[marks]):
        if (voice := int(owner[marks[low]])) == NOBODY:
            continue
        start, stop = 0, len(owner)
        if low:
            before = marks[low - 1]
            start = max(before + 1 + _MARGIN, (before + 1 + marks[low]) // 2 * (owner[before] != NOBODY))
        if high < len(marks):
            after = marks[high]
            stop = min(after - _MARGIN, (marks[high - 1] + 1 + after) // 2 if owner[after] != NOBODY else stop)
        if start < stop and occupied[start:stop].any():
            regions.append((int(start), int(stop), voice))
    return regions


def _equal_runs(values: Array) -> list[tuple[int, int]]:
    bounds = [0, *(np.flatnonzero(np.diff(values)) + 1), len(values)] if len(values) else []
    return list(pairwise(bounds))
