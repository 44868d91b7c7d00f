"""A subprocess that is kept for a moment after a call, so that the next call need not import its libraries again.

A model's networks are converted one after another, and importing torch takes longer than converting most of them.
"""

import gc
import mmap
import os
import sys
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from auricle.runtime.parallel.memory import trim_heap
from auricle.runtime.parallel.process import SubprocessProxy

IDLE_SECONDS = 10.0
_MAX_IDLE_BYTES = 700 << 20  # resident. A process that has only imported torch and OpenVINO has half of this.


def _surroundings() -> object:
    """What a new process would inherit that decides which code it imports, and what a relative path means to it."""
    return list(sys.path), os.path.exists(".") and os.stat(".").st_ino  # under sudo -u it may be out of reach


@dataclass
class _Process:
    proxy: SubprocessProxy = field(default_factory=SubprocessProxy)
    started: float = field(default_factory=time.time)
    surroundings: object = field(default_factory=_surroundings)
    calls: int = 0


_idle: dict[int, _Process] = {}  # by the id of the process that each serves, so that a fork never takes its parent's
_lock = threading.Lock()


def run_in_reused_process(code: Iterable[Path], function: str, *arguments: Any) -> Any:
    """As `run_in_subprocess`. `code` are the files that the call imports: if one has changed, the process is new."""
    with _lock:
        process = _idle.pop(os.getpid(), None)
    if process and not _is_usable(process, code):
        process.proxy.stop()
        process = None
    process = process or _Process()
    process.calls += 1
    try:
        process.proxy.submit(f"{__name__}:_call", function, arguments)
        result, resident = process.proxy.result()
    except BaseException:
        process.proxy.stop()
        raise
    with _lock:
        is_kept = 0 < resident <= _MAX_IDLE_BYTES and _idle.setdefault(os.getpid(), process) is process
        timer = threading.Timer(IDLE_SECONDS, _stop_if_idle, (process, process.calls))
    if is_kept:
        timer.daemon = True
        timer.start()
    else:
        process.proxy.stop()
    return result


def _is_usable(process: _Process, code: Iterable[Path]) -> bool:
    margin = 2  # seconds: the coarsest times that a file system keeps
    is_current = all(path.stat().st_ctime < process.started - margin for path in code)
    return is_current and process.surroundings == _surroundings() and process.proxy.is_alive()


def _stop_if_idle(process: _Process, calls: int) -> None:
    with _lock:
        if _idle.get(os.getpid()) is not process or process.calls != calls:
            return
        del _idle[os.getpid()]
    process.proxy.stop()


def _call(function: str, arguments: tuple[Any, ...]) -> tuple[Any, int]:
    """The result, and the bytes that this process holds afterwards: 0 where the system does not tell."""
    result = resolve_name(function)(*arguments)
    gc.collect()
    trim_heap()
    try:
        return result, int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return result, 0


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
