"""Keep a loaded model in processes of its own, so that its threads and its memory are its alone."""

import logging
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from itertools import chain
from pkgutil import resolve_name

import psutil
from threadpoolctl import threadpool_limits

from benchmarks.measure import CORES, watched

_model = None  # in a subprocess of a ModelProcess


class ModelProcess(ExitStack):
    """Runs the methods of `make(*arguments)`, each of which takes a list of items and a number of threads.

    `make` may be given as "module:Class", where importing it here would be slow.
    """

    def __init__(self, make, *arguments):
        super().__init__()
        self._making = make, arguments
        self._pools, self._pids, self._warm = [], [], set()

    def call(self, method, items, threads=CORES):
        """The result of `method` in the first process."""
        self._first_pools(1)
        self._pids[0].result()  # which raises any error in loading
        return self._pools[0].submit(_run_method, method, items, threads, True).result()[1]

    def warm_up(self, method, items, count=1):
        """Begin what loads `method` on each of `count` processes, unless that is done. Gives a function that waits."""
        due = [pool for pool in self._first_pools(count) if (pool, method, count) not in self._warm]
        self._warm.update((pool, method, count) for pool in due)
        calls = [pool.submit(_run_method, method, items, CORES // count) for pool in due]
        return lambda: [future.result() for future in self._pids + calls]

    def time_from_start(self, method, given):
        """As the first call: seconds and peak MB to start a process, load the model and run it once."""
        start = time.perf_counter()
        _, memory = self.time(method, given)
        return time.perf_counter() - start, memory

    def time_one(self, method, item, threads=CORES):
        return self._timed(method, [[item]], threads)[:2]

    def time(self, method, given, count=1, with_results=False):
        """Seconds and peak MB for an input that is shared out evenly among `count` processes, on all cores.

        `with_results` adds the list of the items' results.
        """
        count = min(count, len(given.items))
        shares, loads = [[] for _ in range(count)], [0] * count
        for index in sorted(range(len(given.items)), key=lambda index: -given.lengths[index]):
            least = loads.index(min(loads))
            shares[least].append(index)
            loads[least] += given.lengths[index]
        shares = [sorted(own) for own in shares]
        items = [[given.items[index] for index in own] for own in shares]
        *taken, results = self._timed(method, items, CORES // count, with_results)
        if not with_results:
            return tuple(taken)
        by_index = dict(zip(chain(*shares), chain(*results), strict=True))
        return *taken, [by_index[index] for index in sorted(by_index)]

    def _timed(self, method, shares, threads, with_results=False):
        pools = self._first_pools(count := len(shares))
        processes = [psutil.Process(pid.result()) for pid in self._pids[:count]]
        pairs = zip(pools, shares, strict=True)
        calls = [pool.submit(_run_method, method, own, threads, with_results) for pool, own in pairs]
        _, memory = watched(processes, lambda timeout: not wait(calls, timeout).not_done)
        self._warm.update((pool, method, count) for pool in pools)
        times, results = zip(*(call.result() for call in calls), strict=True)
        return max(times), memory, results

    def _first_pools(self, count):
        while len(self._pools) < count:
            pool = self.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            self._pools.append(pool)
            self._pids.append(pool.submit(_load, *self._making))
        return self._pools[:count]


def time_from_start(making, method, given):
    with ModelProcess(*making) as process:
        return process.time_from_start(method, given)


def _load(make, arguments):
    global _model
    logging.disable(logging.WARNING)
    _model = (resolve_name(make) if isinstance(make, str) else make)(*arguments)
    return os.getpid()


def _run_method(method, items, threads, with_result=False):
    """The result is held until the clock stops, whether or not it is sent back."""
    threadpool_limits({"openmp": threads, "blas": getattr(_model, "blas_threads", threads)})
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    start = time.perf_counter()
    result = getattr(_model, method)(items, threads)
    return time.perf_counter() - start, result if with_result else None
