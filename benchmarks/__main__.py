"""Time every model and command beside its peer, and write the rows into benchmarks/results.md as they come.

The summary in docs/performance.md is made from them.
"""

import argparse
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from support import ROOT

from benchmarks.cases import CASES
from benchmarks.measure import describe_machine, machine, peer_versions
from benchmarks.run import Run
from benchmarks.table import Results

PAGES = ROOT / "benchmarks/results.md", ROOT / "docs/performance.md"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"By default all: {', '.join(CASES)}.")
    parser.add_argument("--quick", action="store_true", help="Only prove that the rows work, on tiny inputs.")
    parser.add_argument(
        "--into", type=Path, help="Write into the copies of both pages in this folder, even with --quick."
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no case named {', '.join(sorted(unknown))}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that gigabytes of scratch files are removed
    peak = describe_machine()
    pages = [options.into / page.name if options.into else page for page in PAGES]
    results = Results(*pages, machine(), peak, peer_versions()) if options.into or not options.quick else None
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch), peak, options.quick)
        failed = [name for name in options.names or CASES if not completes(name, run, results)]
    if failed:
        sys.exit(f"These cases failed, and their earlier rows stay: {' '.join(failed)}")


def completes(name, run, results):
    start, complete = time.perf_counter(), True
    try:
        with run.fresh_home():
            for row in CASES[name](run):
                print(" | ".join(row.cells().values()), flush=True)
                if results:
                    results.add(row)
    except Exception:
        traceback.print_exc()
        complete = False
    if results:
        results.drop_stale_rows(complete)
    print(f"{name} {'took' if complete else 'failed after'} {time.perf_counter() - start:.0f} s\n", flush=True)
    return complete


if __name__ == "__main__":
    main()
