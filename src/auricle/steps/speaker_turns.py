"""Where the two steps meet: what diarizing tells the recogniser, and who spoke each part of a transcript."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, islice

import numpy as np

from auricle.steps.diarize import Diarization
from auricle.steps.transcribe import KnownSpeech, Segment, Transcript, Word
from auricle.steps.transcribe.activity import VAD_STEP

# Fewer words of another speaker within a sentence are an error of the words' times, unless a pause sets them apart.
_MIN_WORDS, _MIN_PAUSE = 3, 0.5
_CONTEXT = 2.0  # seconds beside a region, whose words show whether a sentence runs on outside it


def known_speech(diarization: Diarization, min_seconds: float | None) -> KnownSpeech:
    """The speech to transcribe: all of it, or with `min_seconds` only what is near a region that could hold a clip."""
    times = (np.arange(math.ceil(diarization.duration / VAD_STEP)) + 0.5) * VAD_STEP
    wanted = np.full(len(times), min_seconds is None)
    for start, end, _ in diarization.regions:
        wanted[slice(*times.searchsorted([start - _CONTEXT, end + _CONTEXT]))] |= end - start >= (min_seconds or 0)
    return KnownSpeech(diarization.speech_at(times) * wanted, diarization.speaker_changes())


def with_speakers(transcript: Transcript, diarization: Diarization) -> Transcript:
    """`transcript` with every word kept, and each segment split where another speaker takes over."""
    found = iter(diarization.speakers_of(transcript.words))
    segments: list[Segment] = []
    for sentence in transcript.segments:
        speakers = _steady(sentence.words, list(islice(found, len(sentence.words))))
        for speaker, pairs in groupby(zip(speakers, sentence.words, strict=True), lambda pair: pair[0]):
            segments.append(Segment(tuple(word for _, word in pairs), speaker))
    return replace(transcript, segments=tuple(segments))


def _steady(words: Sequence[Word], speakers: list[str | None]) -> Iterator[str | None]:
    """The speakers of a sentence's words, where a run that is too short to trust takes its neighbour's."""
    runs = [(speaker, len(list(run))) for speaker, run in groupby(speakers)]
    stops = list(accumulate(count for _, count in runs))
    apart = [True, *(words[stop].start - words[stop - 1].end >= _MIN_PAUSE for stop in stops[:-1]), True]
    trusted = [count >= _MIN_WORDS or (apart[index] and apart[index + 1]) for index, (_, count) in enumerate(runs)]
    current, _ = runs[trusted.index(True)] if any(trusted) else max(runs, key=lambda run: run[1])
    for (speaker, count), is_trusted in zip(runs, trusted, strict=True):
        current = speaker if is_trusted else current
        yield from [current] * count
