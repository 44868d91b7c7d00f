"""A transcript as plain text, SRT, WebVTT or JSON. Each function gives a whole document, and touches no file."""

import html
import json
import re
from collections.abc import Callable

from auricle.errors import UsageError
from auricle.jobs.transcribe.cues import Cue, make_cues, single_line
from auricle.steps.transcribe import Transcript

# SRT has no escapes, yet players read <i> and \N as markup, and --> as a time. An invisible word joiner goes into
# each of them. Players also hide whatever is in braces, so those become their full-width forms.
_SRT_MARKUP = re.compile(r"<(?=.*>)|\\|--(?=>)", re.DOTALL)
_WORD_JOINER = "\u2060"
_WIDE_BRACES = str.maketrans("{}", "｛｝")


def to_txt(transcript: Transcript) -> str:
    """A line for each segment, after its speaker's name if it has one."""
    lines = (f"{each.speaker}: {each.text}" if each.speaker else each.text for each in transcript.segments)
    return "".join(single_line(line) + "\n" for line in lines)


def to_srt(transcript: Transcript) -> str:
    blocks = []
    for number, cue in enumerate(make_cues(transcript), 1):
        text = _SRT_MARKUP.sub(rf"\g<0>{_WORD_JOINER}", "\n".join(cue.lines)).translate(_WIDE_BRACES)
        blocks.append(f"{number}\n{_times(cue, ',')}\n{text}\n\n")
    return "".join(blocks)


def to_vtt(transcript: Transcript) -> str:
    """A speaker is in a voice tag, for programs, and also in the text, because browsers do not show that tag."""
    blocks = ["WEBVTT\n\n"]
    for cue in make_cues(transcript):
        voice = f"<v {html.escape(cue.speaker, quote=False)}>" if cue.speaker else ""
        text = html.escape("\n".join(cue.lines), quote=False)
        blocks.append(f"{_times(cue, '.')}\n{voice}{text}\n\n")
    return "".join(blocks)


def to_json(transcript: Transcript) -> str:
    """One line, so that the transcripts of several recordings make JSON Lines."""
    return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[Transcript], str]] = {"txt": to_txt, "srt": to_srt, "vtt": to_vtt, "json": to_json}


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")


def render(transcript: Transcript, format: str) -> str:
    """The document in one of `FORMATS`. It can always be encoded as UTF-8."""
    check_format(format)
    # A speaker named after a folder may hold bytes that are not UTF-8.
    return re.sub("[\ud800-\udfff]", "\ufffd", FORMATS[format](transcript))


def _times(cue: Cue, decimal_mark: str) -> str:
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"
        for ms in (cue.start_ms, cue.end_ms)
    )
