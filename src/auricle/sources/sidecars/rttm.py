"""RTTM: who speaks when, in one recording or in many. It has no text."""

from collections import defaultdict

from auricle.sources.sidecars.cue import Cue


def parse_rttm(text: str) -> dict[str, list[Cue]]:
    """Each recording's turns. Channels count from 1, and mean something only where a recording has several."""
    turns: dict[str, list[Cue]] = defaultdict(list)
    for number, words in enumerate(map(str.split, text.split("\n")), 1):
        if words and words[0].upper() == "SPEAKER":
            try:
                start, duration = (float(time.replace(",", ".")) for time in words[3:5])
                channel = int(words[2]) if words[2].isdecimal() else None
                turns[words[1]].append(Cue(start, start + duration, None, words[7].replace("<NA>", ""), channel))
            except (ValueError, IndexError):
                raise ValueError(f"line {number} is not SPEAKER FILE CHANNEL START DURATION <NA> <NA> NAME") from None
    if text.strip() and not turns:
        raise ValueError("no line of it begins with SPEAKER")
    for cues in turns.values():
        channels = {cue.channel for cue in cues}
        first = 0 if 0 in channels else 1
        cues[:] = [
            x._replace(channel=None if len(channels) < 2 or x.channel is None else x.channel - first) for x in cues
        ]
    return dict(turns)
