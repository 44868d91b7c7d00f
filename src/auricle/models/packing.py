"""Lay sequences end to end in the rows of a recurrent network's batch, so that little of it is padding."""

from collections.abc import Sequence

Place = tuple[slice, int]  # frames and row

_MAX_ROWS = 16  # more are no faster


def groups(lengths: Sequence[int], most: int, threads: int) -> list[list[int]]:
    """Indices for each call: sequences of like length, up to about `most` frames, with equal work for each thread."""
    total = sum(lengths)
    count = threads * -(-total // (most * threads))
    calls: list[list[int]] = [[] for _ in range(count)]
    before = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        calls[(before + lengths[index] // 2) * count // total].append(index)
        before += lengths[index]
    return [call for call in calls if call]


def pack(lengths: Sequence[int]) -> tuple[tuple[int, int], list[Place]]:
    """The quickest batch (frames, rows) and each sequence's place in it, with a free frame between neighbours."""
    layouts = (_in_rows(lengths, rows) for rows in range(1, min(len(lengths), _MAX_ROWS) + 1))
    return min(layouts, key=lambda layout: _cost(*layout[0]))


def _in_rows(lengths: Sequence[int], rows: int) -> tuple[tuple[int, int], list[Place]]:
    ends, places = [0] * rows, []
    for length in lengths:
        row = ends.index(min(ends))
        places.append((slice(ends[row], ends[row] + length), row))
        ends[row] += length + 1
    return (max(ends) - 1, rows), places


def _cost(frames: int, rows: int) -> float:
    """As measured: each step reads all the weights, so two rows cost nearly as much as four. One has its own kernel."""
    return frames * (1.6 if rows == 1 else max(rows + 0.4, 3.8))
