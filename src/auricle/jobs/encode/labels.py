"""Give each clip its text, speaker and language. An edit outranks the source, and the source outranks a model."""

import zlib
from bisect import bisect_right
from collections.abc import Mapping

import numpy as np

from auricle.corpus.outcome import Edit
from auricle.jobs.encode.clips import Clip, Result
from auricle.sources.segment import Segment
from auricle.steps.speech_steps import ASR, VOICE, WORDS


def label_clips(result: Result, names: Mapping[str, str]) -> None:
    """Set the labels of a segment's clips, and its outcome's counts of them. `names` renames speakers."""
    outcome, parent, clips = result.outcome, result.outcome.segment, result.clips
    is_text_known = parent.text is not None or not outcome.has_text  # rows do not always hold it
    if is_text_known and ASR in outcome.columns and outcome.placed_text != text_checksum(parent):
        _place_text(result)
    edits = {(edit.start, edit.duration): edit for edit in outcome.edits}
    given_speaker = None if has_several_voices(result) else parent.speaker
    for clip in clips:
        own, asr, voice = clip.segment, clip.values.get(ASR) or {}, clip.values.get(VOICE) or {}
        edit = edits.get(clip.span, Edit(0, 0))
        texts = {
            "edited": edit.text,
            "source": parent.text if outcome.keeps_text else None,
            "aligned": own.text if own.text_source == "aligned" else None,
            "recognised": None if asr.get("doubtful") else asr.get("text"),
        }
        own.text_source = next(filter(texts.get, texts), "source" if texts["source"] == "" else None)
        own.text = texts[own.text_source] if own.text_source else None
        own.language = edit.language or parent.language or (None if asr.get("doubtful") else asr.get("language"))
        speaker = edit.speaker or given_speaker or voice.get("label") or None
        own.speaker = speaker and names.get(speaker, speaker)
        if asr:
            clip.values[ASR] = asr | _checked(own, asr["text"])
    outcome.doubtful = sum(
        not clip.segment.text and bool((clip.values.get(ASR) or {}).get("doubtful")) for clip in clips
    )
    outcome.disagreeing = sum((clip.values.get(ASR) or {}).get("agrees") is False for clip in clips)
    outcome.is_aligned = any(clip.segment.text_source == "aligned" for clip in clips)
    outcome.is_ungrouped = any(voice["label"] is None for clip in clips if (voice := clip.values.get(VOICE)))


def text_checksum(segment: Segment) -> int:
    return zlib.crc32((segment.own_text or "").encode(errors="backslashreplace"))


def has_several_voices(result: Result) -> bool:
    """Whether a whole recording has several voices. A span never counts, so the speaker given for it holds."""
    voices = [voice for clip in result.clips if (voice := clip.values.get(VOICE))]
    several = any(voice["voices"] > 1 for voice in voices) or len({voice["label"] for voice in voices} - {None, ""}) > 1
    several = several or any(clip.several_voices for clip in result.outcome.removed)
    return several and result.outcome.file_seconds is not None


def _checked(clip: Segment, recognized: str) -> dict[str, object]:
    if not clip.text or clip.text_source == "recognised":
        return {"cer": None, "agrees": None}
    from auricle.steps.transcribe import check_text

    return check_text(clip.text, recognized, clip.language)._asdict()


def _place_text(result: Result) -> None:
    """Align the segment's text with the words that its clips have, on the cuts that they have."""
    outcome, text = result.outcome, result.outcome.segment.own_text
    outcome.placed_text = text_checksum(outcome.segment)
    placed = _aligned(result.clips, text) if text and not outcome.keeps_text else [None] * len(result.clips)
    for clip, found in zip(result.clips, placed, strict=True):
        if found:
            clip.segment.text, clip.values[WORDS] = found
        elif clip.segment.text_source == "aligned":  # its words are those of a text that has been withdrawn
            clip.values[WORDS] = None
        clip.segment.text_source = "aligned" if found else None


def _aligned(clips: list[Clip], text: str) -> list[tuple[str, list[dict[str, object]] | None] | None]:
    """Each clip's part of `text` and its timed words, or None unless all that it says is in the text.

    A clip that lost its words with an earlier text is matched by what was recognised, and gets no word times.
    """
    from auricle.scripts import is_unspaced
    from auricle.steps.transcribe import Transcript, Word, align_text
    from auricle.steps.transcribe.activity import Activity
    from auricle.steps.transcribe.alignment import spread_words
    from auricle.steps.transcribe.transcript import with_sentence_ends

    starts = [clip.segment.start for clip in clips]
    recognized: list[Word] = []
    for clip, start in zip(clips, starts, strict=True):
        if (stored := clip.values.get(WORDS)) is None and ASR in clip.values:
            recognized += spread_words(clip.values[ASR]["text"], start, start + (clip.segment.duration or 0))
        for each in stored or ():
            spaced = not is_unspaced(each["word"][0])
            recognized.append(Word(each["word"], start + each["start"], start + each["end"], spaced))
    no_sound = Activity(np.empty(0, np.float32), np.empty(0, np.float32))
    words: list[list[Word]] = [[] for _ in clips]
    transcript = Transcript.of(with_sentence_ends(recognized), 0, [], no_sound) if recognized else None
    for word in align_text(transcript, text).words if transcript else ():
        words[max(bisect_right(starts, (word.start + word.end) / 2) - 1, 0)].append(word)

    def timed(word: Word, clip: Segment) -> dict[str, object]:
        start, end = (min(max(time - clip.start, 0), clip.duration or 0) for time in (word.start, word.end))
        return {"word": word.word, "start": start, "end": end}

    return [
        ("".join(word.text for word in own).strip(), clip.values.get(WORDS) and [timed(x, clip.segment) for x in own])
        if own and all(word.aligned for word in own) and not clip.values[ASR]["doubtful"]
        else None
        for clip, own in zip(clips, words, strict=True)
    ]
