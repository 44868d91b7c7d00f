"""Synthesize one request: submit its chunks to the scheduler, decode their frames, and yield the audio in order."""

import logging
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Self

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Array, Floats
from auricle.errors import AuricleError
from auricle.models.moss_codec.sizes import CHANNELS, CODEBOOKS, RATE
from auricle.models.moss_tts.prompt import Prompt
from auricle.models.moss_tts.sampling import GREEDY, SamplingParams, SamplingState
from auricle.models.moss_tts.sizes import NO_CODE
from auricle.speech.budget import frame_budget
from auricle.speech.chunks import halve
from auricle.speech.decoder import ChunkDecoder
from auricle.speech.engine import Engine
from auricle.speech.options import DEFAULT_MAX_TOKENS, Options
from auricle.speech.scheduler import FRAME_SECONDS, Sequence, StopReason

log = logging.getLogger(__name__)

_REFERENCE_FRAMES = 150  # of the first chunk, as the voice of the others when none is given: 12 s
_MIN_BUSY_FRAMES = 4  # with many live streams: a single frame costs twice as much to decode
_ATTEMPTS = 3  # at a chunk that does not end, each with another seed


class NoSpeech(AuricleError):
    """The model stopped before a chunk's first frame."""


@dataclass(frozen=True, eq=False)
class Chunk:
    """A chunk of the text that has been spoken."""

    text: str
    stop: StopReason  # "end", or "max_tokens" if its frame budget or the cap cut it off
    codes: Array = field(repr=False)  # [frames, 16], with 1024 in the codebooks that were not active


@dataclass
class Timings:
    """Seconds spent in each stage. Stages overlap, so they may add up to more than `total`."""

    load: float = 0.0
    text: float = 0.0
    voice: float = 0.0
    prompt: float = 0.0
    generate: float = 0.0
    decode: float = 0.0
    first_audio: float = 0.0  # since the call
    total: float = 0.0


@dataclass(frozen=True, eq=False)
class Request:
    """A validated request for speech, with its text split into chunks."""

    texts: list[str]  # of the chunks
    reference: Array | None  # the voice's codes
    transcript: str | None
    options: Options
    began: float  # by `time.perf_counter`
    timings: Timings


@dataclass(eq=False)
class _PendingChunk:
    """A chunk of text whose audio has not been delivered in full."""

    text: str
    key: tuple[int, ...]  # its number, and which half if it was split: the key of its random stream
    attempt: int = 0
    sequence: Sequence | None = None
    decoder: ChunkDecoder | None = None


