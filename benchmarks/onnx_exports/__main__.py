"""`python -m benchmarks.onnx_exports MODULE CHECKPOINT FOLDER` writes FOLDER whole, or not at all."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

module, checkpoint, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
folder.parent.mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
    (unfinished := Path(scratch, "export")).mkdir()
    import_module(f"benchmarks.onnx_exports.{module}").write(checkpoint, unfinished)
    unfinished.rename(folder)
