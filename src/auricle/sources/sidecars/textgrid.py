"""Praat's TextGrid, in which a tier is a speaker's utterances, or else an aligner's words or phones."""

import re
from collections.abc import Iterator

from auricle.errors import UsageError
from auricle.sources.sidecars.cue import Cue

_PART = re.compile(r"(?:(.*) - )?(word|phone|phoneme|syllable|note)s?", re.IGNORECASE)  # the speaker, and the unit
_NO_SPEAKER = re.compile(r"(phrase|sentence|utterance|text|transcript|transcription|ortho|speech|tier ?\d*|)s?", re.I)
_SILENCE = re.compile(r"[\[<]?(sil|sp|spn|eps|silence|silent|pause)[\]>]?", re.IGNORECASE)
_PAUSE_SECONDS = 0.5  # that ends a speaker's turn, among words

Tier = tuple[str, list[Cue]]


def parse_textgrid(text: str, choice: str | None = None) -> list[Cue]:
    """`choice` names the one tier to read."""
    tiers = list(_tiers(text))
    if choice and not (tiers := [tier for tier in tiers if tier[0] == choice]):
        raise ValueError(f"it has no tier {choice!r} with labelled intervals")
    if utterances := [tier for tier in tiers if not _PART.fullmatch(tier[0])]:
        times = [tuple(cue[:2] for cue in cues) for _, cues in utterances]
        if len(set(times)) < len(times):  # as a translation has
            choices = " or ".join(f"--text-column {name!r}" for name, _ in utterances)
            raise UsageError(f"its tiers label the same spans, so they are not speakers: give {choices}")
        named = ((None if _NO_SPEAKER.fullmatch(name) else name, cues) for name, cues in utterances)
        return sorted((cue._replace(speaker=name) for name, cues in named for cue in cues), key=lambda cue: cue.start)
    parts = ((found, cues) for name, cues in tiers if (found := _PART.fullmatch(name)))
    words = [(found[1], cues) for found, cues in parts if choice or found[2].lower() == "word"]
    if len(words) == 1:
        return [Cue(0, None, " ".join(cue.text or "" for cue in words[0][1]), words[0][0])]
    return sorted((turn for speaker, cues in words for turn in _turns(cues, speaker)), key=lambda cue: cue.start)


def _tiers(text: str) -> Iterator[Tier]:
    """The interval tiers that have labels. praatio's parser takes a file that is cut short, so that is checked here."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    if (start := text.find("File type")) < 0:
        raise ValueError("it is not a TextGrid in Praat's text format")
    lines = [line.rstrip() for line in text[start:].split("\n") if line.strip()]
    try:
        grid = parseTextgridStr("\n".join([*lines[:2], "", *lines[2:], ""]), includeEmptyIntervals=True)
        tiers = [tier for tier in grid["tiers"] if tier["class"] == "IntervalTier"]
        entries = [[Cue(float(a), float(b), " ".join(label.split())) for a, b, label in x["entries"]] for x in tiers]
    except (PraatioException, ValueError, IndexError, KeyError, TypeError, AttributeError):
        raise ValueError("it is cut short, or is not a valid TextGrid") from None
    stated = re.findall(r'"IntervalTier"\n.*\n.*\n.*\n\D*(\d+)', "\n".join(lines))
    if any(len(cues) < int(size) for cues, size in zip(entries, stated, strict=False)):
        raise ValueError("a tier has fewer intervals than it says")
    for tier, cues in zip(tiers, entries, strict=True):
        if spoken := [cue for cue in cues if cue.text and not _SILENCE.fullmatch(cue.text)]:
            yield tier["name"].strip('" '), spoken


def _turns(words: list[Cue], speaker: str | None) -> Iterator[Cue]:
    turn = words[0]._replace(speaker=speaker)
    for word in words[1:]:
        if word.start - (turn.end or 0) < _PAUSE_SECONDS:
            turn = turn._replace(end=word.end, text=f"{turn.text} {word.text}")
        else:
            yield turn
            turn = word._replace(speaker=speaker)
    yield turn
