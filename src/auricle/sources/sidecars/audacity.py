"""Audacity's labels: a start, an end and a text on each line, with tabs between."""

import re

from auricle.sources.sidecars.cue import Cue

LABEL_LINE = re.compile(r"(-?\d+(?:[.,]\d+)?)\t(-?\d+(?:[.,]\d+)?)(?:\t(.*))?")


def parse_audacity(text: str, choice: str | None = None) -> list[Cue]:
    cues = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if found := LABEL_LINE.fullmatch(line):
            start, end = (float(time.replace(",", ".")) for time in found.groups()[:2])
            cues.append(Cue(max(start, 0), end, (found[3] or "").strip() or None))
        elif line and not line.startswith("\\") and (cues or "\t" in line):  # frequencies, or a title above all
            raise ValueError(f"line {number} is not a start, an end and a label, with tabs between")
    return cues
