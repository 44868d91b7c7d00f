"""Gather clips into batches, run each column's model on them, and put the results in the journal."""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from auricle.audio import Audio
from auricle.audio.arrays import Floats
from auricle.audio.convert import AudioFormat, Converter
from auricle.corpus.contents import Contents
from auricle.jobs.encode.journal import Journal
from auricle.models.base import Model
from auricle.runtime.parallel.cores import sharing_cores
from auricle.runtime.parallel.memory import return_large_blocks
from auricle.runtime.settings import Settings
from auricle.sources.segment import Segment
from auricle.steps.blocks import RATE
from auricle.steps.recorded_model import RecordedModel
from auricle.steps.speech_steps import ASR, VOICE, WORDS, recognized_values, voice_values
from auricle.workers.monitor import Monitor

if TYPE_CHECKING:
    from auricle.steps.diarize import Diarizer
    from auricle.steps.transcribe import Transcriber

_SPEECH = AudioFormat(RATE, 1, "sinc")  # as `speech_blocks` gives it
_BATCH_WORK_SECONDS = 8  # what a batch should take, which is also what a kill can cost
_MIN_BATCH_SECONDS, _MAX_BATCH_SECONDS = 10.0, 120.0  # of audio


class _Batch(NamedTuple):
    """A batch that has run."""

    results: dict[bytes, bytes | memoryview]
    seconds: float  # of audio
    source_bytes: float
    work_seconds: float


