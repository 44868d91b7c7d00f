"""Continuous batching: each step generates one frame of every running sequence, whichever request it belongs to.

One thread runs the steps. Others `submit` sequences, `wait` for their frames and `cancel` them, at any time. The thread
never waits for a reader: a sequence runs to its end, frees its part of the KV cache, and keeps only its codes.
"""

import atexit
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from auricle.audio.arrays import Array
from auricle.models.moss_codec.sizes import FRAME, RATE
from auricle.models.moss_tts.model import MossTts
from auricle.models.moss_tts.prompt import Prompt, audio_rows
from auricle.models.moss_tts.sampling import SamplingState
from auricle.runtime.kv_cache import PagedKVCache, PageTable
from auricle.speech.cores import Cores

StopReason = Literal["end", "max_tokens", "closed"]

FRAME_SECONDS = FRAME / RATE
BATCH_SIZE = 12  # running sequences, beyond which only those that a reader is waiting for may start

_PREFILL_ROWS = 96  # prefilled in one step, so that a new prompt delays the other sequences only briefly
_GPU_BATCH_SIZE, _GPU_PREFILL_ROWS = 32, 1024  # there a step's time is in launching its operations, whatever its size
_MIN_BUFFER_SECONDS = 1.0  # of buffered speech, below which a live sequence does not share steps with later chunks
_MANY_STREAMS = 4  # live streams, from which decoding is the bottleneck and may use the scheduler's cores too
_PREFIX_CACHE_ROWS = 2048  # of voices' prefixes, kept in the KV cache for later requests
_INITIAL_CACHE_ROWS = 8192  # that the KV cache is first allocated for


@dataclass(eq=False)
class Sequence:
    """The generation of one text chunk: its prompt, its sampling state and the frames so far."""

    prompt: Prompt
    sampling: SamplingState
    max_frames: int
    codebooks: int
    awaited: bool = False  # a reader wants this one now, and not only later
    playback_start: float = math.inf  # of its first frame, by `time.perf_counter`; infinite unless it is live
    speed: float = 1.0  # of playback
    frames: list[Array] = field(default_factory=list)
    stop: StopReason | None = None
    error: BaseException | None = None
    prompt_seconds: float = 0.0  # its share of the steps that it was in
    frame_seconds: float = 0.0
    waiters: list[tuple[float, threading.Event]] = field(default_factory=list)  # each with the frames that it wants

    def wake(self) -> None:
        """Wake the waiters whose frames are ready. Waking the others would make the scheduler compete for the GIL."""
        for waiter in [waiter for waiter in self.waiters if self.stop or len(self.frames) >= waiter[0]]:
            self.waiters.remove(waiter)
            waiter[1].set()

    def buffered_seconds(self, now: float) -> float:
        """How long the client can play before it runs out of frames."""
        return self.playback_start + len(self.frames) * FRAME_SECONDS / self.speed - now


@dataclass(eq=False)
class _KVState:
    """The KV cache entry of a sequence or of a shared prefix."""

    page_table: PageTable
    pending: Array  # input rows that the model has not seen yet


