"""Give each recording its lasting place in a shard, and find the shards that have work to do."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from auricle.audio.arrays import Array
from auricle.corpus.packed import KeyIndex, Packed
from auricle.corpus.planning.matching import NO_SHARD, Matching
from auricle.corpus.planning.promises import Promises
from auricle.corpus.recording import Entry, Recording
from auricle.corpus.storage.contents import Contents
from auricle.corpus.storage.parquet import DamagedShard, ShardFile
from auricle.corpus.storage.store import Store
from auricle.models.windows import batches

log = logging.getLogger(__name__)

# Shards are sized by their sources' bytes: enough of them to share out, yet not so many as to be slow to open.
_SHARDS_WANTED = 256
_MIN_SHARD_BYTES, _MAX_SHARD_BYTES = 2 << 20, 64 << 20
_MAX_SHARD_FILES = 2000


@dataclass(frozen=True)
class Assignment:
    """This run's recordings in one shard."""

    places: Array
    recordings: Packed[Recording]

    def by_place(self) -> dict[int, Recording]:
        return dict(zip(self.places.tolist(), self.recordings, strict=True))


class Plan:
    """Reads one shard at a time, without the corpus's lock, and writes nothing. To act on it, use `Plan.agreed`."""

    def __init__(self, store: Store, recordings: Packed[Recording], contents: Contents) -> None:
        self.work: Counter[int] = Counter()  # for each shard that needs updating, the bytes of sources to read
        self.ledgers: dict[int, bytes] = {}  # of those shards, as they were
        self.done = 0  # recordings in the corpus that have rows
        self._store = store
        self._contents = contents
        self._matching = matching = Matching(recordings, contents)
        self._promises = Promises.read(store)  # before the shards: a promise is dropped only once it is committed
        self._ends: Counter[int] = Counter()  # each shard's first free place
        self._damaged: list[int] = []
        self._has_kept_promises = False
        self._meet_shards()
        matching.recognise_the_rest()
        new = np.flatnonzero(matching.shards == NO_SHARD)
        for index, number in matching.check_ids().items():  # where overlapping spans can be told apart
            self._place(number, np.array([index]))
        self._fill_new_shards(np.flatnonzero(matching.shards == NO_SHARD))
        self._members = dict(self._by_shard(np.arange(len(recordings))))
        self._unpromised = np.r_[new, matching.moved]
        self._find_work()

    @classmethod
    def agreed(cls, store: Store, recordings: Packed[Recording], contents: Contents) -> "Plan":
        """A plan that all runs keep to. Of runs that start together one saves its own, and the others plan again."""
        while not (plan := cls(store, recordings, contents))._save():
            del plan
        return plan

    def assignment(self, number: int) -> Assignment:
        members = self._members.get(number, np.empty(0, np.int64))
        return Assignment(self._matching.places[members], self._matching.recordings.take(members.data))

    def _meet_shards(self) -> None:
        unfinished = dict.fromkeys(self._promises.shards, frozenset[int]())  # with the places that are committed
        for number in self._store.shard_numbers():
            self._ends[number] = 0
            try:
                shard = ShardFile(self._store.shard_path(number))
                entries, self.ledgers[number] = shard.entries(), shard.ledger
            except FileNotFoundError:  # another run has just set it aside
                continue
            except DamagedShard:
                self._damaged.append(number)
                continue
            self._meet(number, entries)
            self.done += sum(bool(entry.rows) for entry in entries.values())
            if not set(shard.columns).issuperset(self._contents.outputs) or self._store.has_damage_note(number):
                self.work[number] = 0
            if number in unfinished and len(entries) < self._promises.shards[number][0]:
                unfinished[number] = frozenset(entries)
            elif number in unfinished:
                del unfinished[number], self._promises.shards[number]
                self._has_kept_promises = True
        for number, committed in unfinished.items():
            promised = self._promises.entries(number)
            self._meet(number, {place: entry for place, entry in promised.items() if place not in committed})

    def _meet(self, number: int, entries: dict[int, Entry]) -> None:
        self._matching.meet(number, entries)
        self._ends[number] = max(self._ends[number], max(entries, default=-1) + 1)

    def _place(self, number: int, members: Array) -> None:
        self._matching.shards[members] = number
        self._matching.places[members] = self._ends[number] + np.arange(len(members))
        self._ends[number] += len(members)

    def _fill_new_shards(self, new: Array) -> None:
        """The spans of one file stay together and in order, so that it is read once."""
        if not len(new):
            return
        facts = np.fromiter(
            ((hash(each.path), each.offset, each.size) for each in self._matching.recordings.take(new.data)),
            [("path", np.int64), ("offset", np.float64), ("size", np.int64)],
        )
        files = KeyIndex(facts["path"].data).firsts()
        order = np.lexsort((facts["offset"], files))
        _, starts, spans = np.unique(files[order], return_index=True, return_counts=True)
        sizes = facts["size"][order[starts]]
        target = np.clip(sizes.sum() / _SHARDS_WANTED, _MIN_SHARD_BYTES, _MAX_SHARD_BYTES)
        shares = np.maximum(sizes / target, spans / _MAX_SHARD_FILES).data
        first = max(self._ends, default=-1) + 1
        for number, shard in enumerate(batches(range(len(shares)), shares.__getitem__, 1 + 1e-9), first):
            self._place(number, new[order[starts[shard[0]] : starts[shard[-1]] + spans[shard[-1]]]])

    def _find_work(self) -> None:
        matching = self._matching
        for number, members in self._by_shard(np.flatnonzero(matching.stale)):
            self.work[number] += sum({each.path: each.size for each in matching.recordings.take(members.data)}.values())
        last = None
        for number, entry in matching.unnamed():
            if entry.lacks(self._contents.outputs) and (number, entry.path) != last and os.path.exists(entry.path):
                self.work[number] += entry.stamp.size if entry.stamp else 0
                last = number, entry.path
        self.ledgers = {number: self.ledgers.get(number, b"") for number in self.work}

    def _by_shard(self, indices: Array) -> Iterator[tuple[int, Array]]:
        indices = indices[np.argsort(self._matching.shards[indices], kind="stable")]
        numbers, starts = np.unique(self._matching.shards[indices], return_index=True)
        return zip(numbers.tolist(), np.split(indices, starts)[1:], strict=True)

    def _save(self) -> bool:
        """False if another run has saved a plan meanwhile, and this one had places to give out."""
        store, matching = self._store, self._matching
        for number, members in self._by_shard(self._unpromised):
            planned = map(Entry.planned, matching.recordings.take(members.data))
            places = matching.places[members].tolist()
            self._promises.add(number, self._ends[number], dict(zip(places, planned, strict=True)))
        has_news = bool(len(self._unpromised) or self._damaged)
        with store.lock():
            if not self._promises.is_latest(store):
                return not has_news
            for number in self._damaged:
                path, aside = store.shard_path(number), store.keep_copy(number)
                path.unlink()
                log.warning("%s is damaged, and was moved to %s. Its recordings are encoded when named.", path, aside)
            if has_news or self._has_kept_promises:
                self._promises.save(store)
            store.sweep(self._ends.keys() - self.work.keys() - self._promises.shards.keys())
        return True
