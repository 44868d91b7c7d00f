"""Sequence packing for a recurrent network: several sequences share a row of the batch, so little is padding."""

from collections.abc import Sequence

Slot = tuple[slice, int]  # frames and row

_MAX_ROWS = 16  # more are no faster


def groups(lengths: Sequence[int], max_frames: int, threads: int) -> list[list[int]]:
    """The indices for each call: sequences of like length, about `max_frames` at most, equal for each thread."""
    total = sum(lengths)
    count = threads * -(-total // (max_frames * threads))
    calls: list[list[int]] = [[] for _ in range(count)]
    before = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        calls[(before + lengths[index] // 2) * count // total].append(index)
        before += lengths[index]
    return [call for call in calls if call]


def pack(lengths: Sequence[int], on_gpu: bool = False) -> tuple[tuple[int, int], list[Slot]]:
    """The fastest batch shape (frames, rows) and each sequence's slot in it, with a free frame between neighbours."""
    if on_gpu:  # where a step costs about the same for any number of rows
        return _in_rows(lengths, -(-(sum(lengths) + len(lengths)) // (max(lengths) + 1)))
    layouts = (_in_rows(lengths, rows) for rows in range(1, min(len(lengths), _MAX_ROWS) + 1))
    return min(layouts, key=lambda layout: _cost(*layout[0]))


def _in_rows(lengths: Sequence[int], rows: int) -> tuple[tuple[int, int], list[Slot]]:
    ends, slots = [0] * rows, []
    for length in lengths:
        row = ends.index(min(ends))
        slots.append((slice(ends[row], ends[row] + length), row))
        ends[row] += length + 1
    return (max(ends) - 1, rows), slots


def _cost(frames: int, rows: int) -> float:
    """The measured cost. Each step reads all the weights, so two rows cost nearly as much as four; one is special."""
    return frames * (1.6 if rows == 1 else max(rows + 0.4, 3.8))
