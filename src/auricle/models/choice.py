"""Parse the name of some weights. Every flag, config key and argument that names weights comes here.

All of them take three forms: `NAME` for a model's published weights, `NAME=CHECKPOINT` for others, and a bare
`CHECKPOINT`, where it is plain which model that holds. `Checkpoint.at` says what a checkpoint may be.
"""

import os
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.models.table import COMPONENTS, DENOISERS, GROUPS, MODELS, RECOGNIZERS, ModelInfo
from auricle.runtime.checkpoints.checkpoint import Checkpoint, path_exists

_ALL = COMPONENTS | RECOGNIZERS | MODELS


class Choice(NamedTuple):
    """A model's name, and the checkpoint that was given for it, if any."""

    name: str
    checkpoint: Checkpoint | None

    def __str__(self) -> str:
        """The form that means the same from any working folder."""
        return f"{self.name}={self.checkpoint.source}" if self.checkpoint else self.name


def choose(given: PathLike, models: Mapping[str, ModelInfo], job: str, groups: Collection[str] = ()) -> Choice:
    """Which of `models` or `groups` a user means. `job` is what they do, as in "clean audio", for the messages.

    A name wins over a folder of that name, which is written `./NAME`. A `Path` is always a checkpoint.
    """
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"weights are named by a string or a path, not by {type(given).__name__}")
    if isinstance(given, str):
        name, equals, source = given.partition("=")
        if name in models or name in groups:
            return Choice(name, Checkpoint.at(source) if equals else None)
        if re.fullmatch(r"[\w:-]*", name) and not path_exists(given):
            raise UsageError(_wrong_name(name, [*models, *groups], job))
    checkpoint = Checkpoint.at(given)
    return Choice(_model_in(checkpoint, models), checkpoint)


def choose_model(given: PathLike, groups: Collection[str] = ()) -> Choice:
    return choose(given, MODELS, "give a column", groups)


def choose_recognizer(given: PathLike) -> Choice:
    return choose(given, RECOGNIZERS, "transcribe")


def choose_fallback(given: PathLike) -> Choice:
    return choose(given, {"whisper": RECOGNIZERS["whisper"]}, "serve as the fallback")


def choose_denoiser(given: PathLike) -> Choice:
    return choose(given, DENOISERS, "clean audio")


def checkpoint_for(name: str, given: PathLike | Checkpoint | None, row: ModelInfo | None = None) -> Checkpoint:
    """The checkpoint of a model that is settled already: by default the published one. `row` is its row in a table.

    No name is needed here, so a file or folder wins over a name that it shares.
    """
    row = row or _ALL[name]
    if row.default_checkpoint is None:
        raise UsageError(f"{name} has no weights, so it takes no checkpoint")
    if isinstance(given, str) and path_exists(given):
        given = Checkpoint.at(given)
    elif given is not None and not isinstance(given, Checkpoint):
        given = choose(given, {name: row}, "fit here").checkpoint
    return given or Checkpoint(row.default_checkpoint)


def with_checkpoint(choice: Choice, checkpoint: PathLike | None) -> Choice:
    """For the callers that also take the checkpoint apart from the name."""
    if checkpoint is None:
        return choice
    if choice.checkpoint:
        raise UsageError(f"the checkpoint is given twice, as {choice.checkpoint.source} and as {checkpoint}")
    return Choice(choice.name, checkpoint_for(choice.name, checkpoint))


def _model_in(checkpoint: Checkpoint, models: Mapping[str, ModelInfo]) -> str:
    """The only one of `models` that a checkpoint can hold, judged by its hub id or else by its config."""
    able = [name for name, row in models.items() if row.default_checkpoint]
    if len(able) > 1:
        fitting = [name for name in able if models[name].default_checkpoint == checkpoint.repository]
        if not fitting and (model_type := checkpoint.model_type()):
            fitting = [name for name in able if models[name].model_type == model_type]
        able = fitting or able
    if len(able) > 1:
        raise UsageError(
            f"cannot tell which model {checkpoint.source} is for. "
            f"Give it as NAME={checkpoint.source}, where NAME is {_listed(able)}."
        )
    return able[0]


def _wrong_name(name: str, names: list[str], job: str) -> str:
    if name in GROUPS and GROUPS[name][0] in names:
        return f"{name!r} stands for several models: name one of {', '.join(GROUPS[name])}"
    if name in RECOGNIZERS and name not in MODELS and len(names) > 1:
        return f"{name} is a speech recogniser: name it in --transcribe, or in auricle.transcribe"
    if name in _ALL or name in GROUPS:
        return f"{name} does not {job}: use {_listed(names)}"
    near = get_close_matches(name.lower(), names, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Use {_listed(names)}, or give a checkpoint."
    return f"there is no model named {name!r}, and no such file or folder. {hint}"


def _listed(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
