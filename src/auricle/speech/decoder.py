"""Decoding of one chunk's frames as they are generated, on demand or ahead of the reader."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.speech.engine import Engine
from auricle.speech.scheduler import Sequence

_MAX_READ_AHEAD_FRAMES = 375  # of one chunk of a live stream: 30 s, or 12 MB


class ChunkDecoder:
    """The codec's state for one sequence, and the samples that have not been read.

    A background thread may advance it until the reader comes to this chunk. From then on only the reader does.
    """

    def __init__(self, engine: Engine, sequence: Sequence, lead_in: Array | None) -> None:
        """The audio follows on from the codes `lead_in`, which are decoded first and not delivered."""
        self.seconds = 0.0  # spent decoding
        self._engine, self._sequence, self._lead_in = engine, sequence, lead_in
        self._lock = threading.Lock()  # held for a call of the codec, and only by a thread that holds a core
        self._decode: Callable[[Array], Iterator[Floats]] | None = None
        self._done = 0 if lead_in is None else -len(lead_in)  # frames; it is raised after their samples are queued
        self._blocks: deque[Floats] = deque()
        self._error: BaseException | None = None
        self._being_read = self._closed = self._has_slot = False

    def start(self, live: bool) -> None:
        """Decode in a daemon thread. A pool's threads would delay the program's exit until their chunks were done.

        For a live stream this only saves time later. So it needs one of the engine's few slots, takes only spare cores,
        and stops after 30 s of audio, which bounds the memory however many readers are slow.
        """
        if live:
            try:
                self._engine.read_ahead_slots.pop()
            except IndexError:
                return
        self._has_slot = live

        def decode() -> None:
            with suppress(Exception):  # the reader gets the same error
                while not self._being_read and not (live and self._done >= _MAX_READ_AHEAD_FRAMES):
                    if not self._advance(self._done, lambda: self._engine.decode_frames, spare=live):
                        return

        threading.Thread(target=decode, name="auricle-decoder", daemon=True).start()

    def read(self, wanted: Callable[[], int]) -> Iterator[Floats]:
        """All of the samples. Those that are not decoded yet come at least `wanted()` frames at a time."""
        self._being_read = more = True
        while (more or self._blocks) and not self._closed:
            done = self._done
            if self._blocks:
                yield self._blocks.popleft()
            else:
                more = self._advance(done, wanted)

    def close(self) -> None:
        self._closed = True
        if self._has_slot:
            self._has_slot = False
            self._engine.read_ahead_slots.append(None)

    def _advance(self, done: int, wanted: Callable[[], int], spare: bool = False) -> bool:
        """Wait for the frames after `done`, and make one call of the codec. Return whether there may be more."""
        made, stop = (0, None) if done < 0 else self._engine.scheduler.wait(self._sequence, done + wanted())
        if self._closed or (stop and made == done):
            self._decode = None
            return False
        if done < 0 or stop or made >= done + wanted():  # `wanted` grows if other streams start meanwhile
            with self._engine.cores.one(spare), self._lock:
                if self._error:
                    raise self._error
                if self._done == done and not self._closed:  # or the other thread came first
                    self._decode_until(min(made, done + self._engine.codec.call_frames))
        return True

    def _decode_until(self, stop: int) -> None:
        began = time.perf_counter()
        try:
            self._decode = decode = self._decode or self._engine.codec.start_decoding()
            if self._lead_in is not None and self._done < 0:
                deque(decode(self._lead_in[self._done : stop or None]), maxlen=0)
            else:
                self._blocks += decode(np.stack(self._sequence.frames[self._done : stop]))
        except BaseException as error:
            self._error = error  # the codec's state may be half written
            raise
        self._done = stop
        self.seconds += time.perf_counter() - began
