"""`auricle.encode`: find the recordings, plan, run the shards, and sum up."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, overload

import msgspec

from auricle.corpus.contents import Contents
from auricle.corpus.pending import pending_sources
from auricle.corpus.store import Store
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.jobs.checks import TooManySkips, check_found, check_shard, nothing_read
from auricle.jobs.encode.curated import CHANGED
from auricle.jobs.encode.estimate import Estimate, estimate
from auricle.jobs.encode.plan import Plan
from auricle.jobs.encode.summary import Summarizer, Summary
from auricle.jobs.encode.targets import choose_outputs
from auricle.jobs.encode.task import ShardTask
from auricle.jobs.progress import OnProgress, ProgressSum
from auricle.models.denoiser import DEFAULT_DENOISER, load_denoiser
from auricle.ownership import require_folder
from auricle.runtime.settings import Settings
from auricle.sources.find import Found, find_segments, guess_speaker
from auricle.sources.options import Names, SourceOptions
from auricle.steps.cut import CutStep
from auricle.steps.denoise import DenoiseStep
from auricle.steps.speech_steps import SpeechOptions
from auricle.workers.choice import Workers, open_workers

log = logging.getLogger(__name__)

_READABLE = ("no speech", "no clips", CHANGED)  # the reasons for skipping a recording that could be read
_LONG_SHARD_BYTES = 8 << 20  # of sources

Sources = PathLike | Iterable[PathLike]


@dataclass(frozen=True)
class EncodeOptions:
    """The command's options, under the same names. None leaves a setting as the corpus has it."""

    to: PathLike | Sequence[PathLike] = ()
    codebooks: int | None = None
    audio_root: PathLike | None = None
    layout: Names | None = None
    text_column: str | int | None = None
    speaker_column: str | int | None = None
    split: Names | None = None
    speaker_from: str | None = None
    channel: int | str | None = None  # "mix", "each", or a number from 0
    min_seconds: float | None = None
    max_seconds: float | None = None
    segment: bool = False
    clean: PathLike | bool | None = None  # True, or NAME[=CHECKPOINT]
    transcribe: PathLike | bool | None = None  # likewise
    language: str | None = None
    fallback: PathLike | None = None
    diarize: PathLike | bool | None = None  # likewise
    num_speakers: int | None = None
    speaker_threshold: Sequence[str] = ()  # each NAME=VALUE
    stale_edits: str | None = None  # "keep" or "drop" those of a recording whose samples have changed
    shard: tuple[int, int] = (0, 1)  # this process's index, and how many there are
    ray: str | None = None  # the address of a cluster
    max_skipped: int | None = None
    precision: str = "auto"
    device: str = "auto"
    threads: int | None = None
    backend: str = "auto"

    def __post_init__(self) -> None:
        if self.speaker_from not in (None, "folder", "prefix"):
            raise UsageError(f"--speaker-from must be folder or prefix, not {self.speaker_from!r}")
        if self.stale_edits not in (None, "keep", "drop"):
            raise UsageError(f"--stale-edits must be keep or drop, not {self.stale_edits!r}")
        check_shard(self.shard)
        if self.min_seconds is not None and not 0 <= self.min_seconds < math.inf:
            raise UsageError(f"--min-seconds must be 0 or more, not {self.min_seconds}")
        if self.max_seconds is not None and not 0.1 <= self.max_seconds <= 86_400:
            raise UsageError(f"--max-seconds must be from 0.1 to 86400, not {self.max_seconds}")

    def is_mine(self, shard: int) -> bool:
        return shard % self.shard[1] == self.shard[0]


@overload
def encode(sources: Sources, corpus: PathLike, *, dry_run: Literal[False] = False, **options: Any) -> Summary: ...
@overload
def encode(sources: Sources, corpus: PathLike, *, dry_run: Literal[True], **options: Any) -> Estimate: ...
def encode(
    sources: Sources, corpus: PathLike, *, dry_run: bool = False, on_progress: OnProgress | None = None, **options: Any
) -> Summary | Estimate:
    """Encode recordings into a corpus, or bring one up to date. `options` are those of `EncodeOptions`."""
    if unknown := options.keys() - EncodeOptions.__dataclass_fields__.keys():
        raise UsageError(f"encode has no option {', '.join(sorted(unknown))}")
    chosen = EncodeOptions(**options)
    named = [sources] if isinstance(sources, str | os.PathLike) else sources
    job = Job(corpus, chosen, partial(find_segments, named, chosen.audio_root))
    return job.estimate() if dry_run else job.run(on_progress)


