"""Transcribe the segments of a few files: short ones in batches, and long ones as they stream."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from auricle.audio.arrays import Floats
from auricle.audio.containers import outer_file
from auricle.audio.stream import mono_at
from auricle.errors import AudioError
from auricle.jobs.per_file.folder import Item
from auricle.jobs.per_file.totals import Totals
from auricle.jobs.transcribe.folder import TranscriptFolder
from auricle.jobs.transcribe.subtitles import render
from auricle.ownership import require_folder
from auricle.runtime.settings import Settings
from auricle.sources.segment import Skip
from auricle.sources.source_file import SourceFile, SpanReader
from auricle.steps.blocks import RATE
from auricle.steps.speech_steps import DiarizeStep, TranscribeStep
from auricle.steps.transcribe import Transcript
from auricle.workers.monitor import Monitor

_SHORT_SECONDS = 30  # a longer segment streams
_BATCH_SECONDS = 120

Deliver = Callable[[Item, str, Transcript], None]  # with the SHA-256 of the item's file


@dataclass(frozen=True)
class TranscribeTask:
    """Some files to transcribe into a folder, as a worker gets them."""

    files: list[list[Item]]  # each file's segments, in the order of their starts
    out: TranscriptFolder
    step: TranscribeStep
    diarize: DiarizeStep | None

    def __call__(self, settings: Settings, monitor: Monitor) -> Totals:
        settings = replace(settings, one_core_per_call=True)  # or a lone window would load the networks again

        def write(item: Item, sha256: str, transcript: Transcript) -> None:
            with require_folder(self.out.root):
                self.out.write(item, sha256, render(transcript, self.out.extension))

        return Transcription(self.step, self.diarize, settings, monitor, write, self.out.check_replaceable).run(
            self.files
        )

    @property
    def scratch(self) -> Path:
        return self.out.private

    def sources(self) -> set[str]:
        return {outer_file(items[0].segment.recording.path) for items in self.files}


class Transcription:
    """One pass over some files, which delivers each segment's transcript in order. `check` may refuse an item first."""

    def __init__(
        self,
        step: TranscribeStep,
        diarize: DiarizeStep | None,
        settings: Settings,
        monitor: Monitor,
        deliver: Deliver,
        check: Callable[[Item], None] = lambda item: None,
    ) -> None:
        self._transcriber = step.transcriber(settings)
        self._diarizer = diarize.diarizer(settings) if diarize else None
        self._monitor = monitor
        self._deliver = deliver
        self._check = check
        self._totals = Totals()
        self._batch: list[tuple[Item, str, Floats, float]] = []  # the last is its share of the file, in bytes

    def run(self, files: Iterable[list[Item]]) -> Totals:
        for items in files:
            with SourceFile(items[0].segment.recording.path, self._monitor, overlaps=len(items) > 1) as file:
                for item in items:
                    try:
                        self._take(item, file)
                    except AudioError as error:
                        self._totals.skips.append(Skip(item.segment.where, error.reason, error.detail))
                    if sum(len(samples) for _, _, samples, _ in self._batch) >= _BATCH_SECONDS * RATE:
                        self._run_batch()
        self._run_batch()
        return self._totals

    def _take(self, item: Item, file: SourceFile) -> None:
        self._check(item)
        open_span = partial(SpanReader, file, item.segment.start, item.segment.duration, item.segment.channel)
        span = open_span()
        first = span.read(_SHORT_SECONDS * span.rate)
        if span.ended:
            samples = np.concatenate(list(mono_at([first], span.rate, RATE)))
            self._batch.append((item, file.sha256, samples, file.bytes_in(len(samples) / RATE)))
            file.check_untouched()
            return
        self._run_batch()
        done = 0.0

        def progress(seconds: float) -> None:
            nonlocal done
            self._monitor.advance(seconds - done, file.bytes_in(seconds - done))
            done = seconds

        transcript = self._transcriber.transcribe(mono_at(chain([first], span.blocks(10)), span.rate, RATE), progress)
        transcript = self._with_speakers(transcript, lambda: mono_at(open_span().blocks(10), span.rate, RATE))
        file.check_untouched()
        self._finish(item, file.sha256, transcript)

    def _run_batch(self) -> None:
        batch, self._batch = self._batch, []
        transcripts = list(self._transcriber.transcribe_many(samples for _, _, samples, _ in batch)) if batch else []
        for (item, sha256, samples, size), transcript in zip(batch, transcripts, strict=True):
            self._finish(item, sha256, self._with_speakers(transcript, [samples].__iter__))
            self._monitor.advance(transcript.duration, size)

    def _with_speakers(self, transcript: Transcript, read: Callable[[], Iterator[Floats]]) -> Transcript:
        if not (self._diarizer and transcript.segments):
            return transcript
        from auricle.steps.speaker_turns import with_speakers

        return with_speakers(transcript, self._diarizer.diarize(read()))

    def _finish(self, item: Item, sha256: str, transcript: Transcript) -> None:
        self._deliver(item, sha256, transcript)
        doubtful = sum(segment.doubtful for segment in transcript.segments)
        self._totals.counts += Counter(
            done=1, doubtful=doubtful, holes=len(transcript.holes), empty=not transcript.segments
        )
        self._totals.seconds += transcript.duration
