"""SRT and WebVTT, reduced to the words that are spoken."""

import html
import re
from collections.abc import Iterator

from auricle.sources.sidecars.cue import Cue

_WORD_TIME = re.compile(r"<\d+:[\d:.]+>")
_RUBY = re.compile(r"<rt\b[^<>]*>.*?(?:</rt>|(?=</ruby>)|$)", re.IGNORECASE)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]+)>")
_TAG = re.compile(r"</?[A-Za-z\d][^<>]*>|\{\\[^{}]*\}")
_NOT_SPOKEN = re.compile(r"\[[^\[\]]*\]|\([A-Z][A-Z ]+\)|^\([^()]*\)$|[♪♫]|>>+")
_DASH = re.compile(r"[-–—](?!\d)\s*")
_BEFORE_COLON = r"^(?:[-–—]\s*)?({}):(?:\s+|$)"
_SURE_NAME = r"[A-Z][A-Z\d_ .'-]{1,30}|(?i:speaker)[ _]?\d+"
_MAYBE_NAME = re.compile(_BEFORE_COLON.format(r"[^\W\d][^\s:]{0,30}(?: [^\s:]{1,30}){0,3}"))
_MAX_NAMES = 200
_ARROW_LINE = re.compile(r"^[ \t]*[\d:,.]+ *--> *[\d:,.]+", re.MULTILINE)
_NO_HOURS = re.compile(r"(?<![\d:])(?=\d{1,2}:\d\d(?![\d:]))")
_ROLLING_SECONDS = 0.011  # YouTube shows each finished line in a cue of 10 ms


def parse_srt(text: str, choice: str | None = None) -> list[Cue]:
    import srt

    if not text.strip():
        return []
    if not (first := _ARROW_LINE.search(text)):
        raise ValueError("it has no line of times, such as 00:00:01,500 --> 00:00:03,000")
    text = _ARROW_LINE.sub(lambda line: _NO_HOURS.sub("00:", line[0].strip()), text[first.start() :])
    try:
        cues = [Cue(x.start.total_seconds(), x.end.total_seconds(), x.content) for x in srt.parse(text.strip() + "\n")]
    except (srt.SRTParseError, srt.TimestampParseError, OverflowError):
        raise ValueError("it is not valid SRT") from None
    if broken := next(
        (x for cue in cues for x in (cue.text or "").split("\n") if re.match(r"\s*\d.{0,20}-->", x)), None
    ):
        raise ValueError(f"{broken[:60]!r} is not a line of times")  # which would become the text of the cue before
    return list(_spoken(cues))


def parse_vtt(text: str, choice: str | None = None) -> list[Cue]:
    import webvtt

    try:
        parsed = webvtt.from_string(text[max(text.find("WEBVTT"), 0) :])
    except webvtt.WebVTTError as error:
        raise ValueError(f"it is not valid WebVTT ({error})") from None
    if broken := next((issue for issue in parsed.parse_issues if any("-->" in x for x in issue.lines)), None):
        raise ValueError(f"the cue at line {broken.line} has no valid times")
    cues = [Cue(x.start_in_milliseconds / 1000, x.end_in_milliseconds / 1000, x.raw_text) for x in parsed.captions]
    if not all(cue.text for cue in cues) and parsed.parse_issues:
        raise ValueError(f"a blank line parts the text at line {parsed.parse_issues[0].line} from its times")
    return list(_spoken(cues))


def _spoken(cues: list[Cue]) -> Iterator[Cue]:
    """The cues that have words. In rolling captions, a line that repeats the last one kept is only being shown."""
    is_rolling = any(_WORD_TIME.search(x.text or "") or 0 < (x.end or 0) - x.start < _ROLLING_SECONDS for x in cues)
    last, name = None, _name_pattern(cues)
    for cue in cues:
        lines, voices = [], set(map(html.unescape, _VOICE.findall(cue.text or "")))
        for raw in (cue.text or "").split("\n"):
            line = " ".join(html.unescape(_TAG.sub("", _RUBY.sub("", raw))).split())
            if line and not (is_rolling and line == last and not _WORD_TIME.search(raw)):
                lines.append(last := line)
        lines = [" ".join(_NOT_SPOKEN.sub(" ", line).split()) for line in lines]
        turns = sum(bool(_DASH.match(line) or name.match(line)) or not at for at, line in enumerate(lines))
        voices |= {found[1] for found in map(name.match, lines) if found and not voices}
        lines = [name.sub("", line) for line in lines]
        text = " ".join(_NOT_SPOKEN.sub(" ", " ".join(x for x in lines if x.strip("-–— "))).split())
        if turns == 1 and (dash := _DASH.match(text)):  # with two people, the dashes show who says what
            text = text[dash.end() :]
        if text:
            yield Cue(cue.start, cue.end, text, voices.pop().strip() if len(voices) == turns == 1 else None)


def _name_pattern(cues: list[Cue]) -> re.Pattern[str]:
    """What counts as a speaker before a colon, unlike the "Remember:" of a sentence.

    That is a name in capitals or in a voice tag, and any name where nearly every cue begins with one of a few, as in
    the transcript of a video call.
    """
    texts = [cue.text for cue in cues if cue.text]
    names = {html.unescape(voice).strip() for text in texts for voice in _VOICE.findall(text)}
    leading = [found[1] for text in texts if (found := _MAYBE_NAME.match(html.unescape(_TAG.sub("", text))))]
    if len(leading) >= max(0.8 * len(texts), 2 * len(set(leading))):
        names.update(leading)
    return re.compile(_BEFORE_COLON.format("|".join([_SURE_NAME, *map(re.escape, sorted(names)[:_MAX_NAMES])])))
