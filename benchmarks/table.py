"""Rows of results, the Markdown page whose tables keep them, and the summary that is made from that page."""

import re
from dataclasses import dataclass, field

from auricle.files import write_text
from benchmarks.measure import table_lines

_KEY = ("Work", "Through", "Input")
_COLUMNS = (*_KEY, "Seconds", "x real time", "Peak MB", "Of the peak", "Ratio", "Peer")
_SUMMARIZED = ("headline", "encoding", "decoding", "cleaning", "transcription", "whisper", "speakers", "speech")
_SUMMARIZED += ("server", "speechllm", "export", "audio")


@dataclass
class PeerResult:
    """A peer's time and peak memory for the same input."""

    name: str
    seconds: float
    megabytes: float | None = None


@dataclass
class Row:
    """One measurement: a row of a table on the page."""

    table: str
    work: str
    interface: str
    input: str
    seconds: float
    megabytes: float | None = None
    audio_seconds: float | None = None
    share: float | None = None  # of the machine's peak
    peer_results: list[PeerResult] = field(default_factory=list)

    def cells(self):
        peer_results = sorted(self.peer_results, key=lambda peer: peer.seconds)
        values = [
            *(self.work, self.interface, self.input, _number(self.seconds)),
            self.audio_seconds and _number(self.audio_seconds / self.seconds),
            self.megabytes and f"{self.megabytes:,.0f}",
            self.share and f"{self.share:.0%}",
            peer_results and f"{peer_results[0].seconds / self.seconds:.2f}",
            "; ".join(map(self._described, peer_results)),
        ]
        return {column: value for column, value in zip(_COLUMNS, values, strict=True) if value}

    def _described(self, peer):
        speed = f"{_number(self.audio_seconds / peer.seconds)}x" if self.audio_seconds else f"{_number(peer.seconds)} s"
        return f"{peer.name}: {speed}" + (f", {peer.megabytes:,.0f} MB" if peer.megabytes else "")


class Page:
    """A Markdown page, with each table between `<!-- bench: NAME -->` and `<!-- /bench -->`."""

    def __init__(self, path):
        self._path = path

    def tables(self):
        return re.findall(r"<!-- bench: (\S+) -->", self._path.read_text())

    def rows(self, table):
        lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in self.block(table).splitlines()]
        return [{column: cell for column, cell in zip(lines[0], line, strict=True) if cell} for line in lines[2:]]

    def write(self, table, rows, columns):
        header = [column for column in columns if any(column in row for row in rows)]
        self.fill(
            table, table_lines(header, ([row.get(column, "") for column in header] for row in rows)) if rows else []
        )

    def block(self, name):
        return self._split(name)[1].strip()

    def fill(self, name, lines):
        before, _, after = self._split(name)
        write_text(self._path, before + "\n\n" + "".join(f"{line}\n" for line in lines) + "\n" + after)

    def _split(self, name):
        found = re.fullmatch(rf"(.*<!-- bench: {name} -->)(.*?)(<!-- /bench -->.*)", self._path.read_text(), re.DOTALL)
        if not found:
            raise LookupError(f"{self._path} has no markers for the table {name}")
        return found.groups()


class Results:
    """The page of every row, and the page that summarizes it by the first row of each piece of work."""

    def __init__(self, full, summary, machine, peak, versions):
        self._full, self._summary = Page(full), Page(summary)
        self._added = {}  # the keys of each table's new rows, for each piece of work
        described = f"{machine}. Its f32 matrix-multiply peak is {peak:.0f} GFLOP/s."
        if machine not in self._full.block("machine") or versions != self._full.block("versions"):
            for table in self._full.tables():  # figures of two machines, or of two releases of a peer, must not mix
                self._full.fill(table, [])
        self._full.fill("versions", [versions])
        for page in self._full, self._summary:
            page.fill("machine", [described])
        self._summarize()

    def add(self, row):
        """Replace the row of this work, way and input; or else add it after the others of this work."""
        cells, rows = row.cells(), self._full.rows(row.table)
        keys = list(map(_key, rows))
        if _key(cells) in keys:
            rows[keys.index(_key(cells))] = cells
        else:
            indices = [index for index, key in enumerate(keys) if key[0] == row.work]
            rows.insert(indices[-1] + 1 if indices else len(rows), cells)
        self._added.setdefault((row.table, row.work), []).append(_key(cells))
        self._full.write(row.table, rows, _COLUMNS)
        self._summarize()

    def drop_stale_rows(self, complete):
        """If a case ran to its end, its work keeps only the rows that it measured, in their order."""
        added, self._added = self._added, {}
        for (table, work), keys in added.items() if complete else ():
            rows = self._full.rows(table)
            first, by_key = [row["Work"] for row in rows].index(work), {_key(row): row for row in rows}
            rows[first:] = [by_key[key] for key in keys] + [row for row in rows[first:] if row["Work"] != work]
            self._full.write(table, rows, _COLUMNS)
        self._summarize()

    def _summarize(self):
        firsts = {}
        for table in filter(self._full.tables().__contains__, _SUMMARIZED):
            for row in self._full.rows(table):
                firsts.setdefault((table, row["Work"]), _summary_cells(row))
        columns = "Work", "Through", "Input", "Speed", "Fastest peer", "Its speed", "Ratio"
        self._summary.write("summary", list(firsts.values()), columns)


def _summary_cells(cells):
    speed = f"{cells['x real time']}x" if "x real time" in cells else f"{cells['Seconds']} s"
    if "Peer" not in cells:
        return cells | {"Speed": speed}
    name, _, figures = cells["Peer"].split("; ")[0].rpartition(": ")
    name = re.sub(r", \d+ x \d+", "", name)
    return cells | {"Speed": speed, "Fastest peer": name, "Its speed": figures.split(", ")[0]}


def _key(cells):
    return tuple(cells.get(column) for column in _KEY)


def _number(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
