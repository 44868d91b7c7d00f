"""The short comparison with the CPU that a network must pass before `--device auto` runs it on a GPU."""

import logging
from dataclasses import replace

import numpy as np
import torch

from auricle.audio.arrays import Array
from auricle.digests import memoized, text_digest
from auricle.errors import AuricleError
from auricle.runtime.gpus import gpu
from auricle.runtime.parallel.process import run_in_subprocess
from auricle.runtime.precision import snr_db
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings
from auricle.runtime.torch.graph import Graph, build
from auricle.runtime.torch.network import TorchNetwork

log = logging.getLogger(__name__)

_MIN_SNR_DB = 60.0
_MIN_EQUAL = 0.75  # of integers: one near tie changes the later codes of its frame, and an example has few frames


def passes_on_gpu(recipe: Recipe, settings: Settings) -> bool:
    """Whether the GPU gives the CPU's results, with a warning if not.

    A comparison is cached. A failure to run is not, because the GPU may only have been busy. The check has its own
    process, as a CUDA error leaves CUDA unusable in the process that met it.
    """
    description = gpu(settings.device).description
    exact = replace(settings, precision="f32", weight_type=None, check_gpu=False)

    def check() -> str:
        log.info("Checking %s on the GPU against the CPU. This happens once.", recipe.name)
        return run_in_subprocess(f"{__name__}:compare_with_cpu", recipe, exact)

    try:
        problem = memoized("gpus", text_digest(recipe.digest(), description), check, lock=True)
    except AuricleError as error:
        problem = str(error)
    if problem:
        log.warning(
            "%s runs on the CPU, because it failed its check on the GPU (%s): %s. "
            "`--device cpu` is faster than this, and `--device cuda` skips the check.",
            *(recipe.name, description, problem),
        )
    return not problem


def compare_with_cpu(recipe: Recipe, settings: Settings) -> str:
    """How the outputs on `settings.device` differ from the CPU's, or "" if they agree."""
    graph = build(recipe)
    inputs = example_inputs(graph)
    expected = TorchNetwork(graph, replace(settings, device="cpu"))(inputs)
    try:
        found = TorchNetwork(graph, settings)(inputs)
    except Exception as error:  # torch has many types for a GPU that cannot run something
        raise AuricleError(str(error).strip().partition("\n")[0] or type(error).__name__) from None
    return next(filter(None, map(difference, expected, found)), "")


def example_inputs(graph: Graph) -> list[Array]:
    """The graph's examples, with seeded noise in place of float zeros, on which most mistakes would not show."""
    generator = torch.Generator().manual_seed(0)
    examples = (given.example for given in graph.inputs)
    return [
        (0.1 * torch.randn(x.shape, generator=generator) if x.is_floating_point() and not x.any() else x).numpy()
        for x in examples
    ]


def difference(expected: Array, found: Array, min_snr_db: float = _MIN_SNR_DB) -> str:
    """How an output differs from the expected one, or "" if they agree."""
    if expected.shape != found.shape:
        return f"an output is {list(found.shape)}, not {list(expected.shape)}"
    if np.array_equal(expected, found):
        return ""
    if expected.dtype.kind != "f":
        equal = np.mean(expected == found)
        return "" if equal >= _MIN_EQUAL else f"only {equal:.0%} of its codes are equal"
    finite = np.isfinite(expected)
    if not np.array_equal(finite, np.isfinite(found)):
        return "its output is not finite"
    snr = snr_db(expected[finite], found[finite])
    return "" if snr >= min_snr_db else f"its output has an SNR of {snr:.0f} dB"
