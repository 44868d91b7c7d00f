"""Split a file of JSON Lines, or one JSON array, into rows, and parse each with a message that a user can act on."""

import json
import re
import zlib
from collections.abc import Iterator
from gzip import BadGzipFile
from typing import Any

from auricle.files import open_text
from auricle.sources.columns import PATHS

MAX_LINE = 16 << 20  # characters
MAX_ARRAY = 1 << 30  # characters, as an array is held in memory
_PEEK = 4096
_NEXT_ITEM = re.compile(r"[^\s,\[\]\ufeff]")
_MAX_DEPTH = 100
_ONE_A_LINE = "a manifest is one JSON array, or has an object on each line, with no list around them and no commas"


class Unreadable(ValueError):
    """A manifest cannot be read past this line."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def manifest_rows(path: str) -> Iterator[tuple[int, str]]:
    """The line number and JSON text of each row of a manifest: JSON Lines, or one JSON array."""
    number = 0
    with open_text(path, "surrogateescape") as file:
        try:
            is_array = file.read(_PEEK).lstrip().startswith("[")
            file.seek(0)
            if is_array:
                yield from _array_items(file.read(MAX_ARRAY))
                return
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise Unreadable(number, f"it is over {MAX_LINE:,} characters")
                if line := line.lstrip("\ufeff").strip():  # joined files have a byte-order mark in the middle
                    yield number, line
        except (EOFError, zlib.error, BadGzipFile):
            raise Unreadable(number + 1, "its compressed data is cut short or corrupt") from None
        except UnicodeError:
            raise Unreadable(number + 1, "it is not valid UTF-16: save the manifest as UTF-8") from None


def _array_items(text: str) -> Iterator[tuple[int, str]]:
    if len(text) == MAX_ARRAY:
        raise Unreadable(1, f"a JSON array is read only up to {MAX_ARRAY:,} characters: put each row on a line")
    decode, number, counted, end = json.JSONDecoder().raw_decode, 1, 0, 0
    while found := _NEXT_ITEM.search(text, end):
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        try:
            end = decode(text, counted)[1]
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply, or has too long a number")
            raise Unreadable(getattr(error, "lineno", number), f"it is not valid JSON ({cause})") from None
        yield number, text[counted:end]


def parse_row(line: str) -> dict[str, Any]:
    try:
        line.replace("\0", "\ud800").encode()  # UTF-16 is full of zero bytes
        row = json.loads(line)
        if isinstance(row, dict) and (
            line.count("[") + line.count("{") > _MAX_DEPTH or "\\ud" in line or "\\uD" in line
        ):
            _check_values(row)
    except UnicodeError:
        raise ValueError("it is not valid UTF-8: save the manifest in that encoding") from None
    except json.JSONDecodeError as error:
        in_a_list = line.startswith(("[", "]")) or line.endswith((",", "{", "]"))
        cause = f": {_ONE_A_LINE}" if in_a_list else f" ({error.msg}, column {error.colno})"
        raise ValueError(f"it is not one JSON object{cause}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(row, dict):
        raise ValueError(f"it is not one JSON object: {_ONE_A_LINE}")
    return row


def _check_values(value: Any, depth: int = 0, is_path: bool = False) -> None:
    """Half a surrogate pair is no text, though in a path Python spells a byte that is not UTF-8 that way."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode(errors="surrogateescape" if is_path else "strict")
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_values(key)
            _check_values(item, depth + 1, key in PATHS)
