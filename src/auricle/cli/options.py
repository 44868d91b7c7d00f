"""Options that several commands share."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import click

from auricle.models.table import COMPONENTS, GROUPS, MODELS, RECOGNIZERS
from auricle.runtime.checkpoints.checkpoint import path_exists
from auricle.runtime.choices import BACKENDS, DEVICES, PRECISIONS

Command = TypeVar("Command", bound=Callable[..., Any])

precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    default="auto",
    help="Arithmetic. auto is f32 for codes, latents and features, and for speech, transcripts and speakers the "
    "fastest that is no worse.",
)
device_option = click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="auto",
    help="auto is a CUDA GPU, for each network that passes a short check there.",
)
backend_option = click.option(
    "--backend",
    type=click.Choice(BACKENDS),
    default="auto",
    help="What runs the networks. auto is OpenVINO on a CPU where it can, and otherwise torch.",
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="Threads in all. Default: every core that may be used."
)


where_option = click.option(
    "--where", metavar="CONDITION", help='Only the rows that meet it, in SQL: "dnsmos.overall >= 3 and duration < 20".'
)
missing_option = click.option(
    "--missing", type=click.Choice(["keep", "drop"]), help="What to do with rows that their source no longer has."
)
moved_checkpoint_option = click.option(
    "--checkpoint", metavar="CHECKPOINT", help="Where the column's weights are, if not where they were."
)


class OptionalValues(click.Command):
    """A command whose options made by `optional_value` never swallow a SOURCE.

    Their value follows "=". After a space it is a value only if it cannot be a SOURCE.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        bare = {name for each in self.params if (each.metavar or "").startswith("[=") for name in each.opts}
        has_sources = any(isinstance(each, click.Argument) for each in self.params)

        def is_value(word: str) -> bool:
            return _is_weights(word) if has_sources else not word.startswith("-")

        pairs = pairwise([*args, "--"])
        words = [f"{word}=" if word in bare and not is_value(following) else word for word, following in pairs]
        return super().parse_args(ctx, words)


def _is_weights(word: str) -> bool:
    """Whether a word is a file of weights, or starts with a model's name and is no file or folder."""
    if word.endswith((".safetensors", ".ckpt", ".onnx")) and not word.startswith("-"):  # a .bin may hold sound
        return True
    return word.partition("=")[0] in MODELS | RECOGNIZERS | COMPONENTS and not path_exists(word)


def optional_value(name: str, metavar: str, help: str) -> Callable[[Command], Command]:
    """An option that gives True when it has no value."""
    return click.option(name, metavar=f"[={metavar}]", callback=lambda _, __, value: value == "" or value, help=help)


def speech_step_options(command: Command) -> Command:
    """The options of transcribing and of telling speakers apart, but for the recogniser's name."""
    options = (
        click.option("--language", metavar="CODE", help="The language of this run's speech, such as de, if known."),
        click.option(
            "--fallback",
            metavar="CHECKPOINT",
            help="The Whisper for languages that Parakeet lacks. Default: whisper-small.",
        ),
        optional_value("--diarize", "CHECKPOINT", "Tell speakers apart. CHECKPOINT is the CAM++ that compares voices."),
        click.option("--num-speakers", type=click.IntRange(min=1), metavar="N", help="In each recording, if known."),
        click.option(
            "--speaker-threshold", metavar="NAME=X", multiple=True, help="The similarity that makes voices one person."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def runtime_options(command: Command) -> Command:
    """`--precision`, `--device`, `--backend` and `--threads`, for every command that runs a model."""
    return precision_option(device_option(backend_option(threads_option(command))))


def complete_model(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in [*MODELS, *GROUPS] if name.startswith(typed)]
