"""A shard's entries as one line of text, which is how its footer and the plan both keep them."""

import base64
import json
import zlib
from collections.abc import Mapping

from auricle.corpus.recording import Entry


def to_ledger(entries: Mapping[int, Entry]) -> bytes:
    listed = json.dumps(list(entries.items()), separators=(",", ":"), check_circular=False)
    return base64.b64encode(zlib.compress(listed.encode(), 1))


def from_ledger(ledger: bytes) -> dict[int, Entry]:
    """By place in the shard. Raises `ValueError` if it is damaged; no ledger at all has no entries."""
    try:
        stored = json.loads(zlib.decompress(base64.b64decode(ledger))) if ledger else []
    except zlib.error as error:
        raise ValueError(error) from None
    return {place: Entry.from_plain(values) for place, values in stored}
