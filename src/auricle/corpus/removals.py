"""`removed.jsonl`: the audio that the user has removed from a corpus, so that no later run takes it in again."""

import json
import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from auricle.corpus.outcome import Outcome, Removed
from auricle.corpus.store import Store
from auricle.digests import text_digest
from auricle.errors import AuricleError
from auricle.files import naming
from auricle.sources.fingerprint import Fingerprint, is_same_sound, tolerance
from auricle.sources.segment import Stat

HIDDEN = "#"  # begins the digest that stands for the path or id of a deleted recording
_PADDING_SECONDS = 0.5  # by which neighbouring clips may overlap without sharing their speech


class Removal(msgspec.Struct, omit_defaults=True, frozen=True, gc=False):
    """One line: a clip of a recording. With no `clip`, it says that earlier lines for this path no longer hold."""

    path: str  # with links followed
    sha256: str
    clip: Removed | None = None
    span: tuple[float, float | None, int | None] = (0.0, None, None)  # its segment's start, duration and channel
    fingerprint: Fingerprint = ()  # of that segment
    id: str = ""  # of the row
    key: str = ""  # its `row_key`, in which an export's id ends

    @classmethod
    def of(cls, outcome: Outcome, clip: Removed, id: str = "", key: str = "") -> "Removal":
        held = outcome.recording
        return cls(held.real_path, held.sha256, clip, outcome.segment.span[1:], outcome.fingerprint, id, key)

    def overlaps(self, start: float, duration: float, channel: int | None = None) -> bool:
        """Whether that span of the same recording holds some of this audio."""
        if self.clip is None or (channel != self.span[2] and None not in (channel, self.span[2])):
            return False
        shared = min(start + duration, self.clip.start + self.clip.duration) - max(start, self.clip.start)
        return shared > min(_PADDING_SECONDS, duration / 2, self.clip.duration / 2)


class Removals:
    """The removals of one corpus, by their recording."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.all: dict[Removal, None] = {}
        self.row_keys: set[str] = set()  # of the removed rows. Only the user adds to them, while `encode` adds lines.
        self._by_hash: dict[str, list[Removal]] = defaultdict(list)
        self._last_hash: dict[str, str] = {}  # by path
        self._by_sound: list[Removal] | None = None
        self._index(_read(store.removals_path))

    @classmethod
    def of(cls, store: Store) -> "Removals":
        """As the constructor, but a worker reads the file only once for all its shards."""
        return _cached(store, Stat.of(store.removals_path))

    @staticmethod
    def rewrite(store: Store, change: Callable[[Removal], Removal]) -> None:
        """Replace each line with `change` of it. This takes the corpus's lock."""
        with store.lock():
            store.write(store.removals_path.name, _lines(map(change, _read(store.removals_path))))

    def of_file(self, sha256: str) -> list[Removal]:
        return [each for each in self._by_hash.get(sha256, ()) if each.clip]

    def of_earlier_file(self, path: str, sha256: str) -> list[Removal]:
        """Those from the file that was at `path`, if the one there now has another hash."""
        names = path, hidden(path)
        last = next(filter(None, map(self._last_hash.get, names)), sha256)
        return [] if last == sha256 else [each for each in self.of_file(last) if each.path in names]

    def of_segment(self, outcome: Outcome) -> list[Removal]:
        """Those from the segment's file, and from the same samples in any other."""
        found, sound = self.of_file(outcome.recording.sha256), outcome.fingerprint
        if not (sound and self.all):
            return found
        if self._by_sound is None:
            self._by_sound = sorted((each for each in self.all if each.fingerprint), key=_sort_key)
        first = bisect_left(self._by_sound, (sound[0], sound[1] - tolerance(sound)), key=_sort_key)
        stop = bisect_right(self._by_sound, (sound[0], sound[1] + tolerance(sound)), key=_sort_key)
        near = (each for each in self._by_sound[first:stop] if each.span[0] == outcome.segment.start)
        return found + [each for each in near if is_same_sound(sound, each.fingerprint)]

    def extend(self, removals: Iterable[Removal]) -> None:
        """Add these to the file, durably. This takes the corpus's lock."""
        new = [each for each in removals if each not in self.all or self._last_hash[each.path] != each.sha256]
        if new:
            with self._store.lock(), naming(self._store.removals_path):
                _append(self._store.removals_path, _lines(new))
            self._index(new)

    def _index(self, removals: Iterable[Removal]) -> None:
        for each in removals:
            if each not in self.all:
                self._by_hash[each.sha256].append(each)
            if each.key:
                self.row_keys.add(each.key)
            self.all[each], self._last_hash[each.path], self._by_sound = None, each.sha256, None


def hidden(name: str) -> str:
    return HIDDEN + text_digest(name)[:20]


def _read(path: Path) -> Iterator[Removal]:
    for number, line in enumerate(_whole_lines(path.read_bytes()).splitlines() if path.exists() else [], 1):
        try:
            yield from [msgspec.convert(json.loads(line), Removal)] if line.strip() else []
        except (ValueError, msgspec.ValidationError) as error:
            raise AuricleError(f"{path}:{number} is damaged ({error}): restore it, or remove that line") from None


def _lines(removals: Iterable[Removal]) -> str:
    return "".join(json.dumps(msgspec.to_builtins(each)) + "\n" for each in removals)


@lru_cache(1)
def _cached(store: Store, stat: Stat | None) -> Removals:
    return Removals(store)


def _sort_key(removal: Removal) -> tuple[float, float]:
    return removal.fingerprint[0], removal.fingerprint[1]


def _whole_lines(data: bytes) -> bytes:
    """The file without a last line that a kill cut short. One that only lacks its ending, as after an editor, stays."""
    ended = data[: data.rfind(b"\n") + 1]
    try:
        json.loads(data[len(ended) :])
    except ValueError:
        return ended
    return data


def _append(path: Path, lines: str) -> None:
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read() not in (b"", b"\n"):
            file.truncate(len(whole := _whole_lines(path.read_bytes())))
            lines = lines if whole[-1:] in (b"", b"\n") else "\n" + lines
        file.write(lines.encode())
        file.flush()
        os.fsync(file.fileno())
