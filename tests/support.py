"""Helpers that the tests and the benchmarks share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from filelock import FileLock

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
AURICLE = [sys.executable, "-m", "auricle"]


def stand_in(pack, parent):
    folder = Path(parent) / pack
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".written").exists():
            reference = SHARED / "reference"
            subprocess.run([sys.executable, "-B", reference / "seeded.py", reference / pack, folder], check=True)
            (folder / ".written").touch()
    return folder


def run(*arguments, status=0, env=None, **options):
    """Run the real command, and check its exit status and that it showed no traceback."""
    command = [*AURICLE, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def noise(seconds, rate=16_000, channels=1, seed=0):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, (round(seconds * rate), channels)).astype(np.float32)
