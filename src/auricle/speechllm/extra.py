"""The packages that only the speech LLM needs."""

from importlib.util import find_spec

from auricle.errors import AuricleError
from auricle.runtime.telemetry import opt_out

_PACKAGES = {"transformers": "transformers", "peft": "peft", "accelerate": "accelerate", "yaml": "pyyaml"}


def require_extra() -> None:
    if missing := [package for module, package in _PACKAGES.items() if find_spec(module) is None]:
        raise AuricleError(f'this needs {", ".join(missing)}, from an extra: pip install "auricle[speechllm]"')
    opt_out()
