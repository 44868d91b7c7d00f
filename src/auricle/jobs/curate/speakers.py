"""`auricle speakers`: list the speakers of a corpus, and name them."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from auricle.corpus.reader import Corpus
from auricle.corpus.store import Store
from auricle.errors import AuricleError, UsageError
from auricle.files import PathLike
from auricle.formatting import count, format_seconds, one_line
from auricle.jobs.curate.naming import rename_speakers
from auricle.jobs.curate.remove import curating
from auricle.jobs.curate.rows import open_store
from auricle.runtime.settings import Settings
from auricle.sources.source import speaker_name
from auricle.steps.blocks import speech_blocks
from auricle.steps.speech_steps import VOICE

_SAMPLE_SECONDS = 8  # the clip to listen to is the one nearest this length


class SpeakerTotals(NamedTuple):
    speaker: str
    hours: float
    rows: int
    recordings: int
    path: str  # this and the next two give a clip to listen to
    start: float
    duration: float


@dataclass(frozen=True)
class Speakers:
    """A corpus's speakers, with the most speech first."""

    speakers: tuple[SpeakerTotals, ...]
    unlabelled: int  # rows
    renamed: dict[str, str]

    def __str__(self) -> str:
        lines = [f"{one_line(old)} is now {one_line(new)}" for old, new in self.renamed.items()]
        width = max((len(one_line(each.speaker)) for each in self.speakers), default=0)
        for each in self.speakers:
            totals = f"{format_seconds(each.hours * 3600):>12}{count(each.rows, 'clip'):>15}"
            sample = f"{one_line(each.path)} from {each.start:.1f} to {each.start + each.duration:.1f} s"
            lines.append(f"{one_line(each.speaker):{width}}{totals}{count(each.recordings, 'recording'):>18}  {sample}")
        if self.unlabelled:
            advice = "" if self.speakers else " Run encode again with --diarize to tell their speakers apart."
            lines.append(f"No speaker: {count(self.unlabelled, 'clip')}.{advice}")
        return "\n".join(lines) or "The corpus has no clips, and so no speakers."


def speakers(
    corpus: PathLike,
    names: Sequence[str] = (),
    *,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    backend: str = "auto",
) -> Speakers:
    """List the speakers, after naming some. Each of `names` is `NAME=LABEL`, or `NAME=RECORDING` with a sample."""
    renamed: dict[str, str] = {}
    if pairs := list(map(_parse, names)):
        store, settings = open_store(corpus), Settings.choose(precision, device, threads, backend)
        with curating(store, dry_run=False) as just_renamed:
            renamed = _new_names(Corpus(corpus, missing="keep"), pairs, settings)
            if renamed != just_renamed:  # doing a stopped exchange of two names again would undo it
                rename_speakers(store, renamed)
    return Speakers(*speaker_totals(Corpus(corpus, missing="drop")), renamed)


def _new_names(corpus: Corpus, pairs: Sequence[tuple[str, str]], settings: Settings) -> dict[str, str]:
    """The new name of each present speaker who gets one."""
    present, renamed = speakers_of(corpus), dict[str, str]()
    for name, which in pairs:
        for label in _labels(corpus, name, which, present, settings):
            if renamed.setdefault(label, name) != name:
                raise UsageError(f"{one_line(label)} would be both {renamed[label]} and {name}")
    return {label: name for label, name in renamed.items() if label != name}


def speakers_of(corpus: Corpus) -> set[str]:
    return set(corpus.table(["speaker"])["speaker"].drop_null().unique().to_pylist())


def speaker_totals(corpus: Corpus) -> tuple[tuple[SpeakerTotals, ...], int]:
    """Each speaker's totals, and the number of rows that have none."""
    table = corpus.table(["speaker", "path", "start", "duration"])
    named = table.filter(table["speaker"].is_valid())
    named = named.take(pc.sort_indices(pc.abs(pc.subtract(named["duration"], pa.scalar(float(_SAMPLE_SECONDS))))))
    sums = [("duration", "sum"), ("duration", "count"), ("path", "count_distinct")]
    firsts = [(column, "first") for column in ("path", "start", "duration")]
    totals = [
        SpeakerTotals(row["speaker"], row["duration_sum"] / 3600, *(row[f"{a}_{b}"] for a, b in sums[1:] + firsts))
        for row in named.group_by("speaker", use_threads=False).aggregate(sums + firsts).to_pylist()
    ]
    return tuple(sorted(totals, key=lambda each: (-each.hours, each.speaker))), len(table) - len(named)


def _parse(given: str) -> tuple[str, str]:
    name, _, which = given.partition("=")
    if not (name.strip() and which):
        raise UsageError(f"--name takes NAME=LABEL or NAME=RECORDING, as in ann=ann.wav, not {given!r}")
    return speaker_name(name.strip()), which


def _labels(corpus: Corpus, name: str, which: str, present: set[str], settings: Settings) -> list[str]:
    """The present speakers that `which` means. A label that has this name already counts, so a run can be repeated."""
    label, path = speaker_name(which), os.path.expanduser(which)
    if label in present or Store.at(corpus.path).speaker_names().get(label) == name:
        return [label]
    if not os.path.isfile(path):
        raise UsageError(f"{which!r} is neither a speaker of the corpus nor a file. `auricle speakers` lists them.")
    return _find(corpus, path, settings)


def _find(corpus: Corpus, sample: str, settings: Settings) -> list[str]:
    """The speakers most of whose speech is in the voice of a sample."""
    from auricle.jobs.curate.voices import Voices
    from auricle.steps.diarize import find_voice

    if (step := corpus.contents.diarize) is None:
        raise UsageError("the corpus knows no voices to compare the sample with: run encode again with --diarize")
    diarizer, voices = step.diarizer(settings), Voices.of(Store.at(corpus.path))
    embedding = diarizer.main_voice(speech_blocks(sample)).embedding
    facts = voices.embeddings, voices.seconds, voices.is_centroid, voices.groups
    match = find_voice(embedding, *facts, diarizer.thresholds)
    seconds: Counter[tuple[str, str]] = Counter()  # by speaker and by the label of the voice
    for table in corpus.tables(["speaker", "duration", VOICE]):
        columns = table["speaker"], pc.struct_field(table[VOICE], "label"), table["duration"]
        for speaker, label, duration in zip(*(column.to_pylist() for column in columns), strict=True):
            seconds[speaker, label] += duration if speaker else 0
    wanted, balance = {voices.labels[group] for group in match.groups}, Counter[str]()
    for (speaker, label), total in seconds.items():
        balance[speaker] += total if label in wanted else -total if label else 0
    if found := [speaker for speaker, surplus in balance.items() if surplus > 0]:
        return found
    nearest = None if match.nearest is None else voices.labels[match.nearest]
    speaker = next((speaker for (speaker, label), _ in seconds.most_common() if label == nearest and speaker), None)
    hint = speaker and f" The nearest is {one_line(speaker)}, with a similarity of {match.similarity:.2f}."
    raise AuricleError(f"nobody in the corpus matches {sample}.{hint or ''} Nothing was renamed.")
