"""What every benchmark shares: timing, memory and the machine's peak."""

import os
import platform
import select
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import psutil

from auricle.runtime.parallel.cores import usable_cores
from auricle.runtime.telemetry import opt_out

opt_out()
sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for `support`: the shared recordings and stand-ins
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"

CORES = usable_cores()
_PEER_PACKAGES = """onnxruntime torch transformers onnx-asr sherpa-onnx faster-whisper ctranslate2 silero-vad speechmos
    lhotse pyloudnorm scipy soundfile soxr av""".split()  # noqa: SIM905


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


def median_run(measure, within=1.0, most=5, may_compile=False):
    """The median of as many runs of `measure` as fit `within` seconds. Each result starts with its seconds.

    If it `may_compile` a network, a first run that is too slow to repeat only warms up.
    """
    results = [measure()]
    if may_compile and results[0][0] > within / 2:
        results = [measure()]
    results += [measure() for _ in range(min(most, int(within / results[0][0])) - 1)]
    return sorted(results, key=lambda result: result[0])[(len(results) - 1) // 2]


def watched(processes, ended):
    """The seconds until `ended(timeout)`, and the sampled peak memory in MB of `processes` and their children."""
    start, peak = time.perf_counter(), 0
    while not ended(min(0.05 + (time.perf_counter() - start) / 20, 0.25)):
        peak = max(peak, megabytes(processes))
    return time.perf_counter() - start, max(peak, megabytes(processes))


def megabytes(processes):
    total = 0
    for parent in processes:
        with suppress(psutil.Error):
            total += sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)])
    return total / 1e6


def whole_process(command, env=None):
    """Seconds, and the peak memory in MB, of a command that must succeed."""
    command = list(map(str, command))
    with tempfile.TemporaryFile("w+") as said:
        process = psutil.Popen(command, stdout=said, stderr=said, env=os.environ | (env or {}))
        ending = os.pidfd_open(process.pid)
        taken = watched([process], lambda timeout: select.select([ending], [], [], timeout)[0])
        os.close(ending)
        if process.wait():
            said.seek(0)
            raise RuntimeError(f"failed: {' '.join(command)}\n{said.read()}")
    return taken


def matmul_peak(size=2048):
    """GFLOP/s of a large f32 matrix product on all cores: the best of OpenVINO's and NumPy's."""
    from auricle.runtime.openvino.toolkit import core, ops, ov

    left, right = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    given = ops.parameter([size, size], np.float32)
    model = ov.Model([ops.matmul(given, ops.constant(right), False, True)], [given])
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": CORES, "ENABLE_HYPER_THREADING": True}
    request = core().compile_model(model, "CPU", options).create_infer_request()
    products = [lambda: request.infer([left], share_inputs=True, share_outputs=True), lambda: left @ right]
    fastest = min(seconds(product, 1, warm_up=False) for product in products for _ in range(6))
    return 2 * size**3 / fastest / 1e9


def machine():
    from auricle.runtime.openvino.toolkit import core, has_bf16, ov

    name = core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    versions = f"Python {platform.python_version()}, OpenVINO {ov.__version__.partition('-')[0]}"
    return f"{name}, {CORES} cores, {'with' if has_bf16() else 'no'} bf16, {versions}"


def peer_versions():
    """The release of each installed package that a peer is made of."""
    found = []
    for name in _PEER_PACKAGES:
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return ", ".join(found)


def describe_machine():
    """Print the machine and its peak, and give the peak."""
    peak = matmul_peak()
    print(f"{machine()}; f32 matrix-multiply peak {peak:.0f} GFLOP/s\n", flush=True)
    return peak


def table_lines(header, rows):
    yield "| " + " | ".join(header) + " |"
    yield "|" + "---|" * len(header)
    for row in rows:
        yield "| " + " | ".join(map(str, row)) + " |"


def print_table(header, rows):
    """A Markdown table. `rows` may be a generator: each is printed as it comes."""
    for line in table_lines(header, rows):
        print(line, flush=True)
    print()
