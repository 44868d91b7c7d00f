"""Hugging Face's Parquet files, whose rows hold whole audio files. Only the other columns are read here."""

import os
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from auricle.audio.containers import open_container
from auricle.audio.containers.parquet import Parquet, audio_columns, features_of, open_parquet, parquet_errors
from auricle.errors import AudioError
from auricle.sources.columns import as_extra, table_columns, take_labels
from auricle.sources.listing import Listing
from auricle.sources.locate import Locator
from auricle.sources.segment import Skip, Stat
from auricle.sources.source import Item, Source, unreadable_labels
from auricle.sources.splits import split_of_file

_SHARD_NAME = re.compile(r"\d{5}-of-\d{5}|^\d{4}\.")
_PATHS = ("file", "path", "audio_filepath", "file_name")  # on the machine of whoever made the dataset


def find(listing: Listing, source: Source) -> list[str]:
    return [name for name in listing.ending(".parquet") if _may_have_audio(listing.path(name), name)]


def read(listing: Listing, names: list[str], source: Source) -> Iterator[Item]:
    for path in map(listing.path, names):
        try:
            yield from _read_file(path, source)
        except AudioError as error:
            raise unreadable_labels(path, error.detail) from None


def label_rows(path: str) -> Iterator[dict[str, Any]]:
    """The cells of each row that are a text or a number. A ClassLabel's number is replaced by its name."""
    with parquet_errors():
        file = open_parquet(path)
        schema, tests = file.schema_arrow, (pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary)
        columns = [field.name for field in schema if not any(test(field.type) for test in tests)]
        features = features_of(schema)
        classes = {
            x: dict(enumerate(names)) for x in columns if type(names := features.get(x, {}).get("names")) is list
        }
        for batch in file.iter_batches(1024, columns=columns, use_threads=False):
            for row in batch.to_pylist() if columns else ({} for _ in range(batch.num_rows)):
                yield {name: None if value != value else value for name, value in row.items()} | {  # NaN is not JSON
                    column: names.get(row[column]) for column, names in classes.items()
                }


def _may_have_audio(path: str, name: str) -> bool:
    try:
        with parquet_errors():
            return os.path.isfile(path) and bool(audio_columns(open_parquet(path).schema_arrow))
    except (AudioError, OSError):
        return bool(_SHARD_NAME.search(name))  # so that a download that was cut short stops the run


def _read_file(path: str, source: Source) -> Iterator[Item]:
    file, status = open_container(path)
    assert isinstance(file, Parquet)
    rows, outside = label_rows(path), file.rows_without_audio()
    if not (top := list(islice(rows, 20))):
        return
    columns, locate, split = table_columns(top, source, path), Locator(path, source), split_of_file(path, source)
    for number, (name, row) in enumerate(zip(file.names, chain(top, rows), strict=False)):
        try:
            labels = take_labels(row, columns)
            labels["split"] = labels["split"] or split
            extra = as_extra({key: value for key, value in row.items() if key not in _PATHS})
            audio = locate(str(file.given_paths[number] or "")) if number in outside else f"{path}/{name}"
        except ValueError as error:
            yield Skip(f"{path}:{number + 1}", "bad manifest line", str(error))
            continue
        segment = source.segment(audio, path, number + 1, extra, **labels)
        if number not in outside:
            segment.recording.stat = Stat.from_status(status, file.size(name) or 0)
        yield segment
