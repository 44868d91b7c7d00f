"""Take the names of deleted recordings out of a corpus's records, as a file is often named after its speaker.

Removed audio is kept out by its hash and its fingerprint, so a digest can stand in for its path and its id.
"""

from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from auricle.corpus.contents import Contents
from auricle.corpus.outcome import Outcome
from auricle.corpus.removals import HIDDEN, Removal, Removals, hidden
from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.jobs.curate.rewrite import rewriting
from auricle.jobs.file_names import hidden_id
from auricle.sources.segment import Recording, Segment, exists, source_checksum


def forget_deleted(store: Store) -> int:
    """Hide the paths and ids of the recordings that are gone, where no row has them. Gives the number of those.

    Call while `curating`.
    """
    is_gone = cache(lambda path: not path.startswith(HIDDEN) and not exists(path))

    def is_due(outcome: Outcome) -> bool:
        return not (outcome.rows or outcome.edits) and is_gone(outcome.recording.path)

    def without_names(removal: Removal) -> Removal:
        if removal.path not in paths:
            return removal
        return replace(removal, path=hidden(removal.path), id=removal.id and hidden_id(removal.id))

    paths = set(filter(is_gone, (each.path for each in Removals(store).all)))
    others = set[str]()
    for number in store.shard_numbers():
        shard = ShardFile(store.shard_path(number))
        outcomes = () if shard.footer.all_have_rows else shard.outcomes().values()
        shard.close()
        if due := [each.recording.real_path for each in outcomes if is_due(each)]:
            others.update(due)
            with rewriting(store, number) as results:
                for result in results.values():
                    result.outcome = _unnamed(result.outcome) if is_due(result.outcome) else result.outcome
    _hide_sources(store, is_gone)
    if paths:
        Removals.rewrite(store, without_names)
    return len(paths | others)


def _hide_sources(store: Store, is_gone: Callable[[str], bool]) -> None:
    """Hide the sources that are gone and have no rows. Shards are read only until each is seen to have some."""
    due = {name for name in (store.contents() or Contents()).sources if name and is_gone(name)}
    for number in store.shard_numbers():
        if not due:
            return
        in_use = {each.source for each in ShardFile(store.shard_path(number)).outcomes().values() if each.rows}
        due = {name for name in due if source_checksum(name) not in in_use}
    with store.lock():
        if due and (held := store.contents()):
            sources = {hidden(name) if name in due else name: each for name, each in held.sources.items()}
            store.write("auricle.json", replace(held, sources=sources).to_json())


def _unnamed(outcome: Outcome) -> Outcome:
    """An outcome that has no rows, without its names. One that was only a skip is read again if its file comes back."""
    held, path = outcome.segment, hidden(outcome.recording.real_path)
    if not outcome.removed:
        return Outcome(Segment(path, Recording(path, path)), settled=True)
    recording = replace(held.recording, path=path, real_path=path)
    return replace(outcome, segment=Segment(hidden_id(held.id), recording, *held.span[1:]), skip=None)
