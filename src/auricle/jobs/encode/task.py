"""The unit of work: bring one shard up to date with its segments. It is safe to repeat, and to kill."""

import logging
import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from filelock import Timeout

from auricle.audio.containers import outer_file
from auricle.corpus.contents import Contents
from auricle.corpus.removals import Removals
from auricle.corpus.shard_file import DamagedShard, ShardFile
from auricle.corpus.store import Store
from auricle.files import naming, sweep
from auricle.jobs.encode.batch_encoder import BatchEncoder
from auricle.jobs.encode.clips import Result
from auricle.jobs.encode.curated import Curation, DecisionGuard, Overtaken
from auricle.jobs.encode.journal import Journal
from auricle.jobs.encode.pipeline import Pipeline
from auricle.jobs.encode.plan import Assignment
from auricle.jobs.encode.read_ahead import with_files_fetched
from auricle.jobs.encode.rows import commit_shard, stored_results
from auricle.jobs.encode.update import update
from auricle.runtime.settings import Settings
from auricle.sources.segment import Segment
from auricle.sources.source_file import SourceFile
from auricle.workers.monitor import Monitor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardTask:
    """The work on one shard, as a worker gets it."""

    store: Store
    number: int
    contents: Contents
    assignment: Assignment  # segments that this run did not name only gain the columns that they lack
    stale_edits: str | None = None
    two_cores: bool = False  # one decodes while the other encodes
    wait: bool = False  # for another run that is working on this shard

    def __call__(self, settings: Settings, monitor: Monitor) -> bool:
        """Do the work. False if it must be tried again: another run holds the shard, or the user has just curated."""
        try:
            with self.store.lock(self.number).acquire(blocking=self.wait):
                try:
                    self._update(settings, monitor, repair=self.store.has_damage_note(self.number))
                except DamagedShard:
                    self._update(settings, monitor, repair=True)
        except (Timeout, Overtaken):
            return False
        return True

    @property
    def scratch(self) -> Path:
        return self.store.private

    def sources(self) -> set[str]:
        old, named = self._old(), self.assignment.by_slot()
        held = {slot: each.segment for slot, each in old.outcomes().items() if each.rows} if old is not None else {}
        captions = {each.caption_path for each in named.values() if each.caption_path}
        return {outer_file(each.recording.path) for each in (held | named).values()} | captions

    def _old(self) -> ShardFile | None:
        path = self.store.shard_path(self.number)
        return ShardFile(path) if path.exists() else None

    def _update(self, settings: Settings, monitor: Monitor, repair: bool) -> None:
        store, old, named = self.store, self._old(), self.assignment.by_slot()
        guard = DecisionGuard(store)
        contents = store.extended(self.contents)  # another run may have added a column meanwhile
        before = old.outcomes() if old is not None else {}
        damaged = old.damaged_rows() if old is not None and repair else set()
        results = {slot: Result(outcome) for slot, outcome in before.items()}
        # Rows are read only if they are needed: most shards of a large corpus have some skip to try again.
        spans = {outcome.segment.span for outcome in before.values() if outcome.rows}
        needs_rows = bool(damaged) or any(
            (slot in before and before[slot].rows) or (slot in named and named[slot].span in spans)
            for slot in _due(named, results, contents)
        )
        if old is not None and needs_rows:
            results |= stored_results(old, contents, damaged)
        due, work = _due(named, results, contents), store.work_folder(self.number)
        work.mkdir(exist_ok=True)
        sweep(work, exclusive=True)
        with naming(work), (work / "journal").open("a+b") as file:
            journal = Journal(file)
            self._encode(due, named, results, BatchEncoder(contents, settings, journal, monitor), monitor)
            changed = any(results[slot].outcome.as_stored() != before.get(slot) for slot in due)
            if old is None or damaged or changed or self.assignment.missing or not old.has_columns_of(contents):
                if old is not None and not needs_rows:
                    results = dict(stored_results(old, contents)) | {slot: results[slot] for slot in due}
                for slot in self.assignment.missing & results.keys():
                    results[slot].outcome.missing = True
                if damaged:
                    message = "%s was damaged, and is mended. The old file is kept as %s."
                    log.warning(message, store.shard_path(self.number), store.keep_copy(self.number, work))
                commit_shard(store, self.number, contents, results, old, guard.check, journal)
        store.forget_damage(self.number)
        shutil.rmtree(work)

    def _encode(
        self,
        slots: Sequence[int],
        named: dict[int, Segment],
        results: dict[int, Result],
        encoder: BatchEncoder,
        monitor: Monitor,
    ) -> None:
        """Update `results` at these slots, reading each file once."""

        def files_of(slot: int) -> Iterator[str]:
            if each := named.get(slot):
                yield from [each.caption_path] if each.caption_path else []
                if each.recording.size and not (slot in results and results[slot].clips):
                    yield each.recording.path

        curation = Curation(Removals.of(self.store), self.stale_edits)
        coming = with_files_fetched(slots, files_of)
        same_spans = {result.outcome.segment.span: result for result in results.values() if result.clips}
        for path, group in groupby(coming, lambda slot: (named.get(slot) or results[slot].outcome).recording.path):
            own = list(group)
            with SourceFile(path, monitor, overlaps=len(own) > 1) as file:
                pipeline = Pipeline(file, encoder, self.two_cores, self.store.work_folder(self.number))
                for slot in own:
                    encoder.source_bytes = file.stat.size / len(own) if file.stat else 0.0
                    segment = named.get(slot)
                    same_span = same_spans.get(segment.span) if segment else None
                    results[slot] = result = update(segment, results.get(slot), same_span, pipeline, curation)
                    same_spans[result.outcome.segment.span] = result
                    encoder.advance(0, math.inf)
        encoder.run_batch()


def _due(named: dict[int, Segment], results: dict[int, Result], contents: Contents) -> list[int]:
    """The slots that have something to gain."""
    columns, shortest = tuple(contents.types), contents.cut.min_seconds
    stale = (s for s, each in named.items() if s not in results or results[s].outcome.is_stale(each, columns, shortest))
    return sorted([*stale, *(s for s, each in results.items() if s not in named and each.outcome.lacks(columns))])