class Scheduler:
    """Runs the model over all submitted sequences, in a thread that lives while there is work.

    It holds `own_cores` of the `cores` that it shares with the decoders, unless there are many live streams. For a step
    that is all prefill it also borrows the `other_cores`, if they are all idle.
    """

    def __init__(self, model: MossTts, cores: Cores, own_cores: int = 0, other_cores: int = 0) -> None:
        self._model, self._cores, self._own_cores, self._other_cores = model, cores, own_cores, other_cores
        on_gpu = model.global_network.settings.on_gpu
        self.batch_size = _GPU_BATCH_SIZE if on_gpu else BATCH_SIZE
        self._prefill_rows = _GPU_PREFILL_ROWS if on_gpu else _PREFILL_ROWS
        self._lock = threading.RLock()  # guards the two below, and each sequence's `frames`, `stop` and `waiters`
        self._sequences: list[Sequence] = []
        self._thread: threading.Thread | None = None
        self._halted = False
        # Only the thread touches these.
        self._kv_cache: PagedKVCache | None = None
        self._started: dict[Sequence, _KVState] = {}
        self._prefixes: OrderedDict[bytes, _KVState] = OrderedDict()

    @property
    def active(self) -> int:
        """The number of sequences that are queued or in the KV cache."""
        with self._lock:
            return len({*self._sequences, *self._started.copy()})

    @property
    def live_streams(self) -> int:
        """The number of sequences that are being played as they are generated."""
        with self._lock:
            return sum(seq.playback_start < math.inf for seq in self._sequences)

    def submit(self, sequences: Iterable[Sequence]) -> None:
        with self._lock:
            self._sequences += sequences
            if self._sequences and not self._thread and not self._halted:
                self._thread = threading.Thread(target=self._run, name="auricle-speech", daemon=True)
                atexit.register(self._halt)
                self._thread.start()

    def cancel(self, sequences: Iterable[Sequence]) -> None:
        """Stop sequences. Their KV cache is freed after the current step."""
        with self._lock:
            for seq in sequences:
                seq.stop = seq.stop or "closed"
                seq.wake()

    def wait(self, seq: Sequence, frames: float = math.inf) -> tuple[int, StopReason | None]:
        """Block until the sequence has `frames` frames or has stopped. Return its frame count and stop reason."""
        while True:
            with self._lock:
                if seq.error:
                    raise seq.error
                if seq.stop or len(seq.frames) >= frames:
                    return len(seq.frames), seq.stop
                woken = threading.Event()
                seq.waiters.append((frames, woken))
            woken.wait()

    def _halt(self) -> None:
        """Stop the thread at exit: if it were still inside OpenVINO, it would crash the interpreter."""
        self._halted = True
        self.cancel(self._sequences)
        if thread := self._thread:
            thread.join()

    def _run(self) -> None:
        held = 0
        try:
            while batch := self._next_batch():
                wanted = self._own_cores if self.live_streams < _MANY_STREAMS else 0
                while held < wanted:
                    held += self._cores.acquire()
                if held > wanted:
                    self._cores.release(held - wanted)
                    held = wanted
                try:
                    self._step(batch)
                except Exception as error:
                    self._fail(batch, error)
        finally:
            if held:
                self._cores.release(held)

    @contextmanager
    def _borrow_cores(self, wanted: bool) -> Iterator[bool]:
        taken = 0
        while wanted and taken < self._other_cores and self._cores.acquire(blocking=False):
            taken += 1
        try:
            yield 0 < taken == self._other_cores
        finally:
            if taken:
                self._cores.release(taken)

    def _next_batch(self) -> list[Sequence]:
        """Drop the sequences that have stopped, and schedule the rest. An empty batch ends the thread."""
        with self._lock:
            self._sequences = [seq for seq in self._sequences if not seq.stop]
            self._free_cache()
            if not self._sequences:
                self._thread = None
                atexit.unregister(self._halt)
            return self._schedule()

    def _fail(self, batch: list[Sequence], error: Exception) -> None:
        """Fail every sequence in the KV cache, which a failed step may have left half written."""
        with self._lock:
            for seq in {*batch, *self._started}:
                seq.error, seq.stop = error, "closed"
                seq.wake()
            self._kv_cache, self._started, self._prefixes = None, {}, OrderedDict()

    def _free_cache(self) -> None:
        if not self._kv_cache:
            return
        for seq in [seq for seq in self._started if seq.stop]:
            self._kv_cache.release(self._started.pop(seq).page_table)
        rows = sum(prefix.page_table.length for prefix in self._prefixes.values())
        if rows > _PREFIX_CACHE_ROWS:
            needed = {seq.prompt.prefix.tobytes() for seq in self._sequences if seq not in self._started}
            for key in [key for key in self._prefixes if key not in needed]:  # the least recently used first
                if rows > _PREFIX_CACHE_ROWS:
                    rows -= self._prefixes[key].page_table.length
                    self._kv_cache.release(self._prefixes.pop(key).page_table)

    def _schedule(self) -> list[Sequence]:
        """Choose the next batch: every awaited sequence, and others to fill it unless a live stream's buffer is low.

        Awaited prompts are prefilled in turns, least served first, so that a short one does not wait for a long one.
        """
        now = time.perf_counter()
        batch = sorted((seq for seq in self._sequences if seq.awaited), key=lambda seq: seq.prompt_seconds)
        if any(seq.buffered_seconds(now) < _MIN_BUFFER_SECONDS for seq in batch):
            return batch
        batch += [seq for seq in self._started if seq not in batch]
        return batch + [seq for seq in self._sequences if seq not in batch][: max(0, self.batch_size - len(batch))]

    def _step(self, batch: list[Sequence]) -> None:
        began = time.perf_counter()
        self._kv_cache = cache = self._kv_cache or self._model.new_kv_cache(_INITIAL_CACHE_ROWS)
        inputs: dict[_KVState, tuple[Sequence, Array]] = {}
        prompt_rows = 0
        for seq in batch:
            state = self._next_state(seq, cache)
            rows = state.pending[: self._prefill_rows]  # the same cuts whatever else is in the batch
            if state in inputs or (not seq.frames and prompt_rows + len(rows) > self._prefill_rows):
                continue
            prompt_rows += 0 if seq.frames else len(rows)
            inputs[state] = seq, rows
        parts = [rows for _, rows in inputs.values()]
        with self._borrow_cores(min(map(len, parts)) > 1 and self.live_streams < _MANY_STREAMS) as wide:
            hidden = self._model.forward(cache, [each.page_table for each in inputs], parts, wide)
        forwarded = time.perf_counter()
        row_seconds = (forwarded - began) / sum(map(len, parts))
        ready = {}
        for index, (state, (seq, rows)) in enumerate(inputs.items()):
            state.pending = state.pending[len(rows) :]
            if seq.frames:
                seq.frame_seconds += row_seconds
            else:
                seq.prompt_seconds += row_seconds * len(rows)
            if state is self._started.get(seq) and not len(state.pending):
                ready[seq] = index
        if ready:
            hidden = self._model.select(hidden, list(ready.values()))
            frames = self._model.sample_frames(hidden, [seq.sampling for seq in ready])
            share = (time.perf_counter() - forwarded) / len(ready)
            with self._lock:
                for seq, stops, codes in zip(ready, frames.stops, frames.codes, strict=True):
                    seq.frame_seconds += share
                    self._add(seq, None if stops else np.array(codes[: seq.codebooks]))
                    seq.wake()

    def _next_state(self, seq: Sequence, cache: PagedKVCache) -> _KVState:
        """Return the sequence's own state, or that of its voice's shared prefix while that is being prefilled."""
        if seq not in self._started:
            key = seq.prompt.prefix.tobytes()
            prefix = self._prefixes.setdefault(key, _KVState(PageTable(), seq.prompt.prefix))
            self._prefixes.move_to_end(key)
            if len(prefix.pending):
                return prefix
            self._started[seq] = _KVState(cache.fork(prefix.page_table), seq.prompt.rest)
        return self._started[seq]

    def _add(self, seq: Sequence, frame: Array | None) -> None:
        if seq.stop:
            return
        if frame is None:
            seq.stop = "end"
            return
        seq.frames.append(frame)
        seq.sampling.penalize(frame)
        self._started[seq].pending = audio_rows(frame[None])
        if len(seq.frames) == seq.max_frames:
            seq.stop = "max_tokens"
