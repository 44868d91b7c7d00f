"""What a task over some files did."""

from collections import Counter
from dataclasses import dataclass, field

from auricle.sources.segment import Skip


@dataclass
class Totals:
    """The sums of one task, or of a whole run.

    `counts` has the segments that were "done" now or "done before", and whatever else the job counts.
    """

    counts: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0  # of audio
    skips: list[Skip] = field(default_factory=list)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.counts + other.counts, self.seconds + other.seconds, self.skips + other.skips)
