"""What must come before transformers, peft, accelerate or yaml is imported."""

from auricle import extras
from auricle.runtime.telemetry import opt_out


def require_extra() -> None:
    extras.require_extra("speechllm")
    opt_out()