class BatchEncoder:
    """Computes the columns of one shard's clips, and reports the progress."""

    def __init__(self, contents: Contents, settings: Settings, journal: Journal, monitor: Monitor) -> None:
        self.contents = contents
        self.settings = settings
        self.source_bytes = 0.0  # that the current segment stands for, and that are not counted yet
        before = contents.denoise and contents.denoise.fingerprint
        self._fingerprints = {column: repr((each.fingerprint, before)) for column, each in contents.outputs.items()}
        for column, step in (ASR, contents.transcribe), (VOICE, contents.diarize):
            self._fingerprints |= {column: repr(step)} if step else {}
        self._journal = journal
        self._monitor = monitor
        self._models: dict[int, Model] = {}
        self._waiting: dict[str, dict[bytes, Floats]] = defaultdict(dict)
        self._seconds = self._bytes = 0.0
        self._reported = 0.0  # seconds that `report` has counted ahead of their batches
        self._running: Future[_Batch] | None = None
        self._batch_seconds = 2 * _MIN_BATCH_SECONDS

    def keys(self, clip: Segment, columns: Collection[str]) -> dict[str, bytes]:
        """Each column's key in the journal, which covers all that decides its value."""
        audio = repr((clip.recording.sha256, *clip.span[1:]))
        return {column: _key(audio + self._fingerprints[column]) for column in columns if column != WORDS}

    def journaled(self, segment: Segment, compute: Callable[[], Any]) -> Any:
        """The plain values that `compute` gives for a whole segment, from the journal if an earlier run has."""
        steps = self.contents.cut, self.contents.transcribe, self.contents.diarize
        if (
            key := _key(ascii((segment.recording.sha256, *segment.span[1:], segment.own_text, steps)))
        ) not in self._journal:
            self._journal.update([(key, json.dumps(compute()).encode())])
        return json.loads(bytes(self._journal[key]))

    def not_computed(self, keys: dict[str, bytes]) -> dict[str, bytes]:
        return {column: key for column, key in keys.items() if key not in self._journal}

    def add(self, audio: Audio, keys: dict[str, bytes]) -> None:
        """Put a clip into the next batch. If a model refuses it, this raises `AudioError` and adds nothing."""
        if audio.duration > _MAX_BATCH_SECONDS:  # for short clips, keeping blocks is faster and costs little
            return_large_blocks(1 << 19)
        converter = Converter(audio)
        outputs = self.contents.outputs
        inputs = {c: self.model(outputs[c]).preprocess(converter) if c in outputs else converter(_SPEECH) for c in keys}
        for column, samples in inputs.items():
            self._waiting[column][keys[column]] = samples

    def advance(self, seconds: float, source_bytes: float) -> None:
        """Count this much as done once the batch has run, and run the batch if it is full."""
        counted = min(source_bytes, self.source_bytes)
        self.source_bytes -= counted
        self._seconds, self._bytes = self._seconds + seconds, self._bytes + counted
        if self._seconds >= self._batch_seconds:
            self.run_batch(wait=False)

    def report(self, seconds: float, source_bytes: float) -> None:
        """Count some of the current segment as done at once, during a pass over all of it."""
        counted = min(source_bytes, self.source_bytes)
        self.source_bytes -= counted
        self._reported += seconds
        self._monitor.advance(seconds, counted)

    def leave_out(self, seconds: float) -> None:
        """Count audio that is in no clip as done, with the next batch."""
        self._reported -= seconds

    def run_batch(self, wait: bool = True) -> None:
        """Without `wait`, a batch may run in another thread while the next is gathered, if that has a core to use."""
        work = partial(self._computed, self._waiting, self._seconds, self._bytes)
        is_small = self._seconds < 2 * _MAX_BATCH_SECONDS  # two very long clips at once would take much memory
        self._waiting, self._seconds, self._bytes = defaultdict(dict), 0.0, 0.0
        if earlier := self._running:
            self._running = None
            self._record(earlier.result())
        if not wait and is_small and self.settings.threads > 1 and not sharing_cores():
            self._running = ThreadPoolExecutor(1).submit(work)
        else:
            self._record(work())

    def _computed(self, waiting: dict[str, dict[bytes, Floats]], seconds: float, source_bytes: float) -> _Batch:
        began, results = time.monotonic(), dict[bytes, bytes | memoryview]()
        while waiting:
            column, clips = waiting.popitem()
            results |= dict(zip(clips, self._compute(column, list(clips.values())), strict=True))
        return _Batch(results, seconds, source_bytes, time.monotonic() - began)

    def _record(self, batch: _Batch) -> None:
        self._journal.update(batch.results.items())
        speed = batch.seconds / max(batch.work_seconds, 1e-6)
        self._batch_seconds = min(max(speed * _BATCH_WORK_SECONDS, _MIN_BATCH_SECONDS), _MAX_BATCH_SECONDS)
        self._monitor.advance(max(batch.seconds - self._reported, 0), batch.source_bytes)
        self._reported = max(self._reported - batch.seconds, 0)

    def model(self, recorded: RecordedModel) -> Model:
        if id(recorded) not in self._models:
            self._models[id(recorded)] = recorded.load(self.settings.with_precision(recorded.precision))
        return self._models[id(recorded)]

    @cached_property
    def transcriber(self) -> "Transcriber | None":
        settings = replace(self.settings, one_core_per_call=True)  # or a lone window would load the networks again
        return self.contents.transcribe.transcriber(settings) if self.contents.transcribe else None

    @cached_property
    def diarizer(self) -> "Diarizer | None":
        return self.contents.diarize.diarizer(self.settings) if self.contents.diarize else None

    def _compute(self, column: str, clips: list[Floats]) -> Iterable[bytes | memoryview]:
        """The clips' values in one column, as the journal holds them."""
        if output := self.contents.outputs.get(column):
            return map(output.type.to_bytes, map(output.spec.to_value, self.model(output).encode_clips(clips)))
        if column == ASR and self.transcriber:
            transcripts = self.transcriber.transcribe_many(clips)
            values = [recognized_values(each, each.text, bool(each.holes)) for each in transcripts]
        else:
            diarizer = self.diarizer
            assert diarizer
            values = [
                voice_values(voice, 1 if voice else len(diarizer.diarize(clip).speakers))
                for clip, voice in zip(clips, list(diarizer.embed_clips(clips)), strict=True)
            ]
        return (json.dumps(each).encode() for each in values)


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
