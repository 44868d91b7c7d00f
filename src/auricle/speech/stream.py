"""One text's way through the scheduler and the codec."""

import logging
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Array, Floats
from auricle.errors import AuricleError
from auricle.models.moss_codec import MossCodec
from auricle.models.moss_codec.sizes import CHANNELS, CODEBOOKS, FRAME, RATE
from auricle.models.moss_tts.prompt import Prompt, Prompter
from auricle.models.moss_tts.sampling import GREEDY, Chooser, Rule
from auricle.models.moss_tts.sizes import NO_CODE
from auricle.speech.chunks import halve
from auricle.speech.options import USUAL_MAX_TOKENS, Options
from auricle.speech.scheduler import BATCH, FRAME_SECONDS, Scheduler, Stop, Take

log = logging.getLogger(__name__)

_BORROWED_FRAMES = 150  # of the first chunk, as the voice of the others when none is given: 12 s
_MOST_FRAMES_AT_ONCE = 16  # that a listener with a long lead waits for: the codec is faster on several


@dataclass(frozen=True, eq=False)
class Chunk:
    """A part of the text that has been spoken."""

    text: str
    stop: Stop  # "end", or "max_tokens" if the frame cap cut it off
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
class Script:
    """A request that has been checked and prepared."""

    texts: list[str]  # of the chunks
    reference: Array | None  # the voice's codes
    transcript: str | None
    options: Options
    began: float  # by `time.perf_counter`
    timings: Timings


@dataclass(eq=False)
class _Part:
    text: str
    place: tuple[int, ...]  # its number, and which half if it was split: the key of its random stream
    take: Take | None = None


