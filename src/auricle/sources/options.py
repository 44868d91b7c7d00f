"""How sources are read: the user's options, and what an output remembers of them for the next run."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from auricle.errors import UsageError

Names = str | Sequence[str]  # a list, or one string with commas between

FILES = "files"  # the layout in which nothing is recognised
ALL_SPLITS = "all"


class Reading(Struct, frozen=True, omit_defaults=True):
    """How one source was read."""

    layouts: tuple[str, ...] = (FILES,)
    text_column: str | None = None
    speaker_column: str | None = None
    splits: tuple[str, ...] = (ALL_SPLITS,)


Readings = Mapping[str, Reading]  # by source, where "" stands for every source that is not listed
BEFORE_LAYOUTS = {"": Reading()}  # for an output that was made before layouts were recorded


@dataclass(frozen=True)
class SourceOptions:
    """`--layout`, `--text-column`, `--speaker-column` and `--split`. None leaves each as the output has it."""

    layout: Names | None = None  # or "auto"
    text_column: str | int | None = None  # a number counts from 1, in a table with no header
    speaker_column: str | int | None = None
    split: Names | None = None
    takes_text: bool = True  # False also leaves subtitles and the like unread, so they cut nothing

    @property
    def layouts(self) -> tuple[str, ...]:
        return tuple(name.lower() for name in _names(self.layout, "--layout"))

    @property
    def splits(self) -> tuple[str, ...]:
        return _names(self.split, "--split")


def _names(given: Names | None, option: str) -> tuple[str, ...]:
    try:
        joined = given if isinstance(given, str) else ",".join(() if given is None else given)
    except TypeError:
        raise UsageError(f"{option} takes a name, or a list of names, not {given!r}") from None
    return tuple(filter(None, map(str.strip, joined.split(","))))


def earlier_reading(source: str, readings: Readings, datasets: Collection[str]) -> Reading | None:
    """How a source was read before: under this name, before it moved, or as a part or the whole of another.

    A source that is gone may have been renamed to this one, or replaced by it. Then `datasets` are still recognised.
    """
    if source in readings:
        return readings[source]
    name, inside, layouts = os.path.basename(source), os.path.join(source, ""), set[str]()
    for other, reading in readings.items():
        if other.endswith(os.sep + name) and not os.path.exists(other):
            return reading
        if other and (other.startswith(inside) or source.startswith(other + os.sep)):
            layouts.update(reading.layouts)
    if not layouts and "" not in readings:
        gone = [reading.layouts for other, reading in readings.items() if not os.path.exists(other)]
        layouts = set(datasets).union(*gone) if gone else layouts
    return Reading(tuple(sorted({*layouts, FILES}))) if layouts else readings.get("")
