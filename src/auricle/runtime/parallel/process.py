"""Python subprocesses that die with their parent.

multiprocessing would either fork, which is unsafe once OpenVINO has threads, or run the user's script again.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import IO, Any

from auricle.errors import AuricleError


class ChildProcess:
    """A Python process that dies with this one. It runs `server`, a "module:function" of a `ParentConnection`."""

    def __init__(self, server: str, environment: dict[str, str] | None = None) -> None:
        # Arrow's own allocator holds on to what ended threads have freed, such as a Parquet page of 100 MB.
        inherited = {"ARROW_DEFAULT_MEMORY_POOL": "system", **os.environ}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, server],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=inherited | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))} | (environment or {}),
            process_group=0 if os.name == "posix" else None,  # Ctrl-C is for the parent to handle
        )
        assert self._process.stdin and self._process.stdout
        self._to, self._from = self._process.stdin, self._process.stdout

    def send(self, message: Any) -> None:
        with suppress(OSError):  # it has died, which the end of `messages` tells
            _send(self._to, message)

    def messages(self) -> Iterator[Any]:
        """The messages that the child sends, until it dies."""
        with self._from:
            yield from _receive(self._from)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> str:
        """Kill it if it still lives, and say how it ended."""
        self._process.kill()
        status = self._process.wait()
        with suppress(OSError):
            self._to.close()
        return signal.Signals(-status).name if status < 0 else f"exit status {status}"


class ParentConnection:
    """The child's end of the pipes. It ends the process as soon as the parent closes them or dies."""

    def __init__(self) -> None:
        self._from, self._to = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # On Windows, loading NumPy's libraries inspects stdin, which blocks while another thread waits to read it.
        with open(os.devnull, "rb") as null:
            os.dup2(null.fileno(), 0)
        os.dup2(2, 1)  # whatever a library prints must not get among the messages
        self._lock = threading.Lock()
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            for message in _receive(self._from):
                self._inbox.put(message)
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def receive(self) -> Any:
        return self._inbox.get()

    def send(self, message: Any) -> None:
        with self._lock, suppress(BrokenPipeError):
            _send(self._to, message)


def picklable_error(error: Exception) -> Exception:
    """`error` in a form that can be sent to the parent and raised there."""
    if isinstance(error, AuricleError | OSError | MemoryError):
        return error
    return RuntimeError("in a worker process:\n" + "".join(traceback.format_exception(error)))


class SubprocessProxy:
    """Calls functions, one at a time, in a subprocess that starts with the first call and again after `stop`."""

    _child: ChildProcess | None = None
    pending: str | None = None  # the "module:function" whose result has not been read

    def submit(self, function: str, *arguments: Any) -> None:
        if not self._child:
            self._child = ChildProcess(f"{__name__}:_serve_calls")
            self._replies = self._child.messages()
        self.pending = function
        self._child.send((function, arguments))

    def result(self) -> Any:
        """Wait for the pending call, and return its result or raise its error."""
        if (reply := next(self._replies, None)) is None:
            raise AuricleError(f"the process that ran {self.pending} died ({self.stop()}). Is there enough memory?")
        self.pending, (result, error) = None, reply
        if error:
            raise error
        return result

    def is_alive(self) -> bool:
        return bool(self._child and self._child.is_alive())

    def stop(self) -> str | None:
        child, self._child, self.pending = self._child, None, None
        return child.stop() if child else None


def run_in_subprocess(function: str, *arguments: Any) -> Any:
    """Call "module:function" in a process of its own, and give its result or raise its error."""
    (result,) = map_in_subprocesses(function, [arguments], 1)
    return result


def map_in_subprocesses(function: str, calls: Iterable[tuple[Any, ...]], processes: int) -> Iterator[Any]:
    """`run_in_subprocess` with each tuple of arguments, in order, by up to `processes` processes that take turns."""
    proxies: deque[SubprocessProxy] = deque()  # the one that was asked longest ago comes first
    try:
        for arguments in calls:
            if len(proxies) < processes:
                proxies.appendleft(SubprocessProxy())
            results = [proxies[0].result()] if proxies[0].pending else []
            proxies[0].submit(function, *arguments)
            proxies.rotate(-1)
            yield from results
        yield from [proxy.result() for proxy in proxies]
    finally:
        for proxy in proxies:
            proxy.stop()


def _serve_calls(parent: ParentConnection) -> None:
    while True:
        function, arguments = parent.receive()
        try:
            parent.send((resolve_name(function)(*arguments), None))
        except Exception as error:
            parent.send((None, picklable_error(error)))


def _send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


if __name__ == "__main__":
    connection = ParentConnection()  # first, as an import may print
    resolve_name(sys.argv[1])(connection)
