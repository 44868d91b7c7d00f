"""Decide for each recording of one file whether to keep, relabel, complete or encode it."""

from contextlib import closing, nullcontext
from dataclasses import replace

from auricle.corpus.recording import ROWS_KEPT, Entry, Recording, Skip, source_checksum
from auricle.corpus.shard.clips import Cut, SourceFile
from auricle.corpus.shard.cutting import Cutting
from auricle.corpus.shard.encoder import BatchEncoder
from auricle.corpus.shard.read_ahead import one_ahead
from auricle.corpus.shard.results import Clip, Result
from auricle.errors import AudioError


class _NoSpeech(AudioError):
    def __init__(self, seconds: float) -> None:
        super().__init__("no speech", "--segment found none in it")
        self.seconds = seconds


class Reading:
    """Brings each of a file's `spans` recordings up to date. With `two_cores`, the next clip is decoded meanwhile."""

    def __init__(self, source: SourceFile, encoder: BatchEncoder, spans: int, two_cores: bool) -> None:
        self._source = source
        self._contents = encoder.contents
        self._encoder = encoder
        self._two_cores = two_cores
        self._bytes_each = self._bytes_left = source.stamp.size / spans if source.stamp else 0.0

    def update(self, recording: Recording | None, before: Result | None) -> Result:
        """Whatever goes wrong, rows that exist stay."""
        self._bytes_left = self._bytes_each
        result = before
        try:
            if recording is None:
                assert before
                if self._source.stamp is None:
                    return before
                if not self._is_same_audio(before.entry):
                    raise AudioError("changed", "it cannot get the new column until its source is named again")
                return self._complete(replace(before, entry=before.entry.recovered()))
            if fault := recording.read_caption().fault:
                raise AudioError(*fault)
            if before and before.clips and before.entry.is_cut_for(recording, self._contents.min_seconds):
                if self._source.stamp is None and recording.path == before.entry.path:
                    return _labelled(before, recording, before)
                if self._is_same_audio(before.entry):
                    entry = before.entry.recovered()._replace(stamp=self._source.stamp)
                    result = _labelled(replace(before, entry=entry), recording, before)
                    return self._complete(result)
            if before and before.clips and self._is_another_file(before.entry, recording):
                raise AudioError("id taken", f"a run beside this one has given it to {before.entry.path}")
            return _labelled(self._encode(recording), recording, before)
        except AudioError as error:
            return _failed(result, recording, error)
        finally:
            self._encoder.advance(self._bytes_left)

    def _is_same_audio(self, entry: Entry) -> bool:
        stamp = self._source.stamp
        return stamp is not None and (stamp == entry.stamp or self._source.sha256 == entry.sha256)

    def _is_another_file(self, entry: Entry, recording: Recording) -> bool:
        elsewhere = entry.path != recording.path and entry.real_path != recording.real_path
        return elsewhere and self._source.sha256 != entry.sha256

    def _encode(self, recording: Recording) -> Result:
        columns, shortest = tuple(self._contents.outputs), self._contents.min_seconds
        clips: list[Clip] = []
        skip, refusal = None, None
        cutting = Cutting(self._source, recording, self._contents, self._encoder.settings.threads)
        with closing(one_ahead(cutting)) if self._two_cores else nullcontext(cutting) as pieces:
            for cut, audio in pieces:
                try:
                    if audio.duration < shortest:
                        raise AudioError("too short", f"{audio.duration:.3g} s is under --min-seconds {shortest:g}")
                    clips.append(Clip(cut, self._encoder.add(self._source.sha256, cut, audio, columns)))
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
        return Result(entry, clips)

    def _complete(self, result: Result) -> Result:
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


def _labelled(result: Result, recording: Recording, before: Result | None) -> Result:
    """Give `result` the recording's labels. Only the source that gave a label can take it away again."""
    source = source_checksum(recording.source)
    naming = recording.givers or (source,) * 3
    labels, givers = [recording.text, recording.speaker, recording.extra], list(naming[:3])
    for index, held in enumerate([before.text, before.speaker, before.extra] if before else []):
        if before and labels[index] is None and held is not None and before.entry.givers[index] not in naming:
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
    return Result(entry, result.clips, *labels)


def _failed(before: Result | None, recording: Recording | None, error: AudioError) -> Result:
    if before and before.clips:
        where = recording.where if recording else before.entry.path
        skip = Skip(where, error.reason, error.detail + ROWS_KEPT)
        return replace(before, entry=before.entry._replace(skip=skip, settled=False))
    assert recording
    skip = Skip(recording.where, error.reason, error.detail)
    silent = error.seconds if isinstance(error, _NoSpeech) else 0.0
    return Result(Entry.planned(recording)._replace(skip=skip, silent_seconds=silent))
