"""The unit of work: bring one shard up to date with its recordings. It is safe to repeat, and to kill."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, islice

from filelock import Timeout

from auricle.corpus.clips import Cut, SourceFile
from auricle.corpus.contents import CLIP_COLUMNS, Contents
from auricle.corpus.cutting import Cutting
from auricle.corpus.encoder import BatchEncoder
from auricle.corpus.journal import Journal
from auricle.corpus.parquet import Row, ShardFile, write_shard
from auricle.corpus.recording import ROWS_KEPT, Entry, Recording, Skip, printable, source_checksum
from auricle.corpus.store import Store
from auricle.corpus.watch import Watch
from auricle.errors import AudioError
from auricle.files import replacing
from auricle.models.base import Layout
from auricle.runtime.settings import Settings


@dataclass(frozen=True)
class ShardTask:
    store: Store
    number: int
    contents: Contents
    recordings: dict[int, Recording]  # by place; those that this run did not name only gain missing columns
    wait: bool = False  # for another run that is working on this shard

    def __call__(self, settings: Settings, watch: Watch) -> bool:
        """False if another run holds the shard."""
        try:
            with self.store.lock(self.number).acquire(blocking=self.wait):
                _update(self, settings, watch)
        except Timeout:
            return False
        return True


@dataclass
class _Clip:
    """A row in the making. Its arrays are in the journal, or else in the shard as it was."""

    cut: Cut
    keys: dict[str, bytes] = field(default_factory=dict)
    old_row: int | None = None


@dataclass
class _Result:
    entry: Entry
    clips: list[_Clip] = field(default_factory=list)
    text: str | None = None
    speaker: str | None = None
    extra: str | None = None


class _NoSpeech(AudioError):
    def __init__(self, seconds: float) -> None:
        super().__init__("no speech", "--segment found none in it")
        self.seconds = seconds


def _update(task: ShardTask, settings: Settings, watch: Watch) -> None:
    path = task.store.shard_path(task.number)
    contents = task.store.contents().extended(task.contents)  # another run may have added a column meanwhile
    old = ShardFile(path) if path.exists() else None
    results = dict(_stored_results(old)) if old is not None else {}
    entries_before = {place: result.entry for place, result in results.items()}
    work = task.store.work_folder(task.number)
    work.mkdir(parents=True, exist_ok=True)
    for left in work.glob(".*.partial"):
        left.unlink()
    with Journal(work / "journal") as journal:
        encoder = BatchEncoder(contents, settings, journal, watch)
        places = sorted(results.keys() | task.recordings.keys())
        for file, group in groupby(places, lambda place: (task.recordings.get(place) or results[place].entry).path):
            spans = list(group)
            with SourceFile(file, watch, overlaps=len(spans) > 1) as source:
                reading = _Reading(source, contents, encoder, source.stamp.size / len(spans) if source.stamp else 0)
                for place in spans:
                    results[place] = reading.update(task.recordings.get(place), results.get(place))
        encoder.finish()
        entries = {place: results[place].entry for place in places}
        if old is None or entries != entries_before or not set(old.columns).issuperset(contents.outputs):
            layouts = {column: output.layout for column, output in contents.outputs.items()}
            rows = (row for place in places for row in _rows(results[place], layouts, journal, old))
            with replacing(path, scratch=work) as temporary:
                write_shard(temporary, layouts, _with_distinct_ids(rows), entries)
                task.store.declare(contents)
    shutil.rmtree(work)


class _Reading:
    """Brings the recordings of one file up to date."""

    def __init__(self, source: SourceFile, contents: Contents, encoder: BatchEncoder, bytes_each: float) -> None:
        self._source = source
        self._contents = contents
        self._encoder = encoder
        self._bytes_each = self._bytes_left = bytes_each

    def update(self, recording: Recording | None, before: _Result | None) -> _Result:
        """Whatever goes wrong, rows that exist stay."""
        self._bytes_left = self._bytes_each
        result = before
        try:
            if recording is None:
                assert before
                if not before.clips or self._source.stamp is None or before.entry.has(self._contents.outputs):
                    return before
                if not self._is_same_audio(before.entry):
                    raise AudioError("changed", "it cannot get the new column until its source is named again")
                return self._complete(replace(before, entry=before.entry.recovered()))
            if recording.fault:
                raise AudioError(*recording.fault)
            if before and before.clips and before.entry.is_cut_for(recording, self._contents.min_seconds):
                if self._source.stamp is None and recording.path == before.entry.path:
                    return _labelled(before, recording, before)
                if self._is_same_audio(before.entry):
                    entry = before.entry.recovered()._replace(stamp=self._source.stamp)
                    result = _labelled(replace(before, entry=entry), recording, before)
                    return self._complete(result)
            return _labelled(self._encode(recording), recording, before)
        except AudioError as error:
            return _failed(result, recording, error)
        finally:
            self._encoder.advance(self._bytes_left)

    def _is_same_audio(self, entry: Entry) -> bool:
        stamp = self._source.stamp
        return stamp is not None and (stamp == entry.stamp or self._source.sha256 == entry.sha256)

    def _encode(self, recording: Recording) -> _Result:
        columns, shortest = tuple(self._contents.outputs), self._contents.min_seconds
        clips: list[_Clip] = []
        skip, refusal = None, None
        cutting = Cutting(self._source, recording, self._contents, self._encoder.settings.threads)
        for cut, audio in cutting:
            try:
                if audio.duration < shortest:
                    raise AudioError("too short", f"{audio.duration:.3g} s is under --min-seconds {shortest:g}")
                clips.append(_Clip(cut, self._encoder.add(self._source.sha256, cut, audio, columns)))
            except AudioError as error:
                if cut.whole:
                    raise
                refusal = refusal or error
                skip = skip or Skip(recording.where, "short clip", f"at {cut.start / cut.rate:g} s: {error.detail}")
            del audio  # the models have their own, smaller copies
            self._advance(cut)
        self._source.check_untouched()
        if not clips:
            raise refusal or _NoSpeech(cutting.seconds)
        seconds = sum(clip.cut.frames / clip.cut.rate for clip in clips)
        entry = Entry.planned(recording)._replace(
            stamp=self._source.stamp,
            sha256=self._source.sha256,
            rows=len(clips),
            seconds=seconds,
            silent_seconds=max(cutting.seconds - seconds, 0) if self._contents.segment else 0.0,
            file_seconds=cutting.seconds if cutting.is_all_of_file else None,
            columns=columns,
            skip=skip,
            dropped_under=shortest if skip else 0.0,
            settled=True,
        )
        return _Result(entry, clips)

    def _complete(self, result: _Result) -> _Result:
        """Add the columns that the rows lack, on the cuts that they have."""
        entry = result.entry
        missing = tuple(column for column in self._contents.outputs if column not in entry.columns)
        if not missing:
            return result
        clips = []
        for clip in result.clips:
            keys = self._encoder.add(entry.sha256, clip.cut, self._source.clip(clip.cut), missing)
            clips.append(replace(clip, keys=keys))
            self._advance(clip.cut)
        self._source.check_untouched()
        return replace(result, entry=entry._replace(columns=entry.columns + missing), clips=clips)

    def _advance(self, cut: Cut) -> None:
        share = 0.0 if cut.whole else min(self._bytes_left, self._source.bytes_in(cut))
        self._bytes_left -= share
        self._encoder.advance(share)


def _labelled(result: _Result, recording: Recording, before: _Result | None) -> _Result:
    """Give `result` the recording's labels. Only the source that gave a label can take it away again."""
    source = source_checksum(recording.source)
    labels, givers = [recording.text, recording.speaker, recording.extra], [source] * 3
    for index, held in enumerate([before.text, before.speaker, before.extra] if before else []):
        if before and labels[index] is None and held is not None and before.entry.givers[index] != source:
            labels[index], givers[index] = held, before.entry.givers[index]
    entry = result.entry._replace(
        id=recording.id,
        own_id=recording.own_id,
        path=recording.path,
        real_path=recording.real_path,
        source=source,
        givers=tuple(givers),
        labels=recording.labels,
    )
    return _Result(entry, result.clips, *labels)


