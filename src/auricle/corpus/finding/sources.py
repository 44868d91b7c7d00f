"""Turn SOURCE arguments (files, folders, manifests) into recordings, without opening any audio or caption."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePath

from auricle.audio.read import open_audio
from auricle.corpus.finding.looking import look_at
from auricle.corpus.finding.manifest import read_manifest
from auricle.corpus.packed import KeyIndex, Packed
from auricle.corpus.recording import Place, Recording, Skip, is_all, source_checksum
from auricle.errors import AudioError, UsageError
from auricle.files import PathLike

# What is tried in a folder. The format is then told from the content.
AUDIO_EXTENSIONS = frozenset(
    ".3gp .aac .ac3 .aif .aifc .aiff .amr .ape .au .avi .bwf .caf .flac .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 "  # noqa: SIM905
    ".mpga .oga .ogg .ogv .opus .rf64 .snd .sph .spx .w64 .wav .wave .weba .webm .wma .wv".split()
)
MANIFEST_EXTENSIONS = (".jsonl", ".json", ".ndjson", ".manifest")
OUTPUT_MARK = ".auricle-output"  # in a folder that auricle fills, such as one of decoded audio
_OWN_FOLDERS = {".auricle", OUTPUT_MARK}


@dataclass
class Found:
    sources: list[str]  # absolute
    recordings: Packed[Recording] = field(default_factory=lambda: Packed(Recording))
    skips: list[Skip] = field(default_factory=list)  # what is not even a recording, such as a broken manifest line
    ignored: Counter[str] = field(default_factory=Counter)  # other files in folders, by extension
    repeats: int = 0  # further mentions of a span that was already named
    missing: int = 0  # recordings whose file is not there

    def gather(self, recordings: Iterable[Recording], threads: int = 1) -> None:
        """The same span named twice is one recording: the first mention's labels win, and later ones fill its gaps."""

        def starts() -> Iterator[tuple[str, float]]:
            for batch in look_at(recordings, threads):
                self.recordings.extend(batch)
                for each in batch:
                    self.missing += each.stamp is None
                    yield each.real_path, each.offset

        repeats = {index for mentions in KeyIndex(starts()).repeats() for index in self._merge(mentions)}
        if repeats:
            self.repeats = len(repeats)
            self.recordings = self.recordings.take(i for i in range(len(self.recordings)) if i not in repeats)

    def _merge(self, indices: list[int]) -> Iterator[int]:
        """Of spans that start at the same point of one file, give those that repeat an earlier one."""
        mentions = list(self.recordings.take(indices))
        ambiguous = not mentions[0].offset and len({each.duration for each in mentions}) > 1
        length = _header_seconds(mentions[0].real_path) if ambiguous else None
        unique: dict[Place, tuple[int, Recording]] = {}
        for index, each in zip(indices, mentions, strict=True):
            if length and is_all(each.duration, length):
                each.duration = None
            _, first = unique.setdefault(each.place, (index, each))
            if first is not each:
                _fill_gaps(first, each)
                yield index
        for index, each in unique.values():
            self.recordings[index] = each


def find_recordings(
    sources: Iterable[PathLike], audio_root: PathLike | None = None, speaker_from: str | None = None, threads: int = 1
) -> Found:
    found = Found([_existing(source) for source in sources])
    if not found.sources:
        raise UsageError("name at least one source: a recording, a folder or a manifest")
    root = None if audio_root is None else _existing(audio_root)
    recordings: Iterable[Recording] = chain.from_iterable(_in_source(source, root, found) for source in found.sources)
    if speaker_from:
        recordings = (_with_speaker(each, speaker_from) for each in recordings)
    found.gather(recordings, threads)
    return found


def file_recording(path: str, name: str, source: str) -> Recording:
    """A whole file, with its text in NAME.txt beside it."""
    stem = os.path.splitext(path)[0]
    caption = next(filter(os.path.lexists, (f"{stem}.txt", f"{stem}.TXT")), None)
    return Recording(name, path, path, None, source, caption=caption)


def _fill_gaps(first: Recording, later: Recording) -> None:
    first.read_caption().caption = first.caption_stamp = None  # its text may now come from elsewhere
    later.read_caption()
    givers = [*(first.givers or [source_checksum(first.source)] * 4), source_checksum(later.source)]
    for index, label in enumerate(["text", "speaker", "extra"]):
        if not getattr(first, label) and getattr(later, label) is not None:
            setattr(first, label, getattr(later, label))
            givers[index] = givers[-1]
    first.givers = *givers[:3], *set(givers[3:])
    if later.own_id and not first.own_id:
        first.id, first.own_id = later.id, True


