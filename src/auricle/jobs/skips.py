"""The recordings that gave no rows, counted by reason."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from auricle.errors import AuricleError
from auricle.sources.segment import Skip

_EXAMPLES = 10  # of each reason


@dataclass
class Reason:
    """The skips that have one reason: their number, and a few of them."""

    name: str
    skips: int = 0
    examples: list[Skip] = field(default_factory=list)


def skips_by_reason(path: Path) -> list[Reason]:
    """The skips in a skipped.jsonl, with the commonest reason first."""
    if not path.is_file():
        return []
    reasons: dict[str, Reason] = {}
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                stored = json.loads(line)
                skip = Skip(*(str(stored[name]) for name in Skip._fields))
            except (ValueError, TypeError, KeyError):
                raise AuricleError(
                    f"{path}:{number} is not a skip as auricle writes them, in UTF-8: run encode again, "
                    "or remove the file"
                ) from None
            reason = reasons.setdefault(skip.reason, Reason(skip.reason))
            reason.skips += 1
            if reason.skips <= _EXAMPLES:
                reason.examples.append(skip)
    return sorted(reasons.values(), key=lambda reason: -reason.skips)
