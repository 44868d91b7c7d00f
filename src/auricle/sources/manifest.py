"""Read JSON manifests: NeMo's, MOSS's or SpeechLLM's rows."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from auricle.errors import UsageError
from auricle.sources.columns import choose_columns, path_column, take_labels, take_name
from auricle.sources.json_rows import Unreadable, manifest_rows, parse_row
from auricle.sources.paths import rooted
from auricle.sources.segment import Recording, Segment, Skip, channel_suffix
from auricle.sources.source import Source, speaker_name
from auricle.sources.source_file import read_header
from auricle.sources.spans import brief, channel_of, take_span, time_key
from auricle.sources.speakers_file import exported_names, speakers_beside

_PATH_KEYS = ("audio_filepath", "audio")


def is_manifest(source: str) -> bool:
    return source.lower().endswith((".jsonl", ".json", ".ndjson", ".manifest", ".jsonl.gz", ".json.gz"))


def read_manifest(
    source: str, root: str | None = None, within: Source | None = None
) -> Iterator[Segment | Skip | Counter[str]]:
    """The segments that a manifest's rows name. Relative paths start at `root`, or else at its own folder.

    `within` is the SOURCE argument, which is the manifest itself or a folder that holds it.
    """
    root, within = root or os.path.dirname(source), within or Source(source)
    lowest, highest = math.inf, None  # channel, and the segment with the highest
    speakers = exported_names(speakers_beside(Path(source)))
    try:
        for number, line in manifest_rows(source):
            try:
                segments = _segments(parse_row(line), source, number, root, within)
            except UsageError:
                raise
            except ValueError as error:
                yield Skip(f"{source}:{number}", "bad manifest line", str(error))
                continue
            for segment in segments:
                segment.speaker = speakers.get(segment.speaker or "", segment.speaker)
                if segment.channel is not None:
                    lowest = min(lowest, segment.channel)
                    highest = highest if highest and (highest.channel or 0) >= segment.channel else segment
            yield from segments if segments else (Counter(["rows with no audio"]),)
    except Unreadable as error:
        yield Skip(f"{source}:{error.line}", "bad manifest line", f"{error}; the rest was not read")
    if highest and lowest == 1 and highest.channel == read_header(highest.recording.path).channels:
        raise UsageError(
            f'{source}:{highest.line} has "channel": {highest.channel}, and no row has 0. auricle counts channels '
            "from 0: subtract 1 if the manifest counts from 1, or rename the key if it means something else."
        )


def _segments(row: dict[str, Any], source: str, line: int, root: str, within: Source) -> list[Segment]:
    if "audios" not in row and not any(key in row for key in _PATH_KEYS) and (key := path_column(row)):
        row["audio"] = row.pop(key)
    in_conversation = "audios" in row and not any(key in row for key in _PATH_KEYS)
    columns = choose_columns(("text", "speaker") if in_conversation else tuple(row), within, source, "text")
    kept = {key: row[key] for key in [columns.speaker] if key in row and key != "speaker"}  # exports pass it on
    name, given = take_name(row, "id"), take_labels(row, columns)
    text, speaker = given["text"], given["speaker"]
    row |= kept | {f"source_{key}": row.pop(key) for key in ("text", "speaker") if key in row}
    speaker = speaker and speaker_name(speaker)
    items = row.pop("audios") if in_conversation else [row]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError('"audios" must be a list of objects, each with an "audio_filepath"')
    if in_conversation:
        items = with_outer_span(row, items)
    if len(items) > 1 and text is not None:  # it is no one clip's transcript
        row["text"], text = text, None
    spans = [span_of(item, root) for item in items]
    if not names_a_reference(row):
        row.pop("ref_audio", None)
    if reference := row.get("ref_audio"):  # so that an export can find it from anywhere
        row["ref_audio"] = (
            [rooted(each, root) for each in reference] if isinstance(reference, list) else rooted(reference, root)
        )
    extra = json.dumps(row, ensure_ascii=False) if row else None
    labels: dict[str, Any] = {"text": text, "speaker": speaker, "extra": extra, **labels_in(row)}
    labels["language"] = labels["language"] or given["language"]
    segments, stem = [], os.path.splitext(os.path.basename(source))[0]
    for index, (path, start, duration, channel) in enumerate(spans):
        own_id = f"{name}#{index}" if name and len(spans) > 1 else name
        relative = path.removeprefix(os.path.join(root, "")).replace(os.sep, "/").lstrip("/")
        full_id = own_id or f"{stem}/{relative}{channel_suffix(channel)}"
        origin: dict[str, Any] = {
            "source": within.path,
            "line": line,
            "own_id": bool(own_id),
            "in_conversation": in_conversation,
        }
        segments.append(Segment(full_id, Recording(path, path), start, duration, channel, **labels, **origin))
    return segments


def with_outer_span(row: dict[str, Any], audios: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A lone item of "audios" takes the span and channel that stand beside it. The times are taken out of `row`."""
    if len(audios) != 1:
        return audios
    outer = [key for key in row if time_key(key) and not isinstance(row[key], list | bool)]
    return [{key: row.pop(key) for key in outer} | {"channel": row.get("channel")} | audios[0]]


def names_a_reference(row: dict[str, Any]) -> bool:
    """Whether a row's "ref_audio" is more than an empty cell."""
    return row.get("ref_audio") not in (None, "", [], [""], [None])


def labels_in(extra: dict[str, Any]) -> dict[str, str | None]:
    """The language and the split among a row's other keys."""
    given = {"language": extra.get("language") or extra.get("lang"), "split": extra.get("split")}
    return {label: value if isinstance(value, str) and value else None for label, value in given.items()}


def span_of(item: dict[str, Any], root: str) -> tuple[str, float, float | None, int | None]:
    """The path, start, duration and channel of a row, or of an item of its "audios". The first three are taken out."""
    path = _path(item, root)
    return path, *take_span(item, path), channel_of(item)


def _path(item: dict[str, Any], root: str) -> str:
    key = next((key for key in _PATH_KEYS if key in item), None)
    if key is None:
        raise ValueError(f'it has no "audio_filepath", "audio" or "audios" (its keys are {brief(list(item))})')
    path = item.pop(key)
    if not isinstance(path, str) or not path or "\0" in path:
        raise ValueError(f'"{key}" must be a path, not {brief(path)}')
    return rooted(path, root)
