"""`auricle clean`: find the recordings, see which are still to do, hand them to the workers, and sum up."""

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from auricle.audio.write import check_output
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.formatting import count
from auricle.jobs.checks import check_shard
from auricle.jobs.clean.folder import CleanFolder
from auricle.jobs.clean.task import CleanTask
from auricle.jobs.per_file.folder import Item
from auricle.jobs.per_file.job import FolderSummary, checked_output, drop_source_name, fill_folder, summarize
from auricle.jobs.progress import OnProgress, ProgressSum
from auricle.models.denoiser import DEFAULT_DENOISER, fastest_settings, load_denoiser
from auricle.ownership import CLEANED, check_audio_file
from auricle.runtime.settings import Settings
from auricle.sources.find import Found, find_segments
from auricle.sources.listing import AUDIO_EXTENSIONS, is_audio_name
from auricle.sources.options import FILES, SourceOptions
from auricle.steps.denoise import DenoiseStep
from auricle.workers.choice import open_workers

log = logging.getLogger(__name__)

_LOSSES = {
    "narrowed": "The output is 16 kHz, so all above 8 kHz was lost from {}.",
    "mixed": "The output is mono, so the channels of {} were mixed.",
    "lowered": "{} came out above full scale, and had to be turned down to fit.",
}


def clean_recordings(
    sources: Sequence[PathLike],
    out: PathLike,
    model: str = DEFAULT_DENOISER,
    *,
    normalize: bool = False,
    missing: str | None = None,
    audio_root: PathLike | None = None,
    layout: str | None = None,
    text_column: str | None = None,
    speaker_column: str | None = None,
    split: str | None = None,
    channel: int | str | None = None,
    shard: tuple[int, int] = (0, 1),
    ray: str | None = None,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    backend: str = "auto",
    on_progress: OnProgress | None = None,
) -> FolderSummary:
    """Clean one file into the file `out`, or any sources into the folder `out`, finishing what an earlier run began."""
    began = time.monotonic()
    check_shard(shard)
    settings = Settings.choose(precision, device, threads, backend, remote=ray is not None)
    with open_workers(settings, ray, device, threads) as workers:
        adjust = drop_source_name if len(sources) == 1 else None
        into_file = is_audio_name(os.fspath(out)) and not os.path.isdir(out)  # which subtitles must not cut
        reading = SourceOptions(layout or (FILES if into_file else None), text_column, speaker_column, split)
        earlier = CleanFolder(Path(out).expanduser()).readings()
        found = find_segments(sources, audio_root, adjust, settings.threads, channel, reading, earlier)
        target = _destination(found, out)
        if isinstance(target, Path) and shard[1] > 1:
            raise UsageError("--shard needs a folder as the output")
        trial_here = precision == "auto" and ray is None  # each node of a cluster finds its own fastest precision
        denoiser = load_denoiser(model, fastest_settings(model, settings) if trial_here else settings)
        step = DenoiseStep.of(denoiser)
        step = replace(step, precision=step.precision if trial_here else precision)
        make = partial(CleanTask, out=target, step=step, normalize=normalize)
        if isinstance(target, Path):
            item = Item(found.segments[0], target.stem)
            progress = ProgressSum(item.segment.recording.size, on_progress)
            (totals,) = workers.run([make([[item]])], progress.start_round())
        else:
            level = "normalized" if normalize else "at its own level"
            purpose = f"audio cleaned by {denoiser.name} (weights {denoiser.weights.digest[:12]}), {level}"
            totals = fill_folder(replace(target, missing=missing), purpose, found, shard, workers, make, on_progress)
    summary = summarize("Cleaned", out, None if isinstance(target, Path) else target, found, totals, shard, began)
    for loss, message in _LOSSES.items():
        if totals.counts[loss]:
            log.warning(message.format(count(totals.counts[loss], "recording")))
    return summary


def _destination(found: Found, out: PathLike) -> CleanFolder | Path:
    """Check all that can be checked before anything is written."""
    path = checked_output(found, out)
    assert path
    (source, *others) = found.sources
    one_file = not others and found.segments[0].recording.path == source
    if path.is_dir() or os.fspath(out).endswith(("/", os.sep)):
        return CleanFolder(path)
    if one_file and len(found.segments) == 1:
        check_output(path)
        check_audio_file(path, CLEANED)
        return path
    if path.suffix.lower() in AUDIO_EXTENSIONS:
        raise UsageError(f"only one file can be cleaned into {os.fspath(out)}: name a folder")
    return CleanFolder(path)
