"""What an output remembers of each segment that its sources named, and how a shard's footer stores that."""

import base64
import json
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from auricle.corpus import format1
from auricle.sources.fingerprint import Fingerprint
from auricle.sources.segment import Recording, Segment, Skip, is_all
from auricle.sources.source_file import read_header

ROWS_KEPT = " (its rows stay as they were)"  # ends the detail of a skip whose segment was encoded before


class Edit(msgspec.Struct, omit_defaults=True, gc=False):
    """The labels that a user has given to the clip with this span."""

    start: float
    duration: float
    text: str | None = None
    speaker: str | None = None
    language: str | None = None
    cells: dict[str, int] = {}  # for a label that a table had twice and in two ways, a checksum of both
    earlier: dict[str, list[int]] = {}  # for each label, the checksums of the values that edits have replaced


class Removed(msgspec.Struct, omit_defaults=True, frozen=True, gc=False):
    """A clip that a user has removed."""

    start: float
    duration: float
    whole: bool = False
    in_text: bool = False  # the segment's text has its words
    several_voices: bool = False  # were heard in the segment, which the other clips may no longer show


class Outcome(msgspec.Struct, omit_defaults=True, gc=False):
    """How a segment ended: as rows, as a skip, or as both if only a part failed."""

    segment: Segment  # stored without its text, split and extra, which the rows hold
    labels_checksum: int = 0
    source: int = 0  # the `source_checksum` of the SOURCE that last named it
    rows: int = 0
    seconds: float = 0.0  # in its rows
    silent_seconds: float = 0.0  # that cutting at pauses left out
    file_seconds: float | None = None  # the file's length, if the span turned out to be all of it
    columns: tuple[str, ...] = ()  # the computed columns that all its rows have
    skip: Skip | None = None
    dropped_under: float | None = None  # the shortest clip allowed, if a part was left out for being shorter
    settled: bool = False  # False if another attempt could give more
    missing: bool = False  # the last run over its source no longer found it there
    has_text: bool = False
    is_irregular: bool = False  # other programs would read other samples from its file
    fingerprint: Fingerprint = ()  # of the segment's samples
    edits: tuple[Edit, ...] = ()
    removed: tuple[Removed, ...] = ()
    hides_text: bool = False  # its text has removed words, so it is no row's caption
    speech: dict[str, float] = {}  # seconds that cutting by words or speakers "kept", and left out for each reason
    placed_text: int = 0  # a checksum of the text that was last aligned with its clips
    is_aligned: bool = False  # some clip has a part of that text
    doubtful: int = 0  # rows with no text, as the recogniser's may be wrong
    disagreeing: int = 0  # rows whose given text is not what was recognised
    is_ungrouped: bool = False  # some voice has no label yet

    @classmethod
    def planned(cls, segment: Segment) -> "Outcome":
        """The outcome of a segment that has not been read: only what tells it from the others."""
        s, recording = segment, Recording(segment.recording.path, segment.recording.real_path)
        return cls(Segment(s.id, recording, s.start, s.duration, s.channel, own_id=s.own_id, source=s.source))

    @property
    def recording(self) -> Recording:
        return self.segment.recording

    @property
    def keeps_text(self) -> bool:
        """Whether one row holds all of the segment's speech, so that the segment's text is that row's."""
        return self.rows == 1 and self.dropped_under is None and not (self.segment.text_is_shared or self.removed)

    @property
    def is_curated(self) -> bool:
        return bool(self.edits or self.removed)

    def without_rows(self, skip: Skip) -> "Outcome":
        """The outcome of a segment that is to be encoded again. It keeps what the user has written."""
        fingerprint = self.fingerprint if self.edits else ()
        return replace(Outcome.planned(self.segment), skip=skip, edits=self.edits, fingerprint=fingerprint)

    def as_stored(self) -> "Outcome":
        bare = Outcome.planned(self.segment).segment
        bare.recording, bare.label_sources = self.recording, self.segment.label_sources
        if self.rows or not self.removed:
            bare.speaker, bare.language = self.segment.speaker, self.segment.language
        bare.text_is_shared = self.segment.text_is_shared
        return replace(self, segment=bare)

    def covers(self, segment: Segment) -> bool:
        """Whether `segment` is the same span of a file, perhaps by another spelling of "all of it"."""
        if segment.channel != self.segment.channel and not self._is_sole_channel(segment):
            return False
        if self.segment.span[1:3] == segment.span[1:3]:
            return True
        return not segment.start and self.file_seconds is not None and is_all(segment.duration, self.file_seconds)

    def is_cut_for(self, segment: Segment, min_seconds: float) -> bool:
        return self.covers(segment) and min_seconds >= (self.dropped_under or 0)

    def recovered(self) -> "Outcome":
        """This outcome without the failure that the last attempt ended in."""
        return self if self.settled else replace(self, skip=None, settled=True)

    def lacks(self, columns: Collection[str]) -> bool:
        """Whether it has rows, and they are without one of `columns`."""
        return self.rows > 0 and not all(map(self.columns.__contains__, columns))

    def is_stale(self, segment: Segment, columns: Collection[str], min_seconds: float) -> bool:
        """Whether the rows need anything that `segment` could give."""
        stat = segment.recording.stat
        untouched = stat in (self.recording.stat, None) and not segment.fault
        same = untouched and self.labels_checksum == segment.labels_checksum and self.is_cut_for(segment, min_seconds)
        same = same and self.missing == (stat is None) and self.segment.source == segment.source
        return not (self.settled and same) or (self.lacks(columns) and stat is not None)

    def _is_sole_channel(self, segment: Segment) -> bool:
        """Whether "channel 0" and "all channels" are the same."""
        if segment.channel or self.segment.channel:
            return False
        return (self.recording.channels or read_header(segment.recording.path).channels) == 1


def pack_outcomes(outcomes: Mapping[int, Outcome]) -> bytes:
    """Outcomes by their slot in a shard, as one line of text."""
    listed = json.dumps(msgspec.to_builtins(list(outcomes.items())), separators=(",", ":"), check_circular=False)
    return base64.b64encode(zlib.compress(listed.encode(), 1))


def unpack_outcomes(packed: bytes) -> dict[int, Outcome]:
    """The reverse of `pack_outcomes`. Raises `ValueError` if `packed` is damaged."""
    try:
        return _parse_outcomes(zlib.decompress(base64.b64decode(packed)) if packed else b"[]")
    except (zlib.error, msgspec.ValidationError) as error:
        raise ValueError(error) from None


def _parse_outcomes(listed: bytes) -> dict[int, Outcome]:
    """msgspec's parser is five times as fast as Python's, but refuses format 1 and a path that is not UTF-8."""
    with suppress(msgspec.DecodeError):
        return dict(msgspec.json.decode(listed, type=list[tuple[int, Outcome]]))
    stored = json.loads(listed)
    named = {slot: format1.outcome_fields(each) if isinstance(each, list) else each for slot, each in stored}
    return msgspec.convert(named, dict[int, Outcome])
