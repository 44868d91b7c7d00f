"""Decoding by FFmpeg, with the checks on each packet for the damage that FFmpeg passes over."""

import itertools
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

import av

from auricle.audio.arrays import Floats
from auricle.audio.decoders import filter_graph
from auricle.audio.decoders.decoder import BLOCK_SAMPLES, Decoder, damaged, ends_early
from auricle.audio.stream import conform
from auricle.audio.timeline import Timeline
from auricle.errors import AudioError

_EXACT_HEADERS = ("flac", "tta", "wv", "ape")  # FFmpeg's formats that state their length to the sample
_MAX_JITTER_SECONDS = 0.15  # timestamps jitter by up to a packet
_MAX_FRAMING_BYTES = 282  # between two packets: the largest header of an Ogg page
_MAX_WAIT_SECONDS = 0.2  # for the lock, so that a decoder that hangs does not hold up the others

_decode_lock = threading.Lock()


def has_gaps(file: BinaryIO) -> bool:
    with _open_stream(file) as (container, stream):
        timeline = Timeline(container, stream)
        if not timeline.may_have_gaps() or timeline.starts_late:
            return timeline.starts_late
    with _open_stream(file) as (container, stream), suppress(AudioError):  # a gap past the limit is a gap too
        timeline = Timeline(container, stream)
        for _ in timeline.fill(_frames(container, stream, timeline)):
            if timeline.silence_seconds:
                break
    return timeline.silence_seconds > 0


@contextmanager
def _open_stream(file: BinaryIO, **options: str) -> Iterator[tuple[av.container.InputContainer, av.AudioStream]]:
    """Open a file's first audio stream with FFmpeg."""
    file.seek(0)
    nameless = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell)  # FFmpeg would go by the extension
    try:
        # With no protocol allowed, a playlist cannot make FFmpeg open other files or addresses.
        container = av.open(cast(BinaryIO, nameless), "r", options={"protocol_whitelist": "none", **options})
    except (av.FFmpegError, OSError):
        raise AudioError("not audio", "no decoder recognises its content") from None
    with container:
        if not container.streams.audio:
            raise AudioError("not audio", "it has no audio stream")
        stream = container.streams.audio[0]
        if stream.codec_context is None:
            raise AudioError("unsupported", "there is no decoder for its codec")
        yield container, stream


