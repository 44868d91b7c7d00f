"""Refuse to encode an export into the corpus that it came from, which would double its rows."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from auricle.corpus.parts import KEY_LENGTH
from auricle.corpus.reader import Corpus
from auricle.corpus.store import Store
from auricle.errors import UsageError
from auricle.jobs.export_names import clips_beside, corpus_ids
from auricle.sources.segment import Segment

_PROBES = 100  # new segments whose names are looked for among the rows
_ROW_NAME = re.compile(rf"(?s).*(@\d+(#\d+)?|-[0-9a-f]{{{KEY_LENGTH}}}(\.wav|\.flac)?)")  # of a cut or exported row


def check_not_exported(store: Store, new: Iterable[Segment]) -> None:
    """Refuse new segments that are exported clips: known by their export's folder, or if that has moved, by name."""
    if not store.shard_numbers():
        return
    outs = [each for out in map(Path, store.exports()) for each in (out, clips_beside(out))]
    folders, probes = tuple(os.path.join(each, "") for each in outs), dict[str, Segment]()
    for segment in new:
        if segment.recording.path.startswith(folders):
            raise _refusal(store, segment)
        if len(probes) < _PROBES and _ROW_NAME.fullmatch(segment.id):
            probes[segment.id] = segment
    for name in corpus_ids(Corpus(store.root, ["id"], missing="keep"), probes) if probes else ():
        raise _refusal(store, probes[name])


def _refusal(store: Store, segment: Segment) -> UsageError:
    return UsageError(
        f"{segment.where} is a row that was exported from this corpus, and encoding it would add that row again. "
        f"To take in the corrections of an export, give its table to `auricle edit {store.root} TABLE`."
    )
