"""The one pass over the audio: segment it, find the pieces of solo speech, and embed each of them once."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from auricle.audio.arrays import Floats
from auricle.models.glm.speaker.cells import CellEmbedder, Embeddings
from auricle.models.pyannote.sizes import HOP, RATE
from auricle.models.windows import batches
from auricle.runtime.parallel.cores import parallel_map
from auricle.steps.diarize.chunks import WINDOWS, Segmented, at_usual_level, chunks_of, segment
from auricle.steps.diarize.frames import Frames
from auricle.steps.diarize.networks import Networks
from auricle.steps.diarize.pieces import Piece, PieceFinder

_CALL_SAMPLES = 12 * RATE  # of pieces in one call of CAM++


class Scan(NamedTuple):
    """All that is known of a recording before its voices are told apart."""

    duration: float
    frames: Frames
    pieces: list[Piece]
    embeddings: list[Embeddings]  # of each piece


_Item = tuple[Piece, Floats] | Scan  # a piece with its samples, or the end of a recording, still without its pieces


def scan(
    recordings: Iterable[Iterable[Floats]],
    networks: Networks,
    threads: int,
    progress: Callable[[float], None] | None = None,
) -> Iterator[Scan]:
    """Scan recordings in order. They pass through as one stream, so long and short ones alike fill every thread."""
    chunks = batches(chain.from_iterable(map(chunks_of, recordings)), lambda chunk: len(chunk.starts), WINDOWS)
    segmented = parallel_map(partial(segment, networks.segmenter, networks.detector), chunks, threads)
    items = batches(
        _pieces(chain.from_iterable(segmented), progress), _size, _CALL_SAMPLES * networks.embedder.call_scale
    )
    pieces: list[Piece] = []
    embeddings: list[Embeddings] = []
    for item, embedding in chain.from_iterable(parallel_map(partial(_embed, networks.embedder), items, threads)):
        if isinstance(item, Scan):
            yield item._replace(pieces=pieces, embeddings=embeddings)
            pieces, embeddings = [], []
        else:
            assert embedding
            pieces.append(item[0])
            embeddings.append(embedding)


def _pieces(chunks: Iterable[Segmented], progress: Callable[[float], None] | None) -> Iterator[_Item]:
    finder = PieceFinder()
    for segmented in chunks:
        yield from finder.add(segmented)
        chunk = segmented.chunk
        seconds = (chunk.first * HOP + (len(chunk.samples) if chunk.is_last else chunk.settled * HOP)) / RATE
        if progress:
            progress(seconds)
        if chunk.is_last:
            yield Scan(seconds, finder.frames(), [], [])
            finder = PieceFinder()


def _size(item: _Item) -> int:
    return RATE // 10 if isinstance(item, Scan) else len(item[1])


def _embed(embedder: CellEmbedder, items: list[_Item]) -> list[tuple[_Item, Embeddings | None]]:
    clips = {index: at_usual_level(item[1]) for index, item in enumerate(items) if not isinstance(item, Scan)}
    found = dict(zip(clips, embedder(list(clips.values())) if clips else [], strict=True))
    return [(item, found.get(index)) for index, item in enumerate(items)]
