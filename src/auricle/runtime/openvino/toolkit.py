"""The one place where OpenVINO is imported: importing it sends a usage report, unless the opt-out comes first."""

import logging
import os
from functools import cache

from auricle.runtime.telemetry import opt_out

opt_out()
# Behind each network's own cache of kernels lies one for the process. Its default 1024 can grow to a gigabyte.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")

import openvino as ov  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

# The first call fills a static table, and lets go of Python's lock meanwhile: two threads that meet there deadlock.
ov.Type.f32.to_dtype()

log = logging.getLogger(__name__)
__all__ = ["bf16_or_warn", "core", "has_bf16", "ops", "ov", "this_cpu"]


@cache
def core() -> ov.Core:
    return ov.Core()


def this_cpu() -> str:
    """A cache key for the CPU and OpenVINO version, as one cache may serve several kinds of machine."""
    traits = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    return f"{traits} {ov.__version__}"


def has_bf16() -> bool:
    """Whether this CPU has bfloat16 instructions."""
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


@cache
def bf16_or_warn() -> bool:
    if not has_bf16():
        log.warning("This CPU has no bf16 instructions, so bf16 is computed in f32 and is no faster.")
    return has_bf16()
