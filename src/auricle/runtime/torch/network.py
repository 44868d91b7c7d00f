"""The torch backend's runner."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import nn

from auricle.audio.arrays import Array
from auricle.errors import AuricleError
from auricle.runtime.device_arrays import to_host
from auricle.runtime.settings import Settings
from auricle.runtime.torch.graph import Graph
from auricle.runtime.torch.switches import cpu_threads, cuda_switches
from auricle.runtime.torch.transfer import upload


class TorchNetwork:
    """A network in eager torch, on a CUDA GPU or on the CPU.

    On a GPU a call only queues its work, and no lock is held while anything waits for the device. The calls of one
    network queue theirs in turn, so each reuses the memory of the one before, however many threads there are.
    """

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self._settings = settings
        self._device = torch.empty(0, device=settings.device).device  # with its index, as its tensors give it
        self._bf16 = settings.precision == "bf16" and (settings.on_gpu or _cpu_computes_bf16())
        self._on_host = {index for index, given in enumerate(graph.inputs) if given.on_host}
        self._lock = threading.Lock()
        half = {"f16": torch.float16, "bf16": torch.bfloat16}.get(settings.stored_as)
        for layer in graph.module.modules():
            if half and isinstance(layer, nn.Linear):
                layer.weight.data = layer.weight.to(half).float()
            if self._bf16 and isinstance(layer, nn.Linear):  # or autocast would convert frozen weights in every call
                layer.bfloat16()
        with self._memory_errors():
            self._module = graph.module.to(self._device)

    def allocate_kv(self, shape: tuple[int, ...]) -> torch.Tensor:
        with self._memory_errors():
            return torch.zeros(shape, dtype=torch.bfloat16 if self._bf16 else torch.float32, device=self._device)

    def to_device(self, array: Array | torch.Tensor) -> torch.Tensor:
        with self._memory_errors():  # a tensor lies elsewhere only if one of a model's networks failed its GPU check
            return array.to(self._device) if isinstance(array, torch.Tensor) else upload(array, self._device)

    def prepare(self) -> None:
        """Nothing is left to do."""

    def __call__(self, inputs: Sequence[Array | torch.Tensor]) -> list[Array]:
        return list(map(to_host, self.on_device(inputs)))

    def on_device(self, inputs: Sequence[Array | torch.Tensor]) -> list[torch.Tensor]:
        tensors = [
            torch.from_numpy(np.array(given)) if index in self._on_host else self.to_device(given)
            for index, given in enumerate(inputs)
        ]
        turn = cpu_threads(self._settings.threads) if self._device.type == "cpu" else self._lock
        autocast = torch.autocast(self._device.type, torch.bfloat16) if self._bf16 else nullcontext()
        with self._memory_errors(), turn, cuda_switches, torch.inference_mode(), autocast:
            outputs = self._module(*tensors)
            outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
            return [out.float() if out.is_floating_point() else out for out in outputs]

    @contextmanager
    def _memory_errors(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise AuricleError(f"the GPU {self._device} is out of memory: free it, or use the CPU") from None


def _cpu_computes_bf16() -> bool:
    from auricle.runtime.openvino.toolkit import bf16_or_warn

    return bf16_or_warn()
