"""`Network`: a function from arrays to arrays, run by either backend."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from auricle.audio.arrays import Array
from auricle.runtime.device_arrays import DeviceArray
from auricle.runtime.parallel.cores import sharing, sharing_cores
from auricle.runtime.parallel.forks import check_not_forked, register_backend
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

log = logging.getLogger(__name__)
Shapes = dict[int, list[int]]  # -1 for an axis that still varies


class _Backend(Protocol):
    """A network as OpenVINO or torch runs it."""

    def __call__(self, inputs: Sequence[Array]) -> list[Array]: ...
    def allocate_kv(self, shape: tuple[int, ...]) -> DeviceArray: ...
    def to_device(self, array: Array) -> DeviceArray: ...
    def prepare(self) -> None: ...


class Network:
    """A network that loads on its first call. Any number of threads may call it at once."""

    def __init__(self, recipe: Recipe, settings: Settings, shapes: Shapes | None = None) -> None:
        """`shapes` fixes the shapes of some inputs, by index, which speeds up a network of many small layers."""
        self._shapes = shapes
        self.recipe = recipe
        self.settings = settings
        self._lock = threading.Lock()
        self._loaded: _Backend | None = None

    def __call__(self, *inputs: Array | DeviceArray) -> list[Array]:
        return self._backend()(inputs)

    def on_device(self, *inputs: Array | DeviceArray) -> list[DeviceArray]:
        """A call whose outputs stay on the device, for another network to read. It does not wait for a GPU."""
        backend = self._backend()
        return getattr(backend, "on_device", backend)(inputs)  # OpenVINO's device is the host

    def prepare(self) -> None:
        """Load and compile now, instead of in the first call."""
        self._backend().prepare()

    def allocate_kv(self, shape: tuple[int, ...]) -> DeviceArray:
        """A zeroed KV cache tensor on the network's device. It is passed in without a copy and written in place."""
        return self._backend().allocate_kv(shape)

    def to_device(self, array: Array | DeviceArray) -> DeviceArray:
        """`array` on the network's device, such as an input that many calls read. It can be indexed and assigned to."""
        return self._backend().to_device(array)

    def _backend(self) -> _Backend:
        check_not_forked()
        with self._lock:
            if not self._loaded:
                self._loaded = self._load()
                register_backend(self._loaded)
            return self._loaded

    def _load(self) -> _Backend:
        settings = self.settings
        if not settings.uses_torch:
            from auricle.runtime.openvino.cache import UntestedTorchError
            from auricle.runtime.openvino.network import OpenVinoNetwork

            try:
                return OpenVinoNetwork(self.recipe, settings, self._shapes)
            except UntestedTorchError as error:
                if settings.backend == "openvino" or settings.stored_as != "f32":
                    raise
                log.warning("%s Until then, it runs in torch, which is slower.", error)
        from auricle.runtime.torch.gpu_check import passes_on_gpu
        from auricle.runtime.torch.graph import build
        from auricle.runtime.torch.network import TorchNetwork

        graph = build(self.recipe)
        if settings.on_gpu and settings.check_gpu and not passes_on_gpu(self.recipe, settings):
            settings = replace(settings, device="cpu")  # still in torch, as the model sizes its calls for a GPU
        return TorchNetwork(graph, settings)


@contextmanager
def pipeline(networks: Sequence[Network], lone: bool) -> Iterator[None]:
    """The context for work that passes through `networks` in turn, as one `lone` window or as many.

    Many windows keep to one core each up to the very last, so that no network is compiled for both ways of threading.
    For a lone window, loading is most of the wait, so the later networks load while the first does.
    """
    if lone and not sharing_cores():
        unloaded = [network for network in networks[1:] if not network._loaded and network.settings.threads > 1]
        ThreadPoolExecutor(2).map(Network.prepare, unloaded)
    with sharing(not lone):
        yield
