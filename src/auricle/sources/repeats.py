"""Merge the mentions of one span, so that a recording which is named twice becomes one row."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from auricle.sources.packed import Packed
from auricle.sources.segment import LABELS, Segment, Span, is_all, source_checksum
from auricle.sources.source_file import read_header


def merge_repeats(packed: Packed[Segment], indices: list[int]) -> Iterator[int]:
    """Merge the segments at `indices`, which start at one point of one file. Gives the indices to leave out.

    A manifest's rows repeat only if they are identical. Other sources add to a segment's labels, if they agree.
    """
    segments = list(packed.take(indices))
    ambiguous = not segments[0].start and len({each.duration for each in segments}) > 1
    length = read_header(segments[0].recording.real_path).seconds if ambiguous else None
    kept: dict[object, Segment] = {}  # by all that two identical rows have in common
    by_span: dict[Span, dict[str, list[Segment]]] = defaultdict(dict)  # and then by source
    ids: Counter[tuple[Span, str]] = Counter()
    positions = []
    for index, each in zip(indices, segments, strict=True):
        if length and is_all(each.duration, length):
            each.duration = None
        labels = [getattr(each, label) for label in LABELS if label != "extra" or not each.in_conversation]
        key = each.span, each.source, each.own_id and each.id, each.caption_path, *labels
        rows = by_span[each.span]
        others = (other for source, own in rows.items() if source != each.source or not each.line for other in own)
        same_source = (x for x in rows.get(each.source, [])[:1] if x.in_conversation or each.in_conversation)
        if first := kept.get(key) or next((x for x in chain(others, same_source) if _can_merge(x, each)), None):
            _fill_gaps(first, each)
            yield index
            continue
        kept[key] = each
        rows.setdefault(each.source, []).append(each)
        positions.append(index)
        ids[each.span, each.id] += 1
        if not each.own_id and ids[each.span, each.id] > 1:
            each.id += f"#{ids[each.span, each.id]}"
    for index, each in zip(positions, kept.values(), strict=True):
        packed[index] = each


def _can_merge(first: Segment, later: Segment) -> bool:
    """Whether no id or label is given differently by two mentions of one span."""
    if first.own_id and later.own_id and first.id != later.id:
        return False
    first.read_caption(), later.read_caption()
    differing = {label for label in LABELS if len({getattr(first, label), getattr(later, label)} - {None, ""}) > 1}
    if not (first.line and later.line):
        differing.discard("speaker")  # one is only a guess from the file's name
    if first.in_conversation or later.in_conversation:
        differing.discard("extra")
    return not differing


def _fill_gaps(first: Segment, later: Segment) -> None:
    """Give `first` the labels and the id that only `later` has."""
    first.read_caption().caption_path = first.caption_stat = None  # its text may now come from elsewhere
    later.read_caption()
    source = source_checksum(later.source)
    first.other_sources = tuple({*first.other_sources, source})
    for label in LABELS:
        is_guess = label == "speaker" and later.line and not first.line
        if (is_guess or not getattr(first, label)) and getattr(later, label) is not None:
            setattr(first, label, getattr(later, label))
            first.label_sources = first.label_sources | {label: source}
    if later.own_id and not first.own_id:
        first.id, first.own_id = later.id, True
