"""Find the recording that a dataset's relative path means. Datasets do not say where their paths start."""

import os
from pathlib import Path

from auricle.sources.listing import is_audio_name
from auricle.sources.paths import rooted
from auricle.sources.source import Source

_AUDIO_FOLDERS = ("wavs", "clips", "audios", "audio", "wav")
_ENDINGS = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".WAV")


class Locator:
    """The first path that leads to a file settles where all start, so that no two rows mean different folders.

    That is --audio-root; or else the table's folder, a usual folder of audio in it, a folder above it, or the
    working folder. A path with no extension gets one.
    """

    def __init__(self, table: str, source: Source, bare_names_are_near: bool = False) -> None:
        folder = source.audio_root or os.path.dirname(table)
        self._roots = [folder, *filter(os.path.isdir, (os.path.join(folder, name) for name in _AUDIO_FOLDERS))]
        self._likeliest = self._roots[:2][-1]  # for a bare name
        self._for_bare_names = len(self._roots) if bare_names_are_near else None  # so many of the roots are tried
        if not source.audio_root:
            self._roots += [*map(str, Path(folder).parents), os.getcwd()]

    def __call__(self, given: str) -> str:
        """The file's path, or where it was expected. Raises ValueError if `given` can be no path."""
        if not given or "\0" in given:
            raise ValueError("it names no recording")
        names = [given] if is_audio_name(given) else [*(given + ending for ending in _ENDINGS), given]
        if len(self._roots) > 1 or len(names) > 1:
            for root in self._roots[: None if "/" in given else self._for_bare_names]:
                if path := next(filter(os.path.isfile, (rooted(name, root) for name in names)), None):
                    if not os.path.isabs(given):
                        self._roots, self._likeliest = [root], root
                    return path
        has_extension = os.path.splitext(given)[1][1:].isalpha()
        return rooted(given if has_extension else names[0], self._roots[0] if "/" in given else self._likeliest)
