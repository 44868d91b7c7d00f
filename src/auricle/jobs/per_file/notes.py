"""The record of which segment became which result.

Each process appends to a file of its own: on NFS, two machines that append to one file overwrite each other's lines.
"""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from auricle.corpus import format1
from auricle.corpus.outcome import Outcome
from auricle.files import naming
from auricle.jobs.file_names import folded
from auricle.sources.packed import KeyIndex, Packed

_OWN_FILE = f"done-{uuid.uuid4().hex}.jsonl"
_STEM = re.compile(r"(?:/[^./\0\ud800-\udfff][^/\0\ud800-\udfff]*)+")  # after a slash: one that stays inside the folder


class Note(msgspec.Struct, gc=False):
    """A note that the result named `stem` is whole, and of what it was made from."""

    stem: str
    outcome: Outcome
    text_digest: str | None = None  # of the transcript, or of the text beside a cleaned file
    flac_bytes: int = 0
    version: int = 0  # a stem's highest one holds. Clocks could not tell, as machines' differ.


def write_note(folder: Path, note: Note) -> None:
    line = json.dumps(msgspec.to_builtins(note), separators=(",", ":"))
    with naming(folder), (folder / _OWN_FILE).open("ab") as file:  # one write, so threads do not interleave
        file.write(b"\n" + line.encode())  # which also ends a line that a full disk cut short


def read_notes(folder: Path) -> Packed[Note]:
    """The note that holds for each stem. A damaged line only means that its segment is done again."""
    notes = Packed(Note)

    def stems() -> Iterator[str]:
        for note in _every_note(folder):
            notes.append(note)
            yield folded(note.stem)

    outdated = set()
    for rivals in KeyIndex(stems()).repeats():
        latest = {folded(notes[index].stem): index for index in sorted(rivals, key=lambda index: notes[index].version)}
        outdated |= set(rivals).difference(latest.values())
    return notes.take(index for index in range(len(notes)) if index not in outdated)


def _every_note(folder: Path) -> Iterator[Note]:
    decode = json.JSONDecoder().raw_decode
    for path in sorted(folder.glob("done*.jsonl")):
        with path.open(encoding="ascii", errors="surrogateescape") as file:
            for line in file:
                with suppress(ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError):
                    stored = decode(line)[0]
                    note = msgspec.convert(stored if "outcome" in stored else format1.note_fields(stored), Note)
                    if _STEM.fullmatch("/" + note.stem):
                        yield note
