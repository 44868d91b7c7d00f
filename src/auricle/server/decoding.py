"""Decode uploads in subprocesses, so that a decoder which hangs or crashes costs one request and no more.

An upload travels as bytes through a pipe. The subprocess imports this module, so it imports nothing of HTTP or models.
"""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from queue import Empty, Full, LifoQueue
from typing import Any, TypeVar

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Floats
from auricle.audio.read import Reader, open_audio
from auricle.errors import AudioError
from auricle.runtime.parallel.process import ChildProcess, ParentConnection, picklable_error
from auricle.server import limits
from auricle.steps.blocks import RATE, reader_blocks

Item = TypeVar("Item")

_STEP_SECONDS = 60  # of audio that is counted between two reports


class Decoders:
    """A pool of subprocesses that run this module's generators. Any number of threads may use it at once."""

    def __init__(self, max_idle: int) -> None:
        """Up to `max_idle` subprocesses wait for the next upload."""
        self._idle: LifoQueue[_Subprocess] = LifoQueue(max_idle)

    def run(self, generator: Callable[..., Iterator[Item]], *arguments: Any) -> Generator[Item, None, None]:
        """The items of `generator(*arguments)`. Each is made when it is asked for, and has a time limit."""
        process = self._take()
        try:
            item = process.ask((generator, arguments))
            while item is not None:
                yield item
                item = process.ask(None)
        finally:
            self._give_back(process)

    def prepare(self) -> None:
        """Start a subprocess, and have it import the decoders."""
        list(self.run(_import_decoders))

    def _take(self) -> "_Subprocess":
        with suppress(Empty):
            while not (process := self._idle.get_nowait()).is_alive():
                process.stop()
            return process
        return _Subprocess()

    def _give_back(self, process: "_Subprocess") -> None:
        with suppress(Full):
            if not process.is_busy:
                self._idle.put_nowait(process)
                return
        process.stop()


class _Subprocess(ChildProcess):
    """A process that runs one generator at a time."""

    def __init__(self) -> None:
        super().__init__(f"{__name__}:_run_generators", {"OPENBLAS_NUM_THREADS": "1"})
        self._replies = self.messages()
        self.is_busy = False  # its generator has not ended

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, call: tuple[Callable[..., Any], tuple[Any, ...]] | None) -> Any:
        """The first item of a new call, or with None the next item. None comes after the last."""
        self.is_busy = True
        watchdog = threading.Timer(limits.DECODE_TIMEOUT_SECONDS, self.stop)
        watchdog.start()
        try:
            self.send(call)
            reply = next(self._replies, None)
        finally:
            watchdog.cancel()
        if reply is None:
            raise AudioError("damaged", "its decoder crashed or hung")
        item, error = reply
        self.is_busy = item is not None
        if error:
            raise error
        return item


def _run_generators(parent: ParentConnection) -> None:
    items: Iterator[Any] = iter(())
    while True:
        try:
            if call := parent.receive():
                items = call[0](*call[1])
            del call  # or the upload would stay in memory until the next
            parent.send((next(items, None), None))
        except Exception as error:
            parent.send((None, picklable_error(error)))


def _import_decoders() -> Iterator[str]:
    yield import_module("av").__name__


def speech_blocks(upload: bytes) -> Iterator[Floats]:
    """Blocks [samples] of 16 kHz mono."""
    with _open(upload) as reader:
        yield from reader_blocks(reader)


def speech_if_short(upload: bytes, max_seconds: float) -> Iterator[Floats]:
    """All of its 16 kHz mono samples as one item, or no item if it lasts longer."""
    blocks: list[Floats] = []
    for block in speech_blocks(upload):
        blocks.append(block)
        if sum(map(len, blocks)) > max_seconds * RATE:
            return
    yield np.concatenate(blocks)


def seconds_read(upload: bytes) -> Iterator[float]:
    """The growing count of its seconds. A header's figure may be missing or wrong."""
    with _open(upload) as reader:
        while not reader.at_end():
            reader.skip_to(reader.position + _STEP_SECONDS * reader.rate)
            yield reader.position / reader.rate


def beginning(upload: bytes, seconds: int) -> Iterator[Audio]:
    """As one item, the recording as it is, up to one sample past `seconds`."""
    with _open(upload) as reader:
        yield Audio(reader.read(seconds * reader.rate + 1), reader.rate)


@contextmanager
def _open(upload: bytes) -> Iterator[Reader]:
    if not upload:
        raise AudioError("empty", "the file has no bytes")
    with open_audio(upload) as reader:
        if reader.rate * reader.channels > limits.MAX_UPLOAD_RATE:
            detail = f"{reader.channels} channels at {reader.rate} Hz are too many samples: send mono or stereo"
            raise AudioError("too large", detail)
        yield reader
