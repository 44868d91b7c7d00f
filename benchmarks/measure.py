"""What every benchmark shares: timing, memory, the machine's peak, and the table of results."""

import os
import platform
import select
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from auricle.runtime.cores import usable_cores
from auricle.runtime.toolkit import core, has_bf16, ops, ov

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for `support`: the shared recordings and stand-ins
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"

CORES = usable_cores()


def seconds(work, repeats=3, warm_up=True):
    """The median time of `work()`."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def whole_process(command, env=None):
    """Seconds, and the peak resident memory in MB of the command and its children together, sampled."""
    start, peak = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    process = psutil.Popen(list(map(str, command)), stdout=quiet, stderr=quiet, env=os.environ | (env or {}))
    ended = os.pidfd_open(process.pid)
    while not select.select([ended], [], [], 0.1)[0]:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
    elapsed = time.perf_counter() - start
    os.close(ended)
    if process.wait():
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return elapsed, peak / 1e6


def matmul_peak(size=2048):
    """GFLOP/s of a large f32 matrix product on all cores: the best of OpenVINO's and NumPy's."""
    left, right = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    given = ops.parameter([size, size], np.float32)
    model = ov.Model([ops.matmul(given, ops.constant(right), False, True)], [given])
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": CORES, "ENABLE_HYPER_THREADING": True}
    request = core().compile_model(model, "CPU", options).create_infer_request()
    products = [lambda: request.infer([left], share_inputs=True, share_outputs=True), lambda: left @ right]
    fastest = min(seconds(product, 1, warm_up=False) for product in products for _ in range(6))
    return 2 * size**3 / fastest / 1e9


def describe_machine():
    """Print the machine and its peak, and give the peak."""
    peak = matmul_peak()
    name = core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    print(f"{name}, {CORES} cores, {'with' if has_bf16() else 'no'} bf16; f32 matrix-multiply peak {peak:.0f} GFLOP/s")
    print(f"Python {platform.python_version()}, OpenVINO {ov.__version__.partition('-')[0]}\n", flush=True)
    return peak


def print_table(header, rows):
    """A Markdown table. `rows` may be a generator: each is printed as it comes."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
