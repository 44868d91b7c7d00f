"""`auricle remove`: take rows off the disk, and keep their audio out of the corpus from then on."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from auricle.corpus.columns import Row
from auricle.corpus.contents import Contents
from auricle.corpus.outcome import Removed
from auricle.corpus.parts import KEY_COLUMNS, row_key
from auricle.corpus.reader import Corpus
from auricle.corpus.removals import Removal, Removals
from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.formatting import count, one_line, printable, rows_and_hours
from auricle.jobs.curate.forget import forget_deleted
from auricle.jobs.curate.naming import finish_renaming
from auricle.jobs.curate.rewrite import rewriting
from auricle.jobs.curate.rows import SLOT, by_shard, clips_of, ensure_fingerprint, open_store, rows_by_id, shards_with
from auricle.jobs.encode.clips import Clip, Result
from auricle.jobs.encode.curated import repeats_words, take_out
from auricle.jobs.encode.labels import has_several_voices
from auricle.jobs.encode.rows import stored_results
from auricle.steps.speech_steps import ASR

_LISTED = 5  # ids
_PHRASE_BYTES = 12  # of letters: two or three words
_TRANSCRIPT_BYTES, _TRANSCRIPT_BYTES_PER_SECOND = 200, 6  # speech has about 14 a second, and a prompt far fewer


@dataclass
class RemoveSummary:
    """What `remove` took away, or would."""

    corpus: Path
    dry_run: bool
    ids: list[str] = field(default_factory=list)
    hours: float = 0.0
    captions: int = 0  # other rows that lose theirs
    same_audio: list[str] = field(default_factory=list)  # the ids of rows that stay, and hold some of that audio
    copies: int = 0  # damaged shards that had been set aside
    forgotten: int = 0  # deleted recordings whose names were taken out of the corpus's records
    exports: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return len(self.ids)

    def __str__(self) -> str:
        forgot = [f"Forgot the names of {count(self.forgotten, 'deleted recording')}"] * bool(self.forgotten)
        return printable("\n".join([*self.lines(), *forgot, *closing_lines(self.exports, self.dry_run)]))

    def lines(self) -> list[str]:
        if not self.ids:
            return [f"{self.corpus}: no row to remove"]
        verb = "would remove" if self.dry_run else "removed"
        lines = [f"{self.corpus}: {verb} {rows_and_hours(self.rows, self.hours)}: {_some(self.ids)}"]
        if self.captions:
            lines.append(f"Also the caption of {count(self.captions, 'other row')}, as it repeats their words")
        if self.copies:
            lines.append(f"Also {count(self.copies, 'damaged shard')} in .auricle/, which may hold them")
        if self.same_audio:
            rows = count(len(self.same_audio), "other row")
            lines.append(f"The same audio is still in {rows}, not chosen: {_some(self.same_audio)}")
        return lines


def made_from(store: Store) -> list[str]:
    """The exports, reports and decoded folders that hold rows of the corpus."""
    return store.exports() + store.exports("previews")


def closing_lines(exports: Collection[str], dry_run: bool) -> list[str]:
    lines = ["To make again, or to delete:", *(f"  {one_line(each)}" for each in exports)] if exports else []
    return lines + ["Nothing was changed."] * dry_run


def remove(corpus: PathLike, where: str, *, dry_run: bool = False) -> RemoveSummary:
    """Remove the rows that meet the SQL condition `where`. The recordings themselves are not touched."""
    if not (isinstance(where, str) and where.strip()):
        raise UsageError("say which rows to remove, as in --where \"speaker = 'ann'\"")
    store = open_store(corpus)
    with curating(store, dry_run):
        chosen = Corpus(corpus, ["id"], where, missing="keep").table(["id"])["id"].to_pylist()
        summary = remove_rows(store, rows_by_id(store, set(chosen)).values(), dry_run)
        if not dry_run:
            summary.forgotten = forget_deleted(store)
            with store.lock():
                store.forget_deleted_exports()
    return summary


@contextmanager
def curating(store: Store, dry_run: bool) -> Iterator[dict[str, str]]:
    """Keeps other commands that change labels waiting. The card is brought up to date however the block ends.

    A renaming that was stopped is finished first, so that a name means all of its rows. The block gets its new names.
    """
    if dry_run:
        yield {}
        return
    store.create()
    with store.lock("speakers"), ExitStack() as stack:
        stack.callback(_update_card, store)
        yield finish_renaming(store)


def remove_rows(store: Store, rows: Collection[Row], dry_run: bool) -> RemoveSummary:
    """Remove rows that `rows_by_id` gave, and finish a removal that was stopped. Call within `curating`.

    They are listed first, and the list then says what leaves each shard, so a kill can come at any point.
    """
    summary, removals, contents = RemoveSummary(store.root, dry_run), Removals(store), store.contents()
    was_stopped = store.removing_path.exists()
    if not (contents and (rows or was_stopped)):
        return summary
    new = [each for number, own in by_shard(rows).items() for each in _removals(store, number, own, contents)]
    if not dry_run:
        store.removing_path.touch()
        removals.extend(new)
    by_hash: dict[str, list[Removal]] = defaultdict(list)
    for removal in dict.fromkeys([*new, *(removals.all if was_stopped else ())]):
        by_hash[removal.sha256].append(removal)
    for number, shard, indices in shards_with(store, "sha256", by_hash.keys()):
        if _survey(shard.rows(indices, [*KEY_COLUMNS, "caption"]), by_hash, summary):
            with nullcontext(dict(stored_results(shard, contents))) if dry_run else rewriting(store, number) as results:
                shard.close()
                summary.captions += _take_out(results, ShardFile(shard.path), by_hash)
    summary.copies, summary.exports = len(store.copies()), made_from(store) if summary.ids else []
    if not dry_run:
        _clear_traces(store)
    return summary


def _removals(store: Store, number: int, rows: list[Row], contents: Contents) -> Iterator[Removal]:
    results = dict(stored_results(ShardFile(store.shard_path(number)), contents))
    several = {slot: has_several_voices(results[slot]) for slot in {row[SLOT] for row in rows}}
    for row, result, clip in clips_of(rows, results):
        ensure_fingerprint(result.outcome)
        removed = Removed(*clip.span, clip.whole, _is_in_text(result, clip, contents), several[row[SLOT]])
        yield Removal.of(result.outcome, removed, row["id"], row_key(row))


def _is_in_text(result: Result, clip: Clip, contents: Contents) -> bool:
    """Whether the segment's text is a transcript that has the clip's words, and not a description of the sound."""
    outcome, text = result.outcome, result.outcome.segment.text or ""
    if outcome.hides_text or outcome.is_aligned or outcome.segment.text_is_shared or contents.cut.method != "length":
        return True
    if outcome.keeps_text:
        return outcome.has_text
    given = _letters(text)
    for words in filter(None, map(_letters, [clip.segment.text, (clip.values.get(ASR) or {}).get("text")])):
        if any(words[at : at + _PHRASE_BYTES] in given for at in range(max(len(words) - _PHRASE_BYTES, 0) + 1)):
            return True
    seconds = outcome.seconds + sum(each.duration for each in outcome.removed)
    return len(text.encode()) >= max(_TRANSCRIPT_BYTES, _TRANSCRIPT_BYTES_PER_SECOND * seconds)


@lru_cache(4)
def _letters(text: str | None) -> bytes:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text or "").casefold()).encode()


def _survey(rows: Iterable[Row], by_hash: Mapping[str, list[Removal]], summary: RemoveSummary) -> bool:
    """Count one shard's rows of the recordings that lose some. True if the shard may have to be written."""
    is_due = False
    for row in rows:
        near, key = by_hash[row["sha256"]], row_key(row)
        if any(each.key == key for each in near):
            summary.ids.append(row["id"])
            summary.hours, is_due = summary.hours + row["duration"] / 3600, True
        elif any(each.overlaps(row["start"], row["duration"], row["channel"]) for each in near):
            summary.same_audio.append(row["id"])
        is_due = is_due or bool(row["caption"] and any(each.clip and each.clip.in_text for each in near))
    return is_due


