"""What `encode`, `clean` and `transcribe` share: they work through SOURCEs, on this machine or on many."""

import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import click

from auricle.cli.options import Command
from auricle.cli.progress import showing_progress


def _shard(context: click.Context, parameter: click.Parameter, value: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", value)
    if not found or int(found[1]) >= int(found[2]):
        raise click.BadParameter("it must be i/N with i from 0 to N - 1, such as 0/4")
    return int(found[1]), int(found[2])


def job_options(command: Command) -> Command:
    options = (
        click.option(
            "--audio-root", type=click.Path(), help="Where a manifest's paths start. Default: its own folder."
        ),
        click.option("--layout", metavar="NAME", help="A dataset's layout. Default: recognise it; files does not."),
        click.option("--text-column", metavar="C", help="The column, key or tier that holds the text, or none."),
        click.option("--speaker-column", metavar="C", help="The column or key that holds the speaker, or none."),
        click.option("--split", metavar="NAME", help="Take only this split of a dataset, or several with commas."),
        click.option("--channel", metavar="mix|each|N", help="Of recordings with several. Default: mix. N is from 0."),
        click.option("--max-skipped", type=click.IntRange(min=0), metavar="N", help="Exit with 3 if more are skipped."),
        click.option("--shard", metavar="i/N", default="0/1", callback=_shard, help="Do only share i (from 0) of N."),
        click.option("--ray", metavar="ADDRESS", help="Work on a running Ray cluster: its head's HOST:PORT, or auto."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def run_job(verb: str, job: Callable[..., Any], max_skipped: int | None, to_stderr: bool = False) -> None:
    """Show the progress of `job`, which takes `on_progress`, and then its summary.

    With `to_stderr`, stdout has the job's results, and the summary is shown only if there are skips.
    """
    with redirect_stdout(sys.stderr), showing_progress(verb) as show:  # Ray prints its warnings to stdout
        summary = job(on_progress=show)
    if not to_stderr or summary.skips:
        click.echo(summary, err=to_stderr)
    if max_skipped is not None and len(summary.skips) > max_skipped:
        from auricle.jobs.checks import TooManySkips

        click.echo(f"Error: {TooManySkips(summary, max_skipped)}", err=True)
        raise SystemExit(3)
