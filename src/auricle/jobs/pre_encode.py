"""`auricle pre-encode`: Stable Audio 3's script, as `encode` into a hidden corpus and then `export`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from auricle.corpus.outcome import ROWS_KEPT
from auricle.corpus.reader import Corpus
from auricle.errors import UsageError
from auricle.files import PathLike, read_text
from auricle.formatting import printable
from auricle.jobs.encode.job import EncodeOptions, Job
from auricle.jobs.encode.summary import Summary
from auricle.jobs.export import stable_audio
from auricle.jobs.export.base import Exported, ExportOptions
from auricle.jobs.progress import OnProgress
from auricle.models import load
from auricle.models.choice import choose, with_checkpoint
from auricle.models.table import MODELS
from auricle.sources.find import Found, find_segments
from auricle.sources.folder import file_segment
from auricle.sources.options import FILES, SourceOptions
from auricle.sources.segment import Segment

_CORPORA = ".corpus"  # in the output folder. It holds no .npy file, so the trainer sees nothing in it.
_RUNTIME_OPTIONS = ("precision", "device", "threads", "backend")
_FILE_LIST = "filelist.txt"


@dataclass(frozen=True)
class PreEncoded:
    """How a run of `pre-encode` ended."""

    encoded: Summary
    exported: Exported  # its skips are those of both steps

    def __str__(self) -> str:
        lines = str(replace(self.encoded, labels=None, skips=(), vanished=0, unnamed=0, texts_not_kept=0)).splitlines()
        return "\n".join([*lines[1:], str(self.exported)])  # the first line is about the hidden corpus


def pre_encode(
    data_dir: PathLike, output_path: PathLike, model: str, options: ExportOptions, on_progress: OnProgress | None = None
) -> PreEncoded:
    """Write latents and a JSON file for each usable recording now in `data_dir`. Those of other folders stay."""
    source, out = os.path.abspath(os.path.expanduser(data_dir)), Path(output_path).expanduser()
    if not os.path.isdir(source):
        raise UsageError(f"--data_dir {os.fspath(data_dir)!r} is not a folder")
    found = _find(source)
    able = {name: MODELS[name] for name in stable_audio.MODELS}
    choice = with_checkpoint(choose(model, able, "give Stable Audio's latents"), options.checkpoint)
    target, options = str(choice), replace(options, checkpoint=choice.checkpoint.source if choice.checkpoint else None)
    chosen = load(target, precision=options.precision, device="cpu")
    assert chosen.weights
    stable_audio.check_destination(out, chosen, options)
    # One corpus for each model, so that a run that was stopped for having the wrong one binds the next to nothing.
    corpus = out / _CORPORA / f"{chosen.name}-{chosen.settings.precision}-{chosen.weights.digest[:12]}"
    running = EncodeOptions(target, **{name: getattr(options, name) for name in _RUNTIME_OPTIONS})
    summary = Job(corpus, running, lambda *_, **more: found).run(on_progress)
    skips = [skip._replace(detail=skip.detail.removesuffix(ROWS_KEPT)) for skip in summary.skips]
    return PreEncoded(summary, stable_audio.write_folder(_usable(corpus, found), out, options, source, skips))


def _find(source: str) -> Found:
    if listings := [name for name in os.listdir(source) if name.lower() == _FILE_LIST]:
        found = Found([source])
        found.gather(_listed(source, Path(source, max(listings))))  # lower case wins
    else:
        found = find_segments([source], options=SourceOptions(FILES))  # as upstream's script reads it
    for index, segment in enumerate(found.segments):
        if segment.recording.stat and not (segment.caption_stat or segment.text or segment.fault):
            segment.fault = stable_audio.no_caption(segment.recording.path)
            found.segments[index] = segment
    return found


def _listed(source: str, listing: Path) -> Iterator[Segment]:
    try:
        text = read_text(listing)
    except UnicodeError:
        raise UsageError(f"{listing} is not UTF-8 or UTF-16: save it as UTF-8") from None
    if not text.strip():
        raise UsageError(f"{listing} names no recording: fill it, or remove it to have the folder searched")
    for line in filter(None, map(str.strip, text.split("\n"))):
        path = os.path.normpath(os.path.join(source, os.fsdecode(line.encode())))  # in any locale
        name = f"{os.path.basename(source)}/{Path(os.path.relpath(path, source)).as_posix()}"
        yield file_segment(path, name, source)


def _usable(path: Path, found: Found) -> Corpus:
    """The rows to export. A corpus also keeps those of recordings that are gone or damaged."""
    corpus = Corpus(path, missing="keep")
    present = {each.recording.path for each in found.segments if each.recording.stat}
    usable = {printable(o.recording.path) for o in corpus.outcomes() if o.recording.path in present and not o.skip}
    paths = corpus.table(["path"])["path"].to_pylist()
    return corpus.subset([index for index, own in enumerate(paths) if own in usable])
