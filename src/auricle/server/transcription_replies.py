"""A transcript in each of OpenAI's response formats."""

import json
import math
import zlib
from collections.abc import Iterator
from typing import Any

from auricle.jobs.transcribe.subtitles import render
from auricle.server.transcription_request import TranscriptionRequest
from auricle.steps.transcribe import Segment, Transcript, Word

Json = dict[str, Any]

MEDIA_TYPES = {"text": "text/plain", "srt": "text/plain", "vtt": "text/vtt"}  # the other formats are JSON


def document(transcript: Transcript, request: TranscriptionRequest) -> str:
    """The body of a response that is not streamed."""
    match request.response_format:
        case "text":
            return transcript.text + "\n"
        case "srt" | "vtt":
            return render(transcript, request.response_format)
        case "verbose_json":
            details = _verbose(transcript, request)
        case "diarized_json":
            details = _task_fields(transcript) | {"segments": _speaker_segments(transcript)}
        case "json":
            details = {}
    return json.dumps(_common_fields(transcript, request) | details | {"usage": _usage(transcript)})


def last_events(transcript: Transcript, request: TranscriptionRequest, sent: int) -> Iterator[Json]:
    """The events that end a stream whose deltas have held `sent` characters of the text."""
    if request.response_format == "diarized_json":
        yield from _speaker_segments(transcript)
    elif rest := transcript.text[sent:]:
        yield delta_event(rest)
    yield {"type": "transcript.text.done"} | _common_fields(transcript, request)


def delta_event(text: str) -> Json:
    return {"type": "transcript.text.delta", "delta": text}


def _common_fields(transcript: Transcript, request: TranscriptionRequest) -> Json:
    """The fields that every JSON reply and the last event of a stream have."""
    fields: Json = {"text": transcript.text}
    if codes := list(dict.fromkeys(word.language for word in transcript.words if word.language)):
        fields["languages"] = [{"code": code} for code in codes]
    if transcript.holes:
        fields["holes"] = [{"start": round(start, 3), "end": round(end, 3)} for start, end in transcript.holes]
    if "logprobs" in request.include:
        fields["logprobs"] = [
            {"token": word.text, "logprob": math.log(word.confidence), "bytes": list(word.text.encode())}
            for word in transcript.words
        ]
    if "subtitles" in request.include:
        fields["subtitles"] = {format: render(transcript, format) for format in ("txt", "srt", "vtt")}
    return fields


def _usage(transcript: Transcript) -> Json:
    return {"type": "duration", "seconds": math.ceil(transcript.duration)}


def _task_fields(transcript: Transcript) -> Json:
    return {"task": "transcribe", "duration": round(transcript.duration, 3)}


def _verbose(transcript: Transcript, request: TranscriptionRequest) -> Json:
    details = _task_fields(transcript) | {"language": transcript.language or ""}
    granularities = request.timestamp_granularities or ["segment"]
    if "word" in granularities:
        details["words"] = [{"word": word.word} | _times(word) for word in transcript.words]
    if "segment" in granularities:
        details["segments"] = [_scored_segment(transcript, *each) for each in enumerate(transcript.segments)]
    return details


def _scored_segment(transcript: Transcript, index: int, segment: Segment) -> Json:
    text, (_, speech) = segment.text.encode(), transcript.activity.between(segment.start, segment.end)
    return _times(segment) | {
        "id": index,
        "seek": round(100 * segment.start),  # in Whisper's frames of 10 ms
        "text": " " * segment.words[0].spaced + segment.text,  # clients join segments with nothing between
        "tokens": segment.tokens,
        "temperature": 0.0,
        "avg_logprob": segment.avg_log_prob,
        "compression_ratio": len(text) / len(zlib.compress(text)),
        "no_speech_prob": 1 - float(speech.max(initial=transcript.activity.probability_at(segment.start))),
        "doubtful": segment.doubtful,
    }


def _speaker_segments(transcript: Transcript) -> list[Json]:
    return [
        {"type": "transcript.text.segment", "id": f"seg_{index}", "speaker": each.speaker or "unknown"}
        | _times(each)
        | {"text": each.text, "doubtful": each.doubtful}
        for index, each in enumerate(transcript.segments)
    ]


def _times(span: Segment | Word) -> Json:
    return {"start": round(span.start, 3), "end": round(span.end, 3)}
