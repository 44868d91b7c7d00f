"""Read what format 1 stored, as format 2's fields. The first run that writes to such an output stores it anew."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from auricle.audio import read
from auricle.audio.polarity import channels_cancel
from auricle.corpus.columns import CLIP_COLUMNS
from auricle.errors import AudioError
from auricle.sources.manifest import labels_in
from auricle.sources.segment import Stat, source_checksum

NEW_COLUMNS = ("channel", "text_source", "language", "split", "missing")
_POLARITY_SECONDS = 30  # from the start, in which opposite channels are looked for
_CODEBOOK_SIZES = {"mimi": 2048, "moss": 1024}  # any other had codes of 16 bits


def column_name(stored: str) -> str:
    """An output's name today: one that a new clip column has taken ends in an underscore."""
    return stored + "_" if stored.lower() in NEW_COLUMNS else stored


def contents_fields(stored: dict[str, Any]) -> dict[str, Any]:
    """`Contents`, from `auricle.json`."""
    outputs = {
        column_name(column): output
        | {"codebook_size": _CODEBOOK_SIZES.get(output["model"], 1 << 15) if output["kind"] == "codes" else None}
        for column, output in stored.pop("outputs").items()
    }
    cut = {key: stored.pop(key) for key in ("min_seconds", "max_seconds")}
    cut["method"] = "pauses" if stored.pop("segment") else "length"
    return {"outputs": outputs, "cut": cut, "denoise": stored.pop("cleaner")} | stored


def outcome_fields(values: list[Any]) -> dict[str, Any]:
    """`Outcome`, from an item of a shard's footer or of the plan."""
    name, path, real_path, own_id, start, duration, stat, sha256, labels, source, label_sources, *rest = values
    recording = {"path": path, "real_path": real_path, "stat": stat, "sha256": sha256}
    segment = {"id": name, "recording": recording, "start": start, "duration": duration, "own_id": own_id}
    segment["label_sources"] = dict(zip(("text", "speaker", "extra"), label_sources, strict=True))
    segment["label_sources"] |= dict.fromkeys(("language", "split"), label_sources[2])
    names = "rows", "seconds", "silent_seconds", "file_seconds", "columns", "skip", "dropped_under", "settled"
    fields = dict(zip(names, rest, strict=True))
    fields["columns"] = list(map(column_name, fields["columns"]))
    if not fields["dropped_under"] and not (fields["skip"] and fields["settled"]):
        fields["dropped_under"] = None
    return fields | {"segment": segment, "labels_checksum": labels, "source": source}


def note_fields(note: dict[str, Any]) -> dict[str, Any]:
    """`Note`, from a line of a cleaned folder's record."""
    path, stat = note["real_path"], (note["size"], note["mtime_ns"])
    segment = {
        "id": note["stem"] + os.path.splitext(path)[1],
        "recording": {"path": path, "real_path": path, "stat": stat, "sha256": note["sha256"]},
        "start": note["offset"],
        "duration": note["duration"],
    }
    kept = {key: note[key] for key in ("stem", "flac_bytes", "version")}
    return kept | {"outcome": {"segment": segment, "rows": 1, "settled": True}, "text_digest": note["text"]}


def source_of(path: str, checksum: int, new: str) -> str:
    """The source that named the recording at `path`, of which format 1 kept only the checksum. Empty if not found.

    It is that file, a folder above it, or a manifest that lay in such a folder as the source `new` lies in its own.
    """
    parts = Path(new).parts
    tails = (parts[start:] for start in range(len(parts), 0, -1))
    guesses = (os.path.join(above, *tail) for tail in tails for above in (Path(path), *Path(path).parents))
    return next((each for each in guesses if source_checksum(each) == checksum), "")


def has_wrong_times(path: str, stat: Stat | None) -> bool:
    """Whether spans that were stored with `stat` are other parts of the same file today."""
    return _is_from_format_1(stat) and read.was_misread(path)


def was_misread(path: str, stat: Stat | None) -> bool:
    """Whether results that were stored with `stat` have wrong times, or came from a mix of channels that cancel."""
    if not _is_from_format_1(stat):
        return False
    with suppress(AudioError), read.open_audio(path) as reader:
        if reader.channels > 1 and channels_cancel(reader.read(_POLARITY_SECONDS * reader.rate)):
            return True
    return has_wrong_times(path, stat)


def _is_from_format_1(stat: Stat | None) -> bool:
    """Whether a recording was last read by a release that wrote format 1, which stored no ctime."""
    return stat is not None and not stat.ctime_ns


def planned_shards(plan: Path) -> set[int]:
    """The shards that the plan file names. One that does not exist shows that a run was stopped."""
    lines = plan.read_bytes().splitlines()[1:] if plan.exists() else []
    return {int(line.split()[0]) for line in lines if line[:1].isdigit() and line.split()[0].isdigit()}


def read_columns(read_table: Callable[[list[str]], pa.Table], stored: Sequence[str], wanted: Sequence[str]) -> pa.Table:
    """The `wanted` columns of a shard that has the `stored` ones, which `read_table` gives."""
    new = [column for column in NEW_COLUMNS if column in wanted]
    needed = {*wanted, *(["text", "extra", "channels"] if new else [])}
    table = read_table([column for column in stored if column_name(column) in needed])
    table = table.rename_columns(list(map(column_name, table.column_names)))
    rows = list(map(_new_values, table.select(["text", "extra", "channels"]).to_pylist())) if new else []
    for column in new:
        table = table.append_column(column, pa.array([row[column] for row in rows], CLIP_COLUMNS[column]))
    return table.select([column for column in wanted if column in table.column_names])


def _new_values(row: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored the mix whatever `channel` a manifest gave, so that key holds only for a mono file."""
    extra = json.loads(row["extra"] or "{}")
    channel = 0 if row["channels"] == 1 and extra.get("channel") in (0, "0") else None
    text_source = None if row["text"] is None else "source"
    return {"channel": channel, "text_source": text_source, "missing": False, **labels_in(extra)}
