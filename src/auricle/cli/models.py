"""`auricle models`: list the models, or check one."""

from typing import Any

import click

from auricle.cli.options import complete_model, runtime_options
from auricle.models.table import COMPONENTS, GROUPS, MODELS, RECOGNIZERS


@click.group("models", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List the models, or check one.

    \b
    Examples:
      auricle models
      auricle models check mimi talk.flac
    """
    if context.invoked_subcommand is None:
        rows = [(name, row.output, row.default_checkpoint or "", row.licence) for name, row in MODELS.items()]
        rows += [(name, "all of these:", ", ".join(members), "") for name, members in GROUPS.items()]
        rows += [
            (name, f"{row.output}, with --transcribe", row.default_checkpoint or "", row.licence)
            for name, row in RECOGNIZERS.items()
        ]
        rows += [(name, row.output, row.default_checkpoint or "", row.licence) for name, row in COMPONENTS.items()]
        print_table([("NAME", "ONE CLIP BECOMES", "DEFAULT CHECKPOINT", "LICENCE"), *rows])


@command.command()
@click.argument("target", metavar="NAME[=CHECKPOINT]", shell_complete=complete_model)
@click.argument("recording", required=False, type=click.Path())
@click.option("--transcribe", is_flag=True, help="Check whisper as a recogniser, and not its encoder alone.")
@runtime_options
def check(target: str, recording: str | None, **options: Any) -> None:
    """Measure each precision's error and speed against torch in f32.

    It uses the first 30 s of RECORDING, or else a synthetic voice-like sound. With --precision it tries only that one.

    \b
    Examples:
      auricle models check mimi talk.flac
      auricle models check whisper=openai/whisper-small --precision bf16
      auricle models check parakeet talk.flac
    """
    from auricle.models.check import check_model

    trials = check_model(target, recording, **options)
    rows = [(name, f"{speed:,.1f}x real time" if speed else "", comparison) for name, speed, comparison in trials]
    print_table([("PRECISION", "SPEED", "AGAINST TORCH F32"), *rows])


def print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
