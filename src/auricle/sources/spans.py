"""Read which part of a recording a row names: its start, its end and its channel, under any of the usual keys."""

import json
import math
import re
from functools import lru_cache
from typing import Any

from auricle.sources.segment import DURATION_SLACK, Stat
from auricle.sources.source_file import read_header

_ROLES = dict.fromkeys(("offset", "onset", "begin"), "start") | {"stop": "end", "dur": "duration"}
_TIME_KEY = re.compile(
    r"(?:segment|seg|clip|audio|utterance|utt|time|t)?"
    r"(offset|onset|start|begin|end|stop|duration|dur)(?:time|t)?(?:in)?"
    r"(?:(s|secs?|seconds?|)|(ms|msecs?|millis|milliseconds?)|(samples?|frames?|us|ns|ts|timestamp))"
)
_PAIR_KEYS = ("span", "interval", "timestamp")  # if their value is [start, end]
_SYNONYMS = (("from", "to"), ("t0", "t1"), ("tmin", "tmax"), ("xmin", "xmax"))  # if both are numbers
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_CHANNEL_NAMES = {"left": 0, "l": 0, "a": 0, "right": 1, "r": 1, "b": 1}  # A and B are the sides of a call


def take_span(row: dict[str, Any], path: str) -> tuple[float, float | None]:
    """The start and duration in seconds, whose keys are taken out of `row`. Raises ValueError if they are unclear."""
    _refuse_other_spans(row)
    keys = [key for key in row if key != "offset" and time_key(key) and row[key] not in (None, "")]
    offset, duration = (_seconds(key, row.pop(key, None)) for key in ("offset", "duration"))
    if offset is not None:  # then other times only say where it came from, unless they give its end
        keys = [key for key in keys if duration is None and time_key(key) != "start"]
    times: dict[str, dict[str, float]] = {"start": {}, "end": {}, "duration": {}}
    if any(time_key(key) != "duration" for key in keys) or offset is not None:
        for key in (key for key in keys if key != "duration"):
            for role, seconds in _read(key, row[key]).items():
                times[role][key] = seconds
    if times["end"] and not times["start"] and offset is None and any(time_key(key) == "start" for key in row):
        raise ValueError("it has an end, and its start is empty: give 0 for the start of the file")
    used = {key for given in times.values() for key in given}
    start = offset if offset is not None else _agreed(times["start"]) or 0.0
    lengths = times["duration"] | {key: round(end - start, 9) for key, end in times["end"].items()}
    duration = _agreed(({} if duration is None else {"duration": duration}) | lengths)
    if duration is not None and duration <= 0:
        raise ValueError(f"its duration is {duration:g}: leave that out to take the file to its end")
    if offset is None and start and duration and _is_cut_already(path, duration):
        return 0.0, None
    for key in used:
        del row[key]
    return start, duration


@lru_cache(1024)
def time_key(key: str) -> str | None:
    """Whether a key names a "start", an "end", a "duration" or a "pair" of times."""
    if found := _TIME_KEY.fullmatch(_plain(key)):
        return _ROLES.get(found[1], found[1])
    return "pair" if _plain(key) in _PAIR_KEYS else None


def channel_of(row: dict[str, Any]) -> int | None:
    """The one channel that a row names, from 0. Other text, such as the name of a TV channel, names none."""
    key = "channel" if "channel" in row else "channel_selector"
    value = row.get(key)
    value = whole(value[0] if isinstance(value, list) and len(value) == 1 else value)
    if isinstance(value, str):
        name = value.strip().lower()
        return int(name) if re.fullmatch(r"[0-9]{1,4}", name) else _CHANNEL_NAMES.get(name)
    if value is not None and (type(value) is not int or value < 0):
        raise ValueError(f'"{key}" must be one whole number, from 0, not {brief(value)}. Leave it out for all channels')
    return value


def whole(value: Any) -> Any:
    """19 for 19.0, which is how pandas writes a column of whole numbers that has a gap. All else stays as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def brief(value: Any) -> str:
    """A value as JSON, cut to fit in a message."""
    text = json.dumps(value)
    return text if len(text) <= 80 else text[:77] + "..."


def _refuse_other_spans(row: dict[str, Any]) -> None:
    """Refuse keys that may name a span, but often mean something else."""
    if row.get("onset") is not None and row.get("offset") is not None:
        raise ValueError('beside "onset", "offset" may be the end: call it "end" if so, or else rename "onset"')
    for first, last in _SYNONYMS:
        if all(type(row.get(key)) in (int, float) for key in (first, last)) and not {"offset", "start"} & row.keys():
            raise ValueError(f'"{first}" and "{last}" look like a span: call them "start" and "end", or rename them')


def _plain(key: str) -> str:
    return re.sub(r"[^a-z0-9]", "", key.lower())


def _read(key: str, value: Any) -> dict[str, float]:
    """The seconds that one key gives, by their role."""
    if not (found := _TIME_KEY.fullmatch(_plain(key))):
        is_pair = isinstance(value, list) and len(value) == 2 and all(type(each) in (int, float) for each in value)
        return {"start": _seconds(key, value[0]) or 0.0, "end": _seconds(key, value[1]) or 0.0} if is_pair else {}
    if found[4]:
        raise ValueError(f'"{key}" looks like a span, but not in seconds: give "offset" and "duration", or rename it')
    role = _ROLES.get(found[1], found[1])
    if role == "end" and value in (-1, "-1"):  # Kaldi's "to the end of the file"
        return {}
    return {role: (_seconds(key, value) or 0.0) / (1000 if found[3] else 1)}


def _seconds(key: str, value: Any) -> float | None:
    if value in (None, ""):
        return None
    if isinstance(value, str) and (clock := _CLOCK.fullmatch(value.strip())):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    try:
        seconds = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise ValueError(f'"{key}" must be a number of seconds, such as 1.5, not {brief(value)}')
    return seconds


def _agreed(values: dict[str, float]) -> float | None:
    """The first of the values that several keys give for one time."""
    if values and max(values.values()) - min(values.values()) > DURATION_SLACK:
        raise ValueError(f'its keys {brief(list(values))} name different spans: keep one, or give "offset" as well')
    return next(iter(values.values()), None)


def _is_cut_already(path: str, duration: float) -> bool:
    """Many datasets ship clips, with the times at which each lay in a longer recording."""
    seconds = _file_seconds(path, Stat.of(path))
    return seconds is not None and abs(seconds - duration) <= DURATION_SLACK


@lru_cache(16)
def _file_seconds(path: str, stat: Stat | None) -> float | None:
    """The length in a file's header. `stat` makes the cache forget a file that changes."""
    return read_header(path).seconds
