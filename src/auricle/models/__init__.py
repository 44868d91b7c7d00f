"""The models, one folder each, and `load`, which finds them through the table."""

import threading
from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from auricle.errors import AuricleError, UsageError
from auricle.models.table import model_info

if TYPE_CHECKING:
    from auricle.files import PathLike
    from auricle.models.base import Model
    from auricle.runtime.checkpoints.checkpoint import Checkpoint
    from auricle.runtime.settings import Settings

MAX_CACHED = 4
_cache: "dict[object, Model]" = {}  # the last used comes last
_cache_lock = threading.Lock()


def load(
    name: "PathLike",
    checkpoint: "PathLike | None" = None,
    *,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    backend: str = "auto",
    **options: Any,
) -> "Model":
    """Load a model by name, from a hub id, a folder or a file; by default from where it is published.

    `options` are the model's own, such as `codebooks=8` for a codec.
    """
    from auricle.models.choice import choose_model, with_checkpoint
    from auricle.runtime.settings import Settings

    return create(
        *with_checkpoint(choose_model(name), checkpoint),
        Settings.choose(precision, device, threads, backend),
        **options,
    )


def implementation_of(name: str) -> "type[Model]":
    return resolve_name(model_info(name).implementation)


def create(name: str, checkpoint: "PathLike | Checkpoint | None", settings: "Settings", **options: Any) -> "Model":
    """`load`, with the settings already chosen."""
    from auricle.models.choice import checkpoint_for

    info = model_info(name)
    if unknown := set(options) - set(info.options):
        raise UsageError(f"{name} has no option {', '.join(sorted(unknown))}")
    if info.default_checkpoint or checkpoint is not None:
        checkpoint = checkpoint_for(name, checkpoint)
    model = implementation_of(name)(name, checkpoint, settings, **options)
    model.options = options
    return model


def cached_model(model: "Model") -> "Model":
    """An equal model from a small LRU cache, whose networks may be loaded already."""
    if not model.weights:
        return model
    key = type(model), model.name, model.checkpoint, model.weights.digest, model.settings, repr(model.options)
    with _cache_lock:
        _cache[key] = model = _cache.pop(key, model)
        if len(_cache) > MAX_CACHED:
            del _cache[next(iter(_cache))]
    return model


def restore(
    name: str, checkpoint: "Checkpoint | None", settings: "Settings", options: dict[str, Any], digest: str | None
) -> "Model":
    """Unpickle a model, perhaps on a machine with fewer cores. Equal pickles share their loaded networks."""
    from auricle.runtime.parallel.cores import usable_cores

    model = create(name, checkpoint, replace(settings, threads=min(settings.threads, usable_cores())), **options)
    if model.weights and model.weights.digest != digest:
        raise AuricleError(f"{model.weights.files[0]} does not hold the weights that {name} was loaded with")
    return cached_model(model)
