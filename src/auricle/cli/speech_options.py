"""Options that `speak`, `serve` and `voice` share."""

import click

from auricle.cli.options import Command, runtime_options
from auricle.runtime.choices import WEIGHT_TYPES

codec_option = click.option("--codec", metavar="CHECKPOINT", help="Default: MOSS-Audio-Tokenizer-Nano, from the hub.")


def model_options(command: Command) -> Command:
    """The arguments of `TTS`, under their names."""
    command = runtime_options(command)
    for part, what in ("local-frame-", "the local network"), ("global-", "the global network"), ("", "both networks"):
        kinds = click.Choice(WEIGHT_TYPES)
        command = click.option(f"--{part}weight-type", type=kinds, help=f"How to store the weights of {what}.")(command)
    model = click.option("--model", "checkpoint", metavar="CHECKPOINT", help="Default: MOSS-TTS-Nano, from the hub.")
    return model(codec_option(command))
