"""A clip's length and its log-mel frames or encoder states, from a corpus."""

import hashlib
import math
import os
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, repeat

import numpy as np

from auricle.audio.arrays import Floats
from auricle.corpus import format1
from auricle.corpus.reader import Corpus
from auricle.errors import AudioError
from auricle.files import PathLike
from auricle.models.whisper.mel import PIECE_FRAMES, RATE
from auricle.models.whisper.model import PIECE_STATES
from auricle.sources.packed import KeyIndex
from auricle.sources.segment import Stat, is_all
from auricle.sources.source_file import SourceFile
from auricle.speechllm.features import ClipFeatures
from auricle.speechllm.rows import Clip

# Arrays, not objects, so that forked workers go on sharing them.
_RECORD = np.dtype(
    [
        ("stat", np.int64, 3),
        *((name, np.int64) for name in ("content", "path", "row", "start", "frames")),
        *((name, np.int32) for name in ("rate", "channels", "channel")),
        *((name, np.bool_) for name in ("to_end", "all_of_file")),
    ]
)
_MODELS = ("whisper", "whisper-mel")


class StoredFeatures:
    """Features read from a corpus. A clip is found by its path, or by its content if it was moved or touched."""

    def __init__(self, corpus: Corpus | PathLike, column: str | None) -> None:
        paths = [part.path for part in corpus.parts] if isinstance(corpus, Corpus) else corpus
        self._corpus = Corpus(paths, missing="keep")
        self.column = self._corpus.choose_column(column, _MODELS, "the option column")
        self.output = self._corpus.outputs[self.column]
        self.has_states = self.output.model == "whisper"
        self._clips = np.fromiter(self._records(), _RECORD)
        self._by_content, self._by_path = (KeyIndex(map(int, self._clips[key])) for key in ("content", "path"))

    def load_features(self, clip: Clip, limit: int) -> ClipFeatures:
        record = self._find(clip)
        samples = math.ceil(int(record["frames"]) * (RATE / int(record["rate"])))
        return ClipFeatures(min(samples, limit), samples > limit, partial(self._frames, int(record["row"])))

    def _frames(self, row: int) -> Floats:
        """Read the first 30 s. Whisper encodes each 30 s separately, so these equal the frames of a clip cut there."""
        return self._corpus.row(row, (self.column,))[self.column][: PIECE_STATES if self.has_states else PIECE_FRAMES]

    def _find(self, clip: Clip) -> np.void:
        path, stat = os.path.realpath(clip.audio_filepath), Stat.of(clip.audio_filepath)
        named = self._clips[self._by_path.find(_key(path))[:1]]
        untouched = len(named) and (not stat or stat.matches(Stat(*named[0]["stat"].tolist())))
        spans = self._clips[self._by_content.find(int(named[0]["content"]) if untouched else _content_key(path, stat))]
        oldest = spans[spans["stat"][:, 2].argmin()] if len(spans) else None  # by ctime
        if stat and oldest is not None and _was_misread(path, stat, Stat(*oldest["stat"].tolist())):
            raise AudioError("not in the corpus", "an earlier release misread it: run auricle encode on the manifest")
        for record in spans[spans["start"] == np.round(clip.offset * spans["rate"])]:
            is_mono = record["channels"] == 1 and not clip.channel
            if _same_end(record, clip.duration) and (is_mono or record["channel"] == _channel_number(clip.channel)):
                return record
        cause = "has changed since it was encoded" if len(named) and not len(spans) else f"has no whole {self.column}"
        raise AudioError("not in the corpus", f"it {cause} in {self._corpus.path}: run auricle encode on the manifest")

    def _records(self) -> Iterator[tuple[object, ...]]:
        table = self._corpus.table(["whole", "start", "duration", "sample_rate", "channels"])
        outcomes = chain.from_iterable(repeat(outcome, outcome.rows) for outcome in self._corpus.outcomes())
        rows = zip(outcomes, *(column.to_numpy() for column in table.columns), strict=True)
        for row, (outcome, whole, start, seconds, rate, channels) in enumerate(rows):
            if whole and self.column in outcome.columns:
                segment, recording = outcome.segment, outcome.recording
                stat = (recording.stat or Stat(0, 0)).as_int64()
                yield (
                    *(stat, _key(recording.sha256), _key(recording.real_path), row),
                    *(round(start * rate), round(seconds * rate), rate, channels, _channel_number(segment.channel)),
                    *(segment.duration is None, outcome.file_seconds is not None),
                )


def _same_end(record: np.void, duration: float | None) -> bool:
    if record["all_of_file"]:
        return is_all(duration, record["frames"] / record["rate"])
    if duration is None:
        return bool(record["to_end"])
    if record["to_end"] and duration * record["rate"] >= record["frames"]:
        return is_all(duration, record["frames"] / record["rate"])
    return bool(round(duration * record["rate"]) == record["frames"])


def _channel_number(channel: int | None) -> int:
    return -1 if channel is None else channel


def _key(text: str) -> int:
    """A hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(os.fsencode(text), digest_size=8).digest(), signed=True)


@lru_cache(4096)
def _was_misread(path: str, stat: Stat, stored: Stat) -> bool:
    """`stat` makes the cache forget a file that changes."""
    return format1.was_misread(path, stored)


@lru_cache(4096)
def _content_key(path: str, stat: Stat | None) -> int:
    """`stat` makes the cache forget a file that changes."""
    with SourceFile(path) as file:
        return _key(file.sha256)
