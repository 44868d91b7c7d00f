"""The checks that `encode`, `clean` and `transcribe` all make, before their work and after it."""

from collections.abc import Sequence
from typing import Protocol

from auricle.errors import AuricleError, UsageError
from auricle.jobs.summary import skip_lines
from auricle.sources.find import Found
from auricle.sources.segment import Skip


class JobSummary(Protocol):
    """What every job's summary says of its skips."""

    @property
    def skips(self) -> Sequence[Skip]: ...
    @property
    def skips_path(self) -> object: ...


class TooManySkips(AuricleError):
    """More was skipped than `max_skipped` allows. The output is complete all the same."""

    def __init__(self, summary: JobSummary, limit: int) -> None:
        where = f": see {summary.skips_path}" if summary.skips_path else ""
        super().__init__(f"{len(summary.skips):,} skipped, and --max-skipped is {limit}{where}")
        self.summary = summary


def check_shard(shard: tuple[int, int]) -> None:
    if not (isinstance(shard, tuple) and len(shard) == 2 and 0 <= shard[0] < shard[1]):
        raise UsageError(f"--shard must be an index and a count, with the index from 0 and below the count: {shard}")


def check_found(found: Found) -> None:
    """Refuse sources that have no recording, and say what they have instead."""
    if not found.segments:
        others = ", ".join(f"{number:,} {kind}" for kind, number in (found.left_out + found.ignored).most_common(8))
        message = f"found no recordings in {', '.join(found.sources)}" + (f" (only {others})" if others else "")
        raise AuricleError("\n".join([message, *skip_lines(found.skips)]))


def nothing_read(skips: Sequence[Skip]) -> AuricleError:
    """The error of a run in which every recording was a skip."""
    return AuricleError("\n".join(["nothing could be read", *skip_lines(skips)]))
