"""Run a network on the CPU, in OpenVINO."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from auricle.audio.arrays import Array
from auricle.runtime.cache import converted
from auricle.runtime.cores import sharing_cores
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings
from auricle.runtime.toolkit import core, has_bf16, ov

log = logging.getLogger(__name__)


class CpuNetwork:
    """Compiled on first use in either of two forms: all threads on one call, or a stream for each thread."""

    def __init__(self, recipe: Recipe, settings: Settings) -> None:
        self._settings = settings
        self._path = converted(recipe, "int8" if settings.precision == "int8" else "f32")
        self._lock = threading.Lock()
        self._compiled: dict[int, ov.CompiledModel] = {}
        self._idle: dict[int, list[ov.InferRequest]] = {1: [], settings.threads: []}

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        threads = self._settings.threads
        streams = threads if sharing_cores() else 1
        with _core_slots(threads):
            request = self._request(streams)
            arrays = [np.require(array, requirements=["C", "W"]) for array in inputs]
            if streams == 1:
                request.infer(arrays, share_inputs=True, share_outputs=True)
            else:  # only a call that is queued goes to whichever stream is free
                request.start_async(arrays, share_inputs=True)
                request.wait()
            outputs = [tensor.data.copy() for tensor in request.output_tensors]
            self._idle[streams].append(request)
        return outputs

    def _request(self, streams: int) -> ov.InferRequest:
        with self._lock:
            if self._idle[streams]:
                return self._idle[streams].pop()
            if streams not in self._compiled:
                options = plugin_options(self._settings, streams)
                self._compiled[streams] = core().compile_model(core().read_model(self._path), "CPU", options)
            return self._compiled[streams].create_infer_request()


@cache
def _core_slots(threads: int) -> threading.Semaphore:
    """Shared by all networks, so that together they run no more streams than there are threads."""
    return threading.Semaphore(threads)


def plugin_options(settings: Settings, streams: int) -> dict[str, Any]:
    """Left alone, OpenVINO picks bf16, an 8-bit attention cache, quantized activations and pinned cores."""
    arithmetic = "bf16" if settings.precision == "bf16" and _bf16_or_warn() else "f32"
    return {
        "INFERENCE_PRECISION_HINT": arithmetic,
        "KV_CACHE_PRECISION": arithmetic,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128 if settings.precision == "int8" else 0,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,  # `threads` counts logical CPUs
        "INFERENCE_NUM_THREADS": settings.threads,
        "NUM_STREAMS": str(streams),
    }


@cache
def _bf16_or_warn() -> bool:
    if not has_bf16():
        log.warning("This CPU has no bf16 instructions, so bf16 is computed in f32 and is no faster.")
    return has_bf16()
