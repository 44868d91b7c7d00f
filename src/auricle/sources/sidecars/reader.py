"""Give a folder's recordings the labels in the files beside them: captions, subtitles, TextGrids and the like."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar

from auricle.errors import UsageError
from auricle.files import read_text
from auricle.sources.listing import Listing
from auricle.sources.paths import spellings
from auricle.sources.segment import MAX_TEXT_CHARACTERS, Recording, Segment, Skip, channel_suffix
from auricle.sources.sidecars.audacity import LABEL_LINE
from auricle.sources.sidecars.cue import Cue
from auricle.sources.sidecars.rttm import parse_rttm
from auricle.sources.source import NO_COLUMN, Item, Source, reading_labels, unreadable_labels

Parsed = TypeVar("Parsed")

_LANGUAGE = re.compile(r"[a-z]{2,3}(?:[-_][A-Za-z0-9]{2,8})*")  # as in NAME.en-US.vtt
_TIMED_LINE = re.compile(r"\s*[\d.]+\s+[\d.]+\s+\S+.*")
_CAPTIONS_TRIED = 200  # of a source, for Audacity's labels. Opening a million would take most of a plan's time.


class Sidecar(NamedTuple):
    """A kind of file beside a recording. `parse` takes its text and --text-column."""

    layout: str
    extension: str
    parse: Callable[[str, str | None], list[Cue]] | None = None  # None for those that `Sidecars` reads itself


class _Labels(NamedTuple):
    layout: str
    path: str
    cues: list[Cue]
    language: str | None = None


class Sidecars:
    """The files beside one source's recordings. `may_read` is asked whether to read each layout that is met."""

    def __init__(
        self, kinds: Mapping[str, Sidecar], source: Source, may_read: Callable[[str], bool], is_settled: bool
    ) -> None:
        self._kinds = kinds  # by extension
        self._source = source
        self._may_read = may_read
        self._is_settled = is_settled  # the layouts were chosen, so a caption beside such a file is no question
        self.captions_to_try: float = _CAPTIONS_TRIED if ".txt" in kinds else 0
        self.layouts: set[str] = set()  # that were read

    def read(self, listing: Listing, recordings: list[str], used: set[str]) -> Iterator[Item]:
        """The segments of these recordings. The names of the other files that gave labels are added to `used`."""
        beside = self._by_stem(listing) if recordings else {}
        turns = self._turns(listing, used) if recordings else {}
        inside, source = listing.path(""), self._source
        prefix = source.id_of(inside) if source.is_folder else ""
        for name in recordings:
            path, stem = inside + name, listing.caption_stem(name)
            caption = None if stem is None else inside + stem + listing.captions[stem]
            whole = Segment(prefix + name, Recording(path, path), source=source.path, caption_path=caption)
            if beside or turns or (caption and self.captions_to_try):
                stems = dict.fromkeys([*spellings(name.rpartition(".")[0]), name])
                files = [file for each in stems for file in beside.get(each, ())]
                labels = [*self._parsed(whole, listing, files, used), *(turns[x] for x in stems if x in turns)]
                if chosen := self._chosen(whole, labels):
                    self.layouts.add(chosen.layout)
                    yield from self._segments(whole, chosen)
                    continue
                if labels and not whole.caption_path:  # uncut and with no text, it would be unlike the rest
                    self.layouts.add(labels[0].layout)
                    whole.fault = "bad text", f"{labels[0].path} labels no span: fill it, or remove it"
                    whole.line, whole.listed_in = 1, labels[0].path
            yield whole

    def _by_stem(self, listing: Listing) -> dict[str, list[tuple[Sidecar, str, str | None]]]:
        """The kind, name and language of the files for each stem."""
        files = defaultdict(list)
        for name in listing.others:
            stem, extension = os.path.splitext(name)
            if (kind := self._kinds.get(extension.lower())) and kind.layout not in ("audacity", "rttm"):
                short, _, tag = stem.rpartition(".")
                is_tagged = kind.layout in ("srt", "vtt") and stem not in listing.by_stem
                is_tagged = is_tagged and listing.by_stem.get(short, stem) != stem and bool(_LANGUAGE.fullmatch(tag))
                files[short if is_tagged else stem].append((kind, name, tag if is_tagged else None))
        return files

    def _turns(self, listing: Listing, used: set[str]) -> dict[str, _Labels]:
        turns: dict[str, _Labels] = {}
        for name in listing.ending(".rttm") if ".rttm" in self._kinds else ():
            if not self._may_read("rttm"):
                break
            path, stem = listing.path(name), name.rpartition(".")[0]
            parsed = _parse(path, parse_rttm)
            if len(parsed) == 1 and stem in listing.by_stem:  # the recording may have been renamed with it
                parsed = {stem: parsed.popitem()[1]}
            for key, cues in parsed.items():
                if key in listing.by_stem or key in listing.audio:
                    if turns.setdefault(key, _Labels("rttm", path, cues)).cues != cues:
                        raise unreadable_labels(path, f"{turns[key].path} has other turns for {key}, so move one away")
                    used.add(name)
        return turns

    def _parsed(
        self, whole: Segment, listing: Listing, files: list[tuple[Sidecar, str, str | None]], used: set[str]
    ) -> Iterator[_Labels]:
        """The files that label spans. A .lab that is a plain transcript becomes the caption."""
        choice = None if self._source.text_column == NO_COLUMN else self._source.text_column
        if whole.caption_path and self.captions_to_try:
            self.captions_to_try -= 1
            if any(map(LABEL_LINE.fullmatch, _top_lines(whole.caption_path))) and self._may_read("audacity"):
                path, whole.caption_path, self.captions_to_try = whole.caption_path, None, float("inf")
                files = [(self._kinds[".txt"], os.path.basename(path), None), *files]
        for kind, name, language in [file for file in files if file[2] == choice] or files:
            path = listing.path(name)
            if kind.parse and self._may_read(kind.layout):
                used.add(name)
                yield _Labels(kind.layout, path, _parse(path, kind.parse, choice), language)
            elif not kind.parse and not any(map(_TIMED_LINE.fullmatch, _top_lines(path))) and self._may_read("lab"):
                used.add(name)
                self.layouts.add("lab")
                whole.caption_path = path

    def _chosen(self, whole: Segment, labels: list[_Labels]) -> _Labels | None:
        """The one file to go by. An aligner's words say no more than the caption that it was given."""
        labels = [each for each in labels if any(cue.end != cue.start for cue in each.cues)]
        labels = [each for each in labels if not (whole.caption_path and each.cues[0].end is None)]
        differ = any(each.cues != labels[0].cues for each in labels)
        if not differ and not (labels and whole.caption_path and not self._is_settled):
            return labels[0] if labels else None
        layouts = dict.fromkeys(each.layout for each in labels)
        choices = [f"--layout {x}" for x in layouts if len(layouts) > 1 or not differ]
        choices += [f"--text-column {each.language}" for each in labels if each.language and differ]
        caption = whole.caption_path
        choices.append("--layout lab" if caption and caption.lower().endswith(".lab") else "--layout files")
        names = ", ".join(os.path.basename(path) for path in (*(each.path for each in labels), caption) if path)
        raise UsageError(f"{whole.recording.path} has labels in several files ({names}): give {' or '.join(choices)}")

    def _segments(self, whole: Segment, labels: _Labels) -> Iterator[Item]:
        starts: Counter[tuple[float, int | None]] = Counter()
        for number, cue in enumerate(dict.fromkeys(labels.cues), 1):
            duration = None if cue.end is None else round(cue.end - cue.start, 6)
            if duration == 0:
                yield Counter(["labels of no length"])
            elif not 0 <= cue.start < 1e9 or not (duration is None or 0 < duration < 1e9):
                yield Skip(labels.path, "bad manifest line", f"a span runs from {cue.start:g} s to {cue.end:g} s")
            else:
                speaker = cue.speaker and f"{whole.id.rpartition('.')[0] or whole.id}/{cue.speaker}"
                fields = {"text": cue.text, "speaker": speaker, "language": labels.language, "channel": cue.channel}
                segment = self._source.segment(whole.recording.path, labels.path, number, None, **fields)
                starts[key := (cue.start, cue.channel)] += 1
                segment.id = whole.id + channel_suffix(cue.channel) + (f"#{starts[key]}" if starts[key] > 1 else "")
                segment.start, segment.duration = cue.start, duration
                yield segment


def _parse(path: str, parse: Callable[..., Parsed], *more: str | None) -> Parsed:
    if not os.path.isfile(path):
        raise unreadable_labels(path, "it is not a regular file")
    with reading_labels(path):
        text = read_text(path, MAX_TEXT_CHARACTERS + 1)
    try:
        if len(text) > MAX_TEXT_CHARACTERS:
            raise ValueError(f"it is over {MAX_TEXT_CHARACTERS:,} characters")
        return parse(text, *more)
    except ValueError as error:
        raise unreadable_labels(path, str(error)) from None


def _top_lines(path: str) -> list[str]:
    with suppress(OSError, UnicodeError):  # reading it as a caption will say why
        if os.path.isfile(path):
            return [line.strip() for line in read_text(path, 1000).split("\n") if line.strip()][:4]
    return []
