"""The two audio decoders, and the rule that chooses between them.

libsndfile reads PCM, FLAC and CAF's ALAC whose header gives a length. FFmpeg (inside PyAV) reads everything else.
Neither can do all: libsndfile stops early in some MP3 files, and FFmpeg reads big-endian WAV as noise.
FFmpeg also gets the length of a Vorbis file wrong if all its sound is on one page, so those go to libsndfile too.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import BinaryIO, cast

import soundfile

from auricle.audio.arrays import Floats, check_layout
from auricle.audio.chunks import LAYOUTS
from auricle.audio.decoders.decoder import Decoder, damaged
from auricle.audio.decoders.libsndfile import RAW_SUBTYPES, flac_decoder, libsndfile_decoder, open_if_suited
from auricle.audio.parts import FileSlice, Part, find_parts
from auricle.audio.stream import conform


@contextmanager
def open_decoder(file: BinaryIO) -> Iterator[Decoder]:
    parts = find_parts(file)
    if len(parts) > 1 or (parts and (parts[0].is_misstated or parts[0].is_unsized)):
        parts = [part for part in parts if part.end > part.start] or parts[:1]
        with _open_part(file, parts[0]) as decoder:
            is_piped = len(parts) == 1 and not parts[0].is_misstated
            decoder = decoder if len(parts) == 1 else _joined(file, decoder, parts)
            yield replace(decoder, is_irregular=lambda: not is_piped)
    elif (sound := open_if_suited(file)) is not None:
        with sound:
            yield flac_decoder(file, libsndfile_decoder(sound)) if sound.format == "FLAC" else libsndfile_decoder(sound)
    else:
        with _ffmpeg(file) as decoder:
            yield decoder


@contextmanager
def _open_part(file: BinaryIO, part: Part) -> Iterator[Decoder]:
    """Decode all of a part's samples, whatever size its header states."""
    whole = cast(BinaryIO, FileSlice(file, part.header, part.end))
    magic = whole.read(4)
    whole.seek(0)
    try:
        info = soundfile.info(whole)
    except soundfile.LibsndfileError:
        info = None
    if info and info.subtype.startswith(RAW_SUBTYPES):
        check_layout(info.samplerate, info.channels)
        endian = LAYOUTS[magic].order if info.endian == "FILE" else info.endian
        samples = FileSlice(file, part.start, part.end)
        with soundfile.SoundFile(samples, "r", info.samplerate, info.channels, info.subtype, endian, "RAW") as sound:
            yield libsndfile_decoder(sound)
    elif part.end > part.stated_end and magic not in (b"RIFF", b"RF64"):
        raise damaged("it is compressed, and longer than its header says")
    else:
        with _ffmpeg(whole, ignore_length="1") as decoder:
            yield decoder


def _joined(file: BinaryIO, first: Decoder, parts: list[Part]) -> Decoder:
    """One decoder for all the parts, at the rate and channels of the first, which is open."""

    def blocks() -> Iterator[tuple[int, Floats]]:
        yield from ((first.rate, block) for block in first.blocks)
        for part in parts[1:]:
            with _open_part(file, part) as decoder:
                yield from ((decoder.rate, block) for block in decoder.blocks)

    sizes = [part.end - part.start for part in parts]
    expected = first.expected_frames and first.expected_frames * sum(sizes) // sizes[0]
    return Decoder(first.rate, first.channels, expected, conform(blocks(), first.rate, first.channels))


def has_filled_gaps(file: BinaryIO) -> bool:
    """Whether decoding fills in silence. Only a file with uneven timestamps is decoded, up to its first gap."""
    from auricle.audio.decoders import ffmpeg

    return ffmpeg.has_gaps(file)


def _ffmpeg(file: BinaryIO, **options: str) -> AbstractContextManager[Decoder]:
    from auricle.audio.decoders import ffmpeg  # late, as PyAV is slow to import

    return ffmpeg.open_with_ffmpeg(file, **options)
