"""Give each segment its lasting slot in a shard, and find the shards that have work to do."""

import logging
import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from auricle.audio.arrays import Array
from auricle.corpus.contents import Contents
from auricle.corpus.outcome import Outcome
from auricle.corpus.pending import drop_notes_of_renamed, note_pending
from auricle.corpus.shard_file import DamagedShard, ShardFile
from auricle.corpus.store import Store
from auricle.jobs.encode.exported import check_not_exported
from auricle.jobs.encode.ids import check_ids, may_replace
from auricle.jobs.encode.plan_file import PlanFile
from auricle.jobs.encode.totals import ShardTotals, shard_totals
from auricle.jobs.matcher import UNMATCHED, Match, Matcher
from auricle.models.windows import batches
from auricle.sources.find import Found
from auricle.sources.packed import KeyIndex, Packed
from auricle.sources.segment import Segment, exists, source_checksum

log = logging.getLogger(__name__)

# Shards are sized by their sources' bytes: enough of them to share out, yet not so many as to be slow to open.
_SHARDS_WANTED = 256
_MIN_SHARD_BYTES, _MAX_SHARD_BYTES = 2 << 20, 64 << 20
_MAX_SHARD_FILES = 2000
_SLOTS = 1 << 32  # the matcher's key is shard * _SLOTS + slot


@dataclass(frozen=True)
class Assignment:
    """This run's segments in one shard."""

    slots: Array
    segments: Packed[Segment]
    missing: frozenset[int] = frozenset()  # other slots, whose segments this run's sources no longer have

    def by_slot(self) -> dict[int, Segment]:
        return dict(zip(self.slots.tolist(), self.segments, strict=True))


