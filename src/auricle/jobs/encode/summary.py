"""Account for every segment once a run is over: sum up the shards, and list the skips."""

import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from auricle.corpus.contents import Contents
from auricle.corpus.outcome import unpack_outcomes
from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.formatting import count, format_seconds, printable, rows_and_hours
from auricle.jobs.encode.plan import Plan
from auricle.jobs.encode.totals import ShardTotals, shard_totals
from auricle.jobs.passed_over import record_passed_over
from auricle.jobs.summary import Labels, closing_lines, skip_line, speech_line, speed_line
from auricle.sources.find import Found
from auricle.sources.segment import Skip
from auricle.steps.speech_steps import VOICE

_COUNTS = (
    "rows",
    "usable",
    "encoded",
    "relabelled",
    "vanished",
    "unnamed",
    "removed",
    "texts_not_kept",
    "doubtful",
    "disagreeing",
)


@dataclass(frozen=True)
class Summary:
    """How a run of `encode` ended."""

    corpus: str
    columns: tuple[str, ...]
    rows: int  # in the whole corpus
    hours: float
    usable: int  # recordings of this run that have rows
    encoded: int  # of those, the ones that it encoded, anew or for a new column
    relabelled: int  # the ones whose text, speaker, id or path it updated
    encoded_hours: float
    silent_hours: float  # of those recordings, left out as not speech
    seconds: float  # that the run took
    skips: tuple[Skip, ...]
    skips_path: str
    vanished: int  # missing rows whose file is gone
    unnamed: int  # missing rows whose file is there
    removed: int  # clips of this run's recordings that stay out, as the user removed their audio
    texts_not_kept: int  # recordings whose text is no row's, as they were cut into several clips or channels
    doubtful: int  # rows of this run's recordings that have no text, as the recogniser's may be wrong
    disagreeing: int  # those whose given text is not what was recognised
    speech: dict[str, float]  # seconds of their speech that were "kept", and that were left out for each reason
    repeats: int
    ignored: dict[str, int]  # other files in the source folders, by kind
    labels: Labels | None = None  # this run's layouts, and the counts for the whole corpus

    @property
    def speed(self) -> float:
        """In multiples of real time."""
        return (self.encoded_hours + self.silent_hours) * 3600 / self.seconds

    def __str__(self) -> str:
        columns = f", with {', '.join(self.columns)}" if self.columns else ""
        lines = [f"{self.corpus}: {rows_and_hours(self.rows, self.hours)}{columns}"]
        if self.labels:
            lines.append(str(self.labels))
        if self.encoded:
            lines.append(speed_line("Encoded", self.encoded, self.speed * self.seconds, self.seconds))
        if self.speech:
            lines.append(speech_line(self.speech))
        elif self.silent_hours:
            share = self.silent_hours / (self.silent_hours + self.encoded_hours)
            lines.append(f"Left out as not speech: {format_seconds(self.silent_hours * 3600)} ({share:.0%})")
        if done := self.usable - self.encoded - self.relabelled:
            lines.append(f"Already done: {count(done, 'recording')}")
        if self.relabelled:
            lines.append(f"Updated without encoding: {count(self.relabelled, 'recording')}")
        if self.vanished:
            lines.append(f"Marked as missing, as the file is gone: {count(self.vanished, 'row')}")
        if self.unnamed:
            lines.append(f"Marked as missing, as the source no longer names them: {count(self.unnamed, 'row')}")
        if self.removed:
            lines.append(f"Left out, as removed earlier: {count(self.removed, 'clip')}")
        if self.texts_not_kept:
            texts = count(self.texts_not_kept, "text")
            lines.append(f"Kept only as a caption, as no one clip holds all of the speech: {texts}")
        if self.doubtful:
            lines.append(f"No text, as what was recognised is doubtful (asr.doubtful): {count(self.doubtful, 'row')}")
        if self.disagreeing:
            lines.append(f"The text is not what was recognised (not asr.agrees): {count(self.disagreeing, 'row')}")
        if self.repeats:
            lines.append(f"Named more than once, and kept once: {self.repeats:,}")
        return printable("\n".join(lines + closing_lines(self.ignored, self.skips, self.skips_path)))


class Summarizer:
    """Sums up a run from its shards. `is_mine` tells which of them were this process's to do."""

    def __init__(self, store: Store, found: Found, plan: Plan, is_mine: Callable[[int], bool]) -> None:
        self._store, self._found, self._plan, self._is_mine = store, found, plan, is_mine
        self._shards = plan.totals

    def close(self, began: float) -> Summary:
        """Bring the card and the list of skips up to date, and sum up. `began` is a `time.monotonic()`."""
        store, found = self._store, self._found
        self._read_changed_shards()  # the long part, which other runs need not wait for
        with store.lock():
            self._read_changed_shards()
            store.update_card()
            self._write_skips()
            record_passed_over(store, found.sources, found.ignored, found.left_out)
        totals, speech, skips = Counter[str](), Counter[str](), list(found.skips)
        for number, shard in self._shards.items():
            totals.update(shard.stored)
            if self._is_mine(number):
                totals.update(shard.counts)
                speech.update(shard.speech)
                skips += shard.skips
        return Summary(
            corpus=str(store.root),
            columns=tuple(column for column in (store.contents() or Contents()).types if column != VOICE),
            **{name: totals[name] for name in _COUNTS},
            hours=totals["seconds"] / 3600,
            encoded_hours=totals["encoded_seconds"] / 3600,
            silent_hours=totals["silent_seconds"] / 3600,
            seconds=time.monotonic() - began,
            skips=tuple(skips),
            skips_path=str(store.skips_path),
            speech=dict(speech),
            repeats=found.repeats,
            ignored=dict(found.ignored),
            labels=Labels.of(found, totals["rows"], totals["text"], totals["speaker"]),
        )

    def _read_changed_shards(self) -> None:
        shards = {}
        for number in self._store.shard_numbers():
            shard, version = self._shards.get(number), self._store.shard_version(number)
            shards[number] = shard if shard and shard.version == version else self._totals(number, version)
        self._shards = shards

    def _totals(self, number: int, version: object) -> ShardTotals:
        shard = ShardFile(self._store.shard_path(number))
        outcomes, named = shard.outcomes(), set(self._plan.assignment(number).slots.tolist())
        packed = self._plan.before.get(number, shard.packed_outcomes)
        before = outcomes if packed == shard.packed_outcomes else unpack_outcomes(packed)
        return shard_totals(shard, version, outcomes, before, named)

    def _write_skips(self) -> None:
        store, found = self._store, self._found
        lines = [line for shard in self._shards.values() for line in shard.listed]
        # What is not even a segment belongs to no shard, so those of other runs' sources are carried over.
        ours = tuple(json.dumps({"where": printable(source)})[:-2] + end for source in found.sources for end in ':/"')
        earlier = (store.read(store.skips_path.name) or "").splitlines(keepends=True)
        lines += [line for line in earlier if line.endswith('"id": null}\n') and not line.startswith(ours)]
        lines += [skip_line(skip, id=None) for skip in found.skips]
        store.write(store.skips_path.name, "".join(dict.fromkeys(lines)))
