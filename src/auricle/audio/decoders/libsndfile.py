"""Decoding by libsndfile, and the files that it is trusted with."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import BinaryIO

import numpy as np
import soundfile

from auricle.audio.arrays import Floats
from auricle.audio.decoders.decoder import BLOCK_SAMPLES, Decoder, damaged, ends_early
from auricle.audio.parts import FileSlice, later_flac_files
from auricle.audio.stream import conform

_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"fLaC", b"NIST", b".snd", b"caff")
RAW_SUBTYPES = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # FLAC's subtypes are PCM_ too
_SUBTYPES = (*RAW_SUBTYPES, "ALAC_")
_FITS_16_BITS = ("PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW")
_ONE_PAGE_BYTES = 1 << 17  # an Ogg page of sound, and as much again of headers
_UNKNOWN_LENGTH = 1 << 62


def open_if_suited(file: BinaryIO) -> soundfile.SoundFile | None:
    file.seek(0)
    magic = file.read(4)
    one_page = magic == b"OggS" and _is_one_page_of_vorbis(magic + file.read(_ONE_PAGE_BYTES))
    if magic not in _MAGIC and not one_page:
        return None
    file.seek(0)
    try:
        # libsndfile closes the descriptor when it fails, whatever it is told, so it gets its own.
        sound = soundfile.SoundFile(os.dup(file.fileno()) if isinstance(file, io.FileIO) else file)
    except soundfile.LibsndfileError:
        return None
    suits = sound.channels <= 2 if one_page else sound.subtype.startswith(_SUBTYPES)  # it would keep Vorbis's order
    if suits and 0 < sound.frames < _UNKNOWN_LENGTH:
        return sound
    sound.close()
    return None


def _is_one_page_of_vorbis(start: bytes) -> bool:
    """Whether an Ogg file is Vorbis with all its audio on one page."""
    if len(start) > _ONE_PAGE_BYTES or start[28:35] != b"\1vorbis":
        return False
    # Header pages have granule position 0, or -1 where a packet continues. Flag 4 marks the last page.
    pages = re.findall(rb"OggS\0(.)(.{8})", start, re.DOTALL)
    flags = [flag[0] for flag, position in pages if int.from_bytes(position, "little", signed=True) > 0]
    return len(flags) == 1 and bool(flags[0] & 4)


def libsndfile_decoder(sound: soundfile.SoundFile) -> Decoder:
    position = 0
    short = sound.subtype in _FITS_16_BITS  # NumPy turns those into floats several times as fast as libsndfile

    def blocks() -> Iterator[Floats]:
        nonlocal position
        while position < sound.frames:
            wanted = min(BLOCK_SAMPLES // sound.channels, sound.frames - position)
            try:
                block = sound.read(wanted, dtype="int16" if short else "float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                raise damaged(error.error_string) from None
            if len(block) < wanted:
                raise ends_early((position + len(block)) / sound.samplerate, sound.frames / sound.samplerate)
            position += wanted
            yield block * np.float32(1 / 32768) if short else block

    def seek(frame: int) -> int:
        nonlocal position
        try:
            position = sound.seek(min(frame, sound.frames))
        except soundfile.LibsndfileError as error:
            raise damaged(error.error_string) from None
        return position

    return Decoder(sound.samplerate, sound.channels, sound.frames, blocks(), seek)


def flac_decoder(file: BinaryIO, first: Decoder) -> Decoder:
    """`first`, followed by any FLAC files that were joined to it. They are looked for only once samples are wanted."""
    later, position = cache(partial(later_flac_files, file)), 0

    def parts() -> Iterator[tuple[int, Floats]]:
        yield from ((first.rate, block) for block in first.blocks)
        for start, end in later():
            try:
                sound = soundfile.SoundFile(FileSlice(file, start, end))
            except soundfile.LibsndfileError as error:
                raise damaged(error.error_string) from None
            with sound:
                yield from ((sound.samplerate, block) for block in libsndfile_decoder(sound).blocks)

    def blocks() -> Iterator[Floats]:
        nonlocal position
        for block in conform(parts(), first.rate, first.channels):
            position += len(block)
            yield block

    def seek(frame: int) -> int:
        """Each part counts its samples from 0, so a search could land in any: a joined file is read through."""
        return position if later() or not first.seek else first.seek(frame)

    return replace(first, blocks=blocks(), seek=seek, is_irregular=lambda: bool(later()))
