"""Memory maps of the cache's files."""

import mmap
import threading
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from auricle.audio.arrays import Array

_lock = threading.Lock()
_mappings: WeakValueDictionary[tuple[Path, int], mmap.mmap] = WeakValueDictionary()


def shared_mapping(path: Path) -> Array:
    """A file's bytes, mapped once for the whole process. OpenVINO wants them writable, but writes nothing."""
    status = path.stat()
    if not status.st_size:
        return np.empty(0, np.uint8)
    with _lock, path.open("rb") as file:
        key = path, status.st_ino  # a repaired file is a new one
        mapping = _mappings.get(key) or mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        _mappings[key] = mapping
    return np.ndarray(len(mapping), np.uint8, mapping)


def release_pages(mapped: Array) -> None:
    """Take a `shared_mapping` out of this process's resident memory. A page that is read again comes back."""
    if isinstance(mapped.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapped.base.madvise(mmap.MADV_DONTNEED)
