"""Pair a run's segments with the outcomes of earlier runs. This is how every job over sources resumes."""

import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from auricle.corpus.outcome import Outcome
from auricle.errors import AudioError
from auricle.sources.fingerprint import is_same_sound
from auricle.sources.packed import KeyIndex, Packed
from auricle.sources.segment import DURATION_SLACK, Segment, exists, source_checksum
from auricle.sources.source_file import SourceFile, hash_of, read_header

UNMATCHED = -1


class Match(NamedTuple):
    """A segment of this run, and the outcome of an earlier run that stands for it."""

    position: int  # of the segment
    segment: Segment
    key: int  # of the outcome
    outcome: Outcome


class Matcher:
    """Finds, for each segment of a run, the outcome that an earlier run stored for the same audio.

    Give it all outcomes with `add`, each under a key of the job's choice, and then call `match_rest`. It keeps only the
    outcomes that nothing has matched. `on_match` is called with every pair.
    """

    def __init__(self, segments: Packed[Segment], on_match: Callable[[Match], None] = lambda match: None) -> None:
        self.segments = segments
        self.keys = np.full(len(segments), UNMATCHED)  # of each segment's outcome
        self.others = Packed(Outcome)  # the outcomes that `add` could not match
        self.other_keys = array("q")  # theirs, until they are matched after all
        self._on_match = on_match
        self._indexes: dict[object, KeyIndex] = {}
        self._hash_of = lru_cache(1024)(hash_of)

    def add(self, outcomes: Mapping[int, Outcome]) -> None:
        """Match by file and span: first those that have the same id, and then those that the same source named."""
        left = dict(outcomes)
        for name in _span_and_id, _span_and_source:
            listed = list(left.items())
            if listed and name not in self._indexes:
                self._indexes[name] = KeyIndex(map(name, self.segments))
            for at, position in self._indexes[name].find_each(name(o.segment) for _, o in listed) if listed else ():
                key, outcome = listed[at]
                if key in left and self.keys[position] == UNMATCHED:
                    segment = self.segments[position]
                    if name(segment) == name(outcome.segment) and (name is _span_and_id or not segment.own_id):
                        self._pair(Match(position, segment, key, left.pop(key)))
        for key, outcome in left.items():
            self.others.append(outcome)
            self.other_keys.append(key)

    def match_rest(self) -> None:
        """Match the spans that are spelled or named otherwise, and then by content those whose file has moved."""
        self.match_alike(lambda each: (each.recording.real_path, each.start), _is_same_span)
        self.match_alike(lambda each: (each.id, each.start, each.recording.size), self._is_copy)
        if UNMATCHED not in self.keys:
            return
        gone = (outcome.recording for _, outcome in self.unmatched_outcomes() if outcome.recording.sha256)
        if not (sizes := {each.size for each in gone if not exists(each.path)}):
            return
        for position in np.flatnonzero(self.keys == UNMATCHED).tolist():
            if (segment := self.segments[position]).recording.size in sizes:  # only then is the file worth reading
                segment.recording.sha256 = self._hash_of(segment.recording.path) or ""
                self.segments[position] = segment
        self.match_alike(lambda each: (each.recording.sha256, each.start, _file_name(each)), _has_moved)
        self.match_alike(lambda each: (each.recording.sha256 or each.recording.path, each.start), _has_moved)

    def match_by_sound(self) -> None:
        """Match the edited outcomes whose file has both moved and changed, but has kept its samples."""
        lost: dict[Hashable, list[tuple[int, Outcome]]] = defaultdict(list)  # with their positions among `others`
        for at, key in enumerate(self.other_keys) if UNMATCHED in self.keys else ():
            if key != UNMATCHED and (outcome := self.others[at]).edits and not exists(outcome.recording.path):
                lost[outcome.segment.span[1:]].append((at, outcome))
        for position in np.flatnonzero(self.keys == UNMATCHED).tolist() if lost else ():
            segment = self.segments[position]
            if not (alike := lost.get(segment.span[1:])):
                continue
            if seconds := read_header(segment.recording.path).seconds:
                alike = [(at, o) for at, o in alike if abs((o.file_seconds or seconds) - seconds) <= DURATION_SLACK]
            with suppress(AudioError), SourceFile(segment.recording.path) as file:
                sound = file.fingerprint(*segment.span[1:]) if alike else ()
                for at, outcome in alike:
                    if (key := self.other_keys[at]) != UNMATCHED and is_same_sound(outcome.fingerprint, sound):
                        self.other_keys[at] = UNMATCHED
                        self._pair(Match(position, segment, key, outcome))
                        break

    def match_alike(self, name: Callable[[Segment], Hashable], accept: Callable[[Match], bool]) -> None:
        """Of the unmatched segments and outcomes that have the same `name`, match the pairs that `accept` takes."""
        unmatched = np.flatnonzero(self.keys == UNMATCHED)
        if not len(unmatched) or not any(self.unmatched_outcomes()):
            return
        by_name = KeyIndex(name(outcome.segment) for outcome in self.others)
        for at, other in by_name.find_each(map(name, self.segments.take(unmatched.data))):
            position, key = int(unmatched[at]), self.other_keys[other]
            if self.keys[position] == UNMATCHED != key:
                match = Match(position, self.segments[position], key, self.others[other])
                if name(match.segment) == name(match.outcome.segment) and accept(match):
                    self.other_keys[other] = UNMATCHED
                    self._pair(match)

    def same_spans(self) -> Iterator[tuple[int, int]]:
        """Each unmatched segment that has the same span as a matched one or as an outcome, with that one's key."""
        if UNMATCHED not in self.keys or not self._indexes:
            return
        spans = KeyIndex(chain((each.span for each in self.segments), (each.segment.span for each in self.others)))
        keys = np.r_[self.keys, self.other_keys].astype(np.int64)
        for positions in spans.repeats():
            if (key := int(keys[positions].max())) != UNMATCHED:
                yield from ((at, key) for at in positions if at < len(self.keys) and keys[at] == UNMATCHED)

    def unmatched_outcomes(self) -> Iterator[tuple[int, Outcome]]:
        """The outcomes that this run does not name, each with its key."""
        return ((key, self.others[at]) for at, key in enumerate(self.other_keys) if key != UNMATCHED)

    def _is_copy(self, match: Match) -> bool:
        held = match.outcome.recording.sha256
        return bool(held) and _is_same_span(match) and self._hash_of(match.segment.recording.path) == held

    def _pair(self, match: Match) -> None:
        """A segment with no id of its own keeps the one that it had, unless its file has been renamed."""
        segment, held = match.segment, match.outcome.segment
        if not segment.own_id and (held.own_id or (segment.id != held.id and not _was_renamed(segment, held))):
            segment.id, segment.own_id = held.id, held.own_id
            self.segments[match.position] = segment
        self.keys[match.position] = match.key
        self._on_match(match)


def _span_and_id(segment: Segment) -> Hashable:
    return segment.span, segment.id


def _span_and_source(segment: Segment) -> Hashable:
    return segment.span, segment.source


def _file_name(segment: Segment) -> str:
    return os.path.basename(segment.recording.path)


def _was_renamed(segment: Segment, held: Segment) -> bool:
    return _file_name(segment) != _file_name(held) and not exists(held.recording.path)


def _is_same_span(match: Match) -> bool:
    """Two ids that two sources give to one span are two rows. Within one source, the id was edited."""
    _, segment, _, outcome = match
    differ = segment.own_id and outcome.segment.own_id and segment.id != outcome.segment.id
    return outcome.covers(segment) and not (differ and outcome.source != source_checksum(segment.source))


def _has_moved(match: Match) -> bool:
    held = match.outcome.recording
    return bool(held.sha256) and not exists(held.path) and _is_same_span(match)
