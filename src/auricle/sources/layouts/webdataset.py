"""WebDataset's tar files, such as Emilia's: each recording has a .txt or a .json member with the same key."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from auricle.audio.containers import open_container
from auricle.audio.containers.tar import Tar, sample_key
from auricle.errors import AudioError, UsageError
from auricle.files import read_text
from auricle.sources.columns import as_extra, choose_columns, take_labels
from auricle.sources.json_rows import parse_row
from auricle.sources.listing import Listing, is_audio_name
from auricle.sources.segment import MAX_TEXT_CHARACTERS, Segment, Skip, Stat
from auricle.sources.source import Item, Source
from auricle.sources.splits import split_of_file

_LABELS = (".txt", ".json")
_TABLES = (".csv", ".tsv", ".jsonl", ".scp", ".trans.txt", "transcripts.txt", ".srt", ".vtt", ".textgrid", ".lab")
_ARCHIVE = "it is an archive, not a WebDataset of recordings: unpack it, and name the folder"


def find(listing: Listing, source: Source) -> list[str]:
    """One tar stands for all in its folder, as listing each would take as long as reading its labels.

    In a folder, a tar of recordings alone is probably a dataset's packed audio, whose labels are in a table.
    """
    names = listing.ending(".tar")
    if source.is_forced or not source.is_folder:
        return names
    for name in names[:3]:
        with suppress(AudioError):
            tar = open_container(listing.path(name))[0]
            if isinstance(tar, Tar) and _is_webdataset(tar) and any(x.lower().endswith(_LABELS) for x in tar.members):
                return names
    return []


def read(listing: Listing, names: list[str], source: Source) -> Iterator[Item]:
    for path in map(listing.path, names):
        try:
            yield from _read_tar(path, source)
        except AudioError as error:
            yield Skip(path, error.reason, error.detail)


def _is_webdataset(tar: Tar) -> bool:
    """A dataset that was only packed into a tar has its labels elsewhere than beside each recording."""
    keys = {sample_key(name) for name in tar.members if is_audio_name(name)}
    if any(name.lower().endswith(_TABLES) or name.endswith(".normalized.txt") for name in tar.members):
        return False
    texts = [sample_key(name) in keys for name in tar.members if name.lower().endswith(_LABELS)]
    return bool(keys) and (any(texts) or not texts)


def _read_tar(path: str, source: Source) -> Iterator[Item]:
    tar, status = open_container(path)
    assert isinstance(tar, Tar)
    if tar.damage:
        yield Skip(path, "cut short", tar.damage)
    if not _is_webdataset(tar):
        yield from [] if tar.damage else [Skip(path, "archive", _ARCHIVE)]
        return
    parts = ((name, *os.path.splitext(name)) for name in tar.members)
    labels = {(stem, ending.lower()): name for name, stem, ending in parts if ending.lower() in _LABELS}
    recordings = list(filter(is_audio_name, tar.members))
    sharing, split, used = Counter(map(sample_key, recordings)), split_of_file(path, source), set(recordings)
    for number, name in enumerate(recordings, 1):
        stems = name.rpartition(".")[0], sample_key(name)
        stem = next((stem for stem in stems if any((stem, ending) in labels for ending in _LABELS)), "")
        own = {ending: labels[stem, ending] for ending in _LABELS if (stem, ending) in labels}
        used.update(own.values())
        try:
            segment = _segment(tar, path, name, number, own, source)
        except UsageError:
            raise
        except ValueError as error:
            cause = "it is not UTF-8 or UTF-16" if isinstance(error, UnicodeError) else str(error)
            segment = source.segment(f"{path}/{name}", path, number, fault=("bad text", f"its label: {cause}"))
        if tar.damage and not own and labels and number == len(recordings):
            continue  # its label was in the part that is lost
        segment.split = segment.split or split
        if own and stem != stems[0] and sharing[stem] > 1:  # as a source and a target, whose words may differ
            segment.text_is_shared, segment.speaker = True, None
        segment.recording.stat = Stat.from_status(status, tar.members[name][1])
        yield segment
    yield Counter({"other members of tars": len(tar.members) - len(used)})


def _segment(tar: Tar, path: str, name: str, number: int, own: dict[str, str], source: Source) -> Segment:
    row: dict[str, Any] = parse_row(_text(tar, own[".json"])) if ".json" in own else {}
    row.pop("wav", None)  # Emilia's path in an earlier release
    if ".txt" in own:
        row["txt"] = _text(tar, own[".txt"])
    columns = choose_columns(tuple(row), source, path, "txt" if "txt" in row else "text")
    labels = take_labels(row, columns)
    labels["text"] = labels["text"] and labels["text"].strip()
    return source.segment(f"{path}/{name}", path, number, as_extra(row), **labels)


def _text(tar: Tar, name: str) -> str:
    if tar.members[name][1] > MAX_TEXT_CHARACTERS:
        raise ValueError(f"it is over {MAX_TEXT_CHARACTERS:,} bytes")
    with tar.open(name) as file:
        return read_text(file.read()).strip()
