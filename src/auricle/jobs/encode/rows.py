"""Read a shard's rows back as clips, and write clips as a shard's rows."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from auricle.corpus.columns import CLIP_COLUMNS, Row
from auricle.corpus.contents import Contents
from auricle.corpus.outcome import Outcome
from auricle.corpus.shard_file import ShardFile, write_shard
from auricle.corpus.store import Store
from auricle.files import replacing
from auricle.formatting import printable
from auricle.jobs.encode.clips import Clip, Result
from auricle.jobs.encode.journal import Journal
from auricle.jobs.encode.labels import label_clips
from auricle.sources.segment import Segment, Skip

_LONG_TEXT = 10_000  # characters. An aligned text past this, such as a book, is the caption of its first clip alone.
_TEXT_KEY = re.compile("text|transcri|sentence|caption|word|phone|align|target|messages|supervision", re.IGNORECASE)


def stored_results(shard: ShardFile, contents: Contents, damaged: Collection[int] = ()) -> Iterator[tuple[int, Result]]:
    """A shard's results, by slot. A segment with a row among `damaged` comes back as a skip, with no clips."""
    outcomes, ranges, start = shard.outcomes(), {}, 0
    for slot, outcome in outcomes.items():
        indices = range(start, start := start + outcome.rows)
        if any(index in damaged for index in indices):
            skip = Skip(outcome.recording.path, "damaged shard", "its rows could not be read: name its source again")
            yield slot, Result(outcome.without_rows(skip))
        else:
            ranges[slot] = indices
    steps = tuple(contents.step_types)
    rows = shard.rows((index for indices in ranges.values() for index in indices), (*CLIP_COLUMNS, *steps))
    for slot, indices in ranges.items():
        result, parent = Result(outcomes[slot]), outcomes[slot].segment
        for index, row in zip(indices, islice(rows, len(indices)), strict=True):
            recording = replace(parent.recording, rate=row["sample_rate"], channels=row["channels"])
            span = row["start"], row["duration"], row["channel"]
            segment = Segment(parent.id, recording, *span, text=row["text"], text_source=row["text_source"])
            values = {column: row[column] for column in steps if row[column] is not None}
            result.clips.append(Clip(segment, row["whole"], old_row=index, values=values))
            if row["caption"] is not None or index == indices[0]:
                parent.text = row["caption"]
            if row["text_source"] == "source":
                parent.text = row["text"]
            parent.split, parent.extra, parent.channel = row["split"], row["extra"], row["channel"]
            if shard.footer.is_format_1:  # later outcomes hold these, as a row's may be an edit's or a model's
                parent.speaker, parent.language = row["speaker"], row["language"]
        yield slot, result


def commit_shard(
    store: Store,
    number: int,
    contents: Contents,
    results: Mapping[int, Result],
    old: ShardFile | None,
    before_rename: Callable[[Path], None],
    journal: Journal | None = None,
) -> None:
    """Label the clips, and replace the shard with their rows. Call with the shard's lock held. This closes `old`.

    `before_rename` gets the new file, under the corpus's lock, which is held until that file is in place.
    """
    names, columns, slots = store.speaker_names(), tuple(contents.outputs), sorted(results)
    for result in results.values():
        for clip in result.clips if journal else ():
            for column in clip.keys.keys() - contents.outputs.keys():
                clip.values = clip.values | json.loads(bytes(journal[clip.keys[column]]))  # type: ignore[index]
        label_clips(result, names)

    def columns_of(clip: Clip) -> Row:
        row = dict.fromkeys(contents.step_types) | clip.values
        row |= {} if old is None or clip.old_row is None else old.row(clip.old_row, columns)
        for column in clip.keys.keys() & columns if journal else ():
            row[column] = contents.outputs[column].type.from_bytes(journal[clip.keys[column]])  # type: ignore[index]
        return row

    outcomes = {slot: results[slot].outcome.as_stored() for slot in slots}
    with ExitStack() as locks, replacing(store.shard_path(number), scratch=store.work_folder(number)) as temporary:
        write_shard(temporary, contents, _rows(map(results.__getitem__, slots), columns_of), outcomes)
        with temporary.open("rb+") as file:  # or all workers would wait for the disk in turn, under the lock
            os.fsync(file.fileno())
        store.declare(contents)
        locks.enter_context(store.lock())
        before_rename(temporary)
        if old is not None:
            old.close()  # Windows cannot replace a file that is open


def _rows(results: Iterable[Result], columns_of: Callable[[Clip], Row]) -> Iterator[Row]:
    seen: Counter[str] = Counter()  # spans that overlap can be cut at the same sample
    for result in results:
        outcome, parent = result.outcome, result.outcome.segment
        seen.update(_name(outcome, each.start, each.whole, parent.recording.rate) for each in outcome.removed)
        caption, extra = parent.text, parent.extra
        if outcome.hides_text:
            caption, extra = None, extra if outcome.keeps_text else _without_texts(extra)
        for clip in result.clips:
            own, recording = clip.segment, clip.segment.recording
            name = _name(outcome, own.start, clip.whole, recording.rate)
            seen[name] += 1
            labels = {"speaker": own.speaker, "language": own.language, "split": parent.split, "extra": extra}
            yield {
                "id": printable(name if seen[name] == 1 else f"{name}#{seen[name]}"),
                "path": printable(parent.recording.path),
                "sha256": parent.recording.sha256,
                "start": own.start,
                "duration": own.duration,
                "whole": clip.whole,
                "sample_rate": recording.rate,
                "channels": recording.channels,
                "channel": parent.channel,
                "text": own.text,
                "text_source": own.text_source,
                "caption": None if clip.whole and outcome.keeps_text else caption,
                **{label: value and printable(value) for label, value in labels.items()},
                "missing": outcome.missing,
                **columns_of(clip),
            }
            if outcome.is_aligned and len(caption or "") > _LONG_TEXT:
                caption = None


def _name(outcome: Outcome, start: float, whole: bool, rate: int) -> str:
    is_named = whole and (outcome.segment.own_id or outcome.file_seconds is not None)
    return outcome.segment.id if is_named else f"{outcome.segment.id}@{round(start * rate)}"


def _without_texts(extra: str | None) -> str | None:
    """A source's other keys, without those that may spell its text in another way."""
    kept = {key: value for key, value in json.loads(extra or "{}").items() if not _TEXT_KEY.search(key)}
    return json.dumps(kept, ensure_ascii=False) if kept else None
