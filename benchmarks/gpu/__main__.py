"""Check every network on a GPU against the CPU, on seeded weights, and time it."""

import argparse
import gc
import shutil
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path

from auricle.runtime.gpus import gpu, gpu_count
from auricle.runtime.parallel.cores import usable_cores
from auricle.runtime.settings import Settings

_COLUMNS = "{:<36}{:>8}{:>9}{:>7}{:>11}{:>7}  {}"
_COMPARED_SECONDS, _TIMED_SECONDS, _SPEECH_SECONDS = 4, 120, 12  # of audio. Speech takes 12.5 calls for each.
_QUICK_SECONDS = 0.3
_NO_GPU = (
    "Nothing was checked: no CUDA GPU can be used. It needs an NVIDIA driver and a CUDA build of torch.\n"
    "`python -m benchmarks.gpu --device cpu --quick` runs the same code in torch on the CPU."
)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help="the workloads to run; by default all")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu makes a GPU's calls on the CPU")
    parser.add_argument("--precision", choices=["f32", "bf16"], help="by default both, if the GPU has bf16")
    parser.add_argument("--quick", action="store_true", help="small networks, little audio and no timing")
    options = parser.parse_args(arguments)
    on_gpu = options.device == "cuda"
    if on_gpu and not gpu_count():
        print(_NO_GPU, file=sys.stderr)
        return 2
    from benchmarks.gpu.workloads import workloads  # which takes seconds to import

    known = workloads(options.quick)
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}. They are {', '.join(known)}.")
    precisions = [options.precision] if options.precision else ["f32"] + ["bf16"] * (on_gpu and gpu("cuda").has_bf16)
    # Models take any device but "cpu" for a GPU, and torch takes "cpu:0" for the CPU.
    settings = Settings(device="cuda" if on_gpu else "cpu:0", threads=1 if options.quick else usable_cores())
    print(gpu("cuda").description if on_gpu else "The CPU stands in for a GPU, so this says nothing of CUDA.")
    print(_COLUMNS.format("", "compared", "SNR, dB", "calls", "ms a call", "syncs", "result"))
    began, failed = time.perf_counter(), []
    chosen = {name: known[name] for name in options.names or known}
    for write in dict.fromkeys(write for write, _ in chosen.values()):
        folder = Path(tempfile.mkdtemp(prefix="auricle-check-gpu-"))
        try:
            checkpoint = write and write(folder, options.quick)
            for name, (own, workload) in chosen.items():
                for precision in precisions if own is write else ():
                    if not check(name, workload, checkpoint, replace(settings, precision=precision), options.quick):
                        failed.append(f"{name} in {precision}")
                    if on_gpu:
                        gc.collect()  # which frees the model's memory there
        finally:
            shutil.rmtree(folder)
    outcome = f"FAILED: {', '.join(failed)}" if failed else "Every network agrees with the CPU"
    print(f"{outcome}. The check took {time.perf_counter() - began:.0f} s.")
    return int(bool(failed))


def check(name, workload, checkpoint, settings, quick):
    """Print a workload's speed and a row for each of its networks, and return whether they all passed."""
    from benchmarks.gpu.probe import Session

    session, speed = Session(quick), ""
    try:
        with session.watching():
            work = workload(checkpoint, settings)
            work(_QUICK_SECONDS if quick else _COMPARED_SECONDS)
            if session.records and not quick:
                seconds = _SPEECH_SECONDS if name == "speech-1" else _TIMED_SECONDS
                for session.mode in None, "time", None:  # the first prepares kernels for these sizes
                    began = time.perf_counter()
                    work(seconds)
                speed = f": {seconds / (time.perf_counter() - began):.1f}x real time"
    except Exception:
        print(f"{name}, {settings.precision}: FAILED\n{traceback.format_exc()}", flush=True)
        return False
    print(f"{name}, {settings.precision}{speed if session.records else ': no network'}")
    for network, record in session.records.items():
        timing = (record.calls, f"{1000 * record.seconds / record.calls:.2f}", record.syncs) if record.calls else "---"
        result = f"FAILED: {'; '.join(sorted(record.problems))}" if record.problems else "ok"
        print(_COLUMNS.format(f"  {network}", record.compared, f"{record.snr_db:.0f}", *timing, result), flush=True)
    for network in session.unused():
        print(f"  {network}: FAILED: the workload does not reach it")
    return not session.unused() and not any(record.problems for record in session.records.values())


if __name__ == "__main__":
    sys.exit(main())
