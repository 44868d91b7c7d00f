"""Results that are computed but not yet committed. They wait on disk, so a killed run loses only its last batch."""

import hashlib
import struct
import time
import zlib
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType

import numpy as np

from auricle.audio.arrays import Array

_MAX_UNSAVED_BYTES, _MAX_UNSAVED_SECONDS = 32 << 20, 1.0
_CHECKSUM = struct.Struct("<I")
_HEADER = struct.Struct("<16s?QQ")  # key, whether codes, length, width (0 if there is none)


def result_key(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


class Journal:
    """An append-only file of arrays. A key covers all that decides its array, so no entry can be stale."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self._file = path.open("r+b")
        self._offsets: dict[bytes, int] = {}
        self._unsaved: dict[bytes, Array] = {}
        self._saved_at = time.monotonic()
        self._end = 0
        size = path.stat().st_size
        while record := self._read(self._end, size):
            self._offsets[record[0]], self._end = self._end, self._file.tell()
        self._file.truncate(self._end)  # whatever a crash left half written

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._file.close()

    def __contains__(self, key: bytes) -> bool:
        return key in self._unsaved or key in self._offsets

    def __getitem__(self, key: bytes) -> Array:
        if key in self._unsaved:
            return self._unsaved[key]
        record = self._read(self._offsets[key], self._end)
        if record is None:
            raise OSError(f"{self._file.name} does not hold what was written to it. Is the disk failing?")
        return record[1]

    def update(self, results: Iterable[tuple[bytes, Array]]) -> None:
        """What is small and took under a second to make is not worth saving, and may be committed first."""
        self._unsaved.update(results)
        size = sum(array.nbytes for array in self._unsaved.values())
        if size > _MAX_UNSAVED_BYTES or time.monotonic() - self._saved_at > _MAX_UNSAVED_SECONDS:
            while self._unsaved:
                self._append(*self._unsaved.popitem())
            self._saved_at = time.monotonic()

    def _append(self, key: bytes, array: Array) -> None:
        codes = array.dtype.kind in "iu"
        data = np.ascontiguousarray(array, np.int16 if codes else np.float32)
        header = _HEADER.pack(key, codes, len(array), array.shape[1] if array.ndim == 2 else 0)
        self._file.seek(self._end)
        self._file.write(_CHECKSUM.pack(zlib.crc32(data.data, zlib.crc32(header))) + header)
        self._file.write(data.data)
        self._file.flush()
        self._offsets[key], self._end = self._end, self._file.tell()

    def _read(self, offset: int, end: int) -> tuple[bytes, Array] | None:
        if offset + _CHECKSUM.size + _HEADER.size > end:
            return None
        self._file.seek(offset)
        (checksum,), header = _CHECKSUM.unpack(self._file.read(_CHECKSUM.size)), self._file.read(_HEADER.size)
        key, codes, length, width = _HEADER.unpack(header)
        size = length * (width or 1) * (2 if codes else 4)
        data = self._file.read(min(size, end - offset))
        if len(data) != size or zlib.crc32(data, zlib.crc32(header)) != checksum:
            return None
        array = np.frombuffer(data, np.int16 if codes else np.float32)
        return key, array.reshape(length, width) if width else array
