"""The names in a folder, by kind."""

import copy
import os
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain

from auricle.ownership import CORPUS_MARK, OUTPUT_MARK
from auricle.sources.paths import spellings
from auricle.sources.segment import Skip

# What is tried in a folder. The format is then told from the content.
AUDIO_EXTENSIONS = frozenset(
    ".3gp .aac .ac3 .aif .aifc .aiff .amr .ape .au .avi .bwf .caf .flac .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 "  # noqa: SIM905
    ".mp3 .mp4 .mpeg .mpg .mpga .mts .oga .ogg .ogv .opus .rf64 .snd .sph .spx .ts .w64 .wav .wave .weba .webm .wma "
    ".wv".split()
)
ARCHIVES = "archives to unpack first"  # as a summary counts them
ARCHIVE_ENDINGS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar")


def is_audio_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_EXTENSIONS


class Listing:
    """One folder's names. It may have a million. With `only`, it is not searched, and has just that file."""

    def __init__(self, folder: str, only: str | None = None) -> None:
        self.folder = folder
        self.audio: list[str] = []
        self.folders: list[str] = []
        self.captions: dict[str, str] = {}  # each stem's extension, as it is spelled
        self.others: list[str] = [only] if only else []  # in order, with each .txt that no recording has
        self.hidden = 0
        self.is_ours = False
        if only is None:
            with os.scandir(folder) as items:
                for item in items:
                    self._add(item)
            described = set(map(self.caption_stem, self.audio)) if self.captions else set()
            self.others += [stem + ending for stem, ending in self.captions.items() if stem not in described]
            for names in self.audio, self.folders, self.others:
                names.sort()

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def named(self, *names: str) -> list[str]:
        """The other files that have one of these names, in any letter case."""
        return [each for each in self.others if each.lower() in names]

    def ending(self, *endings: str) -> list[str]:
        return [each for each in self.others if each.lower().endswith(endings)]

    @cached_property
    def by_stem(self) -> dict[str, str]:
        """The recordings' names, by their stem."""
        return {name.rpartition(".")[0]: name for name in reversed(self.audio)}

    def around(self, recording: str) -> "Listing":
        """This listing with only the other files that could label one recording, as it is asked for each of many."""
        near, others = copy.copy(self), self.others
        stems = dict.fromkeys(spellings(recording.rpartition(".")[0]))
        ranges = (others[bisect_left(others, stem + ".") : bisect_left(others, stem + "/")] for stem in stems)
        near.others, near.by_stem = list(dict.fromkeys(chain(*ranges, self._shared_rttm))), self.by_stem
        return near

    @cached_property
    def _shared_rttm(self) -> list[str]:
        return [name for name in self.ending(".rttm") if name.rpartition(".")[0] not in self.by_stem]

    def caption_stem(self, recording: str) -> str | None:
        """The stem of a recording's caption, as that is spelled, or None if it has none."""
        if (stem := recording.rpartition(".")[0]) in self.captions:
            return stem
        return next((each for each in spellings(stem) if each in self.captions), None)

    def passed_over(self, used: Collection[str] = ()) -> Counter[str]:
        """The files that are not recordings and were not `used`, by kind."""
        return Counter(_kind(name) for name in self.others if name not in used) + Counter(hidden=self.hidden)

    def _add(self, item: os.DirEntry[str]) -> None:
        name = item.name
        stem, dot, ending = name.rpartition(".")
        extension = sys.intern(dot + ending) if dot else ""
        if name.startswith("."):
            self.hidden += 1
            self.is_ours |= name in (CORPUS_MARK, OUTPUT_MARK)
        elif os.path.isdir(item) if item.is_symlink() else item.is_dir():
            self.folders.append(name)
        elif extension.lower() in AUDIO_EXTENSIONS:
            self.audio.append(name)
        elif extension.lower() == ".txt":
            self.captions[stem] = max(extension, self.captions.get(stem, ""))  # lower case wins
        else:
            self.others.append(name)


def walk(top: str) -> Iterator[Listing | Skip | Counter[str]]:
    """The folders at any depth, in the order of their names."""
    visited = set()
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        if (real := os.path.realpath(folder)) in visited:  # links can lead back
            continue
        visited.add(real)
        try:
            listing = Listing(folder)
        except OSError as error:
            yield Skip(folder, "unreadable", f"the folder cannot be listed: {error.strerror}")
            continue
        if listing.is_ours and folder != top:
            yield Counter(["folders that auricle wrote"])
            continue
        waiting += map(listing.path, reversed(listing.folders))
        yield listing


def recordings_under(top: str) -> Iterator[str]:
    return (each.path(name) for each in walk(top) if isinstance(each, Listing) for name in each.audio)


def _kind(name: str) -> str:
    if name.lower().endswith(ARCHIVE_ENDINGS):
        return ARCHIVES
    extension = os.path.splitext(name)[1].lower()
    return ".txt with no recording" if extension == ".txt" else extension or "no extension"