@contextmanager
def open_with_ffmpeg(file: BinaryIO, **options: str) -> Iterator[Decoder]:
    with _open_stream(file, **options) as (container, stream):
        timeline = Timeline(container, stream)
        frames = timeline.fill(_frames(container, stream, timeline))
        first = next(frames, None)
        if first is None:
            raise AudioError("empty", "it holds no samples that can be decoded")
        rate, channels = first.sample_rate, first.layout.nb_channels
        if stream.duration and stream.time_base:
            seconds = timeline.silence_seconds + float(stream.duration * stream.time_base)
        else:
            seconds = (container.duration or 0) / 1e6
        expected = round(seconds * rate) or None
        blocks = _blocks(itertools.chain([first], frames), BLOCK_SAMPLES // channels)
        if container.format.name in _EXACT_HEADERS:
            blocks = _as_stated(blocks, rate, channels, expected or 0)
        layouts: set[tuple[int, int]] = set()

        def noted(item: tuple[int, Floats]) -> tuple[int, Floats]:
            layouts.add((item[0], item[1].shape[1]))
            return item

        def is_irregular() -> bool:
            return bool(layouts - {(rate, channels)}) or timeline.silence_seconds > 0

        samples = _serialized(conform(map(noted, blocks), rate, channels))
        if filter_graph.can_decode(file, stream) and not timeline.starts_late:
            samples = _by_graph(file, stream, first, samples)
        with closing(samples):
            yield Decoder(rate, channels, expected, samples, None, is_irregular)


def _by_graph(
    file: BinaryIO, stream: av.AudioStream, first: av.AudioFrame, by_packet: Iterator[Floats]
) -> Generator[Floats, None, None]:
    """The blocks of a filter graph. If that meets anything unusual, the rest come from `by_packet`, which judges it."""
    offset, given = file.tell(), 0
    try:
        with filter_graph.with_descriptor(file) as source:
            for block in filter_graph.decode(source, stream, first):
                given += len(block)
                yield block
        return
    except (filter_graph.IrregularStreamError, av.FFmpegError, OSError):
        file.seek(offset)  # where the demuxer of `by_packet` left it
    for block in by_packet:
        if given < len(block):
            yield block[given:]
        given = max(0, given - len(block))


def _checked_for_jumps(
    packets: Iterator["av.Packet[Any]"], container: av.container.InputContainer, tick: float
) -> Iterator["av.Packet[Any]"]:
    """FFmpeg silently skips damage in Ogg and Matroska, so a jump in their timestamps is an error.

    A Matroska recorder may have paused, and PyAV 19 counts the first page of a captured Ogg stream from 0. There a
    jump counts only if bytes were skipped too.
    """
    ogg, due = container.format.name == "ogg", None
    first = previous = end = 0  # offsets in the file; the packets of an Ogg page share one
    for packet in packets:
        if (start := packet.pts) is not None:
            offset = packet.pos or 0
            jumps = due is not None and (start - due) * tick > _MAX_JITTER_SECONDS
            if jumps and ((ogg and previous != first) or offset - end > _MAX_FRAMING_BYTES):
                raise damaged(f"the sound before {start * tick:.1f} s is missing")
            due, end = start + (packet.duration or 0), (end if offset == previous else offset) + packet.size
            first, previous = first or offset, offset
        yield packet
    if not ogg and due is not None and (container.duration or 0) / 1e6 - due * tick > 2 * _MAX_JITTER_SECONDS:
        raise damaged(f"the sound after {due * tick:.1f} s is missing")


def _with_end_padding(packets: Iterator["av.Packet[Any]"], stream: av.AudioStream) -> Iterator["av.Packet[Any]"]:
    """Keep an MP4 stream's last frame whole. PyAV 19 trims it and 18 does not, and stored rows depend on the length."""
    last_second = (stream.duration or 0) - 1 / float(stream.time_base or 1)  # looking at every packet would be slow
    for packet in packets:
        if (packet.pts or 0) >= last_second and packet.has_sidedata("skip_samples"):
            skip = packet.get_sidedata("skip_samples")
            skip.update(bytes(skip)[:4] + bytes(4) + bytes(skip)[8:])  # samples to skip at the start, then at the end
            packet.set_sidedata(skip)
        yield packet


def _frames(
    container: av.container.InputContainer, stream: av.AudioStream, timeline: Timeline
) -> Iterator[av.AudioFrame]:
    """Decode a stream. A bad packet is an error in the middle, but a tag or padding at either end.

    A transport stream is made to lose packets, so there a bad one is a dropout.
    """
    name, tick = container.format.name, float(stream.time_base or 0)
    last: av.Packet[Any] | None = None  # that gave sound
    context, hole = stream.codec_context, False
    is_mpeg_audio = context.name.startswith(("mp1", "mp2", "mp3"))

    def position() -> str:
        ticks = last.pts - (stream.start_time or 0) if last is not None and last.pts else 0
        return f"at {max(0, ticks * tick):.1f} s"

    try:
        packets = timeline.packets()
        if name == "ogg" or (name.startswith("matroska") and len(container.streams) == 1):
            packets = _checked_for_jumps(packets, container, tick)
        elif name.startswith("mov"):
            packets = _with_end_padding(packets, stream)
        for packet in packets:
            try:
                decoded = packet.decode()
            except av.FFmpegError:
                is_tag = bytes(packet).startswith((b"ID3", b"TAG", b"APETAGEX"))  # between joined MP3 files
                hole = hole or (last is not None and not is_tag and name != "mpegts")
                continue
            for frame in decoded:
                if hole and packet.size:
                    raise damaged(f"a packet {position()} does not decode")
                if is_mpeg_audio:  # whose decoder labels a frame with the rate of the one before
                    frame.sample_rate = context.sample_rate
                last = packet
                yield frame
    except (av.FFmpegError, OSError) as error:
        raise damaged(f"{error.strerror} {position()}") from None


def _blocks(frames: Iterator[av.AudioFrame], wanted: int) -> Iterator[tuple[int, Floats]]:
    """Gather frames into blocks, each with its rate, in FFmpeg's FIFO, so that Python converts only once a block."""

    def drain() -> Iterator[tuple[int, Floats]]:
        for block in to_floats.resample(joined) if (joined := queue.read()) else []:
            yield block.sample_rate, filter_graph.as_array(block)

    queue, to_floats = av.AudioFifo(), av.AudioResampler(format="flt")
    for frame in frames:
        frame.pts = None
        try:
            queue.write(frame)
        except ValueError:  # the rate, the channels or the sample format changed
            yield from drain()
            queue, to_floats = av.AudioFifo(), av.AudioResampler(format="flt")
            queue.write(frame)
        if queue.samples >= wanted:
            yield from drain()
    yield from drain()


def _as_stated(
    blocks: Iterator[tuple[int, Floats]], rate: int, channels: int, frames: int
) -> Iterator[tuple[int, Floats]]:
    """Hold a lossless stream to the one rate, channel count and length that its header states."""
    position = 0
    for own_rate, block in blocks:
        if (own_rate, block.shape[1]) != (rate, channels):
            raise AudioError("unsupported", f"its rate or channels change at {position / rate:.1f} s")
        position += len(block)
        yield rate, block
    if position < frames:
        raise ends_early(position / rate, frames / rate)


def _serialized(blocks: Iterator[Floats]) -> Generator[Floats, None, None]:
    """Decode on one thread at a time. PyAV releases the GIL several times a packet, so two are slower than one."""
    while True:
        locked = _decode_lock.acquire(timeout=_MAX_WAIT_SECONDS)
        try:
            block = next(blocks, None)
        finally:
            if locked:
                _decode_lock.release()
        if block is None:
            return
        yield block
