"""Where auricle keeps its own files, and the one way in which it writes any file."""

import errno
import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

PathLike = str | os.PathLike[str]

PARTIAL = ".auricle-*.partial"  # the name of a file that is being written
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_ABANDONED_SECONDS = 86_400
_MAX_FOLDERS = 4096
_next_sweeps: dict[Path, float] = {}


def cache_folder() -> Path:
    """The folder for what can be made again. AURICLE_CACHE moves it alone, and AURICLE_HOME with the data folder."""
    if folder := os.environ.get("AURICLE_CACHE"):
        return Path(folder).expanduser().absolute()
    return data_folder() / "cache" if os.environ.get("AURICLE_HOME") else platformdirs.user_cache_path("auricle")


def data_folder() -> Path:
    """Holds what the user has made, such as voices."""
    home = os.environ.get("AURICLE_HOME")
    return Path(home).expanduser().absolute() if home else default_data_folder()


def default_data_folder() -> Path:
    return platformdirs.user_data_path("auricle")


def is_reserved_name(name: str) -> bool:
    """Whether Windows takes a file of this name for a device, as it does CON and NUL in any case and extension."""
    return bool(re.fullmatch(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[1-9¹²³]) *(\..*)?", name, re.I | re.S))


@contextmanager
def replacing(target: Path, *, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path that becomes `target`, whole and on disk, if the block ends without an error.

    It lies in `scratch` (a folder on the same file system), or else hidden beside the target. If a kill leaves it
    there, the next write in that folder removes it.
    """
    folder = scratch or target.parent
    _sweep_if_due(folder)
    with _locked(folder, alone=False) as guarded:
        temporary = folder / PARTIAL.replace("*", f"{_this_machine() if guarded else 'any'}-{uuid.uuid4().hex}")
        try:
            yield temporary
            _sync(temporary, os.O_RDWR)
            os.replace(temporary, target)
            if os.name == "posix":
                _sync(target.parent, os.O_RDONLY)
        except BaseException as error:
            with suppress(OSError):
                temporary.unlink()
            if isinstance(error, OSError) and _is_about(error, temporary):
                error.filename = str(target)
            raise


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Have a failed write in the block name `path`, which the system's error does not."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in NO_ROOM:
            error.filename = str(path)
        raise


def sweep(folder: Path, exclusive: bool = False) -> None:
    """Remove the temporary files of writers that were killed: all of them, if the caller is the folder's only writer.

    Every writer shares a lock on the folder, so files that were listed before it was seen free are dead. That lock
    does not reach across a network, so what another machine wrote must also have lain untouched for a day.
    """
    prefix, suffix = PARTIAL.split("*")
    with suppress(OSError):
        with os.scandir(folder) as listing:
            left = [item for item in listing if item.name.endswith(suffix) and item.name.startswith(prefix)]
        if not left:
            return
        with _locked(folder, alone=True) as free:
            own = f"{prefix}{_this_machine()}-"
        for item in left:
            with suppress(OSError):
                old = time.time() - item.stat().st_mtime > _ABANDONED_SECONDS
                if exclusive or (free if item.name.startswith(own) else old):
                    (shutil.rmtree if item.is_dir(follow_symlinks=False) else os.unlink)(item)


def open_text(file: PathLike | int | bytes, errors: str = "strict") -> io.TextIOWrapper:
    """Open a user's text, in UTF-8 or UTF-16, from a path, a descriptor or its bytes. A NAME.gz is decompressed."""
    binary: Any
    if isinstance(file, bytes):
        binary = io.BufferedReader(io.BytesIO(file))
    elif not isinstance(file, int) and os.fspath(file).lower().endswith(".gz"):
        binary = gzip.open(file)  # noqa: SIM115
    else:
        binary = open(file, "rb", closefd=not isinstance(file, int))  # noqa: SIM115
    return io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)[:4]), errors)


def read_text(file: PathLike | int | bytes, most: int = -1) -> str:
    """Up to `most` characters of a user's text. Raises UnicodeError if it is in another encoding, or is no text."""
    with open_text(file) as opened:
        text = opened.read(most)
    if "\0" in text:
        raise UnicodeError("a text has no zero bytes")
    return text


def write_text(target: Path, text: str, *, scratch: Path | None = None) -> None:
    with replacing(target, scratch=scratch) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="surrogateescape", newline="")


def sha256_of(path: PathLike) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_about(error: OSError, temporary: Path) -> bool:
    """Such an error has a name that the user never gave, or none: a failed write does not say its file."""
    return str(error.filename) == str(temporary) or (error.filename is None and error.errno in NO_ROOM)


def _sweep_if_due(folder: Path) -> None:
    """Listing a folder takes a hundredth of the time at most, however many files are written into it."""
    if (began := time.monotonic()) >= _next_sweeps.get(folder, 0):
        sweep(folder)
        if len(_next_sweeps) >= _MAX_FOLDERS:
            _next_sweeps.clear()
        _next_sweeps[folder] = began + 100 * (time.monotonic() - began)


@contextmanager
def _locked(folder: Path, alone: bool) -> Iterator[bool]:
    """Whether the lock could be had. It is never waited for, as the user's own `flock` may hold it throughout."""
    with ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                held = True
        yield held


@cache
def _this_machine() -> str:
    """Machines that were cloned may share a name, but not Linux's id of one boot."""
    identity = os.fsencode(platform.node())
    with suppress(OSError):
        identity += Path("/proc/sys/kernel/random/boot_id").read_bytes()
    return hashlib.sha256(identity).hexdigest()[:8]
