"""Safe file names for ids."""

import re
import unicodedata
from functools import lru_cache

from auricle.corpus.removals import hidden
from auricle.digests import text_digest
from auricle.files import is_reserved_name
from auricle.sources.listing import AUDIO_EXTENSIONS

_MAX_NAME_BYTES = 200  # of the 255 that file systems allow
_MAX_DEPTH = 16
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]')


class Stems:
    """Turns ids into relative paths without an extension, which stay inside the folder and never collide."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def __call__(self, row_id: str) -> str:
        stem = stem_of(row_id)
        if folded(stem) in self._taken:
            stem += "-" + text_digest(row_id)[:12]
        self._taken.add(folded(stem))
        return stem


def stem_of(row_id: str) -> str:
    """Without the audio extension, and without whatever a file system would refuse or take for a way out."""
    name, at, start = row_id.rpartition("@")
    if not (at and start.isdecimal()):
        name, at, start = row_id, "", ""
    name, channel = re.fullmatch(r"(.*?)((?:#ch\d+)?)", name, re.DOTALL).groups()  # type: ignore[union-attr]
    head, dot, extension = name.rpartition(".")
    if head and not head.endswith("/") and (dot + extension).lower() in AUDIO_EXTENSIONS:
        name = head
    return "/".join(map(_safe, (name + channel + at + start).split("/", _MAX_DEPTH)))


def hidden_id(row_id: str) -> str:
    """The digest that replaces a removed row's id. It is of the stem, so that the row's decoded file is still known."""
    return hidden(folded(stem_of(row_id)))


@lru_cache(maxsize=256)  # as folders repeat
def _safe(part: str) -> str:
    part = _UNSAFE.sub("_", "_" + part[1:] if part.startswith(".") else part)
    part = "_" + part if is_reserved_name(part) else part
    return part.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or "_"


def folded(stem: str) -> str:
    """As macOS and Windows compare names."""
    return unicodedata.normalize("NFC", stem).casefold()
