"""A torch backend that compares its first calls with the CPU's, and that times its calls and counts their syncs."""

import copy
import threading
import time
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np
import torch

from auricle.runtime.device_arrays import to_host
from auricle.runtime.network import Network
from auricle.runtime.precision import snr_db
from auricle.runtime.torch.gpu_check import difference, example_inputs
from auricle.runtime.torch.graph import build
from auricle.runtime.torch.network import TorchNetwork

_COMPARED_CALLS = 2  # of each network, after its example
_MIN_BF16_SNR_DB = 10.0  # which tells a faulty kernel from rounding


@dataclass
class Record:
    """What was found of the networks that have one name."""

    compared: int = 0
    snr_db: float = np.inf  # the least, of floats
    problems: set = field(default_factory=set)
    calls: int = 0  # that were timed
    seconds: float = 0.0
    syncs: int = 0  # inside the networks, where there should be none


class Session:
    """The networks of one model. `mode` is "compare", "time" for each call alone, or None to leave calls be."""

    def __init__(self, quick):
        self.quick = quick  # then only the first call of each network is compared
        self.mode, self.records, self.lock = "compare", {}, threading.Lock()
        self._made, self._loaded = set(), set()

    @contextmanager
    def watching(self):
        init = Network.__init__

        def note(network, recipe, *others, **options):
            init(network, recipe, *others, **options)
            self._made.add((recipe.name, repr(recipe.options)))

        def load(network):
            self._loaded.add((network.recipe.name, repr(network.recipe.options)))
            return _Probe(network.recipe, network.settings, self)

        with mock.patch.multiple(Network, __init__=note, _load=load):
            yield

    def unused(self):
        """The names of the networks that the model has, and that its workload did not reach."""
        return sorted(name for name, _ in self._made - self._loaded)


class _Probe(TorchNetwork):
    def __init__(self, recipe, settings, session):
        graph = build(recipe)
        self._session, self._record = session, session.records.setdefault(recipe.name, Record())
        self._cpu = TorchNetwork(copy.deepcopy(graph), replace(settings, device="cpu", precision="f32"))
        super().__init__(graph, settings)
        self._left = 1 if session.quick else _COMPARED_CALLS
        if not (self._bf16 or session.quick):  # the check that `--device auto` makes
            self._compared(example_inputs(graph))

    def on_device(self, inputs):
        if self._session.mode is None:
            return super().on_device(inputs)
        with self._session.lock:
            if self._session.mode == "time":
                return self._timed(inputs)
            self._left -= 1
            return self._compared(inputs) if self._left >= 0 else super().on_device(inputs)

    def _compared(self, inputs):
        """Both get the same inputs, so an error is that of one call, and does not build up."""
        expected = self._cpu([_copy_on_host(given) for given in inputs])
        outputs, record = super().on_device(inputs), self._record
        record.compared += 1
        for wanted, found in zip(expected, map(to_host, outputs), strict=True):
            is_float = wanted.dtype.kind == "f"
            if is_float and wanted.shape == found.shape and np.isfinite(wanted).all():
                record.snr_db = min(record.snr_db, snr_db(wanted, found))
            if not self._bf16:
                record.problems.add(difference(wanted, found))
            elif is_float:  # codes differ in bf16
                record.problems.add(difference(wanted, found, _MIN_BF16_SNR_DB))
        record.problems.discard("")
        return outputs

    def _timed(self, inputs):
        self._wait()
        began = time.perf_counter()
        with self._counting_syncs():
            outputs = super().on_device(inputs)
        self._wait()
        self._record.calls += 1
        self._record.seconds += time.perf_counter() - began
        return outputs

    def _wait(self):
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)

    @contextmanager
    def _counting_syncs(self):
        """torch warns of the syncs of all threads, and the others may be fetching their results."""
        caller = threading.get_ident()

        def note(message, *_):
            self._record.syncs += threading.get_ident() == caller and "called a synchronizing" in str(message)

        set_mode = torch.cuda.set_sync_debug_mode if self._device.type == "cuda" else lambda _: None
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = note
            set_mode("warn")
            try:
                yield
            finally:
                set_mode("default")


def _copy_on_host(given):
    """A copy, because a network writes to its KV cache."""
    if isinstance(given, torch.Tensor):
        given = to_host(given.float() if given.is_floating_point() else given)
    return given.copy()
