"""Recognise this run's recordings among those that a corpus knows, and see that no id stands for two things."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain

import numpy as np

from auricle.corpus.packed import KeyIndex, Packed
from auricle.corpus.recording import Entry, Recording, hash_of, source_checksum
from auricle.corpus.storage.contents import Contents
from auricle.errors import UsageError

Slot = tuple[int, int]  # a shard's number, and a place in it
NO_SHARD = -1


class Matching:
    """Show it every shard with `meet`, then call `recognise_the_rest`. Only entries that nothing matches are kept."""

    def __init__(self, recordings: Packed[Recording], contents: Contents) -> None:
        self.recordings = recordings
        self.shards = np.full(len(recordings), NO_SHARD, np.int32)  # of each recording
        self.places = np.zeros(len(recordings), np.int32)
        self.stale = np.ones(len(recordings), bool)  # its shard has work to do for it
        self.moved = array("i")  # recordings that took over a place that was promised to another file or span
        self._contents = contents
        self._by_place: KeyIndex | None = None
        self._others = Packed(Entry)
        self._other_shards, self._other_places = array("i"), array("i")

    def meet(self, number: int, entries: Mapping[int, Entry]) -> None:
        """Match by file and span."""
        if not entries:
            return
        self._by_place = self._by_place or KeyIndex(each.place for each in self.recordings)
        left, listed = dict(entries), list(entries.items())
        for position, index in self._by_place.find_each(entry.place for _, entry in listed):
            (place, entry), recording = listed[position], self.recordings[index]
            if self.shards[index] == NO_SHARD and recording.place == entry.place:
                self._adopt_id(index, recording, entry)
                self._assign(index, recording, (number, place), left.pop(place))
        for place, entry in left.items():
            self._others.append(entry)
            self._other_shards.append(number)
            self._other_places.append(place)

    def recognise_the_rest(self) -> None:
        """By another spelling of "all of the file"; or else by id, as the file has moved or its span was edited."""
        for index, recording, other, entry in self._alike(lambda each: (each.real_path, each.offset)):
            if entry.covers(recording):
                self._adopt_id(index, recording, entry)
                self._take_over(index, recording, other, entry)
        hashed = lru_cache(1024)(hash_of)
        for index, recording, other, entry in self._alike(lambda each: (each.id, None if each.own_id else each.offset)):
            if entry.rows and (
                (entry.path != recording.path and hashed(recording.path) not in (entry.sha256, None))
                or (not entry.covers(recording) and entry.source != source_checksum(recording.source))
            ):
                held = f"{entry.path} from {entry.offset:g} s, which is in the corpus,"
                raise _clash(recording.id, held, recording.where)
            self._take_over(index, recording, other, entry)

    def unnamed(self) -> Iterator[tuple[int, Entry]]:
        """The entries that this run does not name, each with its shard."""
        return (pair for pair in zip(self._other_shards, self._others, strict=True) if pair[0] != NO_SHARD)

    def check_ids(self) -> dict[int, int]:
        """Gives, for each new span of a file that the corpus has under the same id, in order, that file's shard."""
        others, shards = self._others, self._other_shards
        by_id = KeyIndex(each.id for each in chain[Entry | Recording](others, self.recordings))
        homes: dict[int, int] = {}
        for positions in by_id.repeats():
            held = [position for position in positions if position < len(others) and shards[position] != NO_SHARD]
            named = [position - len(others) for position in positions if position >= len(others)]
            _check_ids(chain((entry for entry in others.take(held) if entry.rows), self.recordings.take(named)))
            home = max([NO_SHARD, *(shards[position] for position in held), *self.shards[named].tolist()])
            new = [index for index in named if self.shards[index] == NO_SHARD != home]
            homes |= dict.fromkeys(sorted(new, key=lambda index: self.recordings[index].offset), home)
        return homes

    def _alike(self, key: Callable[[Recording | Entry], Hashable]) -> Iterator[tuple[int, Recording, int, Entry]]:
        """Recordings and entries that are both still unmatched and have the same key, each with its position."""
        strangers = np.flatnonzero(self.shards == NO_SHARD)
        if not len(strangers) or not any(self.unnamed()):
            return
        by_key = KeyIndex(map(key, self._others))
        for position, other in by_key.find_each(map(key, self.recordings.take(strangers.data))):
            index = int(strangers[position])
            if self.shards[index] == NO_SHARD and self._other_shards[other] != NO_SHARD:
                recording, entry = self.recordings[index], self._others[other]
                if key(recording) == key(entry):
                    yield index, recording, other, entry

    def _adopt_id(self, index: int, recording: Recording, entry: Entry) -> None:
        """Reached through another source, a recording keeps the id that it has."""
        if not recording.own_id and (entry.own_id or recording.id != entry.id):
            recording.id, recording.own_id = entry.id, entry.own_id
            self.recordings[index] = recording

    def _take_over(self, index: int, recording: Recording, other: int, entry: Entry) -> None:
        self._assign(index, recording, (self._other_shards[other], self._other_places[other]), entry)
        self._other_shards[other] = NO_SHARD
        if not (entry.rows or entry.skip):
            self.moved.append(index)

    def _assign(self, index: int, recording: Recording, slot: Slot, entry: Entry) -> None:
        self.shards[index], self.places[index] = slot
        self.stale[index] = entry.is_stale(recording, self._contents.outputs, self._contents.min_seconds)


def _check_ids(everything: Iterable[Recording | Entry]) -> None:
    """One id is one file; and one span of it, unless the start is going to be added to the id."""
    files: dict[str, Recording | Entry] = {}
    spans: dict[tuple[str, float, bool], Recording | Entry] = {}
    for each in everything:
        first = files.setdefault(each.id, each)
        if first is not each and first.real_path == each.real_path and not (first.own_id or each.own_id):
            spans.setdefault((first.id, first.offset, first.duration is None), first)
            first = spans.setdefault((each.id, each.offset, each.duration is None), each)
        if first is not each:
            raise _clash(each.id, *(getattr(one, "where", one.path) for one in (first, each)))


def _clash(name: str, first: str, second: str) -> UsageError:
    return UsageError(
        f"the id {name!r} would stand for both {first} and {second}. "
        'Name a folder above both as the source, rename one, or give each its own "id" in a manifest.'
    )
