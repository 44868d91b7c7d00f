from typing import Any

import click

from auricle.cli.options import complete_model, runtime_options
from auricle.cli.progress import showing_progress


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
@click.option("--audio-root", type=click.Path(), help="Where a manifest's paths start. Default: its own folder.")
@click.option("--max-skipped", type=click.IntRange(min=0), metavar="N", help="Exit with 3 if more are skipped.")
@runtime_options
def command(sources: tuple[str, ...], out: str, model: str | None, max_skipped: int | None, **options: Any) -> None:
    """Remove noise from speech, giving 16 kHz mono at the same level.

    A SOURCE is a recording, a folder or a JSONL manifest. A folder gives the same tree of FLAC files, each with its
    text beside it. Run it again to finish an interrupted job, or to take in new or changed recordings. Here
    --precision auto is the fastest that sounds the same.

    \b
    Examples:
      auricle clean noisy.wav -o clean.flac
      auricle clean recordings/ -o cleaned/
    """
    from auricle.corpus.cleaning import clean_recordings
    from auricle.models.cleaner import DEFAULT_CLEANER

    with showing_progress("Cleaning") as show:
        cleaned = clean_recordings(
            sources, out, DEFAULT_CLEANER if model is None else model, on_progress=show, **options
        )
    click.echo(cleaned)
    if max_skipped is not None and len(cleaned.skips) > max_skipped:
        click.echo(f"Error: {len(cleaned.skips):,} skipped, and --max-skipped is {max_skipped}", err=True)
        raise SystemExit(3)