class Plan:
    """What a run has to do. Making one takes no lock and writes nothing: to act on it, use `Plan.agreed`."""

    def __init__(self, store: Store, found: Found, contents: Contents) -> None:
        self.work: Counter[int] = Counter()  # for each shard that needs updating, the bytes of sources to read
        self.before: dict[int, bytes] = {}  # the packed outcomes of those shards, as they were
        self.done = 0  # segments in the corpus that have rows
        self.pending: set[int] = set()  # the shards among those that have more to do than to try skips again
        self.totals: dict[int, ShardTotals] = {}  # of shards that are named whole, so the summary need not read them
        self._store = store
        self._sources, segments = found.sources, found.segments
        self._folders = tuple(os.path.join(source, "") for source in found.sources)
        self._missing: dict[int, set[int]] = defaultdict(set)  # slots, by shard
        self._earlier_sources: set[int] = set()  # the checksums of other sources that named this run's segments
        self._other_sources: set[int] = set()  # and of those that have rows which this run leaves as they are
        self._contents, self._columns = contents, tuple(contents.types)
        self._matcher = matcher = Matcher(segments, self._note_match)
        self._stale = np.ones(len(segments), bool)  # its shard has work to do for it
        self._failed = np.zeros(len(segments), bool)  # its last attempt did
        self._unsaved = array("q")  # segments whose slot the plan file lacks, or has for another span
        self._file = PlanFile.read(store)  # before the shards: a slot leaves it only once it is committed
        self._ends: Counter[int] = Counter()  # each shard's first free slot
        self._damaged: list[int] = []
        self._file_has_shrunk = False
        self._read_shards()
        matcher.match_rest()
        matcher.match_by_sound()
        check_not_exported(store, segments.take(np.flatnonzero(matcher.keys == UNMATCHED).data))
        matcher.match_alike(lambda each: (each.id, None if each.own_id else each.start), may_replace)
        # Within one shard, overlapping spans can be told apart, and equal ones are encoded once.
        if self._stale.any():  # otherwise every id is as an earlier run checked it
            for position, key in (check_ids(matcher) | dict(matcher.same_spans())).items():
                self._give_slots(key // _SLOTS, np.array([position]))
        self._fill_new_shards(np.flatnonzero(matcher.keys == UNMATCHED))
        self._members = dict(self._by_shard(np.arange(len(segments))))
        self._find_work()

    @classmethod
    def agreed(cls, store: Store, found: Found, contents: Contents) -> "Plan":
        """A plan that all runs keep to. Of runs that start together one saves its own, and the others plan again."""
        while not (plan := cls(store, found, contents))._save():
            del plan
        return plan

    def assignment(self, number: int) -> Assignment:
        members = self._members.get(number, np.empty(0, np.int64))
        slots, missing = self._matcher.keys[members] % _SLOTS, frozenset(self._missing.get(number, ()))
        return Assignment(slots, self._matcher.segments.take(members.data), missing)

    def note_pending(self, done: Callable[[int], bool] = lambda number: False) -> None:
        """Let readers know of the shards that are still to do. Call with the corpus's lock held."""
        note_pending(self._store, self._sources, {n: self.before[n] for n in self.pending if not done(n)})
        drop_notes_of_renamed(self._store, self._sources, self._other_sources)

    def _read_shards(self) -> None:
        """Give the matcher the outcomes in the shards, and then the planned ones that are not there yet."""
        unfinished = dict.fromkeys(self._file.shards, frozenset[int]())  # with the slots that are committed
        for number in self._store.shard_numbers():
            self._ends[number], version = 0, self._store.shard_version(number)
            try:
                shard = ShardFile(self._store.shard_path(number))
                outcomes, self.before[number] = shard.outcomes(), shard.packed_outcomes
            except FileNotFoundError:  # another run has just set it aside
                continue
            except DamagedShard:
                self._damaged.append(number)
                continue
            unmatched = len(self._matcher.others)
            self._add(number, outcomes)
            self.done += sum(bool(outcome.rows) for outcome in outcomes.values())
            if not shard.has_columns_of(self._contents) or self._store.has_damage_note(number):
                self.work[number] = 0
            elif len(self._matcher.others) == unmatched:
                self.totals[number] = shard_totals(shard, version, outcomes, outcomes, outcomes.keys())
            if number in unfinished and len(outcomes) < self._file.shards[number][0]:
                unfinished[number] = frozenset(outcomes)
            elif number in unfinished:
                del unfinished[number], self._file.shards[number]
                self._file_has_shrunk = True
        for number, committed in unfinished.items():
            planned = self._file.outcomes(number)
            self._add(number, {slot: outcome for slot, outcome in planned.items() if slot not in committed})

    def _add(self, number: int, outcomes: dict[int, Outcome]) -> None:
        self._matcher.add({number * _SLOTS + slot: outcome for slot, outcome in outcomes.items()})
        self._ends[number] = max(self._ends[number], max(outcomes, default=-1) + 1)

    def _note_match(self, match: Match) -> None:
        position, segment, _, outcome = match
        self._stale[position] = outcome.is_stale(segment, self._columns, self._contents.cut.min_seconds)
        self._failed[position] = outcome.skip is not None and not outcome.settled
        if outcome.segment.source != segment.source:
            self._earlier_sources.add(outcome.source)
        if not (outcome.rows or outcome.skip or outcome.removed) and segment.span != outcome.segment.span:
            self._unsaved.append(position)

    def _give_slots(self, number: int, members: Array) -> None:
        self._matcher.keys[members] = number * _SLOTS + self._ends[number] + np.arange(len(members))
        self._ends[number] += len(members)
        self._unsaved.extend(members.tolist())

    def _fill_new_shards(self, new: Array) -> None:
        """The spans of one file stay together and in order, so that it is read once."""
        if not len(new):
            return
        facts = np.fromiter(
            ((hash(s.recording.path), s.start, s.recording.size) for s in self._matcher.segments.take(new.data)),
            [("path", np.int64), ("start", np.float64), ("size", np.int64)],
        )
        files = KeyIndex(facts["path"].data).firsts()
        order = np.lexsort((facts["start"], files))
        _, starts, spans = np.unique(files[order], return_index=True, return_counts=True)
        sizes = facts["size"][order[starts]]
        target = np.clip(sizes.sum() / _SHARDS_WANTED, _MIN_SHARD_BYTES, _MAX_SHARD_BYTES)
        fullness = np.maximum(sizes / target, spans / _MAX_SHARD_FILES).data  # that each file adds to a shard
        first = max(self._ends, default=-1) + 1
        for number, shard in enumerate(batches(range(len(fullness)), fullness.__getitem__, 1 + 1e-9), first):
            self._give_slots(number, new[order[starts[shard[0]] : starts[shard[-1]] + spans[shard[-1]]]])

    def _find_work(self) -> None:
        for number, members in self._by_shard(np.flatnonzero(self._stale)):
            recordings = (segment.recording for segment in self._matcher.segments.take(members.data))
            self.work[number] += sum({each.path: each.size for each in recordings}.values())
        self.pending = set((self._matcher.keys[self._stale & ~self._failed] // _SLOTS).tolist())
        last, sources = None, set(map(source_checksum, self._sources))
        for key, outcome in self._matcher.unmatched_outcomes():
            number, path = key // _SLOTS, outcome.recording.path
            if outcome.rows and not outcome.missing and (outcome.source in sources or self._has_left(outcome)):
                self._missing[number].add(key % _SLOTS)
                self.pending.add(number)
                self.work[number] += 0
            elif outcome.rows and not outcome.missing:
                self._other_sources.add(outcome.source)
            if outcome.lacks(self._columns) and (number, path) != last and exists(path):
                self.work[number] += outcome.recording.size
                last = number, path
        self.before = {number: self.before.get(number, b"") for number in self.work}

    def _has_left(self, outcome: Outcome) -> bool:
        """Whether a segment was deleted from a source that has moved since, or from within a folder that is named."""
        path = outcome.recording.path
        if outcome.source in self._earlier_sources and not exists(outcome.segment.source or path):
            return True
        return path.startswith(self._folders) and not exists(path)

    def _by_shard(self, positions: Array) -> Iterator[tuple[int, Array]]:
        positions = positions[np.argsort(self._matcher.keys[positions])]
        numbers, starts = np.unique(self._matcher.keys[positions] // _SLOTS, return_index=True)
        return zip(numbers.tolist(), np.split(positions, starts)[1:], strict=True)

    def _save(self) -> bool:
        """Save the new slots. False if there are some, and another run has saved its plan meanwhile."""
        store, matcher = self._store, self._matcher
        for number, members in self._by_shard(np.array(self._unsaved)):
            planned = map(Outcome.planned, matcher.segments.take(members.data))
            slots = (matcher.keys[members] % _SLOTS).tolist()
            self._file.add(number, self._ends[number], dict(zip(slots, planned, strict=True)))
        has_news = bool(self._unsaved or self._damaged)
        with store.lock():
            if has_news and not self._file.is_latest(store):
                return False
            self.note_pending()
            if not self._file.is_latest(store):
                return True
            for number in self._damaged:
                path, aside = store.shard_path(number), store.keep_copy(number)
                path.unlink()
                log.warning("%s is damaged, and was moved to %s. Its recordings are encoded when named.", path, aside)
            if has_news or self._file_has_shrunk:
                self._file.save(store)
            store.sweep(self._ends.keys() - self.work.keys() - self._file.shards.keys())
        return True
