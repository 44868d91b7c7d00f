"""What all exporters take and give."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import Any

from auricle.corpus.exporters import FORMATS
from auricle.corpus.reader import Corpus
from auricle.corpus.recording import Skip, printable
from auricle.corpus.summary import count, skip_lines, span
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.models.base import Model


@dataclass(frozen=True)
class ExportOptions:
    """The command's options, under the same names. `--from` is `column`."""

    column: str | None = None
    checkpoint: PathLike | None = None  # where the column's weights are now, if they have moved
    precision: str = "auto"  # these three are for formats that must encode something more
    device: str = "auto"
    threads: int | None = None
    ref_from_speaker: bool = False
    max_length: int | None = None
    sample_size: int | None = None
    pad: bool = False
    half: bool = False

    def column_of(self, corpus: Corpus, models: Collection[str]) -> str:
        """The column that was asked for, or else the only one that one of `models` made."""
        able = [column for column, output in corpus.outputs.items() if output.model in models]
        column = self.column.replace("-", "_") if self.column else able[0] if len(able) == 1 else None
        if column not in able:
            fix = f"use --from with one of {', '.join(able)}" if able else f"encode with --to {' or '.join(models)}"
            raise UsageError(f"this format needs one column made by {' or '.join(models)}: {fix}")
        return column

    def load(self, corpus: Corpus, column: str) -> Model:
        """The model that made `column`, by default at the precision that it was made with."""
        precision = corpus.outputs[column].precision if self.precision == "auto" else self.precision
        return corpus.load(column, self.checkpoint, precision=precision, device=self.device, threads=self.threads)


@dataclass(frozen=True)
class Exported:
    path: Path
    rows: int
    hours: float
    skips: tuple[Skip, ...] = ()  # the rows left out
    skips_path: Path | None = None  # where all of them are listed

    def __str__(self) -> str:
        lines = [f"{self.path}: {count(self.rows, 'row')}, {span(self.hours * 3600)}"]
        if self.skips:
            listed = f", all listed in {self.skips_path}" if self.skips_path else ""
            lines += [f"Left out {len(self.skips):,}{listed}", *skip_lines(self.skips)]
        return printable("\n".join(lines))


def export(corpus: Corpus | PathLike, out: PathLike, format: str, **options: Any) -> Exported:
    """Write `corpus` to `out` for a trainer. `options` are those of `ExportOptions`."""
    if format not in FORMATS:
        raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    module, own = FORMATS[format]
    defaults = {field.name: field.default for field in fields(ExportOptions)}
    particular = {name for _, names in FORMATS.values() for name in names}
    for name, value in options.items():
        if name not in defaults or (name in particular and name not in own and value != defaults[name]):
            raise UsageError(f"the format {format} has no option --{name.replace('_', '-')}")
    corpus = corpus if isinstance(corpus, Corpus) else Corpus(corpus)
    return import_module(module).export(corpus, Path(out).expanduser(), ExportOptions(**options))
