"""Count what one shard holds, and what a run did to it."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from auricle.audio.containers import outer_file
from auricle.corpus.outcome import Outcome
from auricle.corpus.shard_file import DamagedShard, ShardFile
from auricle.formatting import printable
from auricle.jobs.summary import skip_line
from auricle.sources.segment import Skip, exists


@dataclass
class ShardTotals:
    """One shard's part of a run's summary, which holds until the shard's version changes."""

    version: object
    stored: dict[str, float]  # counts of all its rows
    listed: list[str]  # its lines of skipped.jsonl
    counts: dict[str, float]  # this and the rest are of the segments that the run named or changed
    speech: Counter[str]
    skips: list[Skip]


def shard_totals(
    shard: ShardFile,
    version: object,
    outcomes: Mapping[int, Outcome],
    before: Mapping[int, Outcome],
    named: Collection[int],
) -> ShardTotals:
    """Count a shard's `outcomes`, given what they were `before` the run, and the slots that the run `named`."""
    changed = set() if before is outcomes else {slot for slot, each in outcomes.items() if each != before.get(slot)}
    own = [each for slot, each in outcomes.items() if slot in named or slot in changed]
    rewritten = [(outcomes[slot], before.get(slot)) for slot in sorted(changed) if outcomes[slot].rows]
    encoded = [new for new, old in rewritten if not _same_arrays(new, old)]
    skipped = [each for each in own if not each.rows]
    counts = {
        "usable": len(own) - len(skipped),
        "encoded": len(encoded),
        "relabelled": sum(_only_relabelled(new, old) for new, old in rewritten),
        "encoded_seconds": sum(each.seconds for each in encoded),
        "silent_seconds": sum(each.silent_seconds for each in (*encoded, *skipped)),
        "removed": sum(len(each.removed) for each in own),
        "texts_not_kept": sum(
            bool(o.rows) and o.has_text and not (o.keeps_text or o.is_aligned or o.hides_text) for o in own
        ),
        "doubtful": sum(each.doubtful for each in own),
        "disagreeing": sum(each.disagreeing for each in own),
    }
    speech: Counter[str] = Counter()
    for seconds in filter(None, (each.speech for each in own)):
        speech.update(seconds)
    listed = [
        skip_line(each.skip, id=printable(each.segment.id))
        for slot, each in outcomes.items()
        if each.skip and (slot in named or os.path.lexists(outer_file(each.recording.path)))
    ]
    skips = [each.skip for each in own if each.skip]
    return ShardTotals(version, _stored_counts(shard, outcomes.values()), listed, counts, speech, skips)


def _stored_counts(shard: ShardFile, outcomes: Collection[Outcome]) -> dict[str, float]:
    missing = [(each.rows, exists(each.recording.path)) for each in outcomes if each.missing]
    counts = {
        "rows": sum(each.rows for each in outcomes),
        "seconds": sum(each.seconds for each in outcomes),
        "vanished": sum(rows for rows, there in missing if not there),
        "unnamed": sum(rows for rows, there in missing if there),
    }
    with suppress(DamagedShard):  # which whoever reads its rows is told of
        labels = shard.table(["text", "speaker"]).to_pydict()  # pyarrow's own functions would import pandas
        counts |= {name: sum(map(bool, values)) for name, values in labels.items()}
    return counts


def _same_arrays(new: Outcome, old: Outcome | None) -> bool:
    made_of = new.recording.sha256, new.seconds, new.segment.start, new.columns
    return old is not None and made_of == (old.recording.sha256, old.seconds, old.segment.start, old.columns)


def _only_relabelled(new: Outcome, old: Outcome | None) -> bool:
    return old is not None and _same_arrays(new, old) and old.labels_checksum != new.labels_checksum
