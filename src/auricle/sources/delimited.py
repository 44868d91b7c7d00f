"""Parse a table of text: find its separator, its header and whether it has CSV's quoting."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from auricle.errors import UsageError
from auricle.sources.columns import SPEAKERS, TEXTS, first_of, path_column
from auricle.sources.listing import is_audio_name
from auricle.sources.source import text_lines, unreadable_labels

_SEPARATORS = "|\t;,"
_TOP_LINES = 30  # among which the header or the first row is looked for
_MAX_CELL_LINES = 100


class Shape(NamedTuple):
    """How a table is laid out."""

    separator: str
    first_line: int  # of its rows
    names: tuple[str, ...]  # "1", "2" and so on where there is no header
    path_column: str
    has_header: bool


def shape_of(path: str) -> Shape | None:
    """None if the top of the file is not that of a table of recordings. A title above the table is passed over."""
    lines: list[tuple[int, str]] = []
    with suppress(UsageError):  # reading its rows will say why
        filled = (each for each in text_lines(path, "replace") if each[1].strip(_SEPARATORS + ' "'))
        lines += islice(filled, _TOP_LINES)
    bare = None  # a table whose rows begin with an id, with no extension to tell it by
    for at, (number, line) in enumerate(lines):
        for separator in _SEPARATORS:
            cells = _cells(line, separator)
            if len(cells) < 2:
                continue
            audio = [column for column, cell in enumerate(cells) if is_audio_name(cell) and not set(cell) & set("|\t")]
            if audio and not (audio[0] and "|" in line and separator != "|"):
                above = _cells(lines[at - 1][1], separator) if at else []
                if len(above) >= len(cells) and first_of([*TEXTS, *SPEAKERS], above) and not any(map(_is_long, above)):
                    return Shape(separator, number, _distinct(above), _distinct(above)[audio[0]], True)
                if bare and bare.separator == separator:
                    return bare
                return _headless(lines[at:], separator, audio[0])
            has_labels = first_of([*TEXTS, *SPEAKERS], cells)
            if name := path_column(cells) or (has_labels and first_of(["id", "utt_id", "name"], cells)):
                return Shape(separator, number + 1, _distinct(cells), name, True)
            if not bare and cells[1] and re.fullmatch(r"[\w./\\-]+" if separator != "|" else r"[^\t;]+", cells[0]):
                below = [_cells(text, separator) for _, text in lines[at:]]
                if 2 * sum(len(row) > 1 for row in below) > len(below):
                    bare = _headless(lines[at:], separator, 0)
    return bare


def table_rows(path: str, shape: Shape) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is not blank."""

    def lines() -> Iterator[tuple[int, str]]:
        return (each for each in text_lines(path) if each[0] >= shape.first_line)

    if shape.separator in ",;" or _is_quoted(lines(), shape):
        rows = _csv_rows(lines(), path, shape)
    else:
        rows = ((number, line.split(shape.separator)) for number, line in lines())
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells) and tuple(cells) != shape.names:  # joined tables repeat their header
            yield number, cells


def _csv_rows(lines: Iterator[tuple[int, str]], path: str, shape: Shape) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((x + "\n" for _, x in lines), delimiter=shape.separator, skipinitialspace=True, strict=True)
    number = shape.first_line
    try:
        for cells in reader:
            yield number, cells
            number = shape.first_line + reader.line_num
    except csv.Error as error:
        cause = f'it is not valid CSV ({error}). A cell that holds a " must be in quotes, with its own doubled'
        raise unreadable_labels(f"{path}:{number}", cause) from None


def _is_quoted(lines: Iterator[tuple[int, str]], shape: Shape) -> bool:
    """With pipes or tabs, quotes are text, unless every one stands as CSV would put it and some cell needed them."""
    separator = shape.separator
    cell = rf'(?:"(?:[^"]|"")*+"|[^"\n{separator}]*+)'
    row = re.compile(rf"{cell}(?:[{separator}]{cell})*+")
    reasons = separator + '"\n' + ("," if separator == "\t" else "")  # a spreadsheet quotes commas between tabs too
    was_needed = False
    for _, line in lines:
        if '"' not in line:
            continue
        parts, quotes = [line], line.count('"')
        while quotes % 2 and len(parts) < _MAX_CELL_LINES and (following := next(lines, None)):
            parts.append(following[1])
            quotes += following[1].count('"')
        are_rows = len(parts) > 1 and all(part.count(separator) == len(shape.names) - 1 for part in parts if part)
        if are_rows or not row.fullmatch(line := "\n".join(parts)):
            return False
        quoted = re.findall(r'"((?:[^"]|"")*+)"', line)
        was_needed = was_needed or line.startswith('"') or any(mark in each for each in quoted for mark in reasons)
    return was_needed


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        if separator in ",;":
            return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return [cell.strip().strip('"') for cell in line.split(separator)]


def _headless(lines: list[tuple[int, str]], separator: str, path_at: int) -> Shape:
    """Its width is that of most rows. Empty cells at the end of every row, as a spreadsheet leaves, do not count."""
    rows = [_cells(line, separator) for _, line in lines]
    filled = max(at + 1 for row in rows for at, cell in enumerate(row) if cell or not at)
    width = max(min(sorted(map(len, rows))[(len(rows) - 1) // 2], filled), path_at + 1, 2)
    return Shape(separator, lines[0][0], tuple(str(at + 1) for at in range(width)), str(path_at + 1), False)


def _distinct(names: list[str]) -> tuple[str, ...]:
    """A column with no name, or with an earlier one's, is known by its number."""
    return tuple(name if name and name not in names[:at] else str(at + 1) for at, name in enumerate(names))


def _is_long(cell: str) -> bool:
    return len(cell) > 64
