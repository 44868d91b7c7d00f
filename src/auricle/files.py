"""Where auricle keeps its own files, and the one way in which it writes any file."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from auricle.errors import UsageError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    """Holds only what can be made again."""
    home = os.environ.get("AURICLE_HOME")
    return Path(home).expanduser().absolute() / "cache" if home else platformdirs.user_cache_path("auricle")


def data_folder() -> Path:
    """Holds what the user has made, such as voices."""
    home = os.environ.get("AURICLE_HOME")
    return Path(home).expanduser().absolute() if home else platformdirs.user_data_path("auricle")


@contextmanager
def replacing(target: Path, *, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path that becomes `target`, whole and on disk, if the block ends without an error.

    It lies in `scratch` (a folder on the same file system), or else hidden beside the target.
    """
    temporary = (scratch or target.parent) / f".{uuid.uuid4().hex}.partial"
    try:
        yield temporary
        _sync(temporary, os.O_RDWR)
        os.replace(temporary, target)
        if os.name == "posix":
            _sync(target.parent, os.O_RDONLY)
    except OSError as error:
        if error.filename == str(temporary):  # a name that the user never gave
            error.filename = str(target)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def check_vacant(folder: Path, marks: tuple[str, ...], kind: str) -> None:
    """Refuse to write into a folder that holds someone else's files. One of `marks` in it shows that it is ours."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, not a folder")
    names = sorted(os.listdir(folder)) if folder.exists() else []
    others = [name for name in names if not name.startswith(".") and name != "lost+found"]
    if others and not any(os.path.lexists(folder / mark) for mark in marks):
        raise UsageError(f"{folder} is not {kind} that auricle wrote, and holds {others[0]!r}: choose an empty folder")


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
