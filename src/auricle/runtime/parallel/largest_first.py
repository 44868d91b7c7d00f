"""A parallel map for items of very different sizes."""

from collections.abc import Callable, Sequence

from auricle.runtime.parallel.cores import Item, Result, parallel_map


def map_largest_first(
    work: Callable[[Item], Result], items: Sequence[Item], size: Callable[[Item], float], threads: int
) -> list[Result]:
    """Results in the order of `items`. The largest start first, so that no core is left to finish a long one alone."""
    order = sorted(range(len(items)), key=lambda index: -size(items[index]))
    results = parallel_map(work, [items[index] for index in order], threads, ahead=len(items))
    by_index = dict(zip(order, results, strict=True))
    return [by_index[index] for index in range(len(items))]
