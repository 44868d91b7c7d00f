"""The JSONL that MOSS-TTS-Nano's trainer reads: each row's text and codes, and perhaps a reference's codes."""

import logging
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from auricle.audio.arrays import Array
from auricle.corpus import originals
from auricle.corpus.columns import Row
from auricle.corpus.reader import Corpus
from auricle.errors import AudioError
from auricle.formatting import count
from auricle.jobs.export import manifest
from auricle.jobs.export.base import NOT_ENCODED, PART_HAS_NO_TEXT, Exported, ExportOptions
from auricle.jobs.export.manifest import Line, other_keys, write_manifest
from auricle.models.base import Model
from auricle.sources.segment import Skip
from auricle.sources.source_file import hash_of

log = logging.getLogger(__name__)

_USUAL_MAX_LENGTH = 1024  # in upstream's examples
_TEMPLATE_ROWS = 78  # of the prompt around the text and the reference, and the end token
_BYTES_PER_TOKEN = 3  # about, in English and in Chinese


remove = manifest.remove


def export(corpus: Corpus, out: Path, options: ExportOptions) -> Exported:
    column = options.choose_column(corpus, ["moss"])
    references = _References(corpus, column, options)
    most = options.max_length or _USUAL_MAX_LENGTH
    too_long: list[str] = []
    alone: list[str] = []

    def line_for(row: Row) -> Line | Skip:
        if not (row["text"] or "").strip():
            return Skip(row["id"], "no transcript", "the trainer needs one" if row["whole"] else PART_HAS_NO_TEXT)
        if row[column] is None:
            return Skip(row["id"], *NOT_ENCODED)
        speaker = {} if row["speaker"] is None else {"speaker": row["speaker"]}
        line = {"text": row["text"], "id": row["id"], **speaker, **other_keys(row)}
        line["audio_codes"] = row[column].tolist()
        try:
            line |= references.named(line["ref_audio"]) if line.get("ref_audio") else {}
        except AudioError as error:
            return Skip(row["id"], "bad ref_audio", str(error))
        if options.ref_from_speaker and not line.get("ref_audio_codes"):
            line |= references.of_speaker(row)
            alone.extend([] if line.get("ref_audio_codes") else [row["id"]])
        frames = len(line["audio_codes"]) + len(line.get("ref_audio_codes") or [])
        if _TEMPLATE_ROWS + len(row["text"].encode()) // _BYTES_PER_TOKEN + frames > most:
            too_long.append(row["id"])
        return line

    columns = ["text", "text_source", "extra", column]
    exported = write_manifest(
        corpus, out, options, columns, line_for, lambda line, path: {"audio": path} | line, needs_source=False
    )
    _warn(too_long, f"too long for the trainer's --max-length of {most:,}, which cuts the end off without a word")
    _warn(alone, "with no reference, for want of a speaker or of another clip of theirs")
    return exported


class _References:
    """The voice references of rows: the one that a row names, or another exported clip of its speaker."""

    def __init__(self, corpus: Corpus, column: str, options: ExportOptions) -> None:
        self._corpus, self._column, self._options = corpus, column, options
        self._originals = originals.Originals(corpus)
        self._encoded = lru_cache(4096)(self._encode)
        self._removals = [found for part in corpus.parts if (found := part.removals()).all]

    def named(self, given: Any) -> Line:
        """A manifest's `ref_audio` is a path, or a list of one."""
        path = given[0] if isinstance(given, list) and len(given) == 1 else given
        if not isinstance(path, str):
            raise AudioError("not one path", "the trainer takes exactly one reference")
        return {"ref_audio": path, "ref_audio_codes": self._encoded(path).tolist()}

    def of_speaker(self, row: Row) -> Line:
        """The speaker's next clip, round and round, so that every clip serves. Never the row's own audio."""
        own = self._speakers.get(row["speaker"], range(0))
        ids = self._clips["id"]
        after = bisect_right(own, row["id"], key=lambda position: ids[position].as_py())
        others = (self._clips.slice(own[(after + step) % len(own)], 1).to_pylist()[0] for step in range(len(own)))
        for chosen in (clip for clip in others if not _overlap(clip, row)):
            stored = self._corpus.row(chosen["index"], [self._column, "extra", "channel", "whole", "text_source"])
            if self._is_exported(stored):
                break
        else:
            return {}
        line = {"ref_id": chosen["id"]}
        with suppress(AudioError):  # the trainer needs only the codes
            line |= {"ref_audio": path} if (path := self._originals.whole_file(chosen)) else {}
        return line | {"ref_audio_codes": stored[self._column].tolist()}

    def _encode(self, path: str) -> Array:
        if any(each.of_file(hash_of(path) or "") for each in self._removals):
            raise AudioError("removed", f"{path} holds audio that was removed from the corpus")
        return self._codec.encode(path).astype("int16")

    def _is_exported(self, row: Row) -> bool:
        with suppress(AudioError):
            reference = other_keys(row).get("ref_audio")
            return row[self._column] is not None and bool(not reference or self.named(reference))
        return False

    @cached_property
    def _codec(self) -> Model:
        return self._options.load(self._corpus, self._column)

    @cached_property
    def _clips(self) -> pa.Table:
        """The rows that have a speaker and a text, by speaker and id."""
        has_text = [bool((text or "").strip()) for t in self._corpus.tables(["text"]) for text in t["text"].to_pylist()]
        table = self._corpus.table(["id", "speaker", *originals.COLUMNS])
        table = table.append_column("index", pa.array(np.arange(len(table)))).filter(pa.array(has_text, pa.bool_()))
        table = table.filter(table["speaker"].is_valid())
        return table.sort_by([("speaker", "ascending"), ("id", "ascending")])

    @cached_property
    def _speakers(self) -> dict[str, range]:
        """Where each one's clips lie among all."""
        counted = self._clips["speaker"].value_counts()  # in the order of their first clips
        ends = pairwise([0, *accumulate(counted.field("counts").to_pylist())])
        return dict(zip(counted.field("values").to_pylist(), starmap(range, ends), strict=True))


def _overlap(one: Row, other: Row) -> bool:
    ends = (row["start"] + row["duration"] for row in (one, other))
    return one["sha256"] == other["sha256"] and max(one["start"], other["start"]) < min(ends) - 1e-3


def _warn(ids: list[str], what: str) -> None:
    if ids:
        more = f", and {len(ids) - 5:,} more" if len(ids) > 5 else ""
        log.warning("%s %s: %s%s", count(len(ids), "row"), what, ", ".join(ids[:5]), more)
