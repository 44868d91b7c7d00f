"""The benchmarks behind results.md and docs/performance.md. `python -m benchmarks --help` says how to run them.

inputs.py makes the recordings, and processes.py keeps a loaded model in a subprocess. ours.py calls auricle, and
peers.py and onnx_peers.py the other implementations, whose ONNX files onnx_exports/ writes. work.py times one workload
beside its peers, cases/ lists the workloads, and table.py writes the pages.
"""

from benchmarks import measure  # noqa: F401  # which lets the other files import `support`
