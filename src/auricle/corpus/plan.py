"""Give each recording its lasting place in a shard, and find the shards that have work to do."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from auricle.corpus.contents import Contents
from auricle.corpus.parquet import DamagedShard, ShardFile
from auricle.corpus.recording import Entry, Place, Recording, source_checksum
from auricle.corpus.store import Store
from auricle.errors import UsageError
from auricle.files import sha256_of
from auricle.models.windows import batches

log = logging.getLogger(__name__)

Slot = tuple[int, int]  # a shard's number, and a place in it

# Shards are sized by their sources' bytes: enough of them to share out, yet not so many as to be slow to open.
_SHARDS_WANTED = 256
_MIN_SHARD_BYTES, _MAX_SHARD_BYTES = 2 << 20, 64 << 20
_MAX_SHARD_FILES = 2000
_PLAN = ".auricle/plan.json"


@dataclass
class Holdings:
    """What the committed shards hold."""

    entries: dict[Slot, Entry] = field(default_factory=dict)
    columns: dict[int, list[str]] = field(default_factory=dict)  # by shard
    damaged: list[int] = field(default_factory=list)

    @classmethod
    def read(cls, store: Store) -> "Holdings":
        holdings = cls()
        for number in store.shard_numbers():
            try:
                shard = ShardFile(store.shard_path(number))
                holdings.entries |= {(number, place): entry for place, entry in shard.entries().items()}
                holdings.columns[number] = shard.columns
            except DamagedShard:
                holdings.damaged.append(number)
        return holdings


@dataclass
class Plan:
    holdings: Holdings
    named: dict[Slot, Recording]  # this run's recordings
    promised: dict[Slot, Entry]  # places that were given out, by any run, and are not committed yet

    @classmethod
    def make(cls, store: Store, recordings: list[Recording]) -> "Plan":
        """Writes nothing. To act on the plan, hold the corpus's lock from before this until after `save`."""
        holdings = Holdings.read(store)
        promised = {slot: entry for slot, entry in _read_promises(store) if slot not in holdings.entries}
        known = holdings.entries | promised
        named, new = _match(recordings, known)
        first = max([-1, *holdings.damaged, *holdings.columns, *(number for number, _ in promised)]) + 1
        for number, members in enumerate(_fill_shards(new), first):
            named |= {(number, place): recording for place, recording in enumerate(members)}
        _check_ids(
            [*(entry for slot, entry in holdings.entries.items() if entry.rows and slot not in named), *named.values()]
        )
        promised |= {slot: Entry.planned(each) for slot, each in named.items() if slot not in holdings.entries}
        return cls(holdings, named, promised)

    def save(self, store: Store) -> None:
        for number in self.holdings.damaged:
            path = store.shard_path(number)
            aside = store.private / f"damaged-{path.stem}-{path.stat().st_mtime_ns}"
            path.rename(aside)
            log.warning("%s is damaged, and was moved to %s. Its recordings are encoded again when named.", path, aside)
        store.write(_PLAN, json.dumps([[*slot, *entry[:6]] for slot, entry in self.promised.items()]))

    def work(self, contents: Contents) -> dict[int, dict[int, Recording]]:
        """For each shard that needs updating, this run's recordings in it."""
        entries, columns = self.holdings.entries, contents.outputs
        due = {number for number, held in self.holdings.columns.items() if not set(held).issuperset(columns)}
        due |= {
            slot[0]
            for slot, each in self.named.items()
            if slot not in entries or not entries[slot].is_current(each, contents.min_seconds)
        }
        due |= {
            slot[0]
            for slot, each in entries.items()
            if each.rows and not each.has(columns) and os.path.exists(each.path)
        }
        work: dict[int, dict[int, Recording]] = {number: {} for number in sorted(due)}
        for (number, place), recording in self.named.items():
            if number in work:
                work[number][place] = recording
        return work

    def everything(self, shards: Collection[int]) -> Iterator[tuple[Slot, Recording]]:
        """What these shards have to do with: this run's recordings, and others' that have rows there."""
        yield from (item for item in self.named.items() if item[0][0] in shards)
        for slot, e in self.holdings.entries.items():
            if slot[0] in shards and slot not in self.named and e.rows:
                yield slot, Recording(e.id, e.path, e.real_path, e.stamp, "", e.own_id, e.offset, e.duration)

    def source_bytes(self, shards: Collection[int]) -> dict[int, int]:
        files = {(number, each.path): each.stamp.size for (number, _), each in self.everything(shards) if each.stamp}
        sizes = dict.fromkeys(shards, 0)
        for (number, _), size in files.items():
            sizes[number] += size
        return sizes


def _read_promises(store: Store) -> list[tuple[Slot, Entry]]:
    with suppress(ValueError, TypeError):  # the shards say what is done, so a lost plan only means planning again
        return [
            ((int(number), int(place)), Entry(*rest)) for number, place, *rest in json.loads(store.read(_PLAN) or "[]")
        ]
    return []


def _match(recordings: list[Recording], known: dict[Slot, Entry]) -> tuple[dict[Slot, Recording], list[Recording]]:
    """Recognise recordings by their file and span, or else by their id: the file has moved, or its span was edited."""
    by_place: dict[Place, Slot] = {entry.place: slot for slot, entry in known.items()}
    all_of = {entry.real_path: slot for slot, entry in known.items() if entry.file_seconds is not None}
    named: dict[Slot, Recording] = {}
    strangers = []
    for recording in recordings:
        slot = by_place.get(recording.place) or all_of.get(recording.real_path)
        if slot and slot not in named and known[slot].covers(recording):
            named[slot] = recording
            if not recording.own_id:  # reached through another source, it keeps the id that it has
                recording.id, recording.own_id = known[slot].id, known[slot].own_id
        else:
            strangers.append(recording)
    by_id = {
        (entry.id, None if entry.own_id else entry.offset): slot for slot, entry in known.items() if slot not in named
    }
    new, hashes = [], _Hashes()
    for recording in strangers:
        slot = by_id.pop((recording.id, None if recording.own_id else recording.offset), None)
        if slot is None:
            new.append(recording)
            continue
        entry = known[slot]
        other_file = entry.path != recording.path and hashes[recording.path] not in (entry.sha256, None)
        other_span = not entry.covers(recording) and entry.source != source_checksum(recording.source)
        if entry.rows and (other_file or other_span):
            held = f"{entry.path} from {entry.offset:g} s, which is in the corpus,"
            raise _clash(recording.id, held, recording.where)
        named[slot] = recording
    return named, new


class _Hashes(dict[str, str | None]):
    def __missing__(self, path: str) -> str | None:
        self[path] = None
        if os.path.isfile(path):
            with suppress(OSError):
                self[path] = sha256_of(path)
        return self[path]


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


def _fill_shards(recordings: list[Recording]) -> Iterator[list[Recording]]:
    """The spans of one file stay together and in order, so that it is read once."""
    order: dict[str, int] = defaultdict(lambda: len(order))
    recordings = sorted(recordings, key=lambda each: (order[each.path], each.offset))
    files = [list(spans) for _, spans in groupby(recordings, lambda each: each.path)]

    def size(spans: list[Recording]) -> int:
        return spans[0].stamp.size if spans[0].stamp else 0

    target = min(max(sum(map(size, files)) / _SHARDS_WANTED, _MIN_SHARD_BYTES), _MAX_SHARD_BYTES)
    for shard in batches(files, lambda spans: max(size(spans) / target, len(spans) / _MAX_SHARD_FILES), 1):
        yield [recording for spans in shard for recording in spans]
