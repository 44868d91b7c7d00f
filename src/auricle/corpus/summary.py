"""How a run of `encode` ended."""

import json
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from auricle.corpus.plan import Holdings, Plan
from auricle.corpus.recording import Skip, printable, source_checksum
from auricle.corpus.sources import Found
from auricle.corpus.store import Store

_EXAMPLES = 3  # of each reason


@dataclass(frozen=True)
class Summary:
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
    vanished: int  # rows whose source is no longer there
    unnamed: int  # rows whose file is there, but which the source that gave them no longer names
    repeats: int
    ignored: dict[str, int]  # other files in the source folders, by kind

    @property
    def speed(self) -> float:
        """In multiples of real time."""
        return (self.encoded_hours + self.silent_hours) * 3600 / self.seconds

    def __str__(self) -> str:
        lines = [f"{self.corpus}: {count(self.rows, 'row')}, {span(self.hours * 3600)}, with {', '.join(self.columns)}"]
        if self.encoded:
            work = f"{count(self.encoded, 'recording')} ({span(self.encoded_hours * 3600)})"
            lines.append(f"Encoded {work} in {span(self.seconds)}: {self.speed:,.1f}x real time")
        if self.silent_hours:
            share = self.silent_hours / (self.silent_hours + self.encoded_hours)
            lines.append(f"Left out as not speech: {span(self.silent_hours * 3600)} ({share:.0%})")
        if done := self.usable - self.encoded - self.relabelled:
            lines.append(f"Already done: {count(done, 'recording')}")
        if self.relabelled:
            lines.append(f"Updated without encoding: {count(self.relabelled, 'recording')}")
        if self.vanished:
            lines.append(f"Kept, though the source is gone: {count(self.vanished, 'row')}")
        if self.unnamed:
            lines.append(f"Kept, though the source no longer names them: {count(self.unnamed, 'row')}")
        if self.repeats:
            lines.append(f"Named more than once, and kept once: {self.repeats:,}")
        if self.ignored:
            kinds = ", ".join(f"{number:,} {kind}" for kind, number in Counter(self.ignored).most_common(8))
            lines.append(f"Passed over, as not recordings: {kinds}{', ...' if len(self.ignored) > 8 else ''}")
        if self.skips:
            lines += [f"Skipped {len(self.skips):,}, all listed in {self.skips_path}", *skip_lines(self.skips)]
        return printable("\n".join(lines))


def skip_lines(skips: tuple[Skip, ...] | list[Skip]) -> list[str]:
    """Each reason with its count, and a few of its cases."""
    lines = []
    for reason, number in Counter(skip.reason for skip in skips).most_common():
        cases = [skip for skip in skips if skip.reason == reason][:_EXAMPLES]
        lines += [f"  {reason}: {number:,}", *(f"    {one_line(f'{skip.where}: {skip.detail}')}" for skip in cases)]
    return lines


def one_line(text: str) -> str:
    """A file's name may hold newlines, or a terminal's control codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in printable(text))


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:,.2f} hours"


def summarize(
    store: Store, found: Found, plan: Plan, after: Holdings, is_mine: Callable[[int], bool], seconds: float
) -> Summary:
    """`is_mine` tells which shards were this process's to do."""
    before = plan.holdings.entries
    skips, encoded, usable, relabelled = list(found.skips), [], 0, 0
    silent = 0.0  # seconds, in recordings that have no speech at all
    for slot, entry in after.entries.items():
        old = before.get(slot)
        if not is_mine(slot[0]) or (slot not in plan.named and entry == old):
            continue
        skips += [entry.skip] if entry.skip else []
        usable += bool(entry.rows)
        silent += 0 if entry.rows else entry.silent_seconds
        if entry.rows and not (
            old
            and (old.sha256, old.seconds, old.offset, old.columns)
            == (entry.sha256, entry.seconds, entry.offset, entry.columns)
        ):
            encoded.append(entry)
        elif entry.rows and old and old.labels != entry.labels:
            relabelled += 1
    sources = set(map(source_checksum, found.sources))
    present = {each.path for each in plan.named.values() if each.stamp}
    return Summary(
        corpus=str(store.root),
        columns=tuple(store.contents().outputs),
        rows=sum(entry.rows for entry in after.entries.values()),
        hours=sum(entry.seconds for entry in after.entries.values()) / 3600,
        usable=usable,
        encoded=len(encoded),
        relabelled=relabelled,
        encoded_hours=sum(entry.seconds for entry in encoded) / 3600,
        silent_hours=(silent + sum(entry.silent_seconds for entry in encoded)) / 3600,
        seconds=seconds,
        skips=tuple(skips),
        skips_path=str(store.skips_path),
        vanished=sum(e.rows for e in after.entries.values() if e.path not in present and not os.path.exists(e.path)),
        unnamed=sum(
            entry.rows
            for slot, entry in after.entries.items()
            if slot not in plan.named and entry.source in sources and os.path.exists(entry.path)
        ),
        repeats=found.repeats,
        ignored=dict(found.ignored),
    )


def write_skips(store: Store, found: Found, plan: Plan, after: Holdings) -> None:
    """List every skip that still holds. Call with the corpus's lock held."""
    lines = [
        _skip_line(entry.skip, id=printable(entry.id))
        for slot, entry in after.entries.items()
        if entry.skip and (slot in plan.named or os.path.lexists(entry.path))
    ]
    # What is not even a recording belongs to no shard, so those of other runs' sources are carried over.
    ours = tuple(json.dumps({"where": printable(source)})[:-2] + end for source in found.sources for end in ':/"')
    earlier = (store.read(store.skips_path.name) or "").splitlines(keepends=True)
    lines += [line for line in earlier if line.endswith('"id": null}\n') and not line.startswith(ours)]
    lines += [_skip_line(skip, id=None) for skip in found.skips]
    store.write(store.skips_path.name, "".join(lines))


def _skip_line(skip: Skip, id: str | None) -> str:
    return json.dumps({name: printable(value) for name, value in skip._asdict().items()} | {"id": id}) + "\n"
