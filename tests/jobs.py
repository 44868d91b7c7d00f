"""The commands that write, behind one face, so that a fault or a kill is tried on each with the same code."""

import json
import os
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import AURICLE, run

import auricle

STEP = 1 / 32768


def on_jobs(*names, large=()):
    """Run a test on each of these jobs, which tests/faults/conftest.py names."""
    slow = [pytest.param(name, marks=pytest.mark.large) for name in large]
    return pytest.mark.parametrize("job", [*names, *slow], indirect=True)


@dataclass(frozen=True)
class Job:
    source: Path
    options: tuple = ()

    def arguments(self, out):
        return [self.name, self.source, "-o", out, *self.options]

    def run(self, out, *more, **checks):
        return run(*self.arguments(out), *more, **checks)

    def start(self, out, *more):
        """In a process group of its own, as a shell starts it."""
        command = [*AURICLE, *map(str, [*self.arguments(out), *more])]
        return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0)

    def skips(self, out):
        """The reason for each, by the file's name."""
        lines = [json.loads(line) for path in out.rglob("skipped.jsonl") for line in path.read_text().splitlines()]
        return {Path(line["where"]).name: line["reason"] for line in lines}


class Encode(Job):
    name = "encode"

    def rows(self, out):
        """Each row's id, and its values."""
        return [(row["id"], row | {"path": os.path.relpath(row["path"], self.source)}) for row in auricle.Corpus(out)]


class Curate(Job):
    """A command that changes the corpus `out`, which was encoded from `source`. The first option is its name."""

    name = "curate"
    rows = Encode.rows

    def arguments(self, out):
        return [self.options[0], out, *self.options[1:]]


class Clean(Job):
    name = "clean"

    def rows(self, out):
        """A file is known by its text, so that one written again under another name counts as doubled."""
        rows = []
        for path in sorted(out.rglob("*.flac")):
            text = path.with_suffix(".txt").read_text() if path.with_suffix(".txt").exists() else None
            rows.append((text or path.name, {"name": str(path.relative_to(out)), "sound": _sound(path)}))
        return rows


class Export(Job):
    """To a manifest in the folder `out`, with its clips beside it."""

    name = "export"

    def arguments(self, out):
        return super().arguments(out / "train.jsonl")

    def rows(self, out):
        rows = [json.loads(line) for line in (out / "train.jsonl").read_text().splitlines()]
        for row in rows:
            path = Path(row["audio_filepath"])
            row |= {"audio_filepath": str(path).removeprefix(str(out)), "sound": _sound(path)}
        return [(row["id"], row) for row in rows]


class ExportFolder(Job):
    name = "export"

    def rows(self, out):
        return [(name, {"content": content}) for name, content in files_of(out).items()]


class Transcribe(Job):
    name = "transcribe"

    def rows(self, out):
        """Each transcript, under the id of its recording."""
        return [(f"in/{Path(name).stem}.wav", {"text": text}) for name, text in files_of(out).items()]


class ExportLatents(Job):
    name = "export"

    def rows(self, out):
        samples = [path for path in sorted(out.rglob("*.npy")) if path.name != "silence.npy"]
        rows = [json.loads(path.with_suffix(".json").read_text()) | {"latents": np.load(path)} for path in samples]
        return [(row["auricle"]["clip"], row) for row in rows]


def files_of(out):
    """The content of each file that is not hidden, with the path of the folder above `out` taken out."""
    paths = (path for path in sorted(out.rglob("*")) if path.is_file() and "/." not in f"/{path.relative_to(out)}")
    return {str(path.relative_to(out)): path.read_bytes().replace(bytes(out.parent), b"") for path in paths}


def _sound(path):
    return auricle.Audio.read(path).samples


def differences(rows, expected):
    """How many rows are "lost", "doubled" (or otherwise too many) and "wrong". It is empty if all is well."""
    got, wanted, values = Counter(name for name, _ in rows), Counter(name for name, _ in expected), dict(expected)
    wrong = sum(name in values and not _same(row, values[name]) for name, row in rows)
    return +Counter(lost=(wanted - got).total(), doubled=(got - wanted).total(), wrong=wrong)


def _same(row, other):
    return row.keys() == other.keys() and all(_equal(name, row[name], other[name]) for name in row)


def _equal(name, value, other):
    """Cleaned sound may round to the next step in another batch. All else is exact."""
    if name == "sound":
        return value.shape == other.shape and np.abs(value - other).max() <= STEP
    return np.array_equal(value, other) if isinstance(value, np.ndarray) else value == other


def litter(out):
    """Unfinished work that a finished run should have cleared away."""
    return [path for path in out.rglob("*") if path.suffix == ".partial" or path.name.startswith("journal")]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def one_message(done):
    """What a failed command said, which must be one line besides any warnings."""
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith(("Warning: ", "Compiling "))]
    assert line.startswith("Error: ") and not done.stdout
    return line
