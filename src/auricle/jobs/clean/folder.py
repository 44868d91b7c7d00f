"""The folder that `auricle clean` fills."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from auricle.audio.read import open_audio
from auricle.errors import AudioError, UsageError
from auricle.files import write_text
from auricle.formatting import count, one_line
from auricle.jobs.per_file.folder import Item, OutputFolder, digest_of, digest_of_file
from auricle.jobs.per_file.notes import Note
from auricle.ownership import CLEANED, check_audio_file
from auricle.sources.segment import Stat

log = logging.getLogger(__name__)

_BLOCK_FRAMES = 1 << 20


@dataclass(frozen=True)
class CleanFolder(OutputFolder):
    """A folder of cleaned FLAC files, each with its text beside it."""

    extension: str = "flac"
    missing: str | None = None  # "keep" or "drop": the files of what the source no longer has
    activity = "cleaning"

    def may_write(self, stem: str) -> bool:
        try:
            if self._exists(stem, "flac"):
                check_audio_file(self.result_path(stem), CLEANED)
        except UsageError:
            return False
        return True

    def has_result(self, item: Item) -> bool:
        """A file that was cut, as by a copy that failed, does not count. One that the user has edited does."""
        if not (item.before and super().has_result(item)):
            return False
        path = self._path(item.stem, "flac")
        return os.stat(path).st_size >= item.before.flac_bytes or _is_whole(path)

    def is_untouched(self, item: Item) -> bool:
        has_text = item.before and item.before.text_digest
        return super().is_untouched(item) and (not has_text or self._exists(item.stem, "txt"))

    def finish(self, item: Item, sha256: str) -> None:
        """Put the text beside audio that is whole, and note both."""
        digest, size = self._write_text(item), os.stat(self._path(item.stem, "flac")).st_size
        blocked = digest is None and item.segment.own_text is not None  # by a file of the user's, which may go
        self.note(item, sha256, digest, size, is_whole=not blocked)

    def remove(self, note: Note) -> None:
        if self._delete(note):
            path = one_line(str(self.result_path(note.stem)))
            log.warning("Removed %s, as its text now belongs to another span or channel.", path)

    def withdraw(self, notes: Iterable[Note]) -> None:
        """Remove the files that could be cleaned again. The others may be the only copy, so the user decides."""
        removed: list[str] = []
        kept: list[str] = []
        for note in () if self.missing == "keep" else notes:
            if self._exists(note.stem, "flac"):
                held = note.outcome.recording
                can_go = self.missing == "drop" or ((stat := Stat.of(held.path)) and stat.matches(held.stat))
                (removed if can_go and self._delete(note) else kept).append(one_line(self._path(note.stem, "flac")))
        if removed:
            log.warning(
                "Removed %s that the source no longer has, such as %s.", count(len(removed), "file"), removed[0]
            )
        if kept:
            log.warning(
                "Left %s that the source no longer has, such as %s. --missing drop removes those whose recording is "
                "gone or has changed, and --missing keep keeps all. One that you have edited is yours to remove.",
                *(count(len(kept), "file"), kept[0]),
            )

    def _delete(self, note: Note) -> bool:
        """Remove a cleaned file and its text, unless the user has edited either."""
        audio, text = self.result_path(note.stem), Path(self._path(note.stem, "txt"))
        stat = Stat.of(audio)
        if not stat or stat.size != note.flac_bytes or digest_of_file(text) not in (note.text_digest, None):
            return False
        text.unlink(missing_ok=True)
        audio.unlink()
        return True

    def _write_text(self, item: Item) -> str | None:
        """Write the text, unless the user's own is there. Gives the digest of the one that auricle last wrote."""
        ours, text = item.before.text_digest if item.before else None, item.segment.own_text
        content = None if text is None else text + "\n"
        wanted = digest_of(content)
        path = Path(self._path(item.stem, "txt"))
        held = digest_of_file(path)
        if held not in (None, ours, wanted):
            if wanted not in (None, ours):
                log.warning("%s was not written by auricle as it is now, so it is left alone.", one_line(str(path)))
            return ours
        if content is None:
            path.unlink(missing_ok=True)
        elif held != wanted:
            write_text(path, content)
        return wanted


def _is_whole(path: str) -> bool:
    with suppress(AudioError), open_audio(path) as reader:
        while not reader.at_end():
            reader.read(_BLOCK_FRAMES)
        return True
    return False
