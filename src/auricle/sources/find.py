"""Turn SOURCE arguments into segments, without decoding any audio."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.formatting import one_line
from auricle.sources.folder import MANIFEST, Layout, SourceReader
from auricle.sources.layouts import (
    aishell,
    common_voice,
    kaldi,
    lhotse,
    librispeech,
    libritts,
    mls,
    parquet,
    table,
    vctk,
    webdataset,
)
from auricle.sources.listing import Listing, is_audio_name
from auricle.sources.options import ALL_SPLITS, FILES, Reading, Readings, SourceOptions, earlier_reading
from auricle.sources.packed import KeyIndex, Packed
from auricle.sources.repeats import merge_repeats
from auricle.sources.segment import Segment, Skip, channel_suffix
from auricle.sources.sidecars import audacity, subtitles, textgrid
from auricle.sources.sidecars.reader import Sidecar
from auricle.sources.source import NO_COLUMN, LeftOut, Source, unreadable_labels
from auricle.sources.source_file import read_header
from auricle.sources.splits import is_among
from auricle.sources.stat_files import stat_files

log = logging.getLogger(__name__)

# The first layout that finds its files in a folder reads them.
LAYOUTS = (
    Layout("kaldi", kaldi.find, kaldi.read),
    Layout("lhotse", lhotse.find, lhotse.read),
    Layout("common-voice", common_voice.find, common_voice.read),
    Layout("librispeech", librispeech.find, librispeech.read),
    Layout("libritts", libritts.find, libritts.read),
    Layout("mls", mls.find, mls.read),
    Layout("vctk", vctk.find, vctk.read),
    Layout("aishell", aishell.find, aishell.read),
    Layout("parquet", parquet.find, parquet.read, lists_all=False),
    Layout("webdataset", webdataset.find, webdataset.read, lists_all=False),
    Layout("ljspeech", table.find_ljspeech, table.read),
    Layout("audiofolder", table.find_audiofolder, table.read),
    Layout("table", table.find, table.read),
)
# The layouts of a file beside a recording that no dataset names.
SIDECARS = (
    Sidecar("srt", ".srt", subtitles.parse_srt),
    Sidecar("vtt", ".vtt", subtitles.parse_vtt),
    Sidecar("textgrid", ".textgrid", textgrid.parse_textgrid),
    Sidecar("audacity", ".txt", audacity.parse_audacity),
    Sidecar("rttm", ".rttm"),
    Sidecar("lab", ".lab"),
)
_DATASETS = frozenset(layout.name for layout in LAYOUTS)
LAYOUT_NAMES = (FILES, *(layout.name for layout in LAYOUTS), *(sidecar.layout for sidecar in SIDECARS))


@dataclass
class Found:
    """The result of reading a job's sources: their segments, and counts of all else that they hold."""

    sources: list[str]  # absolute
    segments: Packed[Segment] = field(default_factory=lambda: Packed(Segment))
    skips: list[Skip] = field(default_factory=list)  # what is not even a segment, such as a broken manifest line
    ignored: Counter[str] = field(default_factory=Counter)  # other files in folders, by extension
    left_out: Counter[str] = field(default_factory=Counter)  # recordings that a dataset or --split rules out, by why
    layouts: set[str] = field(default_factory=set)  # that were read
    readings: dict[str, Reading] = field(default_factory=dict)  # by source, for the output to remember
    repeats: int = 0  # further mentions of a segment that was already named

    def gather(self, segments: Iterable[Segment], threads: int = 1) -> None:
        """Take in the segments, and merge those that repeat one another."""

        def starts() -> Iterator[tuple[str, float]]:
            for batch in stat_files(segments, threads):
                self.segments.extend(batch)
                yield from ((each.recording.real_path, each.start) for each in batch)

        repeats = {index for alike in KeyIndex(starts()).repeats() for index in merge_repeats(self.segments, alike)}
        if repeats:
            self.repeats = len(repeats)
            self.segments = self.segments.take(i for i in range(len(self.segments)) if i not in repeats)


def find_segments(
    sources: Iterable[PathLike],
    audio_root: PathLike | None = None,
    adjust: Callable[[Segment], None] | None = None,
    threads: int = 1,
    channel: int | str | None = None,
    options: SourceOptions | None = None,
    earlier: Readings | None = None,
) -> Found:
    """Read the sources. `adjust` may change each segment as it comes. `channel` is for those that name none.

    `earlier` is how an output's sources were read before, which holds wherever `options` does not say otherwise.
    """
    if str(channel) not in ("None", "mix", "each") and not re.fullmatch(r"[0-9]{1,2}", str(channel)):
        raise UsageError(f"--channel must be mix, each, or a channel's number from 0, not {channel!r}")
    found = Found([_existing(source) for source in sources])
    if not found.sources:
        raise UsageError("name at least one source: a recording, a folder or a manifest")
    search = _Search(found, None if audio_root is None else _existing(audio_root), options or SourceOptions(), earlier)

    def segments() -> Iterator[Segment]:
        for segment in chain.from_iterable(map(search.read, found.sources)):
            if adjust:
                adjust(segment)
            yield from _channels(segment, str(channel)) if channel not in (None, "mix") else [segment]

    found.gather(segments(), threads)
    search.check()
    return found


