"""Fill an output folder: see which segments are still to do, hand them to the workers, and sum up."""

import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auricle.errors import AuricleError, UsageError
from auricle.files import PathLike
from auricle.formatting import count, printable
from auricle.jobs.checks import check_found, nothing_read
from auricle.jobs.per_file.folder import Item, OutputFolder
from auricle.jobs.per_file.plan import FolderPlan, Tasks
from auricle.jobs.per_file.totals import Totals
from auricle.jobs.progress import OnProgress, ProgressSum
from auricle.jobs.summary import Labels, closing_lines, speed_line
from auricle.sources.find import Found
from auricle.sources.options import FILES
from auricle.sources.segment import Segment, Skip
from auricle.workers.choice import Workers


@dataclass(frozen=True)
class FolderSummary:
    """How a run of `clean` or `transcribe` ended."""

    verb: str
    out: Path
    done: int  # recordings, in this run
    hours: float
    seconds: float  # that the run took
    done_before: int
    skips: tuple[Skip, ...]
    skips_path: Path | None
    ignored: dict[str, int]  # other files in the source folders, by kind
    shard: tuple[int, int]  # the share that all these figures are of
    labels: Labels | None = None  # of all that the sources name, if they are more than plain files

    def __str__(self) -> str:
        share = " in share {}/{}".format(*self.shard) if self.shard[1] > 1 else ""
        lines = [f"{self.out}: {count(self.done + self.done_before, 'recording')}{share}"]
        if self.labels:
            lines.append(str(self.labels))
        if self.done:
            lines.append(speed_line(self.verb, self.done, self.hours * 3600, self.seconds))
        if self.done_before:
            lines.append(f"Already done: {count(self.done_before, 'recording')}")
        return printable("\n".join(lines + closing_lines(self.ignored, self.skips, self.skips_path)))


def drop_source_name(segment: Segment) -> None:
    """Take the source's name out of a segment's id, so that a lone source's tree becomes the output's."""
    if not segment.own_id:
        segment.id = segment.id.partition("/")[2] or segment.id


def checked_output(found: Found, out: PathLike | None) -> Path | None:
    """The output's absolute path, if there are recordings and it holds none of them."""
    if out is not None and not os.fspath(out):
        raise UsageError("name the output: a file, or a folder")
    check_found(found)
    if out is None:
        return None
    path = Path(out).expanduser().absolute()
    real = os.path.realpath(path)
    inside = os.path.join(real, "")
    for each in (segment.recording for segment in found.segments):
        if each.real_path == real or each.real_path.startswith(inside):
            raise UsageError(f"{os.fspath(out)} is or holds the source {each.path}: choose another output")
    return path


def fill_folder(
    folder: OutputFolder,
    purpose: str,
    found: Found,
    shard: tuple[int, int],
    workers: Workers,
    make_task: Callable[[list[list[Item]]], Any],
    on_progress: OnProgress | None,
) -> Totals:
    """Do this share's segments that an earlier run has not. A task gives its `Totals`."""
    plan = FolderPlan(found, shard)
    with folder.claimed(purpose, plan.job, shard):
        folder.remember(found.readings)
        try:
            tasks = Tasks(plan.pending(folder), workers.cores, make_task)
            results = workers.run(tasks, ProgressSum(tasks.source_bytes, on_progress).start_round())
        finally:
            workers.stop()  # before the folder is given up
        totals = sum(results, Totals(Counter({"done before": plan.done}), 0, plan.skips))
        folder.list_skips(totals.skips, plan.of_other_shares)
    return totals


def summarize(
    verb: str,
    out: PathLike,
    folder: OutputFolder | None,
    found: Found,
    totals: Totals,
    shard: tuple[int, int],
    began: float,
) -> FolderSummary:
    """The summary, or an error if nothing could be read. `began` is a `time.monotonic()`."""
    done, before, skips = totals.counts["done"], totals.counts["done before"], tuple(totals.skips)
    if not done and not before and shard[1] == 1:
        is_lone = folder is None and len(skips) == 1
        raise AuricleError(printable(str(skips[0]))) if is_lone else nothing_read(skips)
    facts = done, totals.seconds / 3600, time.monotonic() - began, before, skips
    labels = Labels.named(found) if found.layouts - {FILES} else None
    skips_path = folder.skips_path if folder else None
    return FolderSummary(verb, Path(out), *facts, skips_path, dict(found.ignored), shard, labels)
