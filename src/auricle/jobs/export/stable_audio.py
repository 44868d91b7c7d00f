"""Export a column of SAME latents for Stable Audio 3's trainer: check the options, and choose each row's prompt."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from auricle.audio import Audio
from auricle.corpus import originals
from auricle.corpus.columns import Row
from auricle.corpus.reader import Corpus
from auricle.errors import AuricleError, UsageError
from auricle.files import write_text
from auricle.formatting import printable
from auricle.jobs.export.base import NOT_ENCODED, Exported, ExportOptions
from auricle.jobs.export.latent_folder import LatentFolder, folder_purpose, row_name
from auricle.jobs.summary import skip_lines
from auricle.models.base import Model
from auricle.models.same.model import Same, frames_in
from auricle.models.same.sizes import RATE
from auricle.ownership import claim_folder
from auricle.sources.segment import Skip

MODELS = ("same-s", "same-l")
SAMPLE_SIZE = 12_582_912  # the script's default: 285.3 s

_MAX_SAMPLE_SIZE = 3600 * RATE


def export(corpus: Corpus, out: Path, options: ExportOptions) -> Exported:
    return write_folder(corpus, out, options, str(corpus.path))


def remove(corpus: Corpus, out: Path) -> None:
    """Its prompts may have been edited, so the folder is left for the user to remove."""
    if any(out.rglob("*.npy")):
        raise UsageError(f"{out} holds the rows of a split that this export does not have: remove it")


def write_folder(
    corpus: Corpus, out: Path, options: ExportOptions, origin: str, earlier_skips: Sequence[Skip] = ()
) -> Exported:
    """These pairs replace all that came from `origin` before. `earlier_skips` are listed with the rows left out."""
    column = options.choose_column(corpus, MODELS)
    model = options.load(corpus, column)
    assert isinstance(model, Same)
    check_destination(out, model, options)
    folder = LatentFolder(out, model, options, frames_in(_sample_size(options)), origin)
    skips = list(earlier_skips)

    def due() -> Iterator[Row]:
        for row in corpus.rows(["id", "whole", "text", "caption", *originals.COLUMNS, column]):
            options.on_row(row["duration"])
            prompt = row["caption"] if row["text"] is None else row["text"]
            if prompt is None:
                skips.append(Skip(row_name(row), *no_caption(row["path"])))
            elif row[column] is None:
                skips.append(Skip(row_name(row), *NOT_ENCODED))
            elif (pair := folder.pair(row, row[column], prompt)).done:
                folder.keep(pair)
            else:
                yield row | {"pair": pair}

    # In one stream, so that the clips of a recording cost one reading of it.
    for row, audio in originals.Originals(corpus, model.settings).audio(due()):
        if not folder.write(row["pair"], audio if isinstance(audio, Audio) else None):
            skips.append(Skip(row_name(row), "silent", "its peak is under -60 dB"))
    if not folder.kept:
        raise AuricleError("\n".join(["there is no clip to export", *skip_lines(skips)]))
    folder.finish(removal for part in corpus.parts for removal in part.removals().all)
    listing = out / "skipped.txt"
    if skips or listing.exists():
        write_text(listing, "".join(f"{printable(str(skip))}\n" for skip in skips))
    return Exported(out, len(folder.kept), folder.seconds / 3600, tuple(skips), listing)


def no_caption(path: str) -> tuple[str, str]:
    """The reason and detail of that skip."""
    return "no caption", f"there is no {Path(path).stem}.txt beside it"


def check_destination(out: Path, model: Model, options: ExportOptions) -> None:
    """Refuse, before any work, a folder that holds something else, and options that the trainer could not use."""
    if not 1 <= _sample_size(options) <= _MAX_SAMPLE_SIZE:
        raise UsageError(f"the sample size must be from 1 to {_MAX_SAMPLE_SIZE} (an hour), not {options.sample_size}")
    if ".npy" in os.path.abspath(out):
        raise UsageError(f"the trainer cannot read a folder with .npy in its path: {os.path.abspath(out)}")
    if out.exists() and (not out.is_dir() or any(not name.startswith(".") for name in os.listdir(out))):
        claim_folder(
            out, folder_purpose(model, options)
        )  # an empty one is claimed only once there is something to write


def _sample_size(options: ExportOptions) -> int:
    return SAMPLE_SIZE if options.sample_size is None else options.sample_size
