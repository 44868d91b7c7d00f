"""Read one source: the datasets that are recognised in it, and then its other recordings."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from auricle.sources.listing import ARCHIVE_ENDINGS, ARCHIVES, Listing, is_audio_name, walk
from auricle.sources.manifest import is_manifest, read_manifest
from auricle.sources.options import FILES
from auricle.sources.paths import spellings
from auricle.sources.segment import Recording, Segment, Skip
from auricle.sources.sidecars.reader import Sidecar, Sidecars
from auricle.sources.source import Item, LeftOut, Source

MANIFEST = "manifest"


class Layout(NamedTuple):
    """A way in which datasets are laid out. See `auricle.sources.layouts`."""

    name: str
    find: Callable[[Listing, Source], list[str]]
    read: Callable[[Listing, list[str], Source], Iterable[Item]]
    lists_all: bool = True  # so a recording under its folder that it does not name is no part of the dataset


def file_segment(path: str, name: str, source: str) -> Segment:
    """All of one recording, with its caption."""
    folder, stem = os.path.split(os.path.splitext(path)[0])
    names = (f"{each}.{''.join(letters)}" for each in spellings(stem) for letters in product("tT", "xX", "tT"))
    caption = next(filter(os.path.lexists, (os.path.join(folder, name) for name in names)), None)
    return Segment(name, Recording(path, path), source=source, caption_path=caption)


class SourceReader:
    """Reads a source in the `allowed` layouts, or in any if that is None. `list_folder` may keep its results."""

    def __init__(
        self,
        source: Source,
        layouts: Sequence[Layout],
        sidecars: Sequence[Sidecar],
        allowed: Collection[str] | None,
        list_folder: Callable[[str], Listing] = Listing,
    ) -> None:
        self.used: set[str] = set()  # the layouts that were read
        self.passed_over: set[str] = set()  # those that were met, but are not allowed
        self._source = source
        self._list_folder = list_folder
        self._allowed = allowed
        # Layouts with one reader are one: a table stays allowed when a spreadsheet has changed its separator.
        self._readers = {each.read for each in layouts if allowed is None or each.name in allowed}
        self._layouts = [each for each in layouts if not source.is_forced or each.read in self._readers]
        kinds = {each.extension: each for each in sidecars if not source.is_forced or self._is_allowed(each.layout)}
        self._sidecars = Sidecars(kinds, source, self._may_read, allowed is not None)
        if ".txt" in kinds and allowed is not None:
            self._sidecars.captions_to_try = float("inf") if "audacity" in allowed else 0
        self._real_folder = cache(os.path.realpath)

    def __iter__(self) -> Iterator[Item]:
        yield from self._read_folder() if self._source.is_folder else self._read_file()
        self.used |= self._sidecars.layouts

    def _read_file(self) -> Iterator[Item]:
        path = self._source.path
        folder, name = os.path.split(path)
        if os.path.isfile(path) and (found := self._recognise(Listing(folder, name))):
            yield from found[0].read(self._list_folder(folder), found[1], self._source)
        elif is_manifest(path):
            self.used.add(MANIFEST)
            yield from read_manifest(path, self._source.audio_root, self._source)
        else:
            try:
                listing = self._list_folder(folder)
            except OSError:
                listing = Listing(folder, name)
            if is_audio_name(name) and name.rpartition(".")[0] in listing.by_stem:
                yield from self._read_recordings(listing.around(name), [name], set())
            else:
                self.used.add(FILES)
                yield file_segment(path, name, path)

    def _read_folder(self) -> Iterator[Item]:
        """A table may name recordings anywhere in the source, so the others are known only after the last table."""
        listings: list[tuple[Listing, set[str]]] = []  # each with the files that were read
        named: set[int] = set()
        tops, audio_folders = set(), set()  # of datasets that list all their recordings, and those that hold any
        for listing in walk(self._source.path):
            if not isinstance(listing, Listing):
                yield listing
                continue
            layout, names = self._recognise(listing) or (None, [])
            listings.append((listing, set(names)))
            if layout is None:
                continue
            if layout.lists_all:
                tops.add(listing.path(""))
            for item in layout.read(listing, names, self._source):
                if isinstance(item, Segment | LeftOut):
                    folder, name = os.path.split(item.path if isinstance(item, LeftOut) else item.recording.path)
                    if isinstance(item, LeftOut) or not item.recording.stat:  # only a container's member has one yet
                        audio_folders.add(real := self._real_folder(folder))
                        named.add(hash((real, name)))
                yield item
        listings.reverse()
        top = None  # of the dataset that the walk is in
        while listings:
            listing, used = listings.pop()
            if not (top and listing.path("").startswith(top)):
                top = listing.path("") if listing.path("") in tops else None
            real = self._real_folder(listing.folder) if audio_folders else ""
            if top or real in audio_folders:
                detail = "the dataset's labels do not name it. To take every recording, give --layout files"
                unnamed = (name for name in listing.audio if hash((real, name)) not in named)
                yield from (Skip(listing.path(name), "not listed", detail) for name in unnamed)
                yield Counter({ARCHIVES: len(listing.ending(*ARCHIVE_ENDINGS)) * (not used)})
            else:
                yield from self._read_recordings(listing, listing.audio, used)
                yield listing.passed_over(used)

    def _read_recordings(self, listing: Listing, names: list[str], used: set[str]) -> Iterator[Item]:
        for item in self._sidecars.read(listing, names, used):
            if isinstance(item, Segment) and not item.line and not (item.caption_path or "").lower().endswith(".lab"):
                self.used.add(FILES)
            yield item

    def _recognise(self, listing: Listing) -> tuple[Layout, list[str]] | None:
        for layout in self._layouts if listing.others or listing.folders else ():
            if names := layout.find(listing, self._source):
                if layout.read not in self._readers:
                    self.passed_over.add(layout.name)
                    return None
                self.used.add(layout.name)
                return layout, names
        return None

    def _is_allowed(self, layout: str) -> bool:
        return self._allowed is None or layout in self._allowed

    def _may_read(self, layout: str) -> bool:
        if not self._is_allowed(layout):
            self.passed_over.add(layout)
        return self._is_allowed(layout)
