"""The way in which a piece of work is timed: through Python, as a command, and in each of its peers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from benchmarks.inputs import Input
from benchmarks.measure import CORES
from benchmarks.processes import ModelProcess, time_from_start
from benchmarks.run import Run
from benchmarks.table import PeerResult

_EQUAL_CODES = 0.95  # at least; after a near tie, the rest of a frame differs
_ERROR = 0.03  # at most, of the RMS: sound may be computed in bf16


@dataclass
class Work:
    """A workload. `ours` and each of `peers`, by name, are the arguments of a `ModelProcess` that has `method`."""

    run: Run
    table: str
    name: str
    method: str
    ours: tuple
    peers: dict
    arguments: Callable | None = None  # the command's, from an input's path and a new path for the result
    gflop: Callable | None = None
    sample: Input | None = None  # on which each peer must give auricle's results
    lone: bool = False  # each input is one call of a large network, so both sides give it all threads
    starters: dict = field(default_factory=dict)  # peers that are slower once loaded, but may start sooner
    results: dict = field(default_factory=dict)  # auricle's, by the path of their input

    def rows(self, clip, folder, long=None, keep=False):
        """The rows of a mixed folder, of a `clip` of 1 s, which also warms everything up, and of a `long` recording.

        `keep` leaves auricle's results for the first two in `results`, beside those for the sample.
        """
        inputs, sample = [given for given in (folder, clip, long) if given], self.sample or clip
        with ModelProcess(*self.ours) as process:
            self.results[sample.path] = expected = process.call(self.method, sample.items)
            if not self.lone:
                process.warm_up(self.method, clip.items)()
                process.call("on_each_core", (self.method, clip.items))
            ours = [self._time(process, given, clip, ours=True, keep=keep and given is not long) for given in inputs]
        measured = [self._peer_results(*peer, inputs, clip, expected) for peer in self.peers.items()]
        *theirs, starts = zip(*measured, strict=True)
        starts += tuple(self._peer_results(*peer, [], clip, expected)[0] for peer in self.starters.items())
        for given, taken, peer_results in zip(inputs, ours, theirs, strict=True):
            yield self._row("Python", given, taken, peer_results)
            if self.arguments and given is folder:
                yield self._row("command", given, self._command(given), peer_results)
        if self.arguments:
            yield self._row("command", clip, self._command(clip, within=4), starts)

    def _time(self, process, given, clip, count=1, ours=False, keep=False):
        measure = partial(process.time, self.method, given, count, keep)
        repeats = {"within": 1} if given is clip else {}
        taken = self.run.median_run(measure, may_compile=ours and not self.lone, **repeats)
        if keep:
            self.results[given.path] = taken[2]
        return taken[:2]

    def _peer_results(self, name, making, inputs, clip, expected):
        """A result for each input, and last the time from a new process's start to the end of `clip`."""
        results = []
        if inputs and not self.lone and not self.run.quick:
            with ModelProcess(*making) as process:
                process.warm_up(self.method, clip.items, CORES)()
                results.append(PeerResult(f"{name}, {CORES} x 1", *self._time(process, inputs[0], clip, CORES)))
        with ModelProcess(*making) as process:
            start = process.time_from_start(self.method, clip)
            if self.sample:
                check_agreement(name, expected, process.call(self.method, self.sample.items))
            for given in inputs[len(results) :]:
                results.append(PeerResult(f"{name}, 1 x {CORES}", *self._time(process, given, clip)))
        if self.arguments and not self.run.quick:  # again, now that its files have been read from the disk
            start = self.run.median_run(partial(time_from_start, making, self.method, clip), within=3)
        return [*results, PeerResult(f"{name}, with its start", *start)]

    def _command(self, given, **repeats):
        def once():
            return self.run.command(*self.arguments(given.path, self.run.new_path()))

        return self.run.median_run(once, may_compile=not self.lone, **repeats)

    def _row(self, interface, given, taken, peer_results):
        return self.run.row(self.table, self.name, interface, given, taken, self.gflop, peer_results)


def check_agreement(name, expected, found):
    """Raise unless a peer's results are auricle's, but for rounding. Of named scores it may give only some."""
    for ours, theirs in zip(expected, found, strict=True):
        if isinstance(theirs, dict):
            ours, theirs = np.array([ours[field] for field in theirs]), np.array(list(theirs.values()))
        if ours.shape != theirs.shape:
            raise ValueError(f"{name} does other work: it gives {theirs.shape}, and auricle {ours.shape}")
        if ours.dtype.kind == "f":
            error = np.linalg.norm(theirs - ours) / np.linalg.norm(ours)
            agrees, measured = error <= _ERROR, f"its relative error is {error:.1e}"
        else:
            equal = np.mean(theirs == ours)
            agrees, measured = equal >= _EQUAL_CODES, f"{equal:.1%} of its codes are equal"
        if not agrees:
            raise ValueError(f"{name} does other work: {measured}")
        print(f"{name} agrees with auricle: {measured}", flush=True)
