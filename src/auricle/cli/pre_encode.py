"""The `auricle pre-encode` command."""

from typing import Any

import click

from auricle.cli.options import runtime_options
from auricle.cli.progress import showing_progress


@click.command("pre-encode")
@click.option(
    "--model",
    metavar="NAME[=CHECKPOINT]",
    default="same-l",
    help="same-s for the small models, and same-l, the default, for medium.",
)
@click.option("--data_dir", required=True, type=click.Path(), help="Recordings, each with its caption in NAME.txt.")
@click.option("--output_path", required=True, type=click.Path(), help="The folder for train_lora.py --encoded_dir.")
@click.option(
    "--sample_size",
    type=click.IntRange(min=1),
    metavar="N",
    help="The length of silence.npy and of --pad. Longer clips are kept whole. Default: 12582912 (285 s).",
)
@click.option("--pad", is_flag=True, help="Store each clip padded to the sample size.")
@click.option("--model_half", "half", is_flag=True, help="Store float16.")
@click.option(
    "--batch_size", type=click.IntRange(min=1), metavar="N", expose_value=False, help="Accepted; batching is automatic."
)
@click.option("--checkpoint", metavar="CHECKPOINT", help="The autoencoder, or a whole Stable Audio 3 model.")
@runtime_options
def command(model: str, data_dir: str, output_path: str, **options: Any) -> None:
    """Write the latents that Stable Audio 3's trainer reads.

    It takes the flags of pre_encode_dataset.py. A filelist.txt in the data folder replaces the search. Run it again
    to finish an interrupted job, or to take in changes.

    \b
    Examples:
      auricle pre-encode --model same-s --data_dir songs/ --output_path latents/
    """
    from auricle.jobs.export.base import ExportOptions
    from auricle.jobs.pre_encode import pre_encode

    with showing_progress("Encoding") as show:
        outcome = pre_encode(data_dir, output_path, model, ExportOptions(**options), show)
    click.echo(outcome)
