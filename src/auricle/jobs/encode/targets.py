"""Turn the values of --to into output columns."""

import re
from collections.abc import Iterable
from typing import Any

from auricle.corpus.columns import CLIP_COLUMNS
from auricle.corpus.contents import Output
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.models import create
from auricle.models.choice import choose_model
from auricle.models.table import DENOISERS, GROUPS, model_info
from auricle.runtime.checkpoints.checkpoint import Checkpoint, path_exists
from auricle.runtime.settings import Settings


def choose_outputs(targets: Iterable[PathLike], settings: Settings, **options: Any) -> dict[str, Output]:
    """Resolve each `[COLUMN:]NAME[=CHECKPOINT]`. Each option goes to the models that take it."""
    options = {name: value for name, value in options.items() if value is not None}
    parsed = [each for target in targets for each in _parse(target)]
    if unused := options.keys() - {option for _, name, _ in parsed for option in model_info(name).options}:
        raise UsageError(f"--{min(unused)} applies to none of the models named with --to")
    outputs: dict[str, Output] = {}
    for column, name, checkpoint in parsed:
        own = {option: value for option, value in options.items() if option in model_info(name).options}
        if name in DENOISERS:
            raise UsageError(f"{name} gives audio, not a column: use --clean={name}, or `auricle clean`")
        output = Output.of(create(name, checkpoint, settings, **own))
        if outputs.setdefault(column, output).fingerprint != output.fingerprint:
            raise UsageError(f"two outputs want the column {column}: name one, as in --to OTHER_NAME:{name}")
    return outputs


def _parse(target: PathLike) -> Iterable[tuple[str, str, Checkpoint | None]]:
    """The column, the model and the checkpoint of each output that `target` stands for."""
    column = None
    if isinstance(target, str) and re.match(r"[^=/]*:(?!//)", target) and not path_exists(target):
        column, target = target.split(":", 1)
    name, checkpoint = choose_model(target, GROUPS)
    if name in GROUPS and checkpoint and checkpoint.named_file:
        raise UsageError(f"{name} stands for several models, so its checkpoint is a folder or a hub id, not one file")
    if column is not None and (not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", column) or column.lower() in CLIP_COLUMNS):
        raise UsageError(
            f"{column!r} cannot be a column: use letters, digits and _, and none of {', '.join(CLIP_COLUMNS)}"
        )
    for member in GROUPS.get(name, [name]):
        takes_it = model_info(member).default_checkpoint or name not in GROUPS
        yield ((column or name) + member.removeprefix(name)).replace("-", "_"), member, checkpoint if takes_it else None
