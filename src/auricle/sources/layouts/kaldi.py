"""A Kaldi data folder: wav.scp, and any of segments, text, utt2spk and utt2lang. Its commands are never run."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from auricle.sources.listing import Listing
from auricle.sources.locate import Locator
from auricle.sources.segment import Skip
from auricle.sources.source import NO_COLUMN, Item, Source, keyed_lines, unreadable_labels
from auricle.sources.spans import brief, take_span
from auricle.sources.speakers_file import SPEAKERS_FILE, exported_names
from auricle.sources.splits import split_in

_JOB_FOLDER = re.compile(r".*[/\\]split\d+(?:utt)?[/\\]\d+")  # a recipe's copy of a part of the folder above
_LABELS = {"text": "text", "speaker": "utt2spk", "language": "utt2lang"}


def find(listing: Listing, source: Source) -> list[str]:
    names = listing.named("wav.scp")
    is_copy = names and listing.folder != source.path and _JOB_FOLDER.fullmatch(listing.folder)
    return [] if is_copy else names


def read(listing: Listing, names: list[str], source: Source) -> Iterator[Item]:
    table, segments = listing.path(names[0]), listing.path("segments")
    recordings, locate = _values(table), Locator(table, source)
    labels = _labels(listing, source) if recordings else {}
    split, is_cut = split_in(os.path.basename(listing.folder)), os.path.exists(segments)
    speakers = exported_names(Path(listing.path(SPEAKERS_FILE)))
    listed_in, seen = segments if is_cut else table, set()
    for line, key, rest in keyed_lines(listed_in):
        where, (recording, *times) = f"{listed_in}:{line}", rest.split() or [""] if is_cut else [key]
        seen.add(key)
        try:
            if recording not in recordings or (is_cut and len(times) != 2):
                raise ValueError("it is not an utterance, a recording of wav.scp, a start and an end")
            value = recordings[recording]
            if value.endswith("|"):
                yield Skip(where, "command", f"the audio of {key} is a command's, which is never run: {brief(value)}")
            elif value == "-" or re.search(r"\.ark:\d+", value):
                yield Skip(where, "unsupported", f"the audio of {key} is not a file: {brief(value)}")
            else:
                path, own = locate(value), {label: values.get(key) or None for label, values in labels.items()}
                speaker = own.get("speaker") or key  # which is how Kaldi says that it is unknown
                own["speaker"] = speakers.get(speaker, None if speaker == key else speaker)
                span = {"offset": times[0], "end": re.sub(r"^-1\.0*$", "-1", times[1])} if is_cut else {}
                start, duration = take_span(span, path)
                yield source.segment(
                    path, listed_in, line, None, id=key, start=start, duration=duration, split=split, **own
                )
        except ValueError as error:
            yield Skip(where, "bad manifest line", str(error))
    texts = labels.get("text", {})
    if texts and seen and seen.isdisjoint(texts):
        raise unreadable_labels(listing.path("text"), f"none of its ids is in {os.path.basename(listed_in)}")
    yield from (Skip(listing.path("text"), "missing", f"{key} has no recording") for key in texts if key not in seen)


def _labels(listing: Listing, source: Source) -> dict[str, dict[str, str]]:
    """Each label's values, by utterance. An empty file is what a failed copy or recipe leaves, so it stops the run."""
    labels, columns = {}, {"text": source.text_column, "speaker": source.speaker_column}
    for label, name in _LABELS.items():
        if columns.get(label) != NO_COLUMN and os.path.exists(path := listing.path(name)):
            labels[label] = _values(path)
            if not labels[label]:
                raise unreadable_labels(path, "it is empty, so fill it or remove it")
    return labels


def _values(path: str) -> dict[str, str]:
    """The rest of each line, by its first word."""
    values: dict[str, str] = {}
    for line, key, value in keyed_lines(path):
        if values.setdefault(key, value) != value:
            raise unreadable_labels(f"{path}:{line}", f"{key} stands twice, with different values")
    return values
