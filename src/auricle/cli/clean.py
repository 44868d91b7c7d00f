"""The `auricle clean` command."""

from functools import partial
from typing import Any

import click

from auricle.cli.jobs import job_options, run_job
from auricle.cli.options import complete_model, missing_option, runtime_options


@click.command("clean")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path())
@click.option(
    "-o",
    "--output",
    "out",
    metavar="OUT",
    required=True,
    type=click.Path(),
    help="For one file, a .flac, .wav, .mp3, .ogg or .opus file. Otherwise a new or empty folder.",
)
@click.option("--model", metavar="NAME[=CHECKPOINT]", shell_complete=complete_model, help="Default: metricgan-plus.")
@click.option("--normalize", is_flag=True, help="Bring each recording's peak to full scale, as upstream does.")
@missing_option
@job_options
@runtime_options
def command(sources: tuple[str, ...], out: str, model: str | None, max_skipped: int | None, **options: Any) -> None:
    """Remove noise from speech, giving 16 kHz mono at the same level.

    A SOURCE is a recording, a folder, a manifest or a dataset. A folder gives the same tree of FLAC files, each with
    its text beside it. Run it again to finish an interrupted job, or to take in new or changed recordings. Here
    --precision auto is the fastest that sounds the same.

    \b
    Examples:
      auricle clean noisy.wav -o clean.flac
      auricle clean recordings/ -o cleaned/
    """
    from auricle.jobs.clean.job import clean_recordings
    from auricle.models.denoiser import DEFAULT_DENOISER

    model = DEFAULT_DENOISER if model is None else model
    run_job("Cleaning", partial(clean_recordings, sources, out, model, **options), max_skipped)