class _Reading:
    """Keeps a few chunks ahead of the reader with the scheduler, and decodes in the reader's thread."""

    def __init__(self, script: Script, prompter: Prompter, scheduler: Scheduler, codec: MossCodec, live: bool) -> None:
        self.script, self.timings, self.options = script, script.timings, script.options
        self.seed = secrets.randbits(32) if self.options.seed is None else self.options.seed
        self.chunks: list[Chunk] = []
        self.closed = False
        self._prompter, self._scheduler, self._codec, self._live = prompter, scheduler, codec, live
        self._parts = deque(_Part(text, (number,)) for number, text in enumerate(script.texts))
        self._reference = script.reference
        self._lock = threading.RLock()  # between the reader and whoever closes
        self._heard_until = -math.inf  # when a listener will have played all that it was given

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._scheduler.cancel([part.take for part in self._parts if part.take])

    def audio(self) -> Generator[Audio, None, None]:
        try:
            while take := self._next_take():
                if not self._live and self._scheduler.wait(take)[1] == "max_tokens" and self._split():
                    continue
                for samples in self._sound(take):
                    now = time.perf_counter()
                    self.timings.total = now - self.script.began
                    self.timings.first_audio = self.timings.first_audio or self.timings.total
                    self._heard_until = max(self._heard_until, now) + len(samples) / RATE
                    yield Audio(samples, RATE)
                self._finish(take)
            self.timings.total = time.perf_counter() - self.script.began
        finally:
            self.close()

    def _next_take(self) -> Take | None:
        with self._lock:
            if self.closed or not self._parts:
                return None
            # Without a voice, the others must wait to borrow the first chunk's.
            new = [part for part in islice(self._parts, 1 if self._reference is None else BATCH) if not part.take]
            for part in new:
                part.take = self._new_take(part)
            take = self._parts[0].take
            assert take
            take.awaited = True
            take.played_from = max(self._heard_until, time.perf_counter()) if self._live else None
            self._scheduler.submit([part.take for part in new if part.take])
            return take

    def _new_take(self, part: _Part) -> Take:
        options = self.options
        gate = Rule(options.text_temperature, options.text_top_k, options.text_top_p) if options.do_sample else GREEDY
        codes = Rule(options.temperature, options.top_k, options.top_p) if options.do_sample else GREEDY
        random = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=part.place))
        chooser = Chooser(gate, codes, options.repetition_penalty, random)
        return Take(self._prompt(part.text), chooser, options.max_tokens or USUAL_MAX_TOKENS, options.active_codebooks)

    def _prompt(self, text: str) -> Prompt:
        if self._reference is None:
            return self._prompter.plain(text)
        if self.script.transcript is None:
            return self._prompter.clone(text, self._reference)
        return self._prompter.continuation(text, self._reference, self.script.transcript)

    def _split(self) -> bool:
        """Put two halves in the place of the first part, if it may be tried again."""
        part = self._parts[0]
        halves = halve(part.text)
        if self.options.max_tokens or len(part.place) > 1 or len(halves) < 2:
            return False
        log.info("A chunk reached the frame cap, so it is split and spoken again: %s", self._name(part))
        with self._lock:
            self._retire()
            self._parts.extendleft(_Part(halves[half], (*part.place, half)) for half in (1, 0))
        return True

    def _sound(self, take: Take) -> Iterator[Floats]:
        """The pause before the take, and then its samples as its frames come."""
        if self.chunks:
            seconds = 0.4 if len(self.chunks[-1].text.split()) <= 4 else 0.24
            yield np.zeros((round(seconds * RATE), CHANNELS), np.float32)
        decode = self._codec.start_decoding()
        if self.script.transcript is not None and self._reference is not None:
            deque(self._timed(decode(self._reference)), maxlen=0)  # a continuation's sound follows on from it
        done, stop = 0, None
        while not stop:
            in_hand = max(0.0, self._heard_until - time.perf_counter()) / FRAME_SECONDS
            made, stop = self._scheduler.wait(take, done + max(1, min(in_hand // 2, _MOST_FRAMES_AT_ONCE)))
            if self._live and not self.timings.first_audio and made > 1:
                made, stop = 1, None
            if made > done and not self.closed:
                yield from self._timed(decode(np.stack(take.frames[done:made])))
            done = made

    def _timed(self, blocks: Iterator[Floats]) -> Iterator[Floats]:
        began = time.perf_counter()
        for block in blocks:
            self.timings.decode += time.perf_counter() - began
            yield block
            began = time.perf_counter()

    def _finish(self, take: Take) -> None:
        part = self._parts[0]
        if self.closed or not take.stop:
            return
        if not take.frames:
            raise AuricleError(
                f"the model stopped at once, with no speech for {self._name(part)}. Try another seed, or other words."
            )
        if take.stop == "max_tokens":
            log.warning(
                "%s reached the cap of %d frames (%.1f s), so its end may be missing. "
                "Raise max_tokens, or lower text_chunk_size.",
                self._name(part).capitalize(),
                take.max_frames,
                take.max_frames * FRAME / RATE,
            )
        codes = np.stack(take.frames)
        unused = ((0, 0), (0, CODEBOOKS - take.codebooks))
        self.chunks.append(Chunk(part.text, take.stop, np.pad(codes, unused, constant_values=NO_CODE)))
        if self._reference is None:
            self._reference = codes[:_BORROWED_FRAMES]
        with self._lock:
            self._retire()

    def _retire(self) -> None:
        if take := self._parts.popleft().take:
            self.timings.prompt += take.prompt_seconds
            self.timings.generate += take.frame_seconds

    def _name(self, part: _Part) -> str:
        """By number, because a server must not log its users' text."""
        return f"chunk {part.place[0] + 1} of {len(self.script.texts)}"


class Stream:
    """An iterator of `Audio`, for one reader. Closing it, from any thread, or dropping it stops the work.

    `chunks` lists those that have been given in full, and `timings` grows with them.
    """

    def __init__(self, script: Script, prompter: Prompter, scheduler: Scheduler, codec: MossCodec, live: bool) -> None:
        self._reading = reading = _Reading(script, prompter, scheduler, codec, live)
        self._audio = reading.audio()
        self.texts, self.seed, self.chunks, self.timings = script.texts, reading.seed, reading.chunks, script.timings

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Audio:
        if self._reading.closed:
            self._audio.close()
        return next(self._audio)

    def close(self) -> None:
        self._reading.close()
        with suppress(ValueError):  # another thread is reading, and will find it closed
            self._audio.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
