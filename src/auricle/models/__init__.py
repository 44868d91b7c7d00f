"""One folder for each published model. `load` finds them through the table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from auricle.errors import UsageError
from auricle.models.table import row_for

if TYPE_CHECKING:
    from auricle.files import PathLike
    from auricle.models.base import Model
    from auricle.runtime.settings import Settings


def load(
    name: str,
    checkpoint: "PathLike | None" = None,
    *,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> "Model":
    """Load a model by name, from a hub id or a folder; by default from where it is published.

    `options` are the model's own, such as `codebooks=8` for a codec.
    """
    from auricle.runtime.settings import Settings

    return create(name, checkpoint, Settings.choose(precision, device, threads), **options)


def implementation_of(name: str) -> "type[Model]":
    module, _, class_name = row_for(name).implementation.partition(":")
    return getattr(import_module(module), class_name)


def create(name: str, checkpoint: "PathLike | None", settings: "Settings", **options: Any) -> "Model":
    """`load`, with the settings already chosen."""
    from auricle.runtime.checkpoint import Checkpoint

    row = row_for(name)
    if unknown := set(options) - set(row.options):
        raise UsageError(f"{name} has no option {', '.join(sorted(unknown))}")
    implementation = implementation_of(name)
    if row.published is None:
        if checkpoint is not None:
            raise UsageError(f"{name} has no weights, so it takes no checkpoint")
        return implementation(name, None, settings, **options)
    source = Checkpoint(row.published) if checkpoint is None else Checkpoint.at(checkpoint)
    return implementation(name, source, settings, **options)
