"""Ask the file system about each segment's recording and caption: where its links lead, its size and its times."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

from auricle.runtime.parallel.process import map_in_subprocesses
from auricle.sources.packed import Packed
from auricle.sources.segment import Segment, Stat

_BATCH = 1000
_BATCHES_HERE = 50  # before other processes are worth starting
_MAX_PROCESSES = 16


def stat_files(segments: Iterable[Segment], threads: int) -> Iterator[Packed[Segment]]:
    """The segments in order, filled in. A large tree gets a process for each thread, as storage is slow to answer."""
    rest = iter(segments)
    batches = iter(lambda: list(islice(rest, _BATCH)), [])
    yield from map(_stat_batch, islice(batches, _BATCHES_HERE if threads > 1 else None))
    calls = ((Packed(Segment, batch),) for batch in batches)
    yield from map_in_subprocesses(f"{__name__}:_stat_batch", calls, min(threads, _MAX_PROCESSES))


def _stat_batch(segments: Iterable[Segment]) -> Packed[Segment]:
    real_folder = cache(lambda folder: os.path.join(os.path.realpath(folder + os.sep), ""))
    filled = Packed(Segment)
    for segment in segments:
        recording = segment.recording
        folder, _, name = recording.path.rpartition(os.sep)
        with suppress(OSError, ValueError):  # it is not there, or no file can have such a name
            if (real_path := real_folder(folder) + name) != recording.path:  # one string is packed only once
                recording.real_path = real_path
            status = os.lstat(recording.path)
            if stat.S_ISLNK(status.st_mode):
                recording.real_path = os.path.realpath(recording.path)
                status = os.stat(recording.path)
            recording.stat = Stat.from_status(status)
        recording.stat = recording.stat or Stat.of_member(recording.path)
        if segment.caption_path:
            segment.caption_stat = Stat.of(segment.caption_path)
        filled.append(segment)
    return filled
