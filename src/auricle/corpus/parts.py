"""The folders that a `Corpus` reads as one: what each holds, and how their columns and ids are reconciled."""

import logging
import os
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from auricle.corpus.columns import CLIP_COLUMNS, DIARIZE_COLUMNS, TRANSCRIBE_COLUMNS, Row
from auricle.corpus.contents import Contents, Output
from auricle.corpus.open_shards import OpenShards
from auricle.corpus.pending import pending_sources
from auricle.corpus.removals import Removals
from auricle.corpus.store import Store
from auricle.digests import text_digest
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.formatting import count, one_line
from auricle.sources.segment import Stat

log = logging.getLogger(__name__)

PART = "#part"  # a column that is not stored: the position of the row's folder among those that were opened
KEY_COLUMNS = ("id", "sha256", "start", "duration", "channel")
KEY_LENGTH = 16


class Part:
    """One corpus folder, as it was when it was opened."""

    def __init__(self, path: PathLike) -> None:
        store = Store.at(path)
        self.path, self.skips_path = store.root, store.skips_path
        self.removals_stat = Stat.of(store.removals_path)
        if not (contents := store.contents()):
            why = "no shard is finished yet" if store.private.exists() else "it has no auricle.json"
            raise UsageError(f"{os.fspath(path)} is not a corpus: {why}")
        self.contents = contents
        self.shards = OpenShards(store)
        footers = (self.shards[index].footer for index in range(len(self.shards)))
        computed = set(contents.schema.names) - CLIP_COLUMNS.keys()
        facts = [(f.group_starts[-1], f.missing_rows, f.is_complete(computed)) for f in footers]
        self.shard_rows = [rows for rows, _, _ in facts]
        self.has_missing = any(rows for _, rows, _ in facts)
        pending = ", ".join(dict.fromkeys(pending_sources(store)))
        self.finished = not pending and all(is_complete for _, _, is_complete in facts)
        self.advice = f"run encode on {pending or 'its sources'} again to finish it"
        if store.renaming_path.exists():
            self.finished, self.advice = False, "run the speakers or edit that was stopped again"
        if store.removing_path.exists():
            self.finished, self.advice = False, "run the remove or edit that was stopped again"
        self.new_ids: dict[str, str] = {}  # for the stored ids that another part has too

    def removals(self) -> Removals:
        return Removals(Store(self.path))

    def has_lost_rows(self) -> bool:
        """Whether rows have been removed since it was opened."""
        return Stat.of(Store(self.path).removals_path) != self.removals_stat


def open_parts(paths: PathLike | Iterable[PathLike]) -> list[Part]:
    """A folder that is named twice counts once."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise UsageError("name at least one corpus")
    return [Part(path) for path in {os.path.realpath(os.path.expanduser(path)): path for path in given}.values()]


def joined_outputs(parts: Sequence[Part]) -> tuple[dict[str, Output], dict[str, str]]:
    """The output columns of all parts, and for each that they made in different ways, why it cannot be read."""
    makers: dict[str, tuple[Part, dict[str, Any]]] = {}
    refusals: dict[str, str] = {}
    for part in parts:
        for column, theirs in _fingerprints(part.contents).items():
            first, ours = makers.setdefault(column, (part, theirs))
            keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
            if keys := ["model"] if "model" in keys else keys:
                how = "; ".join(f"{key} {ours.get(key)} and {theirs.get(key)}" for key in keys)
                refusals[column] = (
                    f"the column {column} was made differently in {first.path} and {part.path} ({how}), "
                    "so they cannot be read as one. Leave that column out, or encode both with the same settings."
                )
    held = ((column, part.contents.outputs.get(column)) for column, (part, _) in makers.items())
    return {column: output for column, output in held if output}, refusals


def _fingerprints(contents: Contents) -> dict[str, dict[str, Any]]:
    """All that decides the values of each computed column. The steps hear the audio before it is cleaned."""
    step = contents.denoise
    cleaning = f"{step.model} ({text_digest(step.fingerprint)[:8]})" if step else "none"
    found = {column: output.fingerprint | {"--clean": cleaning} for column, output in contents.outputs.items()}
    found |= dict.fromkeys(TRANSCRIBE_COLUMNS, contents.transcribe.fingerprint) if contents.transcribe else {}
    return found | (dict.fromkeys(DIARIZE_COLUMNS, contents.diarize.fingerprint) if contents.diarize else {})


def row_key(row: Row) -> str:
    """Hex digits that stand for a stored row in any corpus, and give away nothing about it. It needs `KEY_COLUMNS`."""
    return key_of(*(row[column] for column in KEY_COLUMNS))


def key_of(*values: object) -> str:
    """As `row_key`, from the values of `KEY_COLUMNS`."""
    return text_digest(*values)[:KEY_LENGTH]


def rename_shared_ids(parts: Sequence[Part], rows: Iterable[Row]) -> None:
    """Give each of these rows, whose ids are shared, its key as a suffix. Copies of one clip keep one id."""
    keyed = sorted((row["id"], row_key(row), row[PART]) for row in rows)
    for name, group in groupby(keyed, itemgetter(0)):
        own = list(group)
        if len({key for _, key, _ in own}) > 1:
            for _, key, number in own:
                parts[number].new_ids[name] = f"{name}-{key}"


def repeated_rows(parts: Sequence[Part], rows: Iterable[Row]) -> list[int]:
    """The "index" of each row that is a copy of an earlier one. Copies must agree on their text and speaker."""
    firsts: dict[str, Row] = {}
    repeats = []
    for row in rows:
        if (first := firsts.setdefault(row["id"], row)) is not row:
            if differing := [label for label in ("text", "speaker", "split") if first[label] != row[label]]:
                raise UsageError(
                    f"{parts[first[PART]].path} and {parts[row[PART]].path} both have the clip {one_line(row['id'])}, "
                    f"with a different {differing[0]}. Make them agree, or leave one out with --where."
                )
            repeats.append(row["index"])
    if repeats:
        log.warning("Left out %s that an earlier corpus has too.", count(len(repeats), "row"))
    return repeats
