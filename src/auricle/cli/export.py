from typing import Any

import click

from auricle.cli.options import moved_checkpoint_option, runtime_options
from auricle.corpus.exporters import FORMATS


@click.command("export")
@click.argument("corpus", type=click.Path())
@click.option("-o", "--output", "out", metavar="OUT", required=True, type=click.Path(), help="Where to write.")
@click.option("--format", required=True, type=click.Choice(list(FORMATS)), help="The trainer's format.")
@click.option("--from", "column", metavar="COLUMN", help="Needed only if several columns suit the format.")
@click.option(
    "--ref-from-speaker", is_flag=True, help="moss: give rows with no ref_audio another clip of their speaker."
)
@click.option("--max-length", type=click.IntRange(min=1), metavar="N", help="moss: the trainer's limit, to warn of.")
@click.option("--sample-size", type=click.IntRange(min=1), metavar="N", help="stable-audio: the trainer's sample size.")
@click.option("--pad", is_flag=True, help="stable-audio: pad short clips to the sample size.")
@click.option("--half", is_flag=True, help="stable-audio: store float16.")
@moved_checkpoint_option
@runtime_options
def command(corpus: str, out: str, **options: Any) -> None:
    """Write a corpus in the form that a trainer reads.

    \b
    Examples:
      auricle export corpus/ -o train.jsonl --format moss --ref-from-speaker
      auricle export corpus/ -o latents/ --format stable-audio
    """
    from auricle.corpus.exporters.base import export

    click.echo(export(corpus, out, **options))