class Job:
    """One run of `encode`, from its options to its summary.

    `find` is `find_segments` with its sources and audio root filled in.
    """

    def __init__(self, corpus: PathLike, options: EncodeOptions, find: Callable[..., Found]) -> None:
        self._began = time.monotonic()
        self._store = Store.at(corpus)
        self._options = options
        self._find = find
        runtime = options.precision, options.device, options.threads, options.backend
        self._settings = Settings.choose(*runtime, remote=options.ray is not None)

    def estimate(self) -> Estimate:
        found, contents = self._prepare()
        plan = Plan(self._store, found, contents)
        return estimate(plan, list(filter(self._options.is_mine, plan.work)), contents, self._settings, found)

    def run(self, on_progress: OnProgress | None = None) -> Summary:
        store, options = self._store, self._options
        with open_workers(self._settings, options.ray, options.device, options.threads) as pool:
            found, contents = self._prepare()
            if not contents.has_weights:
                pool.use_a_process_for_each_core()
            store.create()
            with require_folder(store.root, "data"):
                plan = Plan.agreed(store, found, contents)
                try:
                    self._run_tasks(pool, plan, contents, on_progress)
                except BaseException:
                    pool.stop()
                    with suppress(OSError), store.lock():  # so that `datasets` sees the shards that are done
                        store.update_card()
                    raise
                pool.stop()
                if store.contents():
                    store.declare(contents)  # a setting may have changed although no shard did
                with store.lock():
                    plan.note_pending(done=options.is_mine)
                if contents.diarize and not set(pending_sources(store)) & set(found.sources):  # the last share does it
                    from auricle.jobs.curate.voices import group_corpus

                    group_corpus(store, contents.diarize)
                summary = Summarizer(store, found, plan, options.is_mine).close(self._began)
        check_found(found)
        was_read = summary.usable or summary.removed or any(skip.reason in _READABLE for skip in summary.skips)
        if summary.skips and not was_read and options.shard[1] == 1:
            raise nothing_read(summary.skips)
        if options.max_skipped is not None and len(summary.skips) > options.max_skipped:
            raise TooManySkips(summary, options.max_skipped)
        return summary

    def _prepare(self) -> tuple[Found, Contents]:
        """Check all that can be checked before anything is written, the quick things first."""
        options = self._options
        self._store.check_writable()
        held = (stored := self._store.contents()) or Contents()
        targets = [options.to] if isinstance(options.to, str | os.PathLike) else options.to
        if not (targets or stored or options.segment or options.transcribe or options.diarize):
            raise UsageError("say what to encode to, as in --to mimi. `auricle models` lists the choices.")
        cut = held.cut
        if options.diarize and not stored:  # a step that is added later labels the clips that there are
            cut = CutStep.for_speech("speakers")
        elif options.segment and cut.method == "length":
            cut = CutStep.for_speech("pauses")
        limits = {name: getattr(options, name) for name in ("min_seconds", "max_seconds")}
        cut = replace(cut, **{name: value for name, value in limits.items() if value is not None})
        if cut.min_seconds > cut.max_seconds:
            raise UsageError(f"--min-seconds {cut.min_seconds:g} is over --max-seconds {cut.max_seconds:g}")
        given = held.channel if options.channel is None else str(options.channel)
        channel = None if given == "mix" else given
        rule = options.speaker_from or held.speaker_from
        reading = SourceOptions(options.layout, options.text_column, options.speaker_column, options.split)
        adjust, earlier = partial(guess_speaker, rule) if rule else None, held.sources if stored else {}
        found = self._find(adjust, self._settings.threads, channel, options=reading, earlier=earlier)
        outputs = choose_outputs(targets, self._settings, codebooks=options.codebooks)
        speech = SpeechOptions(*(getattr(options, name) for name in SpeechOptions._fields))
        transcribe, diarize = speech.steps(self._settings, options.precision, held.transcribe, held.diarize)
        wanted = Contents(outputs, cut, held.denoise, rule, channel, transcribe=transcribe, diarize=diarize)
        wanted = msgspec.structs.replace(wanted, sources=found.readings)
        if options.clean:
            denoiser = load_denoiser(DEFAULT_DENOISER if options.clean is True else options.clean, self._settings)
            wanted, rate = msgspec.structs.replace(wanted, denoise=DenoiseStep.of(denoiser)), denoiser.input_format.rate
            if wider := [column for column, output in outputs.items() if (output.sample_rate or math.inf) > rate]:
                message = "Cleaned audio is %g kHz mono, so %s will hear nothing above %g kHz, and no stereo."
                log.warning(message, rate / 1000, ", ".join(wider), rate / 2000)
        if not self._store.shard_numbers():  # otherwise the rows that the sources had are marked as missing first
            check_found(found)
        return found, self._store.extended(wanted)

    def _run_tasks(self, pool: Workers, plan: Plan, contents: Contents, on_progress: OnProgress | None) -> None:
        """Hand the shards to the workers. The largest go first, so that none is left running alone.

        Those that another run holds go last.
        """
        # Those of about one size keep their order, so that a Parquet file is read from front to back.
        shards = sorted(filter(self._options.is_mine, plan.work), key=lambda n: (-plan.work[n].bit_length(), n))
        total = sum(plan.work[number] for number in shards)
        # A network spreads a long recording over the cores by itself. Without one, that shard would end alone.
        outlasting = math.inf if contents.has_weights else max(total / self._settings.threads, _LONG_SHARD_BYTES)
        task = partial(ShardTask, self._store, stale_edits=self._options.stale_edits)
        tasks = [task(n, contents, plan.assignment(n), two_cores=plan.work[n] > outlasting) for n in shards]
        progress = ProgressSum(total, on_progress)
        while tasks:
            done = pool.run(tasks, progress.start_round())
            tasks = [replace(each, wait=True) for each, finished in zip(tasks, done, strict=True) if not finished]
