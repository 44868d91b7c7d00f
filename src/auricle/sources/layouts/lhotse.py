"""Lhotse's manifests: cuts, or recordings with their supervisions. Only sources that are files are read."""

import os
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from auricle.files import open_text
from auricle.sources.columns import as_extra, path_column
from auricle.sources.json_rows import Unreadable, manifest_rows, parse_row
from auricle.sources.listing import Listing
from auricle.sources.locate import Locator
from auricle.sources.segment import Segment, Skip, exists
from auricle.sources.source import Item, Source, reading_labels, unreadable_labels
from auricle.sources.spans import brief
from auricle.sources.splits import split_in_file_name

_ENDINGS = (".jsonl", ".jsonl.gz", ".json", ".json.gz")
_KINDS = {"supervisions": '"recording_id"', "cuts": '"supervisions"', "recordings": '"sources"'}  # with a key of each


class _File(msgspec.Struct):
    type: str
    channels: list[int]
    source: Any = ""


class _Recording(msgspec.Struct):
    id: str
    sources: list[_File]
    transforms: list[dict[str, Any]] | None = None


class _Supervision(msgspec.Struct):
    id: str
    start: float = 0.0
    duration: float | None = None
    recording_id: str = ""
    channel: int | list[int] | None = None
    text: str | None = None
    speaker: str | int | None = None
    language: str | None = None
    gender: str | None = None
    custom: dict[str, Any] | None = None


class _Cut(_Supervision):
    type: str = "MonoCut"
    recording: _Recording | None = None
    supervisions: list[_Supervision] = []


class _NotAFile(Exception):
    """The reason and detail of a skip."""


def find(listing: Listing, source: Source) -> list[str]:
    names = [name for name in listing.ending(*_ENDINGS) if not source.is_folder or re.search("|".join(_KINDS), name)]
    return [name for name in names if _kind(listing.path(name))]


def read(listing: Listing, names: list[str], source: Source) -> Iterator[Item]:
    """A folder often has the same supervisions alone and in cuts, and each is taken once."""
    kinds = {listing.path(name): _kind(listing.path(name)) for name in names}
    for path in [path for path, kind in kinds.items() if kind == "recordings"]:
        if (partner := _partner(path, "recordings", "supervisions")) or "cuts" in kinds.values():
            del kinds[path]
            kinds |= {partner: "supervisions"} if partner else {}
    seen = set()
    for path, kind in sorted(kinds.items(), key=lambda pair: pair[1] == "cuts"):
        for item in _read_manifest(path, kind, source):
            key = hash((item.id, item.recording.path, round(item.start, 3)) if isinstance(item, Segment) else item)
            if key not in seen:
                seen.add(key)
                yield item


def _kind(path: str) -> str | None:
    """Told by the first row's keys, as the name and extension could be those of any manifest."""
    if not os.path.isfile(path):
        return None
    try:
        with reading_labels(path):
            with open_text(path, "replace") as file:
                top = file.read(1 << 16)
            if not any(key in top for key in _KINDS.values()):
                return None
            row = parse_row(next(manifest_rows(path))[1])
    except (ValueError, StopIteration):  # then the name has to do, and reading it will say what is wrong
        return next((kind for kind in _KINDS if kind in os.path.basename(path)), None)
    if "id" not in row or path_column(row) or "audios" in row:
        return None
    is_cut = "supervisions" in row or str(row.get("type")).endswith("Cut")
    return "cuts" if is_cut else next((kind for kind, key in _KINDS.items() if key[1:-1] in row), None)


def _partner(path: str, kind: str, other: str) -> str | None:
    folder, name = os.path.split(path)
    stem = re.sub(r"\.jsonl?(\.gz)?$", "", name).replace(kind, other)
    return next(filter(os.path.isfile, (os.path.join(folder, stem + x) for x in _ENDINGS if kind in name)), None)


def _rows(path: str) -> Iterator[tuple[int, str]]:
    try:
        with reading_labels(path):
            yield from manifest_rows(path)
    except Unreadable as error:
        raise unreadable_labels(f"{path}:{error.line}", str(error)) from None


