"""See that no id in a corpus stands for two things."""

from collections.abc import Iterable
from itertools import chain

from auricle.errors import UsageError
from auricle.jobs.matcher import UNMATCHED, Match, Matcher
from auricle.sources.packed import KeyIndex
from auricle.sources.segment import Segment, source_checksum
from auricle.sources.source_file import hash_of


def may_replace(match: Match) -> bool:
    """Whether a segment may take over the outcome that has its id. Only the source that gave a span may change it."""
    _, segment, _, outcome = match
    path = segment.recording.path
    if outcome.rows and (
        (outcome.recording.path != path and hash_of(path) not in (outcome.recording.sha256, None))
        or (not outcome.covers(segment) and outcome.source != source_checksum(segment.source))
    ):
        held = f"{outcome.recording.path} from {outcome.segment.start:g} s, which is in the corpus,"
        raise _clash(segment.id, held, segment.where)
    return True


def check_ids(matcher: Matcher) -> dict[int, int]:
    """Refuse ids that clash. Gives, for each new span of a file that the corpus has under that id, one of its keys."""
    others, segments = matcher.others, matcher.segments
    by_id = KeyIndex(each.id for each in chain((outcome.segment for outcome in others), segments))
    placed: dict[int, int] = {}
    for positions in by_id.repeats():
        held = [at for at in positions if at < len(others) and matcher.other_keys[at] != UNMATCHED]
        named = [at - len(others) for at in positions if at >= len(others)]
        _check(chain((outcome.segment for outcome in others.take(held) if outcome.rows), segments.take(named)))
        key = max([UNMATCHED, *(matcher.other_keys[at] for at in held), *matcher.keys[named].tolist()])
        new = [at for at in named if matcher.keys[at] == UNMATCHED != key]
        placed |= dict.fromkeys(sorted(new, key=lambda at: segments[at].start), key)
    return placed


def _check(segments: Iterable[Segment]) -> None:
    """One id is one file; and one span of it, unless the start is going to be added to the id."""
    files: dict[str, Segment] = {}
    spans: dict[tuple[str, float, bool], Segment] = {}
    for each in segments:
        first = files.setdefault(each.id, each)
        same_file = first.recording.real_path == each.recording.real_path
        if first is not each and same_file and not (first.own_id or each.own_id):
            spans.setdefault((first.id, first.start, first.duration is None), first)
            first = spans.setdefault((each.id, each.start, each.duration is None), each)
        if first is not each:
            raise _clash(each.id, first.where, each.where)


def _clash(name: str, first: str, second: str) -> UsageError:
    return UsageError(
        f"the id {name!r} would stand for both {first} and {second}. "
        'Name a folder above both as the source, rename one, or give each its own "id" in a manifest.'
    )
