"""One run's machine, inputs and folders."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import count

import support

from auricle.files import cache_folder, data_folder
from benchmarks.inputs import Recordings
from benchmarks.measure import median_run, whole_process
from benchmarks.table import Row

CPU = ("--device", "cpu")
_QUICK_SHARE = 20
_REPEAT_SECONDS = 6  # a run is repeated as often as fits in this time


class Run:
    """One run's inputs and scratch folder. If `quick`, inputs are tiny and nothing is repeated."""

    def __init__(self, scratch, peak, quick=False):
        self.peak, self.quick = peak, quick
        self.recordings = Recordings(scratch / "recordings")
        self._folder, self._numbers = scratch / "case", count()
        self._cache, self._stand_ins = cache_folder(), data_folder() / "stand-ins"

    @contextmanager
    def fresh_home(self):
        """Use an empty AURICLE_HOME, but with the user's cache, so that no network is compiled twice."""
        home, before = self._folder / "home", os.environ.copy()
        home.mkdir(parents=True)
        self._cache.mkdir(parents=True, exist_ok=True)
        (home / "cache").symlink_to(self._cache)
        os.environ["AURICLE_HOME"] = str(home)
        os.environ.pop("AURICLE_CACHE", None)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)
            shutil.rmtree(self._folder)

    def stand_in(self, pack):
        return pack and support.stand_in(pack, self._stand_ins)

    def kept_folder(self, name):
        """A folder for files that are costly to make, which later runs find again."""
        return self._stand_ins / name

    def exported(self, name, module, checkpoint):
        """The folder of a peer's ONNX files, which `module` of `onnx_exports` writes the first time."""
        if not (folder := self.kept_folder(f"{name}-onnx")).exists():
            command = [sys.executable, "-m", "benchmarks.onnx_exports", module, checkpoint, folder]
            subprocess.run(command, check=True, cwd=support.ROOT)
        return folder

    def new_path(self, suffix=""):
        return self._folder / f"{next(self._numbers)}{suffix}"

    def size(self, full):
        return max(2, full // _QUICK_SHARE) if self.quick else full

    def median_run(self, measure, within=_REPEAT_SECONDS, may_compile=False):
        return measure() if self.quick else median_run(measure, within, may_compile=may_compile)

    def command(self, *arguments):
        return whole_process([*support.AURICLE, *arguments])

    def cold_command(self, *arguments):
        """A command with an empty cache, unless the run is quick."""
        return whole_process(
            [*support.AURICLE, *arguments], {} if self.quick else {"AURICLE_HOME": str(self.new_path())}
        )

    def row(self, table, work, interface, given, taken, gflop=None, peer_results=()):
        """`taken` is seconds and peak MB, and `gflop` gives the arithmetic for a recording of so many seconds."""
        share = gflop and sum(map(gflop, given.lengths)) / taken[0] / self.peak
        return Row(table, work, interface, given.label, *taken, given.seconds, share, peer_results)
