"""Recordings in every container, cut and mangled: whole and right, or refused, in bounded time and memory."""

import io
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import av
import pytest
import soundfile
from support import ROOT, noise

from auricle import Audio, AudioError
from auricle.audio.truncation import check_whole

# Only those that state their size: docs/corpus.md names the others.
BY_FFMPEG = {
    "wav": ("wav", "adpcm_ms", {}),
    "rf64": ("wav", "pcm_s16le", {"rf64": "always"}),
    "w64": ("w64", "pcm_s16le", {}),
    "aiff": ("aiff", "pcm_s16be", {}),
    "caf": ("caf", "pcm_s16le", {}),
    "flac": ("flac", "flac", {}),
    "opus": ("ogg", "libopus", {}),
    "mp3": ("mp3", "libmp3lame", {}),
    "m4a": ("ipod", "aac", {}),
    "mov": ("mov", "pcm_s16le", {"movflags": "faststart"}),
    "webm": ("webm", "libopus", {}),
    "avi": ("avi", "pcm_s16le", {}),
    "wma": ("asf", "wmav2", {}),
}
BY_LIBSNDFILE = ("WAV", "WAVEX", "AU", "NIST", "FLAC", "OGG", "MP3")
ID3V1, ID3V2 = b"TAG" + bytes(125), b"ID3\3\0\0\0\0\2\0" + bytes(256)
ABSURD = [
    b"\0\0\0\0",
    b"\xff" * 8,
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\x10\0\0\0",
    b"\0\0\0\x10",
    b"999999999",
]


def write_with_ffmpeg(path, container, codec, options):
    with av.open(str(path), "w", format=container, options=options) as out:
        out.metadata["comment"] = "x" * 1500
        stream = out.add_stream(codec, 16_000, layout="mono", bit_rate=32_000)
        frame = av.AudioFrame.from_ndarray(noise(1.3).T, "flt", "mono")
        frame.sample_rate, frame.pts = 16_000, 0
        out.mux([*stream.encode(frame), *stream.encode(None)])
    return path.read_bytes()


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")
    for name, how in BY_FFMPEG.items():
        write_with_ffmpeg(folder / name, *how)
    for container in BY_LIBSNDFILE:
        soundfile.write(folder / f"libsndfile-{container}", noise(1.3), 16_000, format=container)
    return folder


@pytest.fixture
def frames(tmp_path):
    """Gives a function that reads bytes as a file. It gives None if they are refused."""

    def read(data):
        (tmp_path / "file").write_bytes(data)
        try:
            return Audio.read(tmp_path / "file").frames
        except AudioError:
            return None

    return read


@pytest.mark.parametrize("name", [*BY_FFMPEG, *(f"libsndfile-{container}" for container in BY_LIBSNDFILE)])
def test_no_cut_gives_a_shorter_clip_and_nothing_added_makes_a_file_cut(samples, name, frames):
    data, rng = (samples / name).read_bytes(), random.Random(0)
    whole = frames(data)
    assert whole >= 20_000
    for lost in (1, 3, 20, 100, 200, 1550, *(rng.randrange(1, len(data)) for _ in range(8))):
        assert frames(data[:-lost]) in (None, whole), lost
    assert frames(ID3V2 + data[: len(data) // 2]) is None
    for added in (data + ID3V1, data + bytes(700), data + b"\n", ID3V2 + data, ID3V2 * 2 + data + ID3V1):
        check_whole(io.BytesIO(added))


@pytest.mark.parametrize("padding", [0, 300])
def test_an_mp3_whose_size_counts_its_tags_is_whole_until_it_loses_a_byte(samples, padding, frames):
    data = (samples / "libsndfile-MP3").read_bytes()
    at = max(data.find(b"Xing"), data.find(b"Info")) + 12
    data = ID3V2 + bytes(padding) + data[:at] + (len(data) + 5000).to_bytes(4) + data[at + 4 :]
    assert frames(data) >= 20_800 and frames(data + ID3V1) >= 20_800
    assert [lost for lost in range(1, 800, 7) if frames(data[:-lost])] == []


def test_mp4_files_cut_between_a_fragments_boxes_or_without_a_file_type(samples, frames, tmp_path):
    options = {"movflags": "frag_keyframe+empty_moov", "frag_duration": "300000"}
    data = write_with_ffmpeg(tmp_path / "fragments", "mp4", "aac", options)
    assert frames(data)
    for end in (data.rfind(b"moof") + 2, data.rfind(b"mdat") - 4, data.rfind(b"mdat")):
        assert frames(data[:end]) is None
    old = (samples / "mov").read_bytes().replace(b"ftyp", b"free")
    assert frames(old) == 20_800 and frames(old[:-100]) is None


def mangle(folder, count):
    """Runs in a process of its own, whose peak memory then tells of any large allocation."""
    seeds, path, outcomes = [path.read_bytes() for path in sorted(folder.iterdir())], Path("mangled"), set()
    for seed in range(count):
        rng = random.Random(seed)
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.choice([1, 1, 2, 4])):
            at = rng.randrange(rng.choice([64, 400, 2500])) * rng.choice([1, 1, -1])
            piece = rng.choice([*ABSURD, rng.randbytes(1)])
            data[at % len(data) : at % len(data) + len(piece)] = piece
        path.write_bytes(data)
        began = time.process_time()
        try:
            outcomes.add(Audio.read(path).frames > 0)
        except AudioError as error:
            outcomes.add(error.reason)
        assert time.process_time() - began < 10, seed
        assert int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) < 500_000, seed  # kB
    assert outcomes >= {True, "not audio", "cut short", "unsupported", "damaged"}


@pytest.mark.parametrize("count", [600, pytest.param(20_000, marks=pytest.mark.large)])
def test_mangled_headers_give_audio_or_an_audio_error_in_bounded_time_and_memory(samples, count, tmp_path):
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([sys.executable, __file__, samples, str(count)], cwd=tmp_path, env=env, check=True)


if __name__ == "__main__":
    mangle(Path(sys.argv[1]), int(sys.argv[2]))
