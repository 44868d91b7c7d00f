"""Compilation of a converted network for this CPU. It is most of a warm start, so the result is cached too."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from auricle.audio.arrays import Array
from auricle.digests import text_digest
from auricle.files import replacing
from auricle.runtime.openvino import avx2
from auricle.runtime.openvino.cache import is_intact, write_checksums
from auricle.runtime.openvino.mapping import release_pages, shared_mapping
from auricle.runtime.openvino.paged_kernel import read_model
from auricle.runtime.openvino.panels import PANELS_FILE, panel_inputs
from auricle.runtime.openvino.toolkit import core, ov, this_cpu

_MAX_BYTES = 300 << 20  # of constants, which a blob holds a second time
_MAX_BLOBS = 4  # of one network: each number of threads, and each kind of CPU, has its own


class Compiled:
    """A compiled network, with the mapped files that hold its weights."""

    def __init__(self, model: ov.CompiledModel, constants: Array, folder: Path) -> None:
        self._model, self._constants = model, constants
        self._panels = panel_inputs(model.inputs, folder / PANELS_FILE)
        self._released = False

    def new_request(self) -> ov.InferRequest:
        request = self._model.create_infer_request()
        request.set_input_tensors(self._panels)
        return request

    def release_originals(self) -> None:
        """Call after a run. By the end of the first, the plugin has packed its own copies of most constants."""
        if not self._released:
            self._released = True
            release_pages(self._constants)


def compiled(path: Path, options: dict[str, Any], shapes: dict[int, list[int]] | None, unfuse: bool) -> Compiled:
    """Compile the model at `path` with the CPU plugin's `options`, after `avx2.unfuse_activations` if `unfuse`."""
    # Only snippets are chosen by the number of threads, and then by those of one stream.
    threads = options["INFERENCE_NUM_THREADS"] // int(options["NUM_STREAMS"])
    per_stream = options | {"INFERENCE_NUM_THREADS": 1 if "SNIPPETS_MODE" in options else threads, "NUM_STREAMS": 1}
    key = text_digest(per_stream, shapes, unfuse and Path(avx2.__file__).read_bytes(), this_cpu(), avx2.CPU_FEATURES)
    blob = path.with_name(f"compiled-{key[:20]}")
    checksum = blob.with_suffix(".sha256")
    with suppress(OSError, RuntimeError):
        if is_intact(checksum, blob):
            mapped = shared_mapping(blob)
            imported = core().import_model(ov.Tensor(mapped, shared_memory=True), "CPU", options)
            return Compiled(imported, mapped, path.parent)
    mapped = shared_mapping(path.with_suffix(".bin"))
    model = read_model(path.read_bytes(), ov.Tensor(mapped, shared_memory=True))
    if shapes:
        model.reshape(shapes)
    if unfuse:
        avx2.unfuse_activations(model)
    result = core().compile_model(model, "CPU", options)
    paged = any(node.get_type_name().startswith("PagedAttention") for node in model.get_ops())  # cannot be read back
    if len(mapped) <= _MAX_BYTES and not paged:
        with suppress(OSError, RuntimeError, MemoryError):  # a blob that cannot be written only costs time
            for old in sorted(path.parent.glob("compiled-*.sha256"), key=os.path.getmtime)[: 1 - _MAX_BLOBS]:
                old.with_suffix("").unlink(missing_ok=True)  # a process that has mapped it keeps it
                old.unlink()
            with replacing(blob) as temporary:
                temporary.write_bytes(result.export_model().getbuffer())
            write_checksums(checksum, blob)
    return Compiled(result, mapped, path.parent)
