"""Several dependencies report usage to their makers unless they are told not to."""

import os

_OPT_OUT = {
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def opt_out() -> None:
    """Call before importing any of them. It holds for this process and its children, and writes no file."""
    os.environ.update(_OPT_OUT)
