"""Hold millions of recordings in little memory: each as bytes, and found by the hash of a key."""

import marshal
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from auricle.audio.arrays import Array


class Packable(Protocol):
    def plain(self) -> tuple[Any, ...]: ...

    @classmethod
    def from_plain(cls, values: Sequence[Any]) -> Self: ...


Item = TypeVar("Item", bound=Packable)


class Packed(Generic[Item]):
    """A list that builds each item when it is asked for, so a change to one counts only once it is put back."""

    def __init__(self, kind: type[Item], items: Iterable[Item] = ()) -> None:
        self._kind = kind
        self._items = [marshal.dumps(item.plain()) for item in items]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return map(self._kind.from_plain, map(marshal.loads, self._items))

    def __getitem__(self, index: int) -> Item:
        return self._kind.from_plain(marshal.loads(self._items[index]))

    def __setitem__(self, index: int, item: Item) -> None:
        self._items[index] = marshal.dumps(item.plain())

    def append(self, item: Item) -> None:
        self._items.append(marshal.dumps(item.plain()))

    def extend(self, other: "Packed[Item]") -> None:
        self._items += other._items

    def take(self, indices: Iterable[int]) -> "Packed[Item]":
        """These items, without a copy of their bytes."""
        taken = Packed(self._kind)
        taken._items = [self._items[index] for index in indices]
        return taken


class KeyIndex:
    """Where each key stands in a sequence, in 16 bytes a key. Hashes can collide, so confirm what it finds."""

    def __init__(self, keys: Iterable[Hashable]) -> None:
        hashes = np.fromiter(map(hash, keys), np.int64)
        self._order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._order]

    def find(self, key: Hashable) -> list[int]:
        wanted = hash(key)
        return self._order[self._hashes.searchsorted(wanted) : self._hashes.searchsorted(wanted, "right")].tolist()

    def find_each(self, keys: Iterable[Hashable]) -> Iterator[tuple[int, int]]:
        """For many keys at once: pairs of a position among `keys` and one in the sequence."""
        wanted = np.fromiter(map(hash, keys), np.int64)
        starts = self._hashes.searchsorted(wanted)
        counts = self._hashes.searchsorted(wanted, "right") - starts
        given = np.repeat(np.arange(len(wanted)), counts)
        held = self._order[starts[given] + np.arange(len(given)) - (np.cumsum(counts) - counts)[given]]
        return zip(given.data, held.data, strict=True)

    def repeats(self) -> Iterator[list[int]]:
        """The positions of each key that stands more than once, in the order of their first."""
        edges = np.flatnonzero(np.r_[True, self._hashes[1:] != self._hashes[:-1], True])
        spans = np.c_[edges[:-1], edges[1:]][np.diff(edges) > 1]
        return (self._order[start:stop].tolist() for start, stop in spans[np.argsort(self._order[spans[:, 0]])])

    def firsts(self) -> Array:
        """For each position, the first that has the same key."""
        firsts = np.empty_like(self._order)
        firsts[self._order] = self._order[self._hashes.searchsorted(self._hashes)]
        return firsts
