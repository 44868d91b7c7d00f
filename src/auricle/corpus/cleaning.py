"""`auricle clean`: find the recordings, see which are still to do, clean them in the pool, and sum up."""

import logging
import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from auricle.audio.write import check_ours, check_output
from auricle.corpus.clean_folder import CleanFolder, Item
from auricle.corpus.clean_task import CleanTask, Outcome
from auricle.corpus.pool import Pool
from auricle.corpus.progress import OnProgress, Tally
from auricle.corpus.recording import Recording, Skip, printable
from auricle.corpus.sources import AUDIO_EXTENSIONS, MANIFEST_EXTENSIONS, Found, find_recordings
from auricle.corpus.summary import count, skip_lines, span
from auricle.errors import AuricleError, UsageError
from auricle.files import PathLike
from auricle.models.cleaner import DEFAULT_CLEANER, cleaner_for_ears
from auricle.models.packing import groups
from auricle.runtime.settings import Settings

log = logging.getLogger(__name__)

_TASK_BYTES = 16 << 20  # of sources
_FILE_BYTES = 16 << 10  # what opening and writing a file costs, in bytes of audio
_LOSSES = {
    "narrowed": "The output is 16 kHz, so all above 8 kHz was lost from {}.",
    "mixed": "The output is mono, so the channels of {} were mixed.",
    "lowered": "{} came out above full scale, and had to be turned down to fit.",
}


@dataclass(frozen=True)
class Cleaned:
    out: Path
    cleaned: int  # recordings, in this run
    hours: float
    seconds: float  # that the run took
    done_before: int
    skips: tuple[Skip, ...]
    skips_path: Path | None
    ignored: int  # other files in the source folders

    def __str__(self) -> str:
        lines = [f"{self.out}: {count(self.cleaned + self.done_before, 'recording')}"]
        if self.cleaned:
            audio = self.hours * 3600
            work = f"{count(self.cleaned, 'recording')} ({span(audio)})"
            lines.append(f"Cleaned {work} in {span(self.seconds)}: {audio / self.seconds:,.1f}x real time")
        if self.done_before:
            lines.append(f"Already done: {count(self.done_before, 'recording')}")
        if self.ignored:
            lines.append(f"Passed over, as not recordings: {self.ignored:,}")
        if self.skips:
            lines += [f"Skipped {len(self.skips):,}, all listed in {self.skips_path}", *skip_lines(self.skips)]
        return printable("\n".join(lines))


def clean_recordings(
    sources: Sequence[PathLike],
    out: PathLike,
    model: str = DEFAULT_CLEANER,
    *,
    normalize: bool = False,
    audio_root: PathLike | None = None,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    on_progress: OnProgress | None = None,
) -> Cleaned:
    """Clean one file into the file `out`, or any sources into the folder `out`, finishing what an earlier run began."""
    began = time.monotonic()
    settings = Settings.choose(precision, device, threads)
    with Pool(settings) as pool:
        found = find_recordings(sources, audio_root)
        target = _destination(found, out)
        cleaner = cleaner_for_ears(model, precision, device, threads)

        def run(items: list[Item]) -> list[Outcome]:
            files = _by_file(items)
            sizes = [_FILE_BYTES + (own[0].recording.stamp or [0])[0] for own in files]
            shares = [[files[index] for index in share] for share in groups(sizes, _TASK_BYTES, settings.threads)]
            tasks = [CleanTask(share, target, model, cleaner.settings.precision, normalize) for share in shares]
            return pool.run(tasks, Tally(sum(sizes) - _FILE_BYTES * len(files), on_progress).start_round())

        done: list[Item] = []
        if isinstance(target, Path):
            outcomes = run([Item(found.recordings[0], target.stem)])
            skips = outcomes[0].skips
        else:
            level = "normalized" if normalize else "at its own level"
            with target.claimed(f"audio cleaned by {cleaner.name} (weights {cleaner.weights.digest[:12]}), {level}"):
                done, waiting = _sort_out(found, target)
                outcomes = run(waiting)
                skips = [*found.skips, *(skip for outcome in outcomes for skip in outcome.skips)]
                target.list_skips(skips)
    counts = sum((outcome.counts for outcome in outcomes), Counter[str]())
    if not counts["cleaned"] and not done:
        lone = isinstance(target, Path)
        raise AuricleError(
            printable(str(skips[0])) if lone else "\n".join(["nothing could be read", *skip_lines(skips)])
        )
    for loss, message in _LOSSES.items():
        if counts[loss]:
            log.warning(message.format(count(counts[loss], "recording")))
    return Cleaned(
        out=Path(out),
        cleaned=counts["cleaned"],
        hours=sum(outcome.seconds for outcome in outcomes) / 3600,
        seconds=time.monotonic() - began,
        done_before=len(done),
        skips=tuple(skips),
        skips_path=None if isinstance(target, Path) else target.skips_path,
        ignored=found.ignored.total(),
    )


def _destination(found: Found, out: PathLike) -> CleanFolder | Path:
    """Check all that can be checked before anything is written."""
    if not os.fspath(out):
        raise UsageError("name the output: a file, or a folder")
    path = Path(out).expanduser().absolute()
    if not found.recordings:
        raise AuricleError("\n".join([f"found no recordings in {', '.join(found.sources)}", *skip_lines(found.skips)]))
    real = os.path.realpath(path)
    for each in found.recordings:
        if each.real_path == real or each.real_path.startswith(os.path.join(real, "")):
            raise UsageError(f"{os.fspath(out)} is or holds the source {each.path}: choose another output")
    (source, *others) = found.sources
    one_file = not others and not os.path.isdir(source) and not source.lower().endswith(MANIFEST_EXTENSIONS)
    if path.is_dir() or os.fspath(out).endswith(("/", os.sep)):
        return CleanFolder(path)
    if one_file:
        check_output(path)
        check_ours(path)
        return path
    if path.suffix.lower() in AUDIO_EXTENSIONS:
        raise UsageError(f"only one file can be cleaned into {os.fspath(out)}: name a folder")
    return CleanFolder(path)


def _sort_out(found: Found, folder: CleanFolder) -> tuple[list[Item], list[Item]]:
    """The recordings that are done, whose texts are brought up to date, and those that are to do."""
    found.skips += [Skip(each.where, *each.fault) for each in found.recordings if each.fault]
    recordings = [each for each in found.recordings if not each.fault]
    done, waiting = [], []
    for item in folder.plan(recordings, (_name(each, len(found.sources)) for each in recordings)):
        if item.before and folder.is_done(item):
            folder.finish(item, item.before.sha256)
            done.append(item)
        else:
            waiting.append(item)
    return done, waiting


def _name(recording: Recording, sources: int) -> str:
    """A lone folder's tree is the output's. With several sources, each folder keeps its name."""
    if sources > 1 or recording.own_id:
        return recording.id
    return recording.id.partition("/")[2] or recording.id


def _by_file(items: list[Item]) -> list[list[Item]]:
    files = defaultdict(list)
    for item in items:
        files[item.recording.real_path].append(item)
    return [sorted(own, key=lambda item: item.recording.offset) for own in files.values()]
