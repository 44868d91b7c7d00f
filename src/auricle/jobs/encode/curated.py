"""Keep a user's removals and edits in force when a recording is named again, copied or changed."""

from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from auricle.corpus.outcome import Outcome, Removed
from auricle.corpus.removals import Removal, Removals
from auricle.corpus.store import Store
from auricle.errors import AudioError
from auricle.jobs.encode.clips import Clip, Result
from auricle.sources.fingerprint import Fingerprint, is_same_sound
from auricle.sources.segment import OVERRUN_SLACK, Segment
from auricle.sources.source_file import SourceFile

CHANGED = "changed after edits"
_DROP = "--stale-edits drop to encode it without them"


def take_out(result: Result, removed: Collection[Removed]) -> None:
    """Take these clips out of a result, with their edits."""
    outcome, spans = result.outcome, {(each.start, each.duration) for each in removed}
    result.clips = [clip for clip in result.clips if clip.span not in spans]
    outcome.rows, outcome.seconds = len(result.clips), sum(clip.span[1] for clip in result.clips)
    outcome.edits = tuple(edit for edit in outcome.edits if (edit.start, edit.duration) not in spans)
    outcome.removed = (*outcome.removed, *removed)


def repeats_words(outcome: Outcome, removals: Iterable[Removal]) -> bool:
    """Whether the segment's text is likely to have the words of one of these, which may be of another channel."""
    start, seconds = outcome.segment.start, outcome.segment.duration or outcome.file_seconds or 1e9
    return any(each.clip and each.clip.in_text and each.overlaps(start, seconds) for each in removals)


class Overtaken(Exception):
    """Rows were removed or speakers were named while a shard was being made, so it must be made again."""


class DecisionGuard:
    """Keeps a shard from being committed with removals or names that are out of date.

    `remove` and `speakers` save their decision under the corpus's lock, and then look at the shards. So each shard is
    either there for them to see, or fails this check.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held = self._decisions()

    def check(self, new_shard: Path) -> None:
        if self._decisions() != self._held:
            raise Overtaken

    def _decisions(self) -> tuple[int, dict[str, str]]:
        return len(Removals.of(self._store).row_keys), self._store.speaker_names()


class Curation:
    """What the user has decided for a corpus. `stale_edits` is the run's `--stale-edits`."""

    def __init__(self, removals: Removals, stale_edits: str | None) -> None:
        self._removals = removals
        self._stale_edits = stale_edits

    def without_removed(self, result: Result, before: Result | None) -> Result:
        """Leave the removed audio out of clips that are new to their slot. A row that the user let stay, stays."""
        outcome = result.outcome
        if removals := self._removals.of_segment(outcome):
            held = before.outcome if before else outcome
            is_same = held.recording.sha256 == outcome.recording.sha256
            is_same = is_same or is_same_sound(held.fingerprint, outcome.fingerprint)
            spared = {clip.span for clip in before.clips} if before and is_same else set()
            removed = []
            for clip in (clip for clip in result.clips if clip.span not in spared):
                hits = [each.clip for each in removals if each.clip and each.overlaps(*clip.span, clip.segment.channel)]
                removed += [
                    replace(hit, start=clip.span[0], duration=clip.span[1], whole=clip.whole) for hit in hits[:1]
                ]
            take_out(result, removed)
            outcome.hides_text = outcome.hides_text or repeats_words(outcome, removals)
        return result

    def carried_over(self, segment: Segment, before: Result | None, file: SourceFile) -> Result | None:
        """`before`, made to stand for the file as it is now, if that has changed since it was edited or removed from.

        If the samples are others, this raises `AudioError` unless the user has said what to do.
        """
        held = before.outcome if before and before.outcome.is_curated else None
        if file.stat is None or not (held or self._removals.all):
            return before
        if before and (file.path, file.stat) == (before.outcome.recording.path, before.outcome.recording.stat):
            return before
        path = segment.recording.real_path
        held = held if held and held.recording.sha256 != file.sha256 else None
        removals = self._removals.of_earlier_file(path, file.sha256)
        if held:
            known = {(each.clip, each.span) for each in [*removals, *self._removals.of_file(file.sha256)]}
            own = (Removal.of(held, clip) for clip in held.removed)
            removals += [each for each in own if (each.clip, each.span) not in known]
        was = {each.span: each.fingerprint for each in removals}
        was |= {held.segment.span[1:]: held.fingerprint} if held else {}
        if not was:
            return before
        now = {span: file.fingerprint(*span) for span in sorted(was, key=lambda span: span[0])}
        changed = {span for span in was if not is_same_sound(was[span], now[span])}
        if changed and self._stale_edits is None:
            keep = "--stale-edits keep if their times still hold"
            raise AudioError(CHANGED, f"its sound has changed since it was edited or removed: give {keep}, or {_DROP}")
        if changed and self._stale_edits == "drop":
            removals = [each for each in removals if each.span not in changed]
            self._removals.extend([Removal(path, file.sha256)] if self._removals.all else [])
        if before and held and (span := held.segment.span[1:]) in changed and self._stale_edits == "drop":
            before = Result(replace(held, edits=(), removed=(), hides_text=False), before.clips)
        elif before and held:
            before = _for_file(before, file, now[span], is_same=span not in changed)
        new = (replace(each, path=path, sha256=file.sha256, fingerprint=now[each.span]) for each in removals)
        self._removals.extend(new)
        return before


def _for_file(result: Result, file: SourceFile, fingerprint: Fingerprint, is_same: bool) -> Result:
    """A result on the cuts that it has, as if made from `file`. Unless the samples are the same, it has no columns."""
    held, rate = result.outcome, file.reader.rate
    recording = replace(held.recording, stat=file.stat, sha256=file.sha256, rate=rate, channels=file.reader.channels)
    outcome = replace(held, segment=replace(held.segment, recording=recording), fingerprint=fingerprint)
    outcome.is_irregular = file.reader.is_irregular()
    if is_same or not result.clips:
        return Result(outcome, result.clips)
    old_seconds = held.fingerprint[0] if held.fingerprint else held.file_seconds or held.segment.duration or 0
    if not fingerprint or abs(fingerprint[0] - old_seconds) > OVERRUN_SLACK:
        raise AudioError(CHANGED, f"its length has changed too, so the times of its edits do not hold: give {_DROP}")
    end, clips = round(held.segment.start * rate) + round(fingerprint[0] * rate), {}
    for clip in result.clips:
        first, stop = round(clip.span[0] * rate), end if clip.whole else min(round(sum(clip.span) * rate), end)
        own = Segment(held.segment.id, recording, first / rate, max(stop - first, 1) / rate, clip.segment.channel)
        clips[clip.span] = Clip(own, clip.whole)
    moved = ((edit, clips.get((edit.start, edit.duration))) for edit in held.edits)
    outcome.edits = tuple(replace(edit, start=clip.span[0], duration=clip.span[1]) for edit, clip in moved if clip)
    outcome.columns, outcome.placed_text, outcome.seconds = (), 0, sum(clip.span[1] for clip in clips.values())
    outcome.file_seconds = held.file_seconds and fingerprint[0]
    return Result(outcome, list(clips.values()))
