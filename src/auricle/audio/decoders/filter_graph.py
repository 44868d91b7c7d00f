"""Decoding of ordinary MP3 and Ogg files by an FFmpeg filter graph, which reads and decodes a whole block in one call.

That call holds no GIL, so threads decode side by side. The graph has the same demuxer and decoder as the loop over
packets, and so gives the same samples. It shows no packets, so it only finds that something is amiss, not what.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

import av
import av.filter
import numpy as np

from auricle.audio.arrays import Floats
from auricle.audio.chunks import FileBytes

_FRAME_SAMPLES = 1 << 17  # over all channels: few enough to stay in the cache
_MAX_LAG_SECONDS = 0.05  # between a timestamp and the samples before it: too little to hide a jump that is damage
_FIRST_OGG_PAGE = b"OggS\0\2"  # of a stream
_SEARCH_BYTES = 1 << 20
_MP3_TAIL_BYTES = 1 << 13  # five of the largest frames
_MP3_SYNC_BITS, _MP3_RATE_BITS = 0xFFE0_0000, 0x0018_0C00  # of a frame's header; the rate needs the MPEG version too
_MAX_COPIED_BYTES = 1 << 24


class IrregularStreamError(Exception):
    """The stream has to be decoded a packet at a time."""


def can_decode(file: BinaryIO, stream: av.AudioStream) -> bool:
    """Whether a graph suits this stream. In other formats, timestamps or padding need work on single packets."""
    size = cast(av.container.InputContainer, stream.container).size or 0
    can_copy = hasattr(os, "memfd_create") and 0 < size <= _MAX_COPIED_BYTES
    return stream.container.format.name in ("mp3", "ogg") and (isinstance(file, io.FileIO) or can_copy)


def decode(file: BinaryIO, stream: av.AudioStream, first: av.AudioFrame) -> Iterator[Floats]:
    """The blocks of a stream that begins with the frame `first`. Each is held until the next shows it to have no hole.

    FFmpeg raises an error for a packet that does not decode, and for a change of rate or channels.
    """
    rate, channels, count = first.sample_rate, first.layout.nb_channels, 0
    held: list[Floats] = []
    start = None  # seconds
    for frame in _frames(file, stream, _FRAME_SAMPLES // channels):
        if (frame.sample_rate, frame.layout.nb_channels) != (rate, channels) or frame.time is None:
            raise IrregularStreamError
        start = frame.time if start is None else start
        if abs(frame.time - start - count / rate) > _MAX_LAG_SECONDS:
            raise IrregularStreamError
        yield from held
        held, count = [as_array(frame)], count + frame.samples
    if not held or not _is_whole(file, stream, count / rate):
        raise IrregularStreamError
    yield from held


@contextmanager
def with_descriptor(file: BinaryIO) -> Iterator[BinaryIO]:
    """`file`, or a copy in memory if it is only bytes or a container's member: the graph reads from a descriptor."""
    if isinstance(file, io.FileIO):
        yield file
        return
    with open(os.memfd_create("audio"), "r+b", buffering=0) as copy:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        if copy.write(file.read(size)) < size:
            raise IrregularStreamError
        yield copy


def as_array(frame: av.AudioFrame) -> Floats:
    """A view [frames, channels] of a frame of interleaved floats."""
    channels = frame.layout.nb_channels
    return np.frombuffer(cast(bytes, frame.planes[0]), np.float32, frame.samples * channels).reshape(-1, channels)


def _frames(file: BinaryIO, stream: av.AudioStream, size: int) -> Iterator[av.AudioFrame]:
    file.seek(0)
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "amovie",
        filename="fd:",
        format_name=stream.container.format.name,
        format_opts=f"fd={file.fileno()}:protocol_whitelist=fd",
        streams=str(stream.index),
        dec_threads="1",
    )
    sink = graph.add("abuffersink")
    gather = graph.add("asetnsamples", nb_out_samples=str(size), pad="0")
    graph.link_nodes(source, gather, graph.add("aformat", sample_fmts="flt"), sink).configure()
    while True:
        try:
            yield cast(av.AudioFrame, sink.pull())
        except av.EOFError:
            return


def _is_whole(file: BinaryIO, stream: av.AudioStream, seconds: float) -> bool:
    """Whether the graph stopped at the true end. It takes any error of the demuxer for the end."""
    if file.read(1):
        return False
    if stream.container.format.name == "mp3":
        return not _ends_at_another_rate(FileBytes(file))
    context = stream.codec_context
    stated = (stream.duration or 0) * float(stream.time_base or 0) - context.initial_padding / context.sample_rate
    return abs(seconds - stated) <= _MAX_LAG_SECONDS and not _has_later_stream(FileBytes(file))


def _ends_at_another_rate(mp3: FileBytes) -> bool:
    """Whether the last frame changes the rate. The decoder would show that only in the frame after it."""
    parser = av.CodecContext.create("mp3", "r")
    packets = [*parser.parse(mp3.at(max(0, mp3.size - _MP3_TAIL_BYTES), _MP3_TAIL_BYTES)), *parser.parse(None)]
    headers = [int.from_bytes(bytes(packet)[:4]) for packet in packets[-3:]]
    rates = [header & _MP3_RATE_BITS for header in headers if header & _MP3_SYNC_BITS == _MP3_SYNC_BITS]
    return len(set(rates)) > 1


def _has_later_stream(ogg: FileBytes) -> bool:
    size = _SEARCH_BYTES + len(_FIRST_OGG_PAGE)
    return any(_FIRST_OGG_PAGE in ogg.at(offset, size) for offset in range(1, ogg.size, _SEARCH_BYTES))
