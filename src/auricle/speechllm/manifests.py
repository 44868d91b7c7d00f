"""Name manifests, find them, and read any row of one without keeping the others."""

import io
import math
import os
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch

from auricle.errors import AuricleError, UsageError
from auricle.files import PathLike, open_text
from auricle.runtime.checkpoints import hub
from auricle.sources.json_rows import MAX_LINE, Unreadable, manifest_rows, parse_row
from auricle.sources.paths import as_on_disk
from auricle.sources.segment import Stat
from auricle.speechllm.config import short_repr

ManifestEntry = PathLike | Mapping[str, Any]

_REVISION = r"(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+)"
_HUB = r"[^/]+//(?:huggingface|hf)\.co"
_HUB_PAGE = re.compile(rf"{_HUB}/datasets/(?P<dataset>[^/]+/[^/]+)/(?:resolve|blob)/{_REVISION}/(?P<file>.*[^/])")
_HUB_SCHEME = re.compile(rf"hf://datasets/(?P<dataset>[^/@]+/[^/@]+)(?:@{_REVISION})?/(?P<file>.*[^/])")
_BOM = "\ufeff".encode()
_BRACE = ord("{")


def split_manifest_entries(entries: ManifestEntry | Iterable[ManifestEntry]) -> tuple[list[str], list[float]]:
    """Paths and ratios, from entries that are each a path or `{path, ratio}`."""
    paths, ratios = [], []
    for entry in [entries] if isinstance(entries, str | os.PathLike | Mapping) else entries:
        keys = entry if isinstance(entry, Mapping) else {"path": entry}
        if not isinstance(keys.get("path"), str | os.PathLike) or keys.keys() - {"path", "ratio"}:
            raise UsageError(
                f"a manifest is given as a path, or as {{path: PATH, ratio: NUMBER}}, not as {short_repr(entry)}"
            )
        paths.append(os.fspath(keys["path"]))
        ratios.append(checked_ratio(keys.get("ratio", 1.0), paths[-1]))
    return paths, ratios


def checked_ratio(given: Any, manifest: str) -> float:
    try:
        ratio = math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        ratio = math.nan
    if not 0 <= ratio <= 1e6:
        raise UsageError(f"the ratio of {manifest} must be a number from 0 to a million, not {short_repr(given)}")
    return ratio


def resolve_manifest(path: PathLike) -> str:
    """A local path as it is, or the cached download of a file in a dataset on the Hugging Face hub."""
    path = os.fspath(path)
    if not _is_url(path):
        return as_on_disk(path)
    found = _HUB_PAGE.fullmatch(_without_query(path)) or _HUB_SCHEME.fullmatch(path)
    if not found:
        raise UsageError(
            f"{path} is not supported: a manifest is a local file, "
            "https://huggingface.co/datasets/OWNER/NAME/resolve/REVISION/PATH or hf://datasets/OWNER/NAME/PATH"
        )
    revision, file = unquote(found["revision"] or "main"), unquote(found["file"])
    local = hub.download(found["dataset"], file, dataset=True, revision=revision)
    if local is None:
        raise AuricleError(f"the dataset {found['dataset']} has no file {file} at {revision}")
    return str(local)


def manifest_name(path: PathLike) -> str:
    """The file's name without `.jsonl`."""
    path = os.fspath(path)
    name = os.path.basename(unquote(_without_query(path)) if _is_url(path) else path)
    return re.sub(r"(?i)\.jsonl$", "", name)


def distinct_names(paths: Iterable[PathLike]) -> list[str]:
    """`manifest_name` of each, with -2, -3 and so on after a name that is taken."""
    names: list[str] = []
    for name in map(manifest_name, paths):
        choices = [name, *(f"{name}-{number}" for number in range(2, len(names) + 2))]
        names.append(next(choice for choice in choices if choice not in names))
    return names


def _without_query(url: str) -> str:
    return re.split("[?#]", url)[0]


def _is_url(path: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path))


def _as_json_lines(path: str, source: str) -> bytearray | None:
    """A manifest in UTF-16, or one that is a JSON array, as UTF-8 with each row on its own line. None for any other."""
    with open_text(path, "replace") as file:
        if file.encoding.startswith("utf-8") and not file.read(4096).lstrip().startswith("["):
            return None
    data, lines = bytearray(), 0
    try:
        for number, row in manifest_rows(path):
            blanks = max(number - 1 - lines, 0)  # so that messages name the file's own lines
            data += ("\n" * blanks + row.replace("\n", " ") + "\n").encode(errors="surrogateescape")
            lines += blanks + 1
    except Unreadable as error:
        raise AuricleError(f"{source}:{error.line}: {error}") from None
    return data + b"\n"


class Manifest:
    """A JSONL file with an index of row offsets. It keeps no file open, so any process or thread may read it."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.path = os.path.abspath(resolve_manifest(source))
        if not os.path.isfile(self.path):
            raise UsageError(f"the manifest {source} is not a file")
        self.stamp = Stat.of(self.path)
        offsets, self._blanks = array("q"), array("q")  # for each blank line, the number of rows before it
        position = 0
        converted = _as_json_lines(self.path, source)
        self._data = None if converted is None else torch.frombuffer(converted, dtype=torch.uint8)
        with open(self.path, "rb") if converted is None else io.BytesIO(converted) as file:
            for line in iter(partial(file.readline, MAX_LINE), b""):
                if len(line) == MAX_LINE:
                    number = len(offsets) + len(self._blanks) + 1
                    raise AuricleError(f"{source}:{number} is over {MAX_LINE:,} bytes: end each row with a newline")
                if line[0] == _BRACE or line.replace(_BOM, b"").strip():
                    offsets.append(position)
                else:
                    self._blanks.append(len(offsets))
                position += len(line)
        offsets.append(position)
        self._offsets = torch.from_numpy(np.frombuffer(offsets, np.int64))  # a tensor, which spawned workers share

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def where(self, row: int) -> str:
        return f"{self.source}:{row + 1 + bisect_right(self._blanks, row)}"

    def read(self, row: int) -> dict[str, Any]:
        """Parse one row. Raises a ValueError if the line is not a JSON object."""
        start, stop = self._offsets[row : row + 2].tolist()
        with open(self.path, "rb", buffering=0) as file:
            file.seek(start)
            data = file.read(stop - start) if self._data is None else self._data[start:stop].numpy().tobytes()
        if Stat.of(self.path) != self.stamp:
            raise AuricleError(f"the manifest {self.source} has changed since it was opened: start again")
        line = data.partition(b"\n")[0].decode(errors="surrogateescape").lstrip("\ufeff").strip()
        if "}\r{" in line:
            raise ValueError("its lines end in CR alone: save the manifest with LF or CRLF")
        return parse_row(line)
