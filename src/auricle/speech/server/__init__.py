"""OpenAI's speech API over HTTP, and a page to try it."""

from importlib.util import find_spec

from auricle.errors import AuricleError

_MODULES = ("fastapi", "prometheus_client", "python_multipart", "uvicorn")


def require_extra() -> None:
    if missing := [module.replace("_", "-") for module in _MODULES if find_spec(module) is None]:
        raise AuricleError(f'the server needs {", ".join(missing)}, from an extra: pip install "auricle[serve]"')