def _take_out(results: Mapping[int, Result], shard: ShardFile, by_hash: Mapping[str, list[Removal]]) -> int:
    """Take the listed rows out of a shard's results. Gives the number of other rows that lose their caption."""
    rows, captions = shard.table([*KEY_COLUMNS, "caption"]).to_pylist(), 0
    shard.close()
    for result in results.values():
        outcome = result.outcome
        if not (near := by_hash.get(outcome.recording.sha256)):
            continue
        listed = {each.key: each for each in near}
        going = [each for clip in result.clips if (each := listed.get(row_key(rows[clip.old_row or 0])))]
        if going:
            outcome.recording.rate = result.clips[0].segment.recording.rate
            outcome.fingerprint = outcome.fingerprint or going[0].fingerprint
            take_out(result, [each.clip for each in going if each.clip])
        if repeats_words(outcome, near):
            outcome.hides_text = True
            captions += sum(bool(rows[clip.old_row or 0]["caption"]) for clip in result.clips)
    return captions


def _clear_traces(store: Store) -> None:
    """Remove what else may hold a removed row: the names that no row has, old shards, and stopped runs' notes."""
    if names := store.speaker_names():
        found = shards_with(store, "speaker", set(names.values()))
        present = {name for _, shard, _ in found for name in shard.table(["speaker"])["speaker"].unique().to_pylist()}
        store.save_speaker_names({label: name for label, name in names.items() if name in present})
    for path in [*store.copies(), store.grouping_path]:
        path.unlink(missing_ok=True)
    with store.lock():
        store.sweep(finished=range(sys.maxsize))
        store.update_card()
    store.removing_path.unlink()


def _update_card(store: Store) -> None:
    with store.lock():
        store.update_card()


def _some(ids: list[str]) -> str:
    return ", ".join([*map(one_line, ids[:_LISTED]), *[f"and {len(ids) - _LISTED:,} more"] * (len(ids) > _LISTED)])
