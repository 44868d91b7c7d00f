"""Cut a recording by what is said and by whom: into sentences, into clips of one speaker, or into both."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from auricle.audio.arrays import Floats
from auricle.steps.blocks import RATE, Spool, first_blocks
from auricle.steps.cut import CutStep
from auricle.steps.diarize import Diarization, Diarizer
from auricle.steps.speaker_turns import known_speech
from auricle.steps.speech_steps import recognized_values, voice_values
from auricle.steps.transcribe import Clip, KnownSpeech, Transcriber, Transcript, align_text, cut_clips
from auricle.steps.whole_sentences import whole_sentences

_MIN_VOICE_SECONDS = 5  # a shorter voice is often music or noise, and does not make a recording one of several people


class SpeechClip(NamedTuple):
    start: float  # seconds into the recording
    end: float
    values: dict[str, Any]  # of the steps' columns
    aligned_text: str | None = None


class SpeechCuts(NamedTuple):
    clips: list[SpeechClip]
    speech: dict[str, float]  # seconds of speech that are "kept", and that are left out for each reason


def cut_speech(
    blocks: Iterator[Floats],
    text: str | None,
    cut: CutStep,
    transcriber: Transcriber | None,
    diarizer: Diarizer | None,
    scratch: Path,
    progress: Callable[[float], None],
) -> SpeechCuts:
    """The clips of a recording, from its blocks of 16 kHz mono. `text` is its caption.

    Between two steps the samples wait in the folder `scratch`. `progress` gets the seconds that a step has just taken.
    """
    limits = cut.min_seconds, cut.max_seconds

    def counted(blocks: Iterable[Floats]) -> Iterator[Floats]:
        for block in blocks:
            yield block
            progress(len(block) / RATE)

    def transcribed(blocks: Iterable[Floats], known: KnownSpeech | None = None) -> Transcript:
        assert transcriber
        transcript = transcriber.transcribe(counted(blocks), known=known)
        return align_text(transcript, text) if text else transcript

    if diarizer is None:
        transcript = transcribed(blocks)
        sentences = cut_clips(transcript, *limits)
        kept = sum(transcript.activity.speech_seconds(clip.start, clip.end) for clip in sentences)
        holes = sum(transcript.activity.speech_seconds(*hole) for hole in transcript.holes)
        return SpeechCuts([_speech_clip(clip, {}) for clip in sentences], {"kept": kept, "no_words": holes})
    first, is_all = first_blocks(blocks, cut.max_seconds)
    if is_all and first and (speaker := next(diarizer.embed_clips([first]))):  # it is a clip of one voice already
        return SpeechCuts([SpeechClip(0.0, np.inf, voice_values(speaker, 1))], {"kept": speaker.seconds})
    with Spool(scratch) as spool:
        blocks = counted(chain(first, blocks))
        diarization = (
            diarizer.diarize(spool.keep(blocks), for_sentences=True) if transcriber else diarizer.diarize(blocks)
        )
        if transcriber is None or not diarization.regions:
            turns = diarization.clips(*limits)
            clips = [SpeechClip(turn.start, turn.end, _voice(diarization, turn.speaker)) for turn in turns]
            return SpeechCuts(clips, diarization.speech_seconds(turns))
        # A given text is placed by all of its words, and not only by those of the clips.
        transcript = transcribed(spool, known_speech(diarization, None if text else cut.min_seconds))
    pairs = whole_sentences(transcript, diarization, *limits)
    speech = diarization.speech_seconds(clip for clip, _ in pairs)
    speech["not_a_whole_sentence"] = speech.pop("too_short")
    return SpeechCuts([_speech_clip(clip, _voice(diarization, name)) for clip, name in pairs], speech)


def _voice(diarization: Diarization, speaker: str) -> dict[str, Any]:
    voices = sum(each.seconds >= _MIN_VOICE_SECONDS for each in diarization.speakers.values())
    return voice_values(diarization.speakers[speaker], voices, is_centroid=True)


def _speech_clip(clip: Clip, values: dict[str, Any]) -> SpeechClip:
    values = values | recognized_values(clip, clip.recognized)
    return SpeechClip(clip.start, clip.end, values, clip.text if clip.aligned else None)