def _recordings_for(supervisions: str) -> dict[str, _Recording]:
    if not (path := _partner(supervisions, "supervisions", "recordings")):
        raise unreadable_labels(supervisions, "there is no manifest of the same name with recordings for supervisions")
    recordings = {}
    for line, text in _rows(path):
        try:
            recording = msgspec.convert(parse_row(text), _Recording, strict=False)
        except (ValueError, msgspec.ValidationError) as error:
            raise unreadable_labels(f"{path}:{line}", str(error)) from None
        recordings[recording.id] = recording
    return recordings


def _read_manifest(path: str, kind: str | None, source: Source) -> Iterator[Segment | Skip]:
    recordings = _recordings_for(path) if kind == "supervisions" else {}
    locate, split = Locator(path, source), split_in_file_name(path)
    for line, text in _rows(path):
        try:
            cut = _as_cut(parse_row(text), kind, recordings)
            for each in cut.supervisions or [_Supervision(cut.id, duration=cut.duration, channel=cut.channel)]:
                try:
                    audio, channel = _audio(cut, each, path, locate)
                except _NotAFile as error:
                    yield Skip(f"{path}:{line}", error.args[0], f"the audio of {each.id} {error.args[1]}")
                    continue
                start = round(cut.start + each.start, 9)  # in a cut, a supervision's start counts from the cut's
                if not 0 <= start < 1e9 or not (each.duration is None or 0 < each.duration < 1e9):
                    raise ValueError(f"{each.id} has a start of {start} and a duration of {each.duration}")
                span = {"id": each.id, "start": start, "duration": each.duration, "channel": channel, "split": split}
                speaker = None if each.speaker is None else str(each.speaker)
                labels = {"text": each.text, "speaker": speaker, "language": each.language}
                extra = as_extra({"gender": each.gender} | (each.custom or {}))
                yield source.segment(audio, path, line, extra, **span, **labels)
        except (ValueError, msgspec.ValidationError) as error:
            yield Skip(f"{path}:{line}", "bad manifest line", str(error))


def _as_cut(row: dict[str, Any], kind: str | None, recordings: dict[str, _Recording]) -> _Cut:
    if kind == "cuts":
        return msgspec.convert(row, _Cut, strict=False)
    if kind == "recordings":
        recording = msgspec.convert(row, _Recording, strict=False)
        return _Cut(recording.id, recording=recording)
    supervision = msgspec.convert(row, _Supervision, strict=False)
    if supervision.recording_id not in recordings:
        raise ValueError(f"there is no recording {supervision.recording_id!r}")
    return _Cut(supervision.id, recording=recordings[supervision.recording_id], supervisions=[supervision])


def _audio(cut: _Cut, supervision: _Supervision, manifest: str, locate: Locator) -> tuple[str, int | None]:
    """The file that holds a supervision's channels, and the one channel to take from it, if not all."""
    if cut.type not in ("MonoCut", "MultiCut", "Cut") or not (recording := cut.recording):
        raise _NotAFile("unsupported", f"is not one span of a recording: it is a {cut.type} with none")
    if changes := [str(each.get("name")) for each in recording.transforms or () if each.get("name") != "Resample"]:
        raise _NotAFile("unsupported", f"is changed by {', '.join(changes)}")
    given = supervision.channel
    wanted = {given} if isinstance(given, int) else set(given or (x for f in recording.sources for x in f.channels))
    file = next((each for each in recording.sources if wanted <= set(each.channels)), None)
    if file is None or 1 < len(wanted) < len(file.channels):
        raise _NotAFile("unsupported", f"has channels {sorted(wanted)}, which are neither one nor all of one file")
    channel = file.channels.index(min(wanted)) if 0 < len(wanted) < len(file.channels) else None
    if file.type == "command":
        raise _NotAFile("command", f"is a command's, which is never run: {brief(file.source)}")
    if file.type == "shar":  # cuts.NUMBER.jsonl.gz has its audio in recording.NUMBER.tar
        stem = re.sub(r"cuts(\.\d+)\.jsonl(\.gz)?$", r"recording\1.tar", manifest) + f"/{cut.id}"
        return next(filter(exists, (stem + x for x in (".flac", ".wav", ".mp3", ".opus"))), stem + ".flac"), channel
    if file.type != "file" or not isinstance(file.source, str):
        raise _NotAFile("unsupported", f"is of type {brief(file.type)}, and only files are read")
    return locate(file.source), channel
