"""`auricle.export`: choose the rows, divide them into splits, and hand each to the format's exporter."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from auricle.audio.arrays import MAX_RATE, MIN_RATE
from auricle.corpus.parts import PART
from auricle.corpus.reader import Corpus, check_has_rows
from auricle.errors import UsageError
from auricle.files import PathLike, write_text
from auricle.formatting import count, one_line
from auricle.jobs.export import FORMATS
from auricle.jobs.export.base import Exported, ExportOptions, NothingToExport
from auricle.jobs.export.clips import total_seconds
from auricle.jobs.export.splits import TRAIN, VALIDATION, divide
from auricle.jobs.progress import OnProgress, Progress
from auricle.sources.speakers_file import base_name

log = logging.getLogger(__name__)


def export(
    corpus: PathLike | Sequence[PathLike],
    out: PathLike,
    format: str,
    *,
    where: str | None = None,
    validation: float | None = None,
    merge_splits: bool = False,
    missing: str | None = None,
    partial: bool = False,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Exported:
    """Write a corpus, or a list of them as one, to `out` for a trainer. `options` are those of `ExportOptions`."""
    chosen = _checked_options(format, options)
    if validation is not None and not 0 < validation < 1:
        raise UsageError(f"--validation must be a share between 0 and 1, such as 0.05, not {validation}")
    rows, target = Corpus(corpus, columns=["id"], where=where, missing=missing), Path(out).expanduser()
    if not partial:
        rows.check_finished()
    check_has_rows(rows)
    _warn_of_shared_speakers(rows)
    splits, exporter = divide(rows, validation, merge_splits), import_module(FORMATS[format][0])
    rows.note_export(target)
    chosen = replace(chosen, all_rows=rows, on_row=_progress(rows, on_progress))
    if hasattr(exporter, "export_splits"):
        exported: Exported = exporter.export_splits(splits, target, chosen)
    else:
        splits = {TRAIN: rows} if len(splits) == 1 else splits
        exported = _side_by_side(exporter, splits, target, chosen, validation is not None)
    rows.finish_export(target)
    return exported


def _checked_options(format: str, options: dict[str, Any]) -> ExportOptions:
    if format not in FORMATS:
        raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    defaults = {field.name: field.default for field in fields(ExportOptions) if not field.metadata}
    foreign = {name for _, names in FORMATS.values() for name in names} - set(FORMATS[format][1])
    for name, value in options.items():
        if name not in defaults or (name in foreign and value != defaults[name]):
            raise UsageError(f"the format {format} has no option --{name.replace('_', '-')}")
    rate = options.get("sample_rate")
    if rate is not None and not (isinstance(rate, int) and MIN_RATE <= rate <= MAX_RATE):
        raise UsageError(f"--sample-rate is in Hz, from {MIN_RATE} to {MAX_RATE}, such as 24000, not {rate!r}")
    return ExportOptions(**options)


def _side_by_side(
    exporter: ModuleType, splits: dict[str, Corpus], target: Path, options: ExportOptions, is_drawn: bool
) -> Exported:
    """Write training to `target`, and each other split beside it. `is_drawn` says that --validation was given.

    A hidden note names the splits that the corpus gave, so that one which has lost all its rows is removed.
    """
    base = base_name(full := Path(os.path.abspath(target)))
    parent = (target if target.name == full.name else full).parent
    note = parent / f".{full.name}.splits"

    def path_of(name: str) -> Path:
        return target if name == TRAIN else parent / f"{base}.{name}{full.name.removeprefix(base)}"

    earlier = re.findall(r"\w+", note.read_text("utf-8", "replace")) if note.is_file() else []
    if VALIDATION not in [*splits, *earlier] and (left := path_of(VALIDATION)).exists():
        raise UsageError(f"{left} would share its rows with {target}: remove it, or give --validation again")
    for name in {TRAIN, *earlier} - splits.keys():
        exporter.remove(options.all_rows, path_of(name))
    if apart := [name for name in splits if name != TRAIN and not (is_drawn and name == VALIDATION)]:
        parent.mkdir(parents=True, exist_ok=True)
        write_text(note, " ".join(apart) + "\n")
    elif earlier:
        note.unlink()
    options = replace(options, outputs=[path_of(name) for name in splits])
    results: dict[str, Exported] = {}
    for name, rows in splits.items():
        try:
            results[name] = exporter.export(rows, path_of(name), options)
        except NothingToExport as empty:
            if name == TRAIN:
                raise
            exporter.remove(rows, path_of(name))
            results[name] = Exported(path_of(name), 0, 0, empty.skips, advice=empty.advice)
    if not any(result.rows for result in results.values()):
        raise NothingToExport([skip for result in results.values() for skip in result.skips])
    return replace(results.pop(TRAIN, Exported(target, 0, 0)), splits=results)


def _progress(corpus: Corpus, on_progress: OnProgress | None) -> Callable[[float], None]:
    """A function that takes the seconds of each row that is done."""
    total, done = total_seconds(corpus) if on_progress else 0, 0.0

    def on_row(seconds: float) -> None:
        nonlocal done
        done += seconds
        if on_progress:
            on_progress(Progress(min(round(done / total, 9), 1), done / 3600))

    return on_row


def _warn_of_shared_speakers(corpus: Corpus) -> None:
    tables = corpus.tables(["speaker", PART]) if len(corpus.parts) > 1 else ()
    pairs = {pair for table in tables for pair in zip(*table.to_pydict().values(), strict=True)}
    if shared := sorted(name for name, parts in Counter(name for name, _ in pairs if name).items() if parts > 1):
        log.warning(
            "Several corpora have %s of the same name, such as %s. Each name is exported as one speaker.",
            *(count(len(shared), "speaker"), one_line(shared[0])),
        )