class _Search:
    """Settles how each source is read, and notes in `found` all that its reader gives but segments."""

    def __init__(self, found: Found, root: str | None, options: SourceOptions, earlier: Readings | None) -> None:
        self._found, self._root, self._options, self._earlier = found, root, options, earlier or {}
        self._forced = () if options.layouts == ("auto",) else options.layouts
        if unknown := [name for name in self._forced if name not in LAYOUT_NAMES]:
            raise UsageError(f"there is no layout {unknown[0]!r}, only auto, {', '.join(LAYOUT_NAMES)}")
        self._list_folder = lru_cache(4)(Listing)  # for many files of one folder
        self._splits: set[str | None] = set()  # that were met
        self._labels: set[str] = set()  # likewise
        self._passed_over: dict[str, str] = {}  # a source for each layout

    def read(self, path: str) -> Iterator[Segment]:
        found, options, before = self._found, self._options, earlier_reading(path, self._earlier, _DATASETS)
        is_folder, held = os.path.isdir(path), before or Reading(splits=())
        keeps_layout = before and not options.layouts and (is_folder or is_audio_name(path))
        text = str(options.text_column) if options.text_column else held.text_column
        speaker = str(options.speaker_column) if options.speaker_column else held.speaker_column
        # A split is added to those that the output has, whose rows would otherwise count as withdrawn.
        splits = {*held.splits, *options.splits} or {ALL_SPLITS}
        if options.splits and ALL_SPLITS in held.splits and path not in self._earlier:
            splits = set(options.splits)
        elif options.splits and ALL_SPLITS in held.splits and ALL_SPLITS not in options.splits:
            log.warning("The output has every split of %s already, so --split leaves none out.", one_line(path))
        columns = text if options.takes_text else NO_COLUMN, speaker
        source = Source(path, is_folder, self._root, *columns, tuple(sorted(splits)), bool(self._forced))
        allowed = self._forced or (held.layouts if keeps_layout else None)
        reader = SourceReader(source, LAYOUTS, SIDECARS if options.takes_text else (), allowed, self._list_folder)
        for item in reader:
            if isinstance(item, Segment):
                if self._take(item, splits):
                    yield item
            elif isinstance(item, Skip):
                found.skips.append(item)
            elif isinstance(item, LeftOut):
                found.left_out[item.reason] += 1
            else:
                found.ignored += item
        own = held.layouts if keeps_layout and path in self._earlier else ()
        if (had := _DATASETS.intersection(own)) and FILES in reader.used and not _DATASETS & reader.used:
            raise unreadable_labels(path, f"it was read in the layout {', '.join(sorted(had))}, whose files are gone")
        found.layouts |= reader.used
        self._passed_over |= dict.fromkeys(reader.passed_over, path)
        layouts = {*reader.used, *own} - {MANIFEST}
        found.readings[path] = Reading(tuple(sorted(layouts)) or (FILES,), text, speaker, source.splits)

    def check(self) -> None:
        """Refuse an option that nothing answered to, as it is probably misspelled."""
        options, where = self._options, ", ".join(self._found.sources[:3])
        if set(self._forced) - {FILES} and not self._found.layouts - {FILES, MANIFEST}:
            forced = ",".join(self._forced)
            raise UsageError(f"{where} is not in the layout {forced}: leave --layout out to have it recognised")
        for name in options.splits:
            if name != ALL_SPLITS and not any(is_among(split, [name]) for split in self._splits):
                only = f", only {', '.join(known)}" if (known := sorted(filter(None, self._splits))) else ", or any"
                raise UsageError(f"{where} has no split {name!r}{only}")
        columns = {"text": options.text_column if options.takes_text else None, "speaker": options.speaker_column}
        for label, column in columns.items():
            if column not in (None, NO_COLUMN) and label not in self._labels and self._found.segments:
                raise UsageError(f"no row of {where} has a {column!r} for --{label}-column")
        for layout, source in self._passed_over.items():
            message = "%s has labels in the layout %s, which the output was made without: --layout %s reads them."
            log.warning(message, one_line(source), layout, layout)

    def _take(self, segment: Segment, splits: set[str]) -> bool:
        self._splits.add(segment.split)
        if ALL_SPLITS not in splits and not is_among(segment.split, splits):
            self._found.left_out["of other splits"] += 1
            return False
        if not self._options.takes_text:
            segment.text = segment.caption_path = None
        if segment.line:
            self._labels.update(label for label in ("text", "speaker") if getattr(segment, label))
        return True


def guess_speaker(rule: str, segment: Segment) -> None:
    """Apply --speaker-from to a segment that has no speaker."""
    folder, name = os.path.split(segment.recording.path)
    guess = os.path.basename(folder) if rule == "folder" else re.split(r"[-_]", os.path.splitext(name)[0])[0]
    segment.speaker = segment.speaker or guess


def _channels(segment: Segment, choice: str) -> list[Segment]:
    """Apply --channel. The text and speaker of a whole recording are not those of each of its channels."""
    if segment.channel is not None:
        return [segment]
    if choice != "each":
        suffix = "" if segment.own_id else channel_suffix(int(choice))
        return [replace(segment, id=segment.id + suffix, channel=int(choice))]
    if (count := read_header(segment.recording.path).channels) < 2:
        return [segment]
    shared = replace(segment, text_is_shared=True, speaker=None)
    return [replace(shared, id=segment.id + channel_suffix(number), channel=number) for number in range(count)]


def _existing(source: PathLike) -> str:
    path = os.path.expanduser(source)
    if not os.path.exists(path):
        raise UsageError(f"there is no file or folder {os.fspath(source)!r}")
    return os.path.abspath(path)
