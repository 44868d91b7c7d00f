"""Read small files before they are needed, so that no core waits for a disk."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")

_ITEMS = 64
_BYTES = 1 << 20  # of each file; the system reads ahead by itself once a long one is being read


def with_files_fetched(items: Sequence[Item], files_of: Callable[[Item], Iterable[str]]) -> Iterator[Item]:
    """The system is asked for each item's files a little before the item is given."""
    for start in range(-_ITEMS, len(items), _ITEMS):
        if hasattr(os, "posix_fadvise"):
            for path in dict.fromkeys(p for item in items[start + _ITEMS : start + 2 * _ITEMS] for p in files_of(item)):
                _fetch(path)
        yield from items[max(start, 0) : start + _ITEMS]


def _fetch(path: str) -> None:
    with suppress(OSError, ValueError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.posix_fadvise(descriptor, 0, _BYTES, os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)
