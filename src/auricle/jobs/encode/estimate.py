"""`--dry-run`: what a job would take, from a sample of its recordings. Nothing is written to the corpus."""

import math
import random
import time
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from auricle.audio import Audio
from auricle.audio.read import open_audio
from auricle.corpus.contents import Contents, Output
from auricle.corpus.outcome import Outcome, unpack_outcomes
from auricle.errors import AudioError
from auricle.formatting import count, format_seconds, printable
from auricle.jobs.encode.plan import Plan
from auricle.jobs.summary import Labels, skip_lines
from auricle.runtime.settings import Settings
from auricle.sources.find import Found
from auricle.sources.packed import Packed
from auricle.sources.segment import Segment, Skip

_PROBED = 200  # files whose headers are read
_TRIAL_CLIP_SECONDS = 30
_TRIAL_SECONDS = 4.0  # of work for each model, after which its trial ends
_BYTES_PER_ROW = 200  # in the columns that every row has


@dataclass(frozen=True)
class Estimate:
    """What a run of `encode` would take."""

    recordings: int  # to encode
    done: int  # already
    hours: float  # of audio to encode
    seconds: float  # of work
    disk_bytes: float  # to be added
    skips: tuple[Skip, ...]  # known already; a run may find more
    labels: Labels  # of all that the sources name, before any is cut
    untimed: tuple[str, ...] = ()  # the job's steps that `seconds` leaves out

    def __str__(self) -> str:
        disk = f"{self.disk_bytes / 1e9:,.1f} GB" if self.disk_bytes >= 1e9 else f"{self.disk_bytes / 1e6:,.1f} MB"
        untimed = f", and more for {', '.join(self.untimed)}" if self.untimed and self.recordings else ""
        lines = [
            str(self.labels),
            f"To encode: {count(self.recordings, 'recording')}, about {format_seconds(self.hours * 3600)} of audio",
            f"Already done: {count(self.done, 'recording')}",
            f"Time: about {format_seconds(self.seconds)} on this machine{untimed}",
            f"Disk: about {disk}",
        ]
        if self.skips:
            lines += [f"Would be skipped: at least {len(self.skips):,}", *skip_lines(self.skips)]
        return printable("\n".join([*lines, "Nothing was written."]))


def estimate(plan: Plan, shards: list[int], contents: Contents, settings: Settings, found: Found) -> Estimate:
    pending, due = Packed(Segment), {column: array("i") for column in contents.outputs}  # positions in `pending`
    skips, done = list(found.skips), plan.done
    for segment, outcome in chain.from_iterable(_segments_in(plan, number) for number in shards):
        stat = segment.recording.stat
        same = outcome and outcome.covers(segment) and (not stat or stat.matches(outcome.recording.stat))
        held = outcome.columns if outcome and same else ()
        is_cut = bool(held or (outcome and same and (outcome.rows or outcome.settled)))  # a corpus may have no column
        lacking = [column for column in contents.types if column not in held]
        if segment.fault or (stat is None and not is_cut):
            skips.append(Skip(segment.where, *(segment.fault or ("missing", "there is no such file"))))
        elif stat and (not is_cut or (lacking and outcome and outcome.rows)):  # with no rows, it gains no column
            done -= bool(outcome and outcome.rows)
            for column in due.keys() & lacking:
                due[column].append(len(pending))
            if is_cut and outcome:  # only its clips are read, without pauses and without what was removed
                segment.duration = outcome.seconds
            pending.append(segment)
    lengths = _Lengths(pending, skips)
    trial, decoding_cost = _trial_clips(lengths.readable[:: max(1, len(lengths.readable) // 16)])
    each_seconds = np.fromiter(map(lengths.of, pending), np.float64)
    hours = float(each_seconds.sum()) / 3600
    seconds, disk = hours * 3600 * decoding_cost / settings.threads, len(pending) * float(_BYTES_PER_ROW)
    for column in filter(due.get, due):
        output, audio_seconds = contents.outputs[column], float(each_seconds[due[column]].sum())
        seconds += audio_seconds * _cost(output, trial, settings)
        frames = audio_seconds * output.frame_rate if output.frame_rate else len(due[column])
        disk += frames * (output.width or 1) * output.type.disk_bytes
    steps = {
        "--segment": contents.cut.method == "pauses",
        "--diarize": contents.diarize,
        "--transcribe": contents.transcribe,
        "--clean": contents.denoise,
    }
    untimed = tuple(filter(steps.get, steps))
    return Estimate(len(pending), done, hours, seconds, disk, tuple(skips), Labels.named(found), untimed)


def _segments_in(plan: Plan, number: int) -> Iterator[tuple[Segment, Outcome | None]]:
    """This run's segments in a shard, and others' that have rows there."""
    outcomes = unpack_outcomes(plan.before[number])
    for slot, segment in plan.assignment(number).by_slot().items():
        yield segment, outcomes.pop(slot, None)
    yield from ((outcome.segment, outcome) for outcome in outcomes.values() if outcome.rows)


class _Lengths:
    """Seconds of audio: from the manifest, from the header, or in proportion to the size of the file."""

    def __init__(self, segments: Packed[Segment], skips: list[Skip]) -> None:
        self._seconds: dict[str, float] = {}
        self.readable = []
        sizes = {}
        probed = random.Random(0).sample(range(len(segments)), min(_PROBED, len(segments)))
        for segment in segments.take(sorted(probed)):  # in order, so that a container is read once
            self._seconds[path := segment.recording.path], sizes[path] = 0, segment.recording.size
            try:
                if fault := segment.read_caption().fault:
                    raise AudioError(*fault)
                with open_audio(path) as reader:
                    if reader.expected_frames is None:
                        reader.skip_to(2**62)
                    self._seconds[path] = (reader.expected_frames or reader.position) / reader.rate
                self.readable.append(segment)
            except AudioError as error:
                skips.append(Skip(segment.where, error.reason, error.detail))
        self._per_byte = sum(self._seconds.values()) / max(sum(sizes.values()), 1)

    def of(self, segment: Segment) -> float:
        whole = self._seconds.get(segment.recording.path, segment.recording.size * self._per_byte)
        return segment.duration or max(0, whole - segment.start)


def _trial_clips(segments: list[Segment]) -> tuple[list[Audio], float]:
    """The start of a few recordings, and what a second of them takes to decode."""
    clips, began = [], time.perf_counter()
    for segment in segments[:16]:
        with suppress(AudioError), open_audio(segment.recording.path) as reader:
            seconds = min(segment.duration or math.inf, _TRIAL_CLIP_SECONDS)
            clips.append(Audio(reader.read(math.ceil(seconds * reader.rate)), reader.rate))
    return clips, (time.perf_counter() - began) / (sum(clip.duration for clip in clips) or 1)


def _cost(output: Output, clips: list[Audio], settings: Settings) -> float:
    """Seconds of work for a second of audio, on all threads: measured on one, which is how a job runs them."""
    model = output.load(replace(settings.with_precision(output.precision), threads=1))
    work = audio = 0.0
    warm = False
    for clip in clips:
        with suppress(AudioError):
            if not warm:
                model.encode(Audio(clip.samples[: 2 * clip.rate], clip.rate))
                warm = True
            began = time.perf_counter()
            model.encode(clip)
            work, audio = work + time.perf_counter() - began, audio + clip.duration
        if work > _TRIAL_SECONDS:
            break
    return work / (audio or 1) / (1 if settings.on_gpu else settings.threads)
