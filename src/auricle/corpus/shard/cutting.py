"""One recording's clips, cut as the corpus cuts: at a fixed length, or at pauses."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from auricle.audio import Audio
from auricle.audio.arrays import Floats
from auricle.corpus.recording import Recording
from auricle.corpus.shard.clips import Cut, SourceFile
from auricle.corpus.shard.segment import segments
from auricle.corpus.storage.contents import Contents

_BLOCK_SECONDS = 20  # read at a time while looking for pauses


class Cutting:
    """Iterate once. Afterwards `seconds` is the recording's length, and `is_all_of_file` is known."""

    def __init__(self, source: SourceFile, recording: Recording, contents: Contents, threads: int) -> None:
        self._contents = contents
        self._threads = threads
        length = _BLOCK_SECONDS if contents.segment else contents.max_seconds
        self._pieces = source.clips(recording.offset, recording.duration, length)
        self._frames = 0
        self._ended = False
        self.seconds = 0.0
        self.is_all_of_file = False

    def __iter__(self) -> Iterator[tuple[Cut, Audio]]:
        pieces = map(self._note, self._pieces)
        return self._at_pauses(pieces) if self._contents.segment else pieces

    def _note(self, piece: tuple[Cut, Audio]) -> tuple[Cut, Audio]:
        cut = piece[0]
        self._frames += cut.frames
        self.seconds, self.is_all_of_file = self._frames / cut.rate, cut.all_of_file
        return piece

    def _at_pauses(self, pieces: Iterator[tuple[Cut, Audio]]) -> Iterator[tuple[Cut, Audio]]:
        first, audio = next(pieces)

        def blocks() -> Iterator[Floats]:
            yield from chain([audio.samples], (piece.samples for _, piece in pieces))
            self._ended = True

        limits = self._contents.min_seconds, self._contents.max_seconds
        for start, samples in segments(blocks(), first.rate, *limits, self._threads):
            whole = self._ended and len(samples) == self._frames
            cut = replace(
                first,
                start=first.start + start,
                frames=len(samples),
                whole=whole,
                all_of_file=whole and self.is_all_of_file,
            )
            yield cut, Audio(samples, first.rate)