class _Synthesis:
    """The state of one request, which keeps up to a batch of chunks submitted ahead of the reader.

    The chunk that is being read is decoded in the reader's thread, and the later ones in background threads.
    """

    def __init__(self, request: Request, engine: Engine, live: bool) -> None:
        self.request, self.timings, self.options = request, request.timings, request.options
        self.seed = secrets.randbits(32) if self.options.seed is None else self.options.seed
        self.chunks: list[Chunk] = []
        self.closed = False
        self.speed = 1.0  # of playback
        self._engine, self._scheduler, self._prompter = engine, engine.scheduler, engine.model.prompter
        self._is_live = live
        self._pending = deque(_PendingChunk(text, (number,)) for number, text in enumerate(request.texts))
        self._reference = request.reference
        self._lock = threading.RLock()  # between the reader and whoever closes
        self._playback_end = -math.inf  # when the client will have played all the audio so far

    def close(self) -> None:
        with self._lock:
            self.closed = True
            for chunk in self._pending:
                if chunk.decoder:
                    chunk.decoder.close()
            self._scheduler.cancel([chunk.sequence for chunk in self._pending if chunk.sequence])

    def audio(self) -> Generator[Audio, None, None]:
        try:
            while seq := self._next_sequence():
                decoder = self._pending[0].decoder
                assert decoder
                if not self._is_live and self._scheduler.wait(seq)[1] == "max_tokens" and self._retry(seq):
                    continue
                for samples in chain(self._pause(), decoder.read(self._block_frames)):
                    now = time.perf_counter()
                    self.timings.total = now - self.request.began
                    self.timings.first_audio = self.timings.first_audio or self.timings.total
                    self._playback_end = max(self._playback_end, now) + len(samples) / RATE / self.speed
                    yield Audio(samples, RATE)
                self._finish(seq)
            self.timings.total = time.perf_counter() - self.request.began
        finally:
            self.close()

    def _next_sequence(self) -> Sequence | None:
        with self._lock:
            if self.closed or not self._pending:
                return None
            new, lead_in = [], None if self.request.transcript is None else self._reference
            # Without a voice, the others must wait to borrow the first chunk's.
            for chunk in islice(self._pending, 1 if self._reference is None else self._scheduler.batch_size):
                if not chunk.sequence:
                    chunk.sequence = self._new_sequence(chunk)
                    new.append(chunk.sequence)
                    chunk.decoder = ChunkDecoder(self._engine, chunk.sequence, lead_in)
                    if not (self._is_live and chunk is self._pending[0]):
                        chunk.decoder.start(self._is_live)
            seq = self._pending[0].sequence
            assert seq
            seq.awaited, seq.speed = True, self.speed
            seq.playback_start = max(self._playback_end, time.perf_counter()) if self._is_live else math.inf
            self._scheduler.submit(new)
            return seq

    def _new_sequence(self, chunk: _PendingChunk) -> Sequence:
        options = self.options
        stop = SamplingParams(options.text_temperature, options.text_top_k, options.text_top_p)
        codes = SamplingParams(options.temperature, options.top_k, options.top_p)
        params = (stop, codes) if options.do_sample else (GREEDY, GREEDY)
        key = (*chunk.key, 1 + chunk.attempt) if chunk.attempt else chunk.key  # 0 and 1 are the halves'
        random = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))
        sampling = SamplingState(*params, options.repetition_penalty, random)
        max_frames = options.max_tokens or min(frame_budget(chunk.text), DEFAULT_MAX_TOKENS)
        return Sequence(self._prompt(chunk.text), sampling, max_frames, options.active_codebooks)

    def _prompt(self, text: str) -> Prompt:
        if self._reference is None:
            return self._prompter.plain(text)
        if self.request.transcript is None:
            return self._prompter.clone(text, self._reference)
        return self._prompter.continuation(text, self._reference, self.request.transcript)

    def _retry(self, seq: Sequence) -> bool:
        """Queue the first chunk again after it was cut off, if that is allowed, and return whether it was.

        A text that may need more than the cap is split in two, once. Any other has run on, and gets another seed.
        """
        chunk = self._pending[0]
        if self.options.max_tokens:
            return False
        if seq.max_frames == DEFAULT_MAX_TOKENS and len(chunk.key) == 1 and len(halves := halve(chunk.text)) == 2:
            log.info("A chunk reached the frame cap, so it is split and spoken again: %s", self._name(chunk))
            again = [_PendingChunk(text, (*chunk.key, half)) for half, text in enumerate(halves)]
        elif self.options.do_sample and chunk.attempt + 1 < _ATTEMPTS:
            log.info("A chunk did not end, so it is spoken again with another seed: %s", self._name(chunk))
            again = [_PendingChunk(chunk.text, chunk.key, chunk.attempt + 1)]
        else:
            return False
        with self._lock:
            self._pop_chunk()
            self._pending.extendleft(reversed(again))
        return True

    def _pause(self) -> list[Floats]:
        if not self.chunks:
            return []
        seconds = 0.4 if len(self.chunks[-1].text.split()) <= 4 else 0.24
        return [np.zeros((round(seconds * RATE), CHANNELS), np.float32)]

    def _block_frames(self) -> int:
        """How many frames to decode at a time. A live stream starts with one, and takes more as its buffer grows."""
        if not self._is_live:
            return self._engine.decode_frames
        buffered = max(0.0, self._playback_end - time.perf_counter()) * self.speed / FRAME_SECONDS
        minimum = min(1 + self._scheduler.live_streams // 2, _MIN_BUSY_FRAMES)
        return max(minimum, min(int(buffered / 2), self._engine.decode_frames))

    def _finish(self, seq: Sequence) -> None:
        chunk = self._pending[0]
        if self.closed or not seq.stop:
            return
        if not seq.frames:
            raise NoSpeech(
                f"the model stopped at once, with no speech for {self._name(chunk)}. Try another seed, or other words."
            )
        if seq.stop == "max_tokens":
            log.warning("%s %s", self._name(chunk).capitalize(), self._why_cut_off(chunk, seq.max_frames))
        codes = np.stack(seq.frames)
        unused = ((0, 0), (0, CODEBOOKS - seq.codebooks))
        self.chunks.append(Chunk(chunk.text, seq.stop, np.pad(codes, unused, constant_values=NO_CODE)))
        if self._reference is None:
            self._reference = codes[:_REFERENCE_FRAMES]
        self._pop_chunk()

    def _why_cut_off(self, chunk: _PendingChunk, frames: int) -> str:
        length = f"{frames} frames ({frames * FRAME_SECONDS:.1f} s)"
        if frames < frame_budget(chunk.text):
            advice = "Raise max_tokens, or lower text_chunk_size."
            return f"reached the cap of {length}, so its end may be missing. {advice}"
        advice = "Try another seed, or other words." if self.options.do_sample else "Try sampling, or other words."
        return f"was stopped after {length}, more than its text needs, so it may hold invented speech. {advice}"

    def _pop_chunk(self) -> None:
        with self._lock:
            chunk = self._pending.popleft()
            if (seq := chunk.sequence) and chunk.decoder:
                chunk.decoder.close()
                self.timings.decode += chunk.decoder.seconds
                self.timings.prompt += seq.prompt_seconds
                self.timings.generate += seq.frame_seconds

    def _name(self, chunk: _PendingChunk) -> str:
        """Name a chunk by its number, because a server must not log its users' text."""
        return f"chunk {chunk.key[0] + 1} of {len(self.request.texts)}"


class Stream:
    """An iterator of `Audio`, for one reader. Closing it, from any thread, or dropping it stops the work.

    `chunks` lists those that have been given in full, and `timings` grows with them.
    """

    def __init__(self, request: Request, engine: Engine, live: bool) -> None:
        self._synthesis = synthesis = _Synthesis(request, engine, live)
        self._audio = synthesis.audio()
        self.texts, self.timings = request.texts, request.timings
        self.seed, self.chunks = synthesis.seed, synthesis.chunks
        self.duration = 0.0  # seconds of audio so far

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Audio:
        if self._synthesis.closed:
            self._audio.close()
        audio = next(self._audio)
        self.duration += audio.duration
        return audio

    def set_playback_speed(self, speed: float) -> None:
        """Tell the scheduler, before the first read, how fast the client drains its buffer."""
        self._synthesis.speed = speed

    def close(self) -> None:
        self._synthesis.close()
        with suppress(ValueError):  # another thread is reading, and will find it closed
            self._audio.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
