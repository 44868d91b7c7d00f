"""Which segments of this run's share are still to do, and in which tasks."""

import hashlib
import math
import os
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from auricle.audio.containers import outer_file
from auricle.formatting import printable
from auricle.jobs.per_file.folder import Item, OutputFolder, digest_of
from auricle.jobs.per_file.names import match_notes, with_names
from auricle.jobs.per_file.notes import Note, read_notes
from auricle.sources.find import Found
from auricle.sources.packed import KeyIndex, Packed
from auricle.sources.segment import Segment, Skip, source_checksum

_TASK_BYTES = 16 << 20  # of sources
_FILE_BYTES = 16 << 10  # what opening and writing a file costs, in bytes of audio


class FolderPlan:
    """What one share of a job has to do."""

    def __init__(self, found: Found, shard: tuple[int, int]) -> None:
        self._found = found
        self._shard = shard
        self.skips = list(found.skips)  # known before any audio is opened
        self.done = 0
        digest = hashlib.sha256()
        for each in found.segments:
            digest.update(ascii((each.span, each.id)).encode())
        self.job = digest.hexdigest()[:16]  # all that decides the names, but for the folder's own content

    def pending(self, folder: OutputFolder) -> "PendingItems":
        """Count the segments that are done, and bring their texts up to date. Gives the others."""
        waiting = PendingItems(self._found.segments)
        notes = read_notes(folder.private)
        matcher = match_notes(self._found.segments, notes)
        self._remove_corrected(folder, unnamed := notes.take(key for key, _ in matcher.unmatched_outcomes()))
        folder.withdraw(self._withdrawn(unnamed))
        for index, item in enumerate(with_names(folder, self._found.segments, notes, matcher)):
            segment = item.segment
            if not self._is_mine(segment):
                continue
            if not item.before or not folder.has_result(item):
                waiting.add(index, item)
            elif folder.is_untouched(item):
                self.done += 1
            elif fault := segment.read_caption().fault:
                self.skips.append(Skip(segment.where, *fault))
            else:
                folder.finish(item, item.before.outcome.recording.sha256)
                self.done += 1
        return waiting

    def of_other_shares(self, listed: set[str]) -> set[str]:
        others = self._found.segments if listed and self._shard[1] > 1 else ()
        return listed.intersection(printable(each.where) for each in others if not self._is_mine(each))

    def _remove_corrected(self, folder: OutputFolder, unnamed: Packed[Note]) -> None:
        """Remove each result whose text its manifest now gives to another part of the same recording."""
        if not unnamed:
            return
        rows = self._found.segments
        by_text = KeyIndex((note.outcome.recording.real_path, note.text_digest) for note in unnamed)
        keys = ((row.recording.real_path, digest_of(row.text + "\n") if row.line and row.text else "") for row in rows)
        for position, index in by_text.find_each(keys):
            row, note = rows[position], unnamed[index]
            same_source = note.outcome.source in (0, source_checksum(row.source))  # format 1 noted none
            if same_source and note.outcome.segment.channel in (None, row.channel) and self._is_mine(row):
                folder.remove(note)

    def _withdrawn(self, unnamed: Packed[Note]) -> Iterator[Note]:
        """The notes of what this run's sources named before, and no longer name in any channel."""
        if not unnamed:
            return
        sources = set(map(source_checksum, self._found.sources))
        starts = KeyIndex((row.recording.real_path, row.start) for row in self._found.segments)
        for note in unnamed:
            held = note.outcome.segment
            is_named = starts.find((held.recording.real_path, held.start))
            if note.outcome.source in sources and not is_named and self._is_mine(held):
                yield note

    def _is_mine(self, segment: Segment) -> bool:
        """Whether it is in this share. That goes by the file alone, whatever else comes or goes."""
        index, shares = self._shard
        return shares == 1 or zlib.crc32(os.fsencode(segment.recording.real_path)) % shares == index


class PendingItems:
    """The items to do, in little more memory than their segments take already."""

    def __init__(self, segments: Packed[Segment]) -> None:
        self._segments = segments
        self._indices = array("q")
        self._stems, self._stem_ends = bytearray(), array("q", [0])
        self._notes = Packed(Note)
        self._noted: dict[int, int] = {}

    def add(self, index: int, item: Item) -> None:
        if item.before:
            self._noted[len(self._indices)] = len(self._notes)
            self._notes.append(item.before)
        self._indices.append(index)
        self._stems += item.stem.encode(errors="surrogateescape")
        self._stem_ends.append(len(self._stems))

    def segments(self) -> Packed[Segment]:
        return self._segments.take(self._indices)

    def __getitem__(self, at: int) -> Item:
        before = self._notes[self._noted[at]] if at in self._noted else None
        stem = self._stems[self._stem_ends[at] : self._stem_ends[at + 1]].decode(errors="surrogateescape")
        return Item(self._segments[self._indices[at]], stem, before)


class Tasks(Sequence[Any]):
    """The tasks, each built when it is asked for. A file's spans stay together, and the largest files come first."""

    def __init__(self, waiting: PendingItems, cores: int, make: Callable[[list[list[Item]]], Any]) -> None:
        self._waiting = waiting
        self._make = make
        segments = waiting.segments()
        firsts = KeyIndex(each.recording.real_path for each in segments).firsts()
        files, file_of = np.unique(firsts, return_inverse=True)
        sizes = np.fromiter((each.recording.size for each in segments.take(files.data)), np.int64)
        self.source_bytes = int(sizes.sum())
        rounds = math.ceil((self.source_bytes + _FILE_BYTES * len(files)) / (_TASK_BYTES * cores))
        count = min(len(files), cores * rounds)
        # Dealt out by size, so that every task has the same mix: a byte of Opus is twenty times the work of WAV's.
        task_of = np.empty(len(files), int)
        task_of[np.argsort(-sizes, kind="stable")] = np.arange(len(files)) % max(count, 1)
        rank = -sizes
        paths = (each.recording.path for each in segments.take(files.data))
        if (inside := np.fromiter((outer_file(path) != path for path in paths), bool)).any():
            # A container is read from front to back, so each task gets a run of its members.
            task_of[inside] = (np.cumsum(sizes[inside] + 1) - 1) * count // (sizes[inside] + 1).sum()
            rank[inside] = 0
        self._order = np.lexsort((rank[file_of], task_of[file_of]))
        self._starts = task_of[file_of][self._order].searchsorted(np.arange(count + 1))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: Any) -> Any:
        files = defaultdict(list)
        for at in self._order[self._starts[number] : self._starts[number + 1]].tolist():
            item = self._waiting[at]
            files[item.segment.recording.real_path].append(item)
        return self._make([sorted(own, key=lambda item: item.segment.start) for own in files.values()])
