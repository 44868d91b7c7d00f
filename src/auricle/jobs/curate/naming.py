"""Give speakers new names on all of their rows. What is to be done is noted first, so a kill can come at any point."""

import json
from collections.abc import Collection, Mapping

import msgspec

from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.errors import AuricleError
from auricle.files import write_text
from auricle.jobs.curate.rewrite import rewriting


def rename_speakers(store: Store, renamed: Mapping[str, str], saved: Collection[str] = ()) -> None:
    """Save the names, from which every later row takes its speaker, and then write the rows that have changed.

    The labels in `saved` have their names from an earlier run. Call while `curating`.
    """
    new = {label: name for label, name in renamed.items() if label not in saved}
    names = new | {label: new.get(name, name) for label, name in store.speaker_names().items()}
    changes = [{label: name for label, name in each.items() if label != name} for each in (renamed, names)]
    with store.lock():
        write_text(store.renaming_path, json.dumps(changes))
    finish_renaming(store)


def finish_renaming(store: Store) -> dict[str, str]:
    """Carry out the renaming that is noted, if there is one, and give its new names. Call with the speakers' lock."""
    if not store.renaming_path.exists():
        return {}
    try:
        noted = json.loads(store.renaming_path.read_bytes())
        renamed, names = msgspec.convert(noted, tuple[dict[str, str], dict[str, str]])
    except (ValueError, msgspec.ValidationError):
        raise AuricleError(f"{store.renaming_path} is damaged: remove it, and name the speakers again") from None
    store.save_speaker_names(names)
    for number in store.shard_numbers():
        present = ShardFile(store.shard_path(number)).table(["speaker"])["speaker"].unique().to_pylist()
        if not renamed.keys().isdisjoint(present):
            with rewriting(store, number):
                pass
    with store.lock():
        store.update_card()
    store.renaming_path.unlink()
    return renamed
