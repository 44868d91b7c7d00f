"""torch's settings that belong to the whole process. They are changed only while a network runs."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_cpu_lock = threading.Lock()


@contextmanager
def cpu_threads(threads: int) -> Iterator[None]:
    """Run one call on the CPU with so many threads. Each call uses all of its cores, so calls take turns."""
    with _cpu_lock:
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


class _CudaSwitches:
    """A context that any number of threads may be in at once. The last to leave puts the caller's choices back.

    It turns off TF32, which cuDNN uses by default and which changes codes. It also turns off cuDNN's attention, which
    torch prefers for bf16 on the newest GPUs, and which builds a plan for each new length.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._restore = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                backends: Any = torch.backends
                for switch in backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn:
                    self._restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                    switch.fp32_precision = "ieee"
                self._restore.callback(backends.cuda.enable_cudnn_sdp, backends.cuda.cudnn_sdp_enabled())
                backends.cuda.enable_cudnn_sdp(False)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


cuda_switches = _CudaSwitches()
