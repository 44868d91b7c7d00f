"""Tell from a container's own size fields that a file was cut. The decoders read most cut files without a word."""

import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, Literal

from auricle.errors import AudioError

# What programs put in a size field when they write to a pipe: FFmpeg, LAME, arecord, SoX's WAV and SoX's AIFF.
_NO_SIZE = (0xFFFFFFFF, 0x7FFFFFFF, 0x80000000, 0x7FFFF000, 0x7F000008)
_SIZE_SLACK = 512  # SoX rounds those down to whole frames
_ID3V1_SIZE = 128
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MAX_CHUNKS = 100_000
_MAX_OGG_PAGE = 27 + 255 + 255 * 255


class _Bytes:
    """Random access to a file. Reading past its end gives fewer bytes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, 2)

    def at(self, offset: int, count: int) -> bytes:
        self._file.seek(min(offset, self.size))
        return self._file.read(count)

    def number(self, offset: int, count: int, order: Literal["little", "big"] = "big") -> int:
        return int.from_bytes(self.at(offset, count), order)


def check_whole(file: BinaryIO) -> None:
    data = _Bytes(file)
    head = data.at(0, 8)
    promised = _PROMISED_SIZE.get(head[:4], _mp4 if head[4:] == b"ftyp" else _mp3)(data)
    if promised > data.size:
        raise AudioError("cut short", f"it has {data.size:,} bytes, and its headers call for {promised:,}")


def _chunks(data: _Bytes, order: Literal["little", "big"]) -> Iterator[tuple[bytes, int, int]]:
    """The name, offset and size of each chunk's content in a WAV or AIFF file."""
    offset = 12
    for _ in range(_MAX_CHUNKS):
        header = data.at(offset, 8)
        if len(header) < 8:
            return
        size = int.from_bytes(header[4:], order)
        yield header[:4], offset + 8, size
        offset += 8 + size + size % 2


def _stated(size: int) -> int:
    return 0 if any(0 <= marker - size < _SIZE_SLACK for marker in _NO_SIZE) else size


def _wav_or_aiff(data: _Bytes) -> int:
    order: Literal["little", "big"] = "big" if data.at(0, 4) in (b"RIFX", b"FORM") else "little"
    if data.at(8, 4) == b"AVI ":
        return 8 + _stated(data.number(4, 4, order))
    long_size = 0
    for name, offset, size in _chunks(data, order):
        if name == b"ds64":
            long_size = data.number(offset + 8, 8, "little")
        elif name in (b"data", b"SSND"):
            return offset + (long_size or _stated(size))
    return 0


def _wave64(data: _Bytes) -> int:
    size = data.number(16, 8, "little")
    return size - 7 if size < 1 << 62 else 0  # the last chunk's padding is optional


def _au(data: _Bytes) -> int:
    return data.number(4, 4) + _stated(data.number(8, 4))


def _caf(data: _Bytes) -> int:
    offset = 8
    for _ in range(_MAX_CHUNKS):
        name, size = data.at(offset, 4), data.number(offset + 4, 8)
        if not name or size >= 1 << 63:
            break
        offset += 12 + size
        if name == b"data":
            return offset
    return 0


def _sphere(data: _Bytes) -> int:
    header = data.at(0, 1024)
    fields = dict(re.findall(rb"(sample_count|sample_n_bytes|channel_count) -\w+ (\d{1,18})", header))
    if len(fields) < 3 or b"embedded-" in header:  # compressed
        return 0
    return 1024 + int(fields[b"sample_count"]) * int(fields[b"sample_n_bytes"]) * int(fields[b"channel_count"])


def _ogg(data: _Bytes) -> int:
    """The last page must be whole. Its end-of-stream flag proves nothing: live recorders never set it."""
    start = max(0, data.size - 2 * _MAX_OGG_PAGE)
    tail = data.at(start, 2 * _MAX_OGG_PAGE)
    offset = tail.find(b"OggS\0")
    if offset < 0:
        return 0
    unfinished_packet = False
    while offset < len(tail) and b"OggS".startswith(tail[offset : offset + 4]):
        if offset + 27 > len(tail):
            return start + offset + 27
        count = tail[offset + 26]
        lengths = tail[offset + 27 : offset + 27 + count]
        unfinished_packet = lengths.endswith(b"\xff")
        offset += 27 + count + sum(lengths)
    return start + offset + unfinished_packet


def _mp4(data: _Bytes) -> int:
    offset = 0
    for _ in range(_MAX_CHUNKS):
        size, name = data.number(offset, 4), data.at(offset + 4, 4)
        if size == 1:
            size = data.number(offset + 8, 8)
        if size < 8 or name not in (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"skip", b"wide", b"uuid", b"sidx"):
            break
        offset += size
    return offset


def _matroska(data: _Bytes) -> int:
    offset = 0
    for _ in ("EBML header", "segment"):
        length = 9 - data.number(offset + 4, 1).bit_length()  # a size's leading zeros give its own length
        unknown = (1 << 7 * length) - 1
        size = data.number(offset + 4, length) & unknown
        if length > 8 or size == unknown:
            return 0
        offset += 4 + length + size
    return offset


def _mp3(data: _Bytes) -> int:
    """Only an MP3 file with a Xing header knows its size."""
    start = 0
    if data.at(0, 3) == b"ID3":
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(data.at(6, 4))))
    found = re.match(rb"\xff[\xe0-\xff].{11,36}?(?:Xing|Info)\0\0\0(.)(.{8})", data.at(start, 64), re.DOTALL)
    if not found or not found[1][0] & 2:
        return start
    size = int.from_bytes(found[2][4:] if found[1][0] & 1 else found[2][:4])
    counts_tags = abs(size - data.size) <= _ID3V1_SIZE  # as a few encoders do
    return 0 if counts_tags else start + size - _ID3V1_SIZE


def _asf(data: _Bytes) -> int:
    offset = data.at(0, 1 << 20).find(_ASF_FILE_PROPERTIES)
    if offset < 0 or data.number(offset + 88, 1) & 1:  # a broadcast has no size
        return 0
    return data.number(offset + 40, 8, "little")


_PROMISED_SIZE: dict[bytes, Callable[[_Bytes], int]] = {
    b"RIFF": _wav_or_aiff,
    b"RIFX": _wav_or_aiff,
    b"RF64": _wav_or_aiff,
    b"FORM": _wav_or_aiff,
    b"riff": _wave64,
    b".snd": _au,
    b"caff": _caf,
    b"NIST": _sphere,
    b"OggS": _ogg,
    b"\x30\x26\xb2\x75": _asf,
    b"\x1a\x45\xdf\xa3": _matroska,
}
