"""The lines that the jobs' summaries share: labels, speed and skips."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from auricle.formatting import count, format_seconds, one_line, printable
from auricle.sources.find import Found
from auricle.sources.options import FILES
from auricle.sources.segment import Skip

_EXAMPLES = 3  # of each reason
_LEFT_OUT = {
    "unsure": "unsure of the speaker",
    "voice_under_5_s": "voices heard for under 5 s",
    "no_words": "no words recognised",
    "not_a_whole_sentence": "not whole sentences",
}


@dataclass(frozen=True)
class Labels:
    """The layouts that a run read, and how many of its rows have labels."""

    layouts: tuple[str, ...]
    rows: int
    with_text: int
    with_speaker: int
    left_out: dict[str, int]  # recordings that a dataset or --split rules out, by why
    are_taken: bool = True  # false for a job that reads no text or speaker

    @classmethod
    def of(cls, found: Found, rows: int, with_text: int, with_speaker: int) -> "Labels":
        return cls(tuple(sorted(found.layouts)), rows, with_text, with_speaker, dict(found.left_out))

    @classmethod
    def named(cls, found: Found) -> "Labels":
        """For the segments as the sources name them. A caption counts unless it is empty, and is not opened."""
        with_text = with_speaker = 0
        for each in found.segments:
            with_text += not each.text_is_shared and bool(each.text or (each.caption_stat and each.caption_stat.size))
            with_speaker += bool(each.speaker)
        return cls.of(found, len(found.segments), with_text, with_speaker)

    def __str__(self) -> str:
        counts = f"{self.with_text:,} of {count(self.rows, 'row')} with text, and {self.with_speaker:,} with a speaker"
        counts = counts if self.are_taken else count(self.rows, "row")
        left_out = ", ".join(f"{number:,} {why}" for why, number in self.left_out.items())
        return f"Layout: {', '.join(self.layouts) or FILES}; {counts}" + (f"\nLeft out: {left_out}" if left_out else "")


def speed_line(verb: str, recordings: int, audio_seconds: float, seconds: float) -> str:
    work = f"{count(recordings, 'recording')} ({format_seconds(audio_seconds)})"
    return f"{verb} {work} in {format_seconds(seconds)}: {audio_seconds / seconds:,.1f}x real time"


def speech_line(speech: Mapping[str, float]) -> str:
    """How much of the speech that was found is in clips, and why the rest is not."""
    found = sum(speech.values()) or 1
    reasons = [
        f"{seconds / found:.0%} {_LEFT_OUT.get(reason, reason.replace('_', ' '))}"
        for reason, seconds in sorted(speech.items(), key=lambda item: -item[1])
        if reason != "kept" and seconds / found >= 0.005
    ]
    kept = f"Speech kept: {format_seconds(speech.get('kept', 0))} ({speech.get('kept', 0) / found:.0%})"
    return kept + (f". Left out: {', '.join(reasons)}" if reasons else "")


def closing_lines(ignored: Mapping[str, int], skips: Sequence[Skip], skips_path: object) -> list[str]:
    kinds = ", ".join(f"{number:,} {kind}" for kind, number in Counter(ignored).most_common(8))
    lines = [f"Passed over, as not recordings: {kinds}{', ...' if len(ignored) > 8 else ''}"] if ignored else []
    listed = f", all listed in {skips_path}" if skips_path else ""
    return lines + ([f"Skipped {len(skips):,}{listed}", *skip_lines(skips)] if skips else [])


def skip_line(skip: Skip, **more: str | None) -> str:
    """One line of a skipped.jsonl."""
    return json.dumps({name: printable(value) for name, value in skip._asdict().items()} | more) + "\n"


def skip_lines(skips: Sequence[Skip]) -> list[str]:
    """Each reason with its count, and a few of its cases."""
    lines = []
    for reason, number in Counter(skip.reason for skip in skips).most_common():
        cases = [skip for skip in skips if skip.reason == reason][:_EXAMPLES]
        lines += [f"  {reason}: {number:,}", *(f"    {one_line(f'{skip.where}: {skip.detail}')}" for skip in cases)]
    return lines
