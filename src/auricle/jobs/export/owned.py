"""A folder of exported files, with a record of each that auricle wrote there.

The record has a line for each file: its name, its checksum, and its recipe, which is a digest of all that decides its
content. A line is added before its file is renamed into place, so after a kill every file is still known. A file with
the wanted recipe is not written again, and one whose checksum is not on record is the user's.
"""

import json
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from auricle.corpus.reader import Corpus
from auricle.errors import UsageError
from auricle.files import naming, sweep, write_text
from auricle.formatting import count
from auricle.jobs.export.render import checksum_of, temporary_in
from auricle.jobs.file_names import folded
from auricle.ownership import OUTPUT_MARK, claim_folder, is_claimed, remove_files, require_folder

log = logging.getLogger(__name__)

_RECORD, _LOCK = ".auricle-files", ".auricle-lock"


class OwnedFolder(ExitStack):
    """Files are named by their relative paths. Those for which `always_ours` is true need not be on record."""

    def __init__(
        self, path: Path, purpose: str, corpus: Corpus, always_ours: Callable[[str], bool] = lambda name: False
    ) -> None:
        super().__init__()
        self.path = Path(os.path.abspath(path))
        self._purpose, self._always_ours = purpose, always_ours
        self._recipes: dict[str, dict[int, str]] = {}  # by folded name, and then by checksum
        self._kept: dict[str, int] = {}  # the checksum of each file of this export
        self._inputs = _recordings_in(self.path, corpus)
        self._is_open = False

    def open(self) -> None:
        """Make the folder or take it back, to write in it, and keep other exports out."""
        if self._inputs:  # a new file could take the name of one
            raise UsageError(f"{self.path} holds recordings that this corpus needs: export to another name")
        if not self._is_open:
            self._open()

    def _open(self) -> None:
        claim_folder(self.path, self._purpose)
        try:
            self.enter_context(FileLock(self.path / _LOCK, blocking=False))
        except Timeout:
            raise UsageError(f"another export is writing to {self.path}: wait for it to end") from None
        self.push(self._give_up_if_unused)
        self.enter_context(require_folder(self.path))
        sweep(self.path, exclusive=True)
        self.callback(sweep, self.path, exclusive=True)
        self._record = self.enter_context(open(self.path / _RECORD, "a+b", buffering=0))  # noqa: SIM115
        for line in (self.path / _RECORD).read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a kill or a full disk can leave half a line
                name, checksum, recipe = json.loads(line)
                self._recipes.setdefault(name, {})[checksum] = recipe
        self._is_open = True

    def _give_up_if_unused(self, kind: type[BaseException] | None, *_: object) -> None:
        """An export that failed before its first file leaves the folder free for another format."""
        with suppress(OSError):
            if kind and not self._recipes and set(os.listdir(self.path)) <= {_RECORD, _LOCK, OUTPUT_MARK}:
                (self.path / OUTPUT_MARK).unlink()

    def holds(self, name: str, recipe: str | None = None) -> bool:
        """Whether the file is there with this recipe, in which case it stays. Refuses a file of the user's."""
        if not os.path.lexists(self.path / name):
            return False
        if (held := self._as_written(name)) is None:
            raise UsageError(
                f"{self.path / name} exists, and is not as auricle wrote it: remove it, or choose another folder"
            )
        if held[1] == recipe:
            self._kept[folded(name)] = held[0]
        return held[1] == recipe

    def commit(self, temporary: Path, name: str, recipe: str = "", checksum: int | None = None) -> None:
        """Rename a finished file into place. Call `holds` first."""
        checksum = checksum_of(temporary) if checksum is None else checksum
        line = _line(folded(name), checksum, recipe).encode()
        with naming(self.path):
            while line:  # a disk that fills takes part of a line without an error
                line = line[self._record.write(line) :]
        self._recipes.setdefault(folded(name), {})[checksum] = recipe
        self._kept[folded(name)] = checksum
        try:
            os.replace(temporary, self.path / name)
        except FileNotFoundError:
            with require_folder(self.path):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(temporary, self.path / name)

    def write(self, name: str, lines: Iterable[str]) -> None:
        """Write a text file, whose `lines` have their endings."""
        self.holds(name)
        with temporary_in(self.path) as temporary:
            with temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
                file.writelines(lines)
            self.commit(temporary, name)

    def remove_others(self, under: str = "") -> None:
        """Remove the files of earlier exports that this one has neither written nor kept."""
        if not self._is_open:
            if not is_claimed(self.path, self._purpose):
                return
            self._open()
        edited: list[Path] = []

        def is_stale(path: Path) -> bool:
            name = path.relative_to(self.path).as_posix()
            if folded(name) in self._kept or folded(name) in self._inputs:
                return False
            if (is_ours := self._always_ours(name)) or folded(name) not in self._recipes:
                return is_ours
            if self._as_written(name) is None:
                edited.append(path)
                return False
            return True

        remove_files(self.path / under, is_stale)
        if edited and not under:
            log.warning(
                "Left %s that this export no longer has, as auricle did not write them so, such as %s.",
                *(count(len(edited), "file"), edited[0]),
            )

    def finish(self) -> None:
        """Remove all else that auricle wrote, and its names from the record."""
        self.remove_others()
        if self._is_open:
            self._record.close()
            lines = (_line(name, checksum, self._recipes[name][checksum]) for name, checksum in self._kept.items())
            write_text(self.path / _RECORD, "".join(lines))

    def remove(self) -> None:
        """Remove all that auricle wrote, and then the folder if that leaves it empty."""
        with self:
            self.finish()
        if self._is_open and set(os.listdir(self.path)) <= {_RECORD, _LOCK, OUTPUT_MARK}:
            remove_files(self.path, lambda path: True)

    def _as_written(self, name: str) -> tuple[int, str] | None:
        """A file's checksum and recipe, or None if it is the user's. A power cut can leave one of ours empty."""
        path = self.path / name
        if not path.is_file():
            return None
        checksum, recipes = checksum_of(path), self._recipes.get(folded(name), {})
        if checksum in recipes:
            return checksum, recipes[checksum]
        return (checksum, "") if self._always_ours(name) or (recipes and not path.stat().st_size) else None


def _recordings_in(folder: Path, corpus: Corpus) -> set[str]:
    """The corpus's recordings that lie in the folder, as they do once an export has itself been encoded."""
    inside = os.path.join(os.path.realpath(folder), "")
    paths = (outcome.recording.real_path for outcome in corpus.outcomes()) if folder.exists() else ()
    return {folded(path.removeprefix(inside).replace(os.sep, "/")) for path in paths if path.startswith(inside)}


def _line(name: str, checksum: int, recipe: str) -> str:
    return "\n" + json.dumps([name, checksum, recipe])  # the break comes first, to end a line that was cut short