def _existing(source: PathLike) -> str:
    path = os.path.expanduser(source)
    if not os.path.exists(path):
        raise UsageError(f"there is no file or folder {os.fspath(source)!r}")
    return os.path.abspath(path)


def _in_source(source: str, root: str | None, found: Found) -> Iterable[Recording]:
    if os.path.isdir(source):
        return _in_folder(source, found)
    if source.lower().endswith(MANIFEST_EXTENSIONS):
        return _in_manifest(source, root or os.path.dirname(source), found)
    return [file_recording(source, os.path.basename(source), source)]


def _in_folder(source: str, found: Found) -> Iterator[Recording]:
    visited = set()
    waiting = [(source, os.path.basename(source))]
    while waiting:
        folder, name = waiting.pop()
        if (real := os.path.realpath(folder)) in visited:  # links can lead back
            continue
        visited.add(real)
        try:
            listing = _Listing(folder)
        except OSError as error:
            found.skips.append(Skip(folder, "unreadable", f"the folder cannot be listed: {error.strerror}"))
            continue
        if listing.is_ours and folder != source:
            found.ignored["folders that auricle wrote"] += 1
            continue
        found.ignored += listing.ignored
        inside = os.path.join(folder, "")
        waiting += [(inside + each, f"{name}/{each}") for each in sorted(listing.folders, reverse=True)]
        for file in sorted(listing.audio):
            path, stem = inside + file, file.rpartition(".")[0]
            caption = inside + stem + listing.captions[stem] if stem in listing.captions else None
            yield Recording(f"{name}/{file}", path, path, None, source, caption=caption)


class _Listing:
    """One folder's names, by kind. It may have a million."""

    def __init__(self, folder: str) -> None:
        self.audio: list[str] = []
        self.folders: list[str] = []
        self.captions: dict[str, str] = {}  # each stem's extension, as it is spelled
        self.ignored: Counter[str] = Counter()
        self.is_ours = False
        with os.scandir(folder) as items:
            for item in items:
                self._add(item)
        described = {name.rpartition(".")[0] for name in self.audio}
        if unused := sum(stem not in described for stem in self.captions):
            self.ignored[".txt with no recording"] = unused

    def _add(self, item: os.DirEntry[str]) -> None:
        name = item.name
        stem, dot, ending = name.rpartition(".")
        extension = sys.intern(dot + ending) if dot else "no extension"
        if name.startswith("."):
            self.ignored["hidden"] += 1
            self.is_ours |= name in _OWN_FOLDERS
        elif os.path.isdir(item) if item.is_symlink() else item.is_dir():
            self.folders.append(name)
        elif extension.lower() in AUDIO_EXTENSIONS:
            self.audio.append(name)
        elif extension.lower() == ".txt":
            self.captions[stem] = max(extension, self.captions.get(stem, ""))  # lower case wins
        else:
            self.ignored[extension.lower()] += 1


def _in_manifest(source: str, root: str, found: Found) -> Iterator[Recording]:
    inside, name = os.path.join(root, ""), PurePath(source).stem
    for item in read_manifest(source, root):
        if item is None:
            found.ignored["rows with no audio"] += 1
            continue
        if isinstance(item, Skip):
            found.skips.append(item)
            continue
        relative = item.path.removeprefix(inside).replace(os.sep, "/").lstrip("/")
        yield Recording(
            id=item.id or f"{name}/{relative}",
            path=item.path,
            real_path=item.path,
            stamp=None,
            source=source,
            own_id=item.id is not None,
            offset=item.offset,
            duration=item.duration,
            text=item.text,
            speaker=item.speaker,
            extra=item.extra,
            line=item.line,
        )


def _with_speaker(recording: Recording, rule: str) -> Recording:
    folder, name = os.path.split(recording.path)
    guess = os.path.basename(folder) if rule == "folder" else re.split(r"[-_]", os.path.splitext(name)[0])[0]
    recording.speaker = recording.speaker or guess
    return recording


def _header_seconds(path: str) -> float | None:
    try:
        with open_audio(path) as reader:
            return reader.expected_frames / reader.rate if reader.expected_frames else None
    except AudioError:
        return None
