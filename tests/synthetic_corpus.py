"""Write a corpus straight from rows, so that one of any size or content needs no model."""

from itertools import islice

from auricle.corpus.recording import Entry
from auricle.corpus.storage.contents import Contents, Output
from auricle.corpus.storage.parquet import write_shard
from auricle.corpus.storage.store import Store

_PLAIN = {
    "path": "/gone/clip.wav",
    "start": 0.0,
    "duration": 5.0,
    "whole": True,
    "sample_rate": 16_000,
    "channels": 1,
    **dict.fromkeys(["text", "caption", "speaker", "extra"]),
}


def scores(model, *fields):
    return Output(model, None, None, "f32", {}, None, None, "scores", None, len(fields), fields)


def codes(width):
    return Output("mimi", "kyutai/mimi", None, "f32", {}, 24_000, "soxr", "codes", 12.5, width)


DNSMOS = scores("dnsmos", "signal", "background", "overall")
LEVELS = scores("levels", "loudness", "peak", "clipped", "bandwidth")


def write_corpus(folder, rows, outputs, shard_rows=2000, **settings):
    """What a row leaves out is filled in: an id and a hash of its own, a source that is gone, and no outputs."""
    store = Store.at(folder)
    store.create()
    layouts = {column: output.layout for column, output in outputs.items()}
    plain = _PLAIN | dict.fromkeys(outputs)
    rows = (plain | {"id": f"clip-{number}", "sha256": f"{number:064x}"} | row for number, row in enumerate(rows))
    for number, shard in enumerate(iter(lambda: list(islice(rows, shard_rows)), [])):
        write_shard(store.shard_path(number), layouts, shard, dict(enumerate(map(_entry, shard))))
    store.declare(Contents(outputs, **settings))
    return store.root


def _entry(row):
    planned = Entry(row["id"], row["path"], row["path"], own_id=True, offset=row["start"], duration=row["duration"])
    return planned._replace(sha256=row["sha256"], rows=1, seconds=row["duration"])
