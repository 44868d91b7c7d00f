"""`Settings`: the precision, device, threads and backend that a network runs with."""

import platform
from dataclasses import dataclass, replace

from auricle.errors import AuricleError, UsageError
from auricle.runtime.choices import BACKENDS, DEVICES, PRECISIONS
from auricle.runtime.gpus import gpu_count
from auricle.runtime.parallel.cores import usable_cores

_GPU_CALLS = 3  # each holds its inputs and results in the GPU's memory


@dataclass(frozen=True)
class Settings:
    """The resolved runtime options. `choose` makes them from a user's."""

    precision: str = "f32"  # never "auto"
    device: str = "cpu"  # "cpu", "cuda" or "cuda:N"
    threads: int = 1
    backend: str = "auto"  # "openvino", "torch", or "auto" for OpenVINO wherever it can run the network
    weight_type: str | None = None  # how matrices are stored; by default it follows from the precision
    check_gpu: bool = False  # a network must first give the CPU's results on the GPU, or else stays on the CPU
    one_core_per_call: bool = False  # by default, only calls under `parallel_map` are limited to one core
    background: bool = False  # calls run at a low priority, so those of other networks do not queue behind them
    varied_shapes: bool = False  # calls seldom repeat a shape, so the kernels made for earlier ones are not kept
    long_attention: bool = False  # over so many steps that fusing its parts pays, even beside integer products
    thin_padding: bool = False  # Whisper's encoder computes one frame for each run of its padding

    @classmethod
    def choose(
        cls,
        precision: str = "auto",
        device: str = "auto",
        threads: int | None = None,
        backend: str = "auto",
        *,
        remote: bool = False,
    ) -> "Settings":
        """Check a user's options and resolve them. For training data, "auto" precision is f32.

        With `remote`, other machines run the networks, so this one needs no GPU.
        """
        options = ("precision", precision, PRECISIONS), ("device", device, DEVICES), ("backend", backend, BACKENDS)
        for name, value, allowed in options:
            if value not in allowed:
                raise UsageError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise UsageError(f"threads must be a whole number, 1 or more, not {threads!r}")
        if device == "cuda" and precision == "int8":
            raise UsageError("int8 runs on the CPU only: use bf16 on a GPU")
        if device == "cuda" and backend == "openvino":
            raise UsageError("the OpenVINO backend runs on the CPU only: a GPU needs torch")
        if backend == "torch" and precision == "int8":
            raise UsageError("int8 runs in OpenVINO only: use f32 or bf16 with torch")
        check_gpu = False
        if remote:
            device = "cpu"
        elif device == "auto":
            check_gpu = precision != "int8" and backend != "openvino" and gpu_count() > 0
            device = "cuda" if check_gpu else "cpu"
        elif device == "cuda" and not gpu_count():
            raise AuricleError("no CUDA GPU can be used: it needs an NVIDIA driver and a CUDA build of torch")
        cores = usable_cores()
        precision = "f32" if precision == "auto" else precision
        return cls(precision, device, min(threads or cores, cores), backend, check_gpu=check_gpu)

    def with_precision(self, recorded: str) -> "Settings":
        """These settings in the precision that an output records, on a device that can run it."""
        device = "cpu" if recorded == "int8" else self.device
        return replace(self, precision="f32" if recorded == "auto" else recorded, device=device)

    def for_paged_attention(self, model: str) -> "Settings":
        """The settings for a model with a `PagedKVCache`. OpenVINO's kernel for it is complete only on x86-64."""
        if self.uses_torch or platform.machine().lower() in ("x86_64", "amd64"):
            return self
        if self.backend == "openvino" or self.precision == "int8":
            option = "--precision int8" if self.precision == "int8" else "--backend openvino"
            raise UsageError(f"on {platform.machine()}, {model} runs only in torch: leave out {option}")
        return replace(self, backend="torch")

    @property
    def stored_as(self) -> str:
        return self.weight_type or ("int8" if self.precision == "int8" else "f32")

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def calls_at_once(self) -> int:
        """How many calls to have under way: one for each core, or enough that a GPU has the next one queued."""
        return min(self.threads, _GPU_CALLS) if self.on_gpu else self.threads

    @property
    def uses_torch(self) -> bool:
        return self.on_gpu or self.backend == "torch"
