"""The labelled span that every parser of a sidecar gives."""

from typing import NamedTuple


class Cue(NamedTuple):
    """A labelled span of a recording, in seconds. An `end` of None makes it the whole recording."""

    start: float
    end: float | None
    text: str | None = None
    speaker: str | None = None  # a name that holds only within this recording
    channel: int | None = None
