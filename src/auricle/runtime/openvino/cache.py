"""The cache of converted networks. Each is converted once, however many processes ask at the same time."""

import errno
import logging
import os
import re
import shutil
from pathlib import Path

from auricle.digests import file_digest, text_digest
from auricle.errors import AuricleError
from auricle.files import PARTIAL, sweep, write_text
from auricle.runtime.cache import networks_folder, prune, record_use
from auricle.runtime.openvino.panels import PANELS_FILE
from auricle.runtime.openvino.toolkit import ov
from auricle.runtime.parallel.reused_process import run_in_reused_process
from auricle.runtime.recipe import Recipe

log = logging.getLogger(__name__)

_FILES = ("network.xml", "network.bin", PANELS_FILE)
_CONVERTER = ("convert.py", "paged_kernel.py", "panels.py", "weight_types.py")
_CHECKSUMS = "sha256"  # written last: an entry is valid only while its files match it
_NEWEST_TESTED_TORCH = (2, 14)


class UntestedTorchError(AuricleError):
    """A conversion failed under a torch release that is newer than any tested. It rests on a deprecated tracer."""


def converted(recipe: Recipe, weight_type: str, panel_width: int) -> Path:
    """The path of the OpenVINO model for `recipe`, made now if it is absent or damaged."""
    converter = [Path(__file__).with_name(source) for source in _CONVERTER]
    code = [path.read_bytes() for path in converter]
    key = text_digest(recipe.digest(), weight_type, panel_width, code, ov.__version__)
    entry = networks_folder() / f"{recipe.name}-{weight_type}-{key[:20]}"
    checked = [entry / name for name in (_CHECKSUMS, *_FILES)]
    if not is_intact(*checked):
        from filelock import FileLock

        prune(automatic=True)
        try:
            entry.mkdir(parents=True, exist_ok=True)
            with FileLock(entry / "lock"):
                if not is_intact(*checked):
                    log.info("Compiling %s for this machine. This happens once.", recipe.name)
                    _make(entry, recipe, weight_type, panel_width)
                    write_checksums(*checked)
        except OSError as error:
            raise AuricleError(
                f"cannot write the compile cache at {entry.parent}: {error.strerror}. "
                "Set AURICLE_CACHE to a writable folder with room. Unlike AURICLE_HOME, it moves nothing else."
            ) from None
    record_use(entry, [*recipe.weights.files, *recipe.sources().values(), *converter, Path(ov._pyopenvino.__file__)])
    return entry / _FILES[0]


def _make(entry: Path, recipe: Recipe, weight_type: str, panel_width: int) -> None:
    (entry / _CHECKSUMS).unlink(missing_ok=True)
    sweep(entry, exclusive=True)
    scratch = entry / PARTIAL.replace("*", str(os.getpid()))
    scratch.mkdir()
    try:
        _convert(recipe, weight_type, panel_width, scratch)
        for name in _FILES:
            with (scratch / name).open("r+b") as file:
                os.fsync(file.fileno())
            os.replace(scratch / name, entry / name)  # a process that has mapped the old file keeps it
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _convert(recipe: Recipe, weight_type: str, panel_width: int, folder: Path) -> None:
    """Convert, and check the files: OpenVINO hides a failed write's cause, and misses the loss of the last bytes."""
    graph, tensors, _ = (folder / name for name in _FILES)
    try:
        code = [*recipe.sources().values(), *(Path(__file__).with_name(source) for source in _CONVERTER)]
        run_in_reused_process(code, "auricle.runtime.openvino.convert:convert", recipe, weight_type, panel_width, graph)
    except RuntimeError as error:
        if "save_model" not in str(error):
            _blame_untested_torch(recipe, error)
            raise
    else:
        text = graph.read_bytes()
        ends = (int(offset) + int(size) for offset, size in re.findall(rb'offset="(\d+)" size="(\d+)"', text))
        if text.rstrip().endswith(b"</net>") and max(ends, default=0) <= tensors.stat().st_size:
            return
    raise OSError(errno.ENOSPC, "the network could not be saved whole")


def _blame_untested_torch(recipe: Recipe, error: Exception) -> None:
    from importlib.metadata import version

    major, minor = _NEWEST_TESTED_TORCH
    if tuple(map(int, re.findall(r"\d+", version("torch"))[:2])) > (major, minor):
        raise UntestedTorchError(
            f"cannot convert {recipe.name} for OpenVINO with torch {version('torch')} "
            f"({str(error).strip().splitlines()[-1]}). Upgrade auricle, or install 'torch<{major}.{minor + 1}'."
        ) from error


def write_checksums(checksums: Path, *files: Path) -> None:
    write_text(checksums, " ".join(map(file_digest, files)))


def is_intact(checksums: Path, *files: Path) -> bool:
    try:
        return checksums.read_bytes() == " ".join(map(file_digest, files)).encode()
    except OSError:
        return False
