"""One run's machine and scratch folder, and the way in which a piece of work is timed."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count

import support

from auricle.files import cache_folder, data_folder
from benchmarks.inputs import Recordings
from benchmarks.measure import CORES, typical, whole_process
from benchmarks.players import Player
from benchmarks.table import Rival, Row

ALL_THREADS, A_CORE_EACH = (1,), (CORES,)  # numbers of processes for a peer to try
EITHER = (1, CORES)
CPU = ("--device", "cpu")
_QUICK_SHARE = 20


class Run:
    """If `quick`, it only proves the rows: inputs are tiny, nothing is repeated, and nothing is cold."""

    def __init__(self, scratch, peak, quick=False):
        self.peak, self.quick = peak, quick
        self.recordings = Recordings(scratch / "recordings")
        self._folder, self._numbers = scratch / "case", count()
        self._cache, self._stand_ins = cache_folder(), data_folder() / "stand-ins"

    @contextmanager
    def afresh(self, compiled=False):
        """With an empty AURICLE_HOME, where a network's first use is cold; or with the user's `compiled` ones."""
        home, before = self._folder / "home", os.environ.copy()
        home.mkdir(parents=True)
        if compiled or self.quick:
            self._cache.mkdir(parents=True, exist_ok=True)
            (home / "cache").symlink_to(self._cache)
        os.environ["AURICLE_HOME"] = str(home)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)
            shutil.rmtree(self._folder)

    def stand_in(self, pack):
        return pack and support.stand_in(pack, self._stand_ins)

    def new_path(self, suffix=""):
        return self._folder / f"{next(self._numbers)}{suffix}"

    def size(self, full):
        return max(2, full // _QUICK_SHARE) if self.quick else full

    def typical(self, measure, within=1.0):
        return measure() if self.quick else typical(measure, within)

    def command(self, *arguments):
        return whole_process([*support.AURICLE, *arguments])

    def row(self, table, work, through, given, taken, gflop=None, rivals=()):
        """`taken` is seconds and peak MB, and `gflop` gives the arithmetic for a recording of so many seconds."""
        share = gflop and sum(map(gflop, given.lengths)) / taken[0] / self.peak
        return Row(table, work, through, given.label, *taken, given.seconds, share, rivals)


@dataclass
class Peer:
    name: str
    player: Player
    counts: tuple = A_CORE_EACH  # for several files; a lone one gets all threads


@dataclass
class Work:
    """Something that a command does, and that a method of our player and of the peer's does too."""

    run: Run
    table: str
    name: str
    arguments: Callable  # the command's, from an input's path and a new path for the result
    method: str
    ours: tuple  # the arguments of our player
    peer: Peer
    gflop: Callable | None = None
    lone: bool = False  # no input makes calls on several cores at once, so that form of the network is not loaded

    def __post_init__(self):
        self.results = {}  # where the command left that of each input, by its label

    def rows(self, clip, *others):
        """Each input through the command and Python, beside the peer. `clip` is short, and warms everything up."""
        yield self._row("command, cold", clip, self._command(clip))
        warm = self.run.typical(partial(self._command, clip), within=3)
        yield self._row("command", clip, warm, self._peer_from_its_start(clip))
        with Player(*self.ours) as player:
            self._warm_up(player, clip)
            for given in clip, *others:
                rivals = [self._peer_at_its_best(given, clip)]
                if given is not clip:
                    yield self._row("command", given, self._command(given), rivals)
                yield self._row("Python", given, self.run.typical(partial(player.time, self.method, given)), rivals)

    def _command(self, given):
        self.results[given.label] = out = self.run.new_path()
        return self.run.command(*self.arguments(given.path, out))

    def _peer_from_its_start(self, clip):
        if self.peer.player.started:
            return []
        start = time.perf_counter()
        _, memory = self.peer.player.time(self.method, clip)
        return [Rival(f"{self.peer.name}, with its start", time.perf_counter() - start, memory)]

    def _warm_up(self, player, clip):
        waits = [
            player.warm_up(self.method, clip.items),
            self.peer.player.warm_up(self.method, clip.items, max(self.peer.counts)),
        ]
        for wait in waits:
            wait()
        if not self.lone:
            player.call("on_each_core", (self.method, clip.items))

    def _peer_at_its_best(self, given, clip):
        name, player, tried = self.peer.name, self.peer.player, []
        for processes in self.peer.counts if len(given.items) > 1 else ALL_THREADS:
            player.warm_up(self.method, clip.items, processes)()
            taken = self.run.typical(partial(player.time, self.method, given, processes))
            tried.append(Rival(f"{name}, {processes} x {CORES // processes}", *taken))
        return min(tried, key=lambda rival: rival.seconds)

    def _row(self, through, given, taken, rivals=()):
        return self.run.row(self.table, self.name, through, given, taken, self.gflop, rivals)
