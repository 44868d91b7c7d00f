"""The OpenVINO backend's runner."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from auricle.audio.arrays import Array
from auricle.runtime.device_arrays import DeviceArray, to_host
from auricle.runtime.openvino.avx2 import has
from auricle.runtime.openvino.cache import converted
from auricle.runtime.openvino.compiled import Compiled, compiled
from auricle.runtime.openvino.panels import PANELS_FILE, panel_width
from auricle.runtime.openvino.toolkit import bf16_or_warn, ov
from auricle.runtime.openvino.weight_types import INTEGER_TYPES
from auricle.runtime.parallel.cores import sharing_cores
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings


class OpenVinoNetwork:
    """A network on the CPU, compiled on first use either with all threads on one call or with a stream for each."""

    def __init__(self, recipe: Recipe, settings: Settings, shapes: dict[int, list[int]] | None = None) -> None:
        self._settings = settings
        self._shapes = shapes
        self._recipe = recipe
        self._path = self._convert()
        self._lock = threading.Lock()
        self._compiled: dict[int, Compiled] = {}
        self._idle: dict[int, list[ov.InferRequest]] = {1: [], settings.threads: []}

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        streams = self._streams()
        with _core_slots(self._settings.threads, self._settings.background):
            request = self._request(streams)
            arrays = [self._as_input(array) for array in inputs]
            if streams == 1:
                request.infer(arrays, share_inputs=True, share_outputs=True)
            else:  # only a call that is queued goes to whichever stream is free
                request.start_async(arrays, share_inputs=True)
                request.wait()
            outputs = [tensor.data.copy() for tensor in request.output_tensors]
            self._idle[streams].append(request)
        self._compiled[streams].release_originals()
        return outputs

    def allocate_kv(self, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape, np.float32 if _kv_type(self._settings) == "f32" else np.float16)

    def to_device(self, array: DeviceArray) -> Array:
        return to_host(array)  # it is a tensor if the network before this one could not be converted

    def prepare(self) -> None:
        self._idle[self._streams()].append(self._request(self._streams()))

    def _convert(self) -> Path:
        exact = self._settings.stored_as == _compute_type(self._settings) == "f32"
        return converted(self._recipe, _converted_type(self._settings), panel_width() if exact else 0)

    def _streams(self) -> int:
        return self._settings.threads if self._settings.one_core_per_call or sharing_cores() else 1

    def _as_input(self, array: Array) -> Array | ov.Tensor:
        if array.dtype == np.float16 and _kv_type(self._settings) == "bf16":
            return ov.Tensor(array, array.shape, ov.Type.bf16)  # NumPy has no bf16, and these bits are never read here
        return np.require(array, requirements=["C", "W"])

    def _request(self, streams: int) -> ov.InferRequest:
        with self._lock:
            if self._idle[streams]:
                return self._idle[streams].pop()
            if streams not in self._compiled:
                if not self._path.exists():  # the cache was cleared while this process ran
                    self._path = self._convert()
                options = plugin_options(self._settings, streams)
                if self._path.with_name(PANELS_FILE).stat().st_size:  # each shape costs a megabyte of kernels
                    options["CPU_RUNTIME_CACHE_CAPACITY"] = "16"
                unfuse = self._settings.stored_as == "f32" and has("AVX2") and not has("AVX512F")
                self._compiled[streams] = compiled(self._path, options, self._shapes, unfuse)
            return self._compiled[streams].new_request()


@cache
def _core_slots(threads: int, background: bool) -> threading.Semaphore:
    """A semaphore that all networks of one priority share, so that they run no more streams than there are threads."""
    return threading.Semaphore(threads)


def plugin_options(settings: Settings, streams: int) -> dict[str, Any]:
    """The CPU plugin's options. By default it picks bf16, an 8-bit KV cache, quantized activations and pinned cores."""
    options = {
        "INFERENCE_PRECISION_HINT": _compute_type(settings),
        "KV_CACHE_PRECISION": _kv_type(settings),
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128 if settings.precision == "int8" else 0,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,  # `threads` counts logical CPUs
        "INFERENCE_NUM_THREADS": settings.threads,
        "NUM_STREAMS": str(streams),
    }
    if _converted_type(settings) in INTEGER_TYPES and not settings.long_attention:
        options["SNIPPETS_MODE"] = "DISABLE"  # there they cost time
    if settings.varied_shapes:
        options["CPU_RUNTIME_CACHE_CAPACITY"] = "64"  # kernels of each kind; the default 5000 grow to a gigabyte
    return options


def _converted_type(settings: Settings) -> str:
    """The weight type to convert to. With VNNI too it is "integers": OpenVINO's own 8 bits vary with the batch."""
    integers = (settings.precision, settings.stored_as) == ("int8", "q8_0") and has("AVX2")
    return "integers" if integers else settings.stored_as


def _compute_type(settings: Settings) -> str:
    return "bf16" if settings.precision == "bf16" and bf16_or_warn() else "f32"


def _kv_type(settings: Settings) -> str:
    """The KV cache's type. With 8-bit weights, an f32 cache would be most of the memory that a batch reads."""
    return "f16" if settings.stored_as == "q8_0" and _compute_type(settings) == "f32" else _compute_type(settings)
