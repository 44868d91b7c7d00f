"""The plan file: places in shards that a run has given out, so that every other run agrees on them."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from auricle.corpus.recording import Entry
from auricle.corpus.storage.ledger import from_ledger, to_ledger
from auricle.corpus.storage.store import Store
from auricle.files import replacing


@dataclass
class Promises:
    """The shards say what is done, so a plan that is lost or damaged only means planning again."""

    edition: bytes = b""  # new at each save
    shards: dict[int, tuple[int, bytes]] = field(default_factory=dict)  # how many places each has, and their ledger

    @classmethod
    def read(cls, store: Store) -> "Promises":
        promises = cls()
        with suppress(FileNotFoundError), _path(store).open("rb") as file:
            promises.edition = file.readline()
            for line in file:
                with suppress(ValueError):
                    number, places, ledger = line.split()
                    promises.shards[int(number)] = int(places), ledger
        return promises

    def entries(self, number: int) -> dict[int, Entry]:
        with suppress(KeyError, ValueError):
            return from_ledger(self.shards[number][1])
        return {}

    def add(self, number: int, places: int, entries: dict[int, Entry]) -> None:
        self.shards[number] = places, to_ledger(self.entries(number) | entries)

    def is_latest(self, store: Store) -> bool:
        """Whether no other run has saved since this was read."""
        with suppress(FileNotFoundError), _path(store).open("rb") as file:
            return file.readline() == self.edition
        return True

    def save(self, store: Store) -> None:
        """Call with the corpus's lock held."""
        with replacing(_path(store)) as temporary, temporary.open("wb") as file:
            file.write(b"%s\n" % uuid.uuid4().hex.encode())
            file.writelines(b"%d %d %s\n" % (number, *promise) for number, promise in self.shards.items())


def _path(store: Store) -> Path:
    return store.private / "plan"
