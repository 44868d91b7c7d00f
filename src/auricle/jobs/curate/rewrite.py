"""Change the labels or the rows of one shard, and write it again."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from auricle.corpus.pending import keep_pending
from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.jobs.encode.clips import Result
from auricle.jobs.encode.rows import commit_shard, stored_results


@contextmanager
def rewriting(store: Store, number: int) -> Iterator[dict[int, Result]]:
    """Give a shard's results by slot, and commit them as the block leaves them. This waits for a run that has it."""
    store.create()
    with store.lock(number):
        held = store.contents()
        assert held
        contents, old, work = held.extended(held), ShardFile(store.shard_path(number)), store.work_folder(number)
        yield (results := dict(stored_results(old, contents)))
        has_journal = (work / "journal").exists()  # of a run that was stopped
        work.mkdir(exist_ok=True)
        commit_shard(store, number, contents, results, old, partial(keep_pending, store, number))
        if not has_journal:
            shutil.rmtree(work)
