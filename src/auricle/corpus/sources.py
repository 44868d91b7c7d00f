"""Turn SOURCE arguments (files, folders, manifests) into recordings, without opening any audio."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePath

from auricle.audio.read import open_audio
from auricle.corpus.manifest import read_manifest
from auricle.corpus.recording import Place, Recording, Skip, Stamp, is_all
from auricle.errors import AudioError, UsageError
from auricle.files import PathLike

# What is tried in a folder. The format is then told from the content.
AUDIO_EXTENSIONS = frozenset(
    ".3gp .aac .ac3 .aif .aifc .aiff .amr .ape .au .avi .bwf .caf .flac .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 "  # noqa: SIM905
    ".mpga .oga .ogg .ogv .opus .rf64 .snd .sph .spx .w64 .wav .wave .weba .webm .wma .wv".split()
)
MANIFEST_EXTENSIONS = (".jsonl", ".json", ".ndjson", ".manifest")
MAX_TEXT_BYTES = 16 << 20
OUTPUT_MARK = ".auricle-output"  # in a folder that auricle fills, such as one of decoded audio
_OWN_FOLDERS = {".auricle", OUTPUT_MARK}


@dataclass
class Found:
    recordings: list[Recording] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # absolute
    skips: list[Skip] = field(default_factory=list)  # what is not even a recording, such as a broken manifest line
    ignored: Counter[str] = field(default_factory=Counter)  # other files in folders, by extension
    repeats: int = 0  # further mentions of a span that was already named


def find_recordings(
    sources: Iterable[PathLike], audio_root: PathLike | None = None, speaker_from: str | None = None
) -> Found:
    found = Found(sources=[_existing(source) for source in sources])
    if not found.sources:
        raise UsageError("name at least one source: a recording, a folder or a manifest")
    root = None if audio_root is None else _existing(audio_root)
    _real_folder.cache_clear()
    for source in found.sources:
        if os.path.isdir(source):
            found.recordings += _in_folder(source, found)
        elif source.lower().endswith(MANIFEST_EXTENSIONS):
            found.recordings += _in_manifest(source, root or os.path.dirname(source), found)
        else:
            found.recordings.append(file_recording(source, os.path.basename(source), source))
    for recording in found.recordings if speaker_from else ():
        recording.speaker = recording.speaker or _speaker(recording.path, speaker_from)
    merge_repeats(found)
    return found


def file_recording(path: str, name: str, source: str, texts: Iterable[str] | None = None) -> Recording:
    """A whole file, with its text from the first of `texts` that exists: by default, NAME.txt beside it."""
    recording = Recording(name, path, _real_path(path), Stamp.of(path), source)
    stem = os.path.splitext(path)[0]
    for text in (f"{stem}.txt", f"{stem}.TXT") if texts is None else texts:
        try:
            with open(text, encoding="utf-8-sig") as file:
                content = file.read(MAX_TEXT_BYTES + 1)
            if "\0" in content:  # UTF-16 with no byte-order mark
                raise UnicodeError
        except FileNotFoundError:
            continue
        except UnicodeError:
            recording.fault = ("bad text", f"{text} is not UTF-8: save it in that encoding")
        except OSError as error:
            recording.fault = ("bad text", f"{text}: {error.strerror}")
        else:
            if len(content) > MAX_TEXT_BYTES:
                recording.fault = ("bad text", f"{text} is over {MAX_TEXT_BYTES:,} characters")
            else:
                recording.text = content.strip()
        break
    return recording


def merge_repeats(found: Found) -> None:
    """The same span named twice is one recording. The first mention's labels win, and later ones fill its gaps."""
    from_start: dict[str, float | None] = {}
    ambiguous = set()
    for each in found.recordings:
        if not each.offset and from_start.setdefault(each.real_path, each.duration) != each.duration:
            ambiguous.add(each.real_path)
    lengths = {path: _header_seconds(path) for path in ambiguous}
    unique: dict[Place, Recording] = {}
    for each in found.recordings:
        if not each.offset and (length := lengths.get(each.real_path)) and is_all(each.duration, length):
            each.duration = None
        first = unique.setdefault(each.place, each)
        if first is not each:
            found.repeats += 1
            first.text, first.speaker = first.text or each.text, first.speaker or each.speaker
            first.extra = first.extra or each.extra
            if each.own_id and not first.own_id:
                first.id, first.own_id = each.id, True
    found.recordings = list(unique.values())


def _existing(source: PathLike) -> str:
    path = os.path.expanduser(source)
    if not os.path.exists(path):
        raise UsageError(f"there is no file or folder {os.fspath(source)!r}")
    return os.path.abspath(path)


def _in_folder(source: str, found: Found) -> Iterator[Recording]:
    visited = set()
    waiting = [(source, os.path.basename(source))]
    while waiting:
        folder, name = waiting.pop()
        if _real_folder(folder) in visited:  # links can lead back
            continue
        visited.add(_real_folder(folder))
        try:
            with os.scandir(folder) as listing:
                items = sorted(listing, key=lambda item: item.name)
        except OSError as error:
            found.skips.append(Skip(folder, "unreadable", f"the folder cannot be listed: {error.strerror}"))
            continue
        if folder != source and any(item.name in _OWN_FOLDERS for item in items):
            found.ignored["folders that auricle wrote"] += 1
            continue
        audio, folders = [], []
        texts: dict[str, list[str]] = defaultdict(list)
        for item in items:
            stem, extension = os.path.splitext(item.name)
            if item.name.startswith("."):
                found.ignored["hidden"] += 1
            elif os.path.isdir(item) if item.is_symlink() else item.is_dir():
                folders.append((item.path, f"{name}/{item.name}"))
            elif extension.lower() in AUDIO_EXTENSIONS:
                audio.append((item, stem))
            elif extension.lower() == ".txt":
                texts[stem].insert(0, item.path)  # lower case sorts last, and wins
            else:
                found.ignored[extension.lower() or "no extension"] += 1
        waiting += reversed(folders)
        if unused := len(texts.keys() - {stem for _, stem in audio}):
            found.ignored[".txt with no recording"] += unused
        for item, stem in audio:
            yield file_recording(item.path, f"{name}/{item.name}", source, texts.get(stem, ()))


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
            real_path=_real_path(item.path),
            stamp=Stamp.of(item.path),
            source=source,
            own_id=item.id is not None,
            offset=item.offset,
            duration=item.duration,
            text=item.text,
            speaker=item.speaker,
            extra=item.extra,
            line=item.line,
        )


def _speaker(path: str, rule: str | None) -> str:
    folder, name = os.path.split(path)
    return os.path.basename(folder) if rule == "folder" else re.split(r"[-_]", os.path.splitext(name)[0])[0]


_real_folder = lru_cache(maxsize=4096)(os.path.realpath)


def _real_path(path: str) -> str:
    if os.path.islink(path):
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return path if _real_folder(folder) == folder else os.path.join(_real_folder(folder), name)


def _header_seconds(path: str) -> float | None:
    try:
        with open_audio(path) as reader:
            return reader.expected_frames / reader.rate if reader.expected_frames else None
    except AudioError:
        return None
