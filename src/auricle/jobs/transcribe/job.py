"""`auricle transcribe`: find the recordings, and write their transcripts to stdout, a file or a folder."""

import json
import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.formatting import count, one_line, printable
from auricle.jobs.checks import check_shard
from auricle.jobs.per_file.folder import Item
from auricle.jobs.per_file.job import FolderSummary, checked_output, drop_source_name, fill_folder, summarize
from auricle.jobs.progress import OnProgress, Progress
from auricle.jobs.transcribe.folder import TranscriptFolder
from auricle.jobs.transcribe.subtitles import FORMATS, check_format, render
from auricle.jobs.transcribe.task import TranscribeTask, Transcription
from auricle.ownership import check_file, claim_file
from auricle.runtime.settings import Settings
from auricle.sources.find import Found, find_segments
from auricle.sources.options import SourceOptions
from auricle.sources.segment import Segment
from auricle.steps.speech_steps import DiarizeStep, SpeechOptions, TranscribeStep
from auricle.steps.transcribe import Transcript
from auricle.workers.choice import open_workers
from auricle.workers.monitor import Monitor

log = logging.getLogger(__name__)

_WARNINGS = {
    "doubtful": ("sentence", 'The recogniser may have misheard {}. --format json marks each as "doubtful".'),
    "holes": ("passage", 'No words were found for {} of speech. --format json lists each under "holes".'),
    "empty": ("recording", "No speech was found in {}."),
}


@dataclass(frozen=True)
class TranscribeOptions:
    """The command's options, under the same names."""

    format: str | None = None
    model: str | None = None
    language: str | None = None
    fallback: str | None = None
    diarize: str | bool | None = None  # True, or a checkpoint
    num_speakers: int | None = None
    speaker_threshold: Sequence[str] = ()
    audio_root: PathLike | None = None
    layout: str | None = None
    text_column: str | None = None  # this and the next change nothing, as no labels are taken
    speaker_column: str | None = None
    split: str | None = None
    channel: int | str | None = None
    shard: tuple[int, int] = (0, 1)
    ray: str | None = None
    precision: str = "auto"
    device: str = "auto"
    threads: int | None = None
    backend: str = "auto"

    def steps(self, settings: Settings) -> tuple[TranscribeStep, DiarizeStep | None]:
        options = SpeechOptions(self.model or True, *(getattr(self, name) for name in SpeechOptions._fields[1:]))
        step, diarize = options.steps(settings, self.precision)
        assert step
        return step, diarize


def transcribe_recordings(
    sources: Sequence[PathLike],
    out: PathLike | None,
    options: TranscribeOptions,
    show: Callable[[str], None] = print,
    on_progress: OnProgress | None = None,
) -> FolderSummary:
    """Transcribe one recording into the file `out`, or any into the folder `out` or, with none, to `show`."""
    began = time.monotonic()
    check_shard(options.shard)
    runtime = options.precision, options.device, options.threads, options.backend
    settings = Settings.choose(*runtime, remote=options.ray is not None)
    adjust = partial(_without_labels, len(sources) == 1)
    reading = SourceOptions(options.layout, split=options.split, takes_text=False)
    earlier = TranscriptFolder(Path(out).expanduser(), "txt").readings() if out else None
    found = find_segments(sources, options.audio_root, adjust, settings.threads, options.channel, reading, earlier)
    path = checked_output(found, out)
    format, is_folder = _destination(found, out, path, options)
    step, diarize = options.steps(settings)
    folder = TranscriptFolder(path, format) if path and is_folder else None
    if folder:
        purpose = f"{format} transcripts by {step.model} (weights {step.weights_sha256[:12]})"
        purpose += (f" in {step.language}" if step.language else "") + (", with speakers" if diarize else "")
        make = partial(TranscribeTask, out=folder, step=step, diarize=diarize)
        with open_workers(settings, options.ray, options.device, options.threads) as workers:
            totals = fill_folder(folder, purpose, found, options.shard, workers, make, on_progress)
    else:

        def deliver(item: Item, sha256: str, transcript: Transcript) -> None:
            if path:
                with claim_file(path) as temporary:
                    temporary.write_text(render(transcript, format), encoding="utf-8", newline="")
            else:
                several = len(found.segments) > 1
                show(_with_name(item.segment, transcript, format) if several else render(transcript, format))

        files = groupby((Item(segment, "") for segment in found.segments), lambda item: item.segment.recording.path)
        sizes = {each.recording.path: each.recording.size for each in found.segments}
        monitor = _Reporter(sum(sizes.values()), on_progress)
        totals = Transcription(step, diarize, settings, monitor, deliver).run(list(items) for _, items in files)
        totals.skips[:0] = found.skips
    summary = summarize("Transcribed", out or "stdout", folder, found, totals, options.shard, began)
    for kind, (thing, message) in _WARNINGS.items():
        if totals.counts[kind]:
            log.warning(message.format(count(totals.counts[kind], thing)))
    return replace(summary, labels=summary.labels and replace(summary.labels, are_taken=False))


def _without_labels(is_lone_source: bool, segment: Segment) -> None:
    """A transcript owes nothing to its source's text, so that is neither read nor a reason to transcribe again."""
    segment.text = segment.caption_path = segment.speaker = segment.extra = None
    if is_lone_source:
        drop_source_name(segment)


def _destination(found: Found, out: PathLike | None, path: Path | None, options: TranscribeOptions) -> tuple[str, bool]:
    """The format, and whether the output is a folder. This checks all that can be checked before any work."""
    may_be_file = path and not (path.is_dir() or os.fspath(out or "").endswith(("/", os.sep)))
    named = path.suffix.lower()[1:] if path and may_be_file else ""
    is_folder = path is not None and named not in FORMATS
    format = options.format or (named if named in FORMATS else "txt")
    check_format(format)
    if not is_folder and (options.ray or options.shard[1] > 1):
        raise UsageError("--shard and --ray need a folder as the output")
    if path and not is_folder:
        if format != named:
            raise UsageError(f"--format {format} does not suit the name {path.name}")
        if len(found.segments) > 1:
            raise UsageError(f"only one recording can be transcribed into {path.name}: name a folder")
        check_file(path)
    if not path and format in ("srt", "vtt") and len(found.segments) > 1:
        raise UsageError(f"the {format} of several recordings needs a folder: add -o FOLDER")
    return format, is_folder


def _with_name(segment: Segment, transcript: Transcript, format: str) -> str:
    """One of several transcripts on stdout."""
    if format == "txt":
        start = f" from {segment.start:g} s" if segment.start else ""
        return f"==> {one_line(segment.id)}{start} <==\n{render(transcript, format)}\n"
    names = {"id": printable(segment.id), "path": printable(segment.recording.path), "offset": segment.start}
    return json.dumps(names | json.loads(render(transcript, format)), ensure_ascii=False) + "\n"


class _Reporter(Monitor):
    """A monitor for work in this process, which passes the progress on at once."""

    def __init__(self, total_bytes: int, on_progress: OnProgress | None) -> None:
        super().__init__()
        self._total_bytes, self._on_progress = max(total_bytes, 1), on_progress

    def advance(self, seconds: float, source_bytes: float) -> None:
        super().advance(seconds, source_bytes)
        if self._on_progress:
            self._on_progress(Progress(min(self.bytes_done / self._total_bytes, 1), self.seconds_done / 3600))