def _failed(before: _Result | None, recording: Recording | None, error: AudioError) -> _Result:
    if before and before.clips:
        where = recording.where if recording else before.entry.path
        skip = Skip(where, error.reason, error.detail + ROWS_KEPT)
        return replace(before, entry=before.entry._replace(skip=skip, settled=False))
    assert recording
    skip = Skip(recording.where, error.reason, error.detail)
    silent = error.seconds if isinstance(error, _NoSpeech) else 0.0
    return _Result(Entry.planned(recording)._replace(skip=skip, silent_seconds=silent))


def _stored_results(shard: ShardFile) -> Iterator[tuple[int, _Result]]:
    rows = enumerate(shard.table(CLIP_COLUMNS).to_pylist())
    for place, entry in shard.entries().items():
        result = _Result(entry)
        for index, row in islice(rows, entry.rows):
            rate = row["sample_rate"]
            start, frames = round(row["start"] * rate), round(row["duration"] * rate)
            cut = Cut(start, frames, rate, row["channels"], row["whole"], entry.file_seconds is not None)
            result.clips.append(_Clip(cut, old_row=index))
            result.text = row["text"] if cut.whole else row["caption"]
            result.speaker, result.extra = row["speaker"], row["extra"]
        yield place, result


def _with_distinct_ids(rows: Iterator[Row]) -> Iterator[Row]:
    """Spans that overlap can be cut at the same sample."""
    seen: Counter[str] = Counter()
    for row in rows:
        seen[row["id"]] += 1
        yield row if seen[row["id"]] == 1 else row | {"id": f"{row['id']}#{seen[row['id']]}"}


def _rows(result: _Result, layouts: dict[str, Layout], journal: Journal, old: ShardFile | None) -> Iterator[Row]:
    entry = result.entry
    for clip in result.clips:
        cut = clip.cut
        plain = cut.whole and (entry.own_id or cut.all_of_file)
        kept = old.row(clip.old_row, tuple(layouts)) if old is not None and clip.old_row is not None else {}
        yield {
            "id": printable(entry.id if plain else f"{entry.id}@{cut.start}"),
            "path": printable(entry.path),
            "sha256": entry.sha256,
            "start": cut.start / cut.rate,
            "duration": cut.frames / cut.rate,
            "whole": cut.whole,
            "sample_rate": cut.rate,
            "channels": cut.channels,
            "text": result.text if cut.whole else None,
            "caption": None if cut.whole else result.text,
            "speaker": result.speaker and printable(result.speaker),
            "extra": result.extra and printable(result.extra),
            **kept,
            **{column: layouts[column].present(journal[key]) for column, key in clip.keys.items()},
        }
