"""The number of cores that this process may use, and `parallel_map` over them."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.sharers: set[object] = set()  # each reason for which this thread's calls get one core


_thread = _ThreadState()


def usable_cores() -> int:
    """The CPUs in the affinity mask (Slurm, taskset), cut to the cgroup's quota (Docker, Kubernetes)."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *cgroup_quotas(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))])


def cgroup_quotas(mount: Path, membership: Path) -> Iterator[int]:
    """The quota, in CPUs, of each limited group from this process's own up to the root."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "cpu" not in controllers.split(","):
            continue
        root, files = (
            (mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]) if controllers else (mount, ["cpu.max"])
        )
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            try:
                quota, period = " ".join((root / folder / name).read_text() for name in files).split()
            except OSError:
                continue
            if quota not in ("max", "-1"):
                yield math.ceil(int(quota) / int(period))


def share_cores() -> None:
    """Limit each network call from this thread to one core, because other threads are working too."""
    _thread.sharers.add(None)


@contextmanager
def sharing(wanted: bool = True) -> Iterator[None]:
    """`share_cores` for the length of a block. Blocks in generators may end in any order, and in another thread."""
    sharers, block = _thread.sharers, object()
    if wanted:
        sharers.add(block)
    try:
        yield
    finally:
        sharers.discard(block)


def sharing_cores() -> bool:
    return bool(_thread.sharers)


def large_calls_at_once(threads: int) -> int:
    """How many calls to run at once where they are few and large: one, with every core, unless cores are shared."""
    return threads if sharing_cores() else 1


def one_ahead(items: Iterable[Item]) -> Generator[Item]:
    """Another thread makes each item while the caller works on the last. Closing this waits for that thread."""
    rest = iter(items)

    def make() -> list[Item]:
        return list(islice(rest, 1))

    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(make)
        while made := coming.result():
            coming = maker.submit(make)
            yield made.pop()  # so that only the caller holds it


def own_threads(threads: int) -> int:
    """How many of `threads` the calling thread may keep busy: one, if others are working too."""
    return 1 if sharing_cores() else threads


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, *, caller_shares: bool = True, ahead: int = 2
) -> Iterator[Result]:
    """An ordered `map` with one item on each core at a time. A lone item runs in the caller's thread.

    Cores that each run their own stream never wait for one another, which beats splitting every layer among them. With
    `caller_shares`, the networks that the caller runs between results are limited to one core too. Each thread may
    be up to `ahead` results ahead of the caller.
    """
    items = iter(items)
    first = deque(islice(items, 0 if threads == 1 else 2))
    lone = len(first) < 2
    items = chain((first.popleft() for _ in range(len(first))), items)  # which lets go of each item as it is taken
    if lone:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=share_cores)
    pending: deque[Future[Result]] = deque()
    try:
        with sharing(caller_shares):
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > ahead * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
