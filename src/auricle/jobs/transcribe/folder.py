"""The folder that `auricle transcribe` fills."""

import os
from dataclasses import dataclass
from pathlib import Path

from auricle.errors import AudioError
from auricle.files import write_text
from auricle.jobs.per_file.folder import Item, OutputFolder, digest_of, digest_of_file


@dataclass(frozen=True)
class TranscriptFolder(OutputFolder):
    """A folder of transcripts in one format. One that the user has corrected is never replaced."""

    activity = "transcribing"

    def may_write(self, stem: str) -> bool:
        return not os.path.lexists(self.result_path(stem))

    def check_replaceable(self, item: Item) -> None:
        path = self.result_path(item.stem)
        if digest_of_file(path) not in (None, item.before and item.before.text_digest):
            raise AudioError("in the way", f"the recording has changed, and {path} was edited: remove that file")

    def finish(self, item: Item, sha256: str) -> None:
        self.note(item, sha256, item.before.text_digest if item.before else None)

    def write(self, item: Item, sha256: str, document: str) -> None:
        """The note comes first, as a file that has none would be taken for the user's."""
        path: Path = self.result_path(item.stem)
        path.unlink(missing_ok=True)
        self.note(item, sha256, digest_of(document))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, document)
