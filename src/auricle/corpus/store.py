"""A corpus folder: where each thing lies in it, and the locks that let many processes share it."""

import json
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from auricle.corpus.card import card
from auricle.corpus.contents import Contents
from auricle.digests import text_digest
from auricle.errors import AuricleError, UsageError
from auricle.files import PathLike, replacing, sweep, write_text
from auricle.ownership import CORPUS_MARK, check_vacant
from auricle.sources.segment import Stat

ExportKind = Literal["exports", "previews"]  # previews are reports and folders of decoded audio


@dataclass(frozen=True)
class Store:
    """The paths, locks and small files of one corpus folder."""

    root: Path

    @classmethod
    def at(cls, path: PathLike) -> "Store":
        return cls(Path(os.path.abspath(os.path.expanduser(path))))

    @property
    def private(self) -> Path:
        """The plan, locks and unfinished work. A finished corpus is whole without it."""
        return self.root / CORPUS_MARK

    @property
    def plan_path(self) -> Path:
        return self.private / "plan"

    @property
    def skips_path(self) -> Path:
        return self.root / "skipped.jsonl"

    @property
    def removals_path(self) -> Path:
        return self.root / "removed.jsonl"

    @property
    def removing_path(self) -> Path:
        """Exists while some rows that are listed as removed may still be stored."""
        return self.private / "removing"

    @property
    def renaming_path(self) -> Path:
        """Holds speakers' new names while some rows may still have the old ones."""
        return self.private / "renaming"

    @property
    def grouping_path(self) -> Path:
        """Holds the labels that voices were given, while some shards lack them."""
        return self.private / "grouping"

    def note_export(self, out: PathLike, kind: ExportKind = "exports") -> None:
        """Remember where rows were copied to, if the corpus can be written to."""
        if (path := os.path.abspath(out)) not in self._noted(kind):
            with suppress(OSError), (self.private / kind).open("a") as file:
                file.write(json.dumps(path) + "\n")

    def exports(self, kind: ExportKind = "exports") -> list[str]:
        """The exports that are still where they were written."""
        return list(filter(os.path.exists, self._noted(kind)))

    def forget_deleted_exports(self) -> None:
        """One whose folder is gone too may be on a disk that is away, so it stays. Call with the corpus's lock held."""
        for kind in get_args(ExportKind):
            noted = self._noted(kind)
            kept = [path for path in noted if os.path.exists(path) or not os.path.exists(os.path.dirname(path))]
            if kept != noted:
                write_text(self.private / kind, "".join(json.dumps(path) + "\n" for path in kept))

    def _noted(self, kind: ExportKind) -> list[str]:
        paths = []
        with suppress(OSError):
            for line in (self.private / kind).read_bytes().splitlines():
                with suppress(ValueError):
                    paths.append(str(json.loads(line)))
        return list(dict.fromkeys(paths))

    def shard_path(self, number: int) -> Path:
        return self.root / "data" / f"{number:05d}.parquet"

    def shard_numbers(self) -> list[int]:
        return _numbered(self.root / "data", ".parquet")

    def shard_version(self, number: int) -> object:
        """A value that changes whenever the shard is written."""
        return (stat := Stat.of(self.shard_path(number))) and stat[:2]

    def note_damage(self, number: int) -> bool:
        """Have the next run look at every page of a shard. False if the corpus cannot be written to."""
        with suppress(OSError):
            self.private.mkdir(exist_ok=True)
            self._damage_note(number).touch()
            return True
        return False

    def has_damage_note(self, number: int) -> bool:
        return self._damage_note(number).exists()

    def forget_damage(self, number: int) -> None:
        self._damage_note(number).unlink(missing_ok=True)

    def _damage_note(self, number: int) -> Path:
        return self.private / f"{number:05d}.mend"

    def keep_copy(self, number: int, scratch: Path | None = None) -> Path:
        """Copy a damaged shard aside, before it is replaced."""
        path = self.shard_path(number)
        copy = self.private / f"damaged-{path.stem}-{path.stat().st_mtime_ns}"
        with replacing(copy, scratch=scratch) as temporary:
            shutil.copyfile(path, temporary)
        return copy

    def copies(self) -> list[Path]:
        """The damaged shards that were set aside."""
        return sorted(self.private.glob("damaged-*"))

    def contents(self) -> Contents | None:
        """What `auricle.json` says: None until the first shard is committed."""
        path = self.root / "auricle.json"
        return Contents.from_json(path.read_bytes(), path) if path.is_file() else None

    def extended(self, wanted: Contents) -> Contents:
        """What the corpus would hold with `wanted` added."""
        return held.extended(wanted) if (held := self.contents()) else wanted.checked()

    def check_writable(self) -> None:
        check_vacant(self.root, marks=(self.private.name, "auricle.json"), kind="a corpus")
        if self.shard_numbers() and not self.contents():
            raise UsageError(f"{self.root} has shards but no auricle.json: restore that file from a copy")

    def create(self) -> None:
        (self.private / "locks").mkdir(parents=True, exist_ok=True)  # first, as it marks the folder as a corpus
        (self.private / "work").mkdir(exist_ok=True)
        (self.root / "data").mkdir(exist_ok=True)

    def lock(self, what: int | Literal["corpus", "speakers"] = "corpus") -> BaseFileLock:
        """The lock of the speakers' labels, of a shard, or of the corpus. They are taken in that order."""
        return FileLock(self.private / "locks" / (what if isinstance(what, str) else f"{what:05d}"))

    def speaker_names(self) -> dict[str, str]:
        """The names that the user has given, by the label that each replaces."""
        try:
            return msgspec.convert(json.loads(self.read("speakers.json") or "{}"), dict[str, str])
        except (ValueError, msgspec.ValidationError) as error:
            raise AuricleError(
                f"{self.root / 'speakers.json'} is damaged ({error}): restore it, or remove it"
            ) from None

    def save_speaker_names(self, names: dict[str, str]) -> None:
        with self.lock():
            self.write("speakers.json", json.dumps(names, ensure_ascii=False, indent=2) + "\n")

    def work_folder(self, number: int) -> Path:
        """Holds a shard's journal and its next file, until that is committed."""
        return self.private / "work" / f"{number:05d}"

    def sweep(self, finished: Collection[int]) -> None:
        """Remove what a kill left behind, just after a commit or inside a write. Call with the corpus's lock held."""
        sweep(self.private, exclusive=True)
        for number in _numbered(self.private / "work"):
            if number in finished:
                with suppress(Timeout), self.lock(number).acquire(blocking=False):
                    shutil.rmtree(self.work_folder(number), ignore_errors=True)

    def declare(self, wanted: Contents) -> None:
        """Record columns and settings, just before a shard that has them is committed.

        So a run that fails earlier leaves nothing that the next would be held to.
        """
        if self.extended(wanted) != self.contents():
            with self.lock():
                self.write("auricle.json", self.extended(wanted).to_json())
                self.update_card()

    def update_card(self) -> None:
        """Bring README.md up to date. Call with the corpus's lock held."""
        if contents := self.contents():
            digest = text_digest([(number, self.shard_version(number)) for number in self.shard_numbers()])
            self.write("README.md", card(contents, digest[:16], self.read("README.md")))

    def read(self, name: str) -> str | None:
        with suppress(FileNotFoundError):
            return (self.root / name).read_bytes().decode(errors="surrogateescape")
        return None

    def write(self, name: str, text: str) -> None:
        """Write a file, unless it is already right. Call with the corpus's lock held."""
        if self.read(name) != text:
            write_text(self.root / name, text, scratch=self.private)


def _numbered(folder: Path, ending: str = "") -> list[int]:
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted(int(found[1]) for name in names if (found := re.fullmatch(rf"(\d{{5,}}){re.escape(ending)}", name)))
