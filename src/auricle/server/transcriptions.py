"""Run transcriptions so that long ones hold up neither short ones nor speech.

A short upload is decoded whole and takes every core. A long one streams from its decoder, with one window on each core,
in threads that the operating system runs when nothing more urgent wants to.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from auricle.audio.arrays import Floats
from auricle.errors import AudioError
from auricle.models.check import voice_like
from auricle.runtime.parallel.memory import trim_heap
from auricle.server import decoding, limits
from auricle.server.decoding import Decoders
from auricle.server.errors import ApiError, errors_for_param
from auricle.steps.blocks import RATE
from auricle.steps.diarize import Diarization, Diarizer
from auricle.steps.speaker_turns import with_speakers
from auricle.steps.transcribe import Transcriber, Transcript

Item = TypeVar("Item")

_THREADS = 4  # for each of decoding, short uploads and long ones
_NICENESS = 10  # which leaves a long upload a tenth of a core that others want too
_REFERENCES = "known_speaker_references"


@dataclass(frozen=True)
class Job:
    """One upload, and what is wanted of it."""

    upload: bytes = field(repr=False)
    language: str | None = None
    diarize: bool = False
    known_speakers: dict[str, bytes] = field(default_factory=dict, repr=False)  # a sample of each, by name
    on_text: Callable[[str], None] | None = None  # called from another thread, with each piece that is final
    abandoned: threading.Event = field(default_factory=threading.Event)

    def while_wanted(self, items: Iterable[Item]) -> Iterator[Item]:
        """`items`, until the client leaves."""
        for item in items:
            if self.abandoned.is_set():
                raise CancelledError
            yield item


class TranscriptionModels(NamedTuple):
    """A recogniser and a diarizer. Each loads when it is first needed."""

    transcriber: Transcriber
    diarizer: Diarizer


class Transcriptions:
    """The models for short uploads and for long ones, and the threads that run them."""

    def __init__(self, models: TranscriptionModels, background_models: TranscriptionModels) -> None:
        self._models, self._background_models = models, background_models
        self._decoders = Decoders(_THREADS)
        self._background_decoders = Decoders(1)  # apart, since a process inherits its thread's priority
        self._decoding = ThreadPoolExecutor(_THREADS, "auricle-decode")
        self._short = ThreadPoolExecutor(_THREADS, "auricle-short")
        self._long = ThreadPoolExecutor(_THREADS, "auricle-long", _lower_priority)
        self._long_slots = threading.Semaphore(limits.MAX_LONG_UPLOADS)

    def load_recognizer(self) -> None:
        """Do now what would delay the first short request."""
        self._models.transcriber.load()
        self._decoders.prepare()

    def load_diarizer(self) -> None:
        self._models.diarizer.diarize(voice_like(4, RATE).samples[:, 0])

    async def run(self, job: Job) -> Transcript:
        """The transcript. Cancelling the call stops the work at its next block of audio."""
        try:
            if short := await asyncio.wrap_future(self._decoding.submit(self._decode_if_short, job.upload, "file")):
                work = self._short.submit(self._transcribe, job, self._models, lambda: short)
                return await asyncio.wrap_future(work)
            if not self._long_slots.acquire(blocking=False):
                message = f"the server is at its limit of {limits.MAX_LONG_UPLOADS} long recordings: try again later"
                raise ApiError(429, message, "rate_limit_exceeded")
            work = self._long.submit(self._transcribe_long, job)
            work.add_done_callback(lambda _: self._long_slots.release())
            return await asyncio.wrap_future(work)
        finally:
            job.abandoned.set()

    def _decode_if_short(self, upload: bytes, param: str) -> list[Floats]:
        with errors_for_param(param):
            return list(self._decoders.run(decoding.speech_if_short, upload, limits.SHORT_SECONDS))

    def _transcribe_long(self, job: Job) -> Transcript:
        decode, most = self._background_decoders.run, limits.MAX_UPLOAD_SECONDS
        with errors_for_param("file"), closing(decode(decoding.seconds_read, job.upload)) as counts:
            if any(seconds > most for seconds in job.while_wanted(counts)):
                raise AudioError("too long", f"it may last {most / 60:g} minutes at most: send it in parts")
        with ExitStack() as after:
            after.callback(trim_heap)

            def read() -> Iterator[Floats]:
                return after.enter_context(closing(decode(decoding.speech_blocks, job.upload)))

            return self._transcribe(job, self._background_models, read)

    def _transcribe(self, job: Job, models: TranscriptionModels, read: Callable[[], Iterable[Floats]]) -> Transcript:
        with errors_for_param("language"):
            transcriber = models.transcriber.for_language(job.language)
        known = {name: self._embedding_of(sample, models.diarizer) for name, sample in job.known_speakers.items()}
        with errors_for_param("file"):
            transcript = transcriber.transcribe(job.while_wanted(read()), on_text=job.on_text)
            if not (job.diarize and transcript.segments):
                return transcript
            diarization = models.diarizer.diarize(job.while_wanted(read()))
        names = _known_names(diarization, known, models.diarizer.thresholds.match)
        segments = with_speakers(transcript, diarization).segments
        named = (replace(each, speaker=names.get(each.speaker, each.speaker)) for each in segments)
        return replace(transcript, segments=tuple(named))

    def _embedding_of(self, sample: bytes, diarizer: Diarizer) -> Floats:
        """The embedding of a known speaker."""
        with errors_for_param(_REFERENCES):
            if not (samples := self._decoding.submit(self._decode_if_short, sample, _REFERENCES).result()):
                raise AudioError("too long", f"a speaker's sample may last {limits.SHORT_SECONDS} s at most")
            return diarizer.main_voice(samples).embedding


def _known_names(diarization: Diarization, known: dict[str, Floats], threshold: float) -> dict[str | None, str]:
    """For each speaker who has a known voice, the name of the nearest."""
    names: dict[str | None, str] = {}
    for label, speaker in diarization.speakers.items():
        similarity, name = max(((speaker.embedding @ voice, name) for name, voice in known.items()), default=(-1, ""))
        if similarity >= threshold:
            names[label] = name
    return names


def _lower_priority() -> None:
    """Lower the priority of this thread, and so of the threads and processes that it starts, OpenVINO's among them."""
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        with suppress(OSError):
            os.nice(_NICENESS)
