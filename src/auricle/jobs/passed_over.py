"""A corpus's record of what `encode` passed over: other files, and recordings that their dataset rules out."""

import json
import os
from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from auricle.corpus.store import Store
from auricle.ownership import CORPUS_MARK

_NAME = f"{CORPUS_MARK}/passed-over.json"


class PassedOver(msgspec.Struct):
    """What the last run over these sources passed over."""

    sources: list[str]
    kinds: dict[str, int]  # such as ".pdf", each with its number of files
    ruled_out: dict[str, int]  # recordings, by why


def passed_over(store: Store) -> list[PassedOver]:
    """The corpus's record. One that is damaged counts as empty, and the next run writes it again."""
    try:
        return msgspec.convert(json.loads(store.read(_NAME) or "[]"), list[PassedOver])
    except (ValueError, msgspec.ValidationError):
        return []


def record_passed_over(
    store: Store, sources: Sequence[str], kinds: Mapping[str, int], ruled_out: Mapping[str, int]
) -> None:
    """Replace the counts of earlier runs over these sources. Call with the corpus's lock held.

    A run over only a part of an earlier one's sources adds nothing, so that no file is counted twice.
    """
    earlier = [replace(run, sources=[*filter(os.path.exists, run.sources)]) for run in passed_over(store)]
    runs = [run for run in earlier if not _are_within(run.sources, sources)]
    if (kinds or ruled_out) and not any(_are_within(sources, run.sources) for run in runs):
        runs.append(PassedOver(sorted(sources), dict(kinds), dict(ruled_out)))
    runs.sort(key=lambda run: run.sources)
    if runs or store.read(_NAME):
        store.write(_NAME, json.dumps(msgspec.to_builtins(runs), sort_keys=True) + "\n")


def _are_within(paths: Sequence[str], others: Sequence[str]) -> bool:
    folders = tuple(os.path.join(other, "") for other in others)
    return all(os.path.join(path, "").startswith(folders) for path in paths)
