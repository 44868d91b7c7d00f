"""Notes of the work that a run has planned, from which a reader can tell that a corpus is unfinished.

A note lists shards, each with a checksum of its outcomes as the plan saw them, and as edits have left them since.
Doing the shard's work changes that checksum, so the note is right at every moment without being written again.
"""

import json
import os
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from auricle.corpus import format1
from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.digests import text_digest
from auricle.files import write_text
from auricle.sources.segment import source_checksum

_DAMAGED = OSError, ValueError, TypeError, KeyError, AttributeError  # what reading a note can raise


def note_pending(store: Store, sources: list[str], shards: Mapping[int, bytes]) -> None:
    """Replace the note of these sources. `shards` has packed outcomes. Call with the corpus's lock held."""
    name = f"pending-{text_digest(sorted(sources))[:16]}"
    checksums = {number: [zlib.crc32(packed)] for number, packed in shards.items()}
    if checksums:
        write_text(store.private / name, json.dumps({"sources": sources, "shards": checksums}))
    else:
        (store.private / name).unlink(missing_ok=True)


def drop_notes_of_renamed(store: Store, sources: list[str], in_use: Collection[int]) -> None:
    """Remove the notes that no run could finish, as their sources are gone. Call with the corpus's lock held.

    `in_use` has the checksums of the sources that still have rows, such as those on a disk that is away.
    """
    for path in store.private.glob("pending-*"):
        with suppress(*_DAMAGED):
            others = set(json.loads(path.read_bytes())["sources"]).difference(sources)
            if others and not any(os.path.lexists(each) or source_checksum(each) in in_use for each in others):
                path.unlink()


def keep_pending(store: Store, number: int, new: Path) -> None:
    """Keep a shard in the notes, just before it is replaced by `new`, which does none of their work.

    Call with the corpus's lock held.
    """
    for path in store.private.glob("pending-*"):
        try:
            note, before = json.loads(path.read_bytes()), zlib.crc32(_packed(store, number))
            is_pending = before in note["shards"].get(str(number), ())
        except _DAMAGED:
            continue
        if is_pending:
            note["shards"][str(number)] = [before, zlib.crc32(ShardFile(new).packed_outcomes)]
            write_text(path, json.dumps(note))


def pending_sources(store: Store) -> Iterator[str]:
    """The sources of each run that has not finished."""
    for path in sorted(store.private.glob("pending-*")):
        with suppress(*_DAMAGED):
            note = json.loads(path.read_bytes())
            if any(zlib.crc32(_packed(store, int(number))) in held for number, held in note["shards"].items()):
                yield from map(str, note["sources"])
    if (contents := store.contents()) and contents.format == 1:
        yield from ["its sources"] if format1.planned_shards(store.plan_path) - {*store.shard_numbers()} else []


def _packed(store: Store, number: int) -> bytes:
    path = store.shard_path(number)
    return ShardFile(path).packed_outcomes if path.exists() else b""
