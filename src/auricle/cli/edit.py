"""The `auricle edit` command."""

from typing import Any

import click


@click.command("edit")
@click.argument("corpus", type=click.Path())
@click.argument("edits", type=click.Path())
@click.option("--text-column", metavar="C", help="The column that has the text, if several could.")
@click.option("--speaker-column", metavar="C", help="Likewise for the speaker.")
@click.option("--speakers", metavar="FILE|none", help="The export's speakers.json, if it is not beside EDITS.")
@click.option("--undo/--no-undo", default=None, help="Whether to take cells that an earlier edit has replaced.")
@click.option("--dry-run", is_flag=True, help="Check the table and say what it would change, and change nothing.")
def command(corpus: str, edits: str, **options: Any) -> None:
    """Correct the rows of a corpus from a table.

    EDITS is CSV or JSONL with id, and any of text, speaker, language and remove, or the table of an export. Only the
    cells that differ become edits. They outrank the source, and last through later runs of encode.

    \b
    Examples:
      auricle edit corpus/ corrections.csv
      auricle edit corpus/ ljspeech/metadata.csv --dry-run
    """
    from auricle.jobs.curate.edit import edit

    click.echo(edit(corpus, edits, **options))
