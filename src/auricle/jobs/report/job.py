"""Gather each part of the report, and write the page."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from auricle.corpus.reader import Corpus, check_has_rows
from auricle.corpus.store import Store
from auricle.digests import text_digest
from auricle.errors import AudioError, UsageError
from auricle.files import PathLike
from auricle.formatting import count, printable, rows_and_hours
from auricle.jobs.progress import OnProgress
from auricle.jobs.report.codebooks import codebook_use
from auricle.jobs.report.duplicates import Duplicates, duplicate_lines
from auricle.jobs.report.histogram import Scope, histogram
from auricle.jobs.report.measures import measures_of, silent_rows
from auricle.jobs.report.omissions import Omissions
from auricle.jobs.report.page import render
from auricle.jobs.report.picks import pick
from auricle.jobs.report.previews import Preview, previews
from auricle.jobs.report.review import Review
from auricle.jobs.report.shares import shares
from auricle.jobs.report.survey import Survey
from auricle.ownership import check_file, claim_file
from auricle.runtime.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reported:
    """How a run of `report` ended."""

    path: Path
    rows: int
    hours: float
    playable: int  # clips whose audio is in the page
    size: int  # bytes

    def __str__(self) -> str:
        held = f"{rows_and_hours(self.rows, self.hours)}, with {count(self.playable, 'clip')} to hear"
        return printable(f"{self.path}: {held} ({self.size / 1e6:.1f} MB)")


def report(
    corpus: PathLike,
    out: PathLike,
    *,
    where: str | None = None,
    audio: bool = True,
    batch: int = 1,
    duplicates: PathLike | None = None,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    backend: str = "auto",
    on_progress: OnProgress | None = None,
) -> Reported:
    """Write a page about the rows that meet `where`. Without `audio`, no recording is opened or put into it.

    `batch` chooses which speakers and doubtful texts it has to review. `duplicates` is a file to list all of them in.
    """
    settings = Settings.choose(precision, device, threads, backend)
    rows, target = Corpus(corpus, where=where, missing="keep"), Path(out).expanduser()
    listing = None if duplicates is None else Path(duplicates).expanduser()
    if listing:
        if listing.resolve() == target.resolve():
            raise UsageError("--duplicates must name another file than the page")
        check_file(listing)
    left_out = Omissions.of(rows)
    if where is not None or not left_out.skips:  # a corpus of nothing but skips still has something to show
        check_has_rows(rows)
    rows.note_export(target, "previews")
    with claim_file(target) as temporary:
        survey = Survey.of(rows)
        measures, is_silent = measures_of(survey, rows.outputs), silent_rows(survey, rows.outputs)
        picks, review = pick(rows, measures, is_silent), Review.of(rows, survey, is_silent, batch)
        sounds = previews(rows, [each.row for each in picks], review.excerpts, settings, on_progress) if audio else []
        scope = Scope.of(where, survey.missing)
        page = render(
            corpus=rows,
            revision=_revision(Store.at(rows.path)),
            survey=survey,
            measures=measures,
            scope=scope,
            histograms=[histogram(measure, survey.duration, scope) for measure in measures],
            rates=shares(survey.sample_rate, survey.duration),
            channels=shares(survey.channels, survey.duration),
            speakers=shares(survey.speaker, survey.duration),
            codebooks=codebook_use(rows, survey.duration),
            same_audio=Duplicates.of(rows, survey.audio_key, survey.duration),
            same_text=Duplicates.of(rows, survey.text_key, survey.duration),
            listing=listing,
            left_out=left_out,
            picks=picks,
            review=review,
            previews=sounds,
        )
        temporary.write_bytes(page)
        if listing:
            with claim_file(listing) as lines, lines.open("w", encoding="utf-8") as file:
                file.writelines(duplicate_lines(rows, "audio", survey.audio_key))
                file.writelines(duplicate_lines(rows, "text", survey.text_key))
    rows.finish_export(target, "previews")
    in_table = {each.row["id"] for each in picks}
    others = {row["id"]: sound for row, sound in zip(review.excerpts, sounds[len(picks) :], strict=False)}
    heard = [*sounds[: len(picks)], *(sound for name, sound in others.items() if name not in in_table)]
    for reason, number in Counter(each.reason for each in heard if isinstance(each, AudioError)).items():
        log.warning("%s on the page cannot be played: %s", count(number, "clip"), reason)
    playable = sum(isinstance(each, Preview) for each in heard)
    return Reported(target, len(rows), float(survey.duration.sum()) / 3600, playable, len(page))


def _revision(store: Store) -> str:
    """A digest that changes whenever a row does."""
    return text_digest([(number, store.shard_version(number)) for number in store.shard_numbers()])[:16]
