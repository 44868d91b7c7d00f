"""The cores that speech generation and its decoders share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Cores:
    """A semaphore that counts the free cores, with a lower priority for work that nobody is waiting for yet."""

    def __init__(self, count: int) -> None:
        self._free, self._waiting = count, 0
        self._changed = threading.Condition()

    def acquire(self, blocking: bool = True, timeout: float | None = None) -> bool:
        with self._changed:
            self._waiting += 1
            try:
                taken = self._changed.wait_for(lambda: self._free > 0, timeout if blocking else 0)
                self._free -= taken
                return taken
            finally:
                self._waiting -= 1
                self._changed.notify_all()

    def release(self, count: int = 1) -> None:
        with self._changed:
            self._free += count
            self._changed.notify_all()

    @contextmanager
    def one(self, spare: bool = False) -> Iterator[None]:
        """Hold a core. A `spare` one is taken only when no other thread is waiting in `acquire`."""
        with self._changed:
            self._changed.wait_for(lambda: not spare or self._free > self._waiting)
            self.acquire()
        try:
            yield
        finally:
            self.release()
