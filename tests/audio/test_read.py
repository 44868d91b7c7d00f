import json
import os
import shutil

import av
import numpy as np
import pytest
import soundfile
from support import SHARED, noise

from auricle import Audio, AudioError, UsageError
from auricle.audio.decoders import ffmpeg
from auricle.audio.encoders import as_frame
from auricle.audio.read import open_audio

FORMATS = SHARED / "audio" / "formats"
EXPECTED = json.loads((FORMATS / "expected.json").read_text()) if FORMATS.is_dir() else {"any": None}
REFUSED = {"channels-change.flac": "unsupported", "cut-short.wav": "cut short", "video-no-sound.mp4": "not audio"}


def reason(path):
    with pytest.raises(AudioError) as caught:
        Audio.read(path)
    assert str(path) in str(caught.value)
    return caught.value.reason


@pytest.mark.parametrize("name", EXPECTED)
def test_files_of_other_programs_give_what_ffmpeg_gave(shared, name, tmp_path):
    expected = EXPECTED[name]
    misnamed = shutil.copy(FORMATS / name, tmp_path / ("x.mp3" if name.lower().endswith(".wav") else "x.WAV"))
    if name in REFUSED:
        assert reason(misnamed) == REFUSED[name]
        return
    audio = Audio.read(misnamed)
    assert (audio.rate, audio.channels) == (expected["rate"], expected["channels"])
    lossless = expected["codec"].startswith(("pcm", "flac", "alac"))
    assert abs(audio.frames - expected["frames"]) <= (0 if lossless else 0.1 * audio.rate)
    assert np.sqrt(np.mean(audio.samples.astype(float) ** 2)) == pytest.approx(expected["rms"], rel=0.02)


@pytest.mark.parametrize(
    "name",
    "s24.wav rifx.wav rf64-s16.wav ima-adpcm.wav mp3-inside.wav s16.aiff nist.sph cover.flac vorbis.ogg mls.opus "  # noqa: SIM905
    "flac-inside.ogg vbr-xing.mp3 alac.m4a fragmented.m4a opus.webm video-6ch-aac.mp4".split(),
)
def test_a_cut_file_is_refused(shared, name, tmp_path):
    data = (FORMATS / name).read_bytes()
    for share in (0.37, 0.5, 0.9):
        (tmp_path / name).write_bytes(data[: int(len(data) * share)])
        assert reason(tmp_path / name) in ("cut short", "damaged", "not audio")


@pytest.mark.parametrize("container", ["W64", "AU", "CAF", "WAVEX", "RF64", "AIFF"])
def test_rarer_containers_are_read_whole_or_refused(container, tmp_path):
    path = tmp_path / "clip"
    soundfile.write(path, noise(0.5003), 16_000, "PCM_24", format=container)
    assert Audio.read(path).frames == 8005
    os.truncate(path, path.stat().st_size - 100)
    assert reason(path) == "cut short"


@pytest.mark.parametrize(("container", "codec"), [("avi", "pcm_s16le"), ("asf", "wmav2"), ("mp3", "libmp3lame")])
def test_a_cut_is_seen_behind_a_large_tag_and_in_video_containers(container, codec, tmp_path):
    path = tmp_path / "clip"
    with av.open(str(path), "w", format=container) as out:
        out.metadata["comment"] = "x" * 30_000
        stream = out.add_stream(codec, 16_000, layout="mono", bit_rate=32_000)
        frame = av.AudioFrame.from_ndarray(noise(3).T, "flt", "mono")
        frame.sample_rate, frame.pts = 16_000, 0
        out.mux([*stream.encode(frame), *stream.encode(None)])
    assert Audio.read(path).duration == pytest.approx(3, abs=0.1)
    os.truncate(path, path.stat().st_size - 5000)
    assert reason(path) == "cut short"


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000, 0x7FFFFFFF, 0x80000000])
def test_a_wav_written_to_a_pipe_is_whole(size, tmp_path):
    path = tmp_path / "piped.wav"
    soundfile.write(path, noise(0.5), 16_000)
    whole = Audio.read(path)
    data = bytearray(path.read_bytes())
    data[4:8], data[40:44] = min(size + 36, 0xFFFFFFFF).to_bytes(4, "little"), size.to_bytes(4, "little")
    path.write_bytes(data)
    assert np.array_equal(Audio.read(path).samples, whole.samples)


@pytest.mark.parametrize("name", ["s24-stereo.flac", "vorbis.ogg"])
def test_blocks_and_skips_equal_one_read(shared, name):
    whole = Audio.read(FORMATS / name).samples
    with open_audio(FORMATS / name) as reader:
        assert np.array_equal(reader.read(7), whole[:7])
        reader.skip_to(50_001)
        assert np.array_equal(np.concatenate([reader.read(1000), reader.read()]), whole[50_001:])
        assert reader.at_end()


def test_what_is_not_usable_audio_names_its_cause(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("RIFF is not enough\n" * 50)
    (tmp_path / "playlist").write_text("ffconcat version 1.0\nfile good.wav\n")
    soundfile.write(tmp_path / "good.wav", noise(0.1), 16_000)
    soundfile.write(tmp_path / "header.wav", noise(0), 16_000)
    soundfile.write(tmp_path / "nan.wav", np.array([0, np.nan]), 16_000, "FLOAT")
    soundfile.write(tmp_path / "rate.wav", noise(0.1), 2_000_000_000)
    os.mkfifo(tmp_path / "pipe")
    causes = {"empty": "empty", "text": "not audio", "playlist": "not audio", "header.wav": "empty"}
    causes |= {"nan.wav": "bad samples", "rate.wav": "unsupported", "pipe": "unreadable", "absent": "missing"}
    assert {name: reason(tmp_path / name) for name in causes} == causes


def test_a_hole_in_the_middle_is_not_read_as_a_shorter_clip(shared, tmp_path):
    for name in ("cover.flac", "vorbis.ogg", "mls.opus", "alac.m4a", "opus.webm", "vbr-xing.mp3"):
        data = bytearray((FORMATS / name).read_bytes())
        data[len(data) // 2 : len(data) // 2 + 5000] = bytes(5000)
        (tmp_path / name).write_bytes(data)
        assert reason(tmp_path / name) in ("damaged", "cut short"), name


def test_audio_takes_pcm_and_float64_arrays_with_time_first():
    assert Audio(np.array([16384], np.int16), 8000).samples.tolist() == [[0.5]]
    assert Audio(np.zeros(5), 8000).samples.dtype == np.float32
    with pytest.raises(UsageError, match="time first"):
        Audio(np.zeros((2, 8000)), 8000)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_U8", "ULAW", "ALAW", "PCM_24"])
def test_pcm_gives_exactly_libsndfiles_floats(subtype, tmp_path):
    soundfile.write(tmp_path / "clip.wav", np.linspace(-1, 1, 70_000), 16_000, subtype)
    expected = soundfile.read(tmp_path / "clip.wav", dtype="float32", always_2d=True)[0]
    np.testing.assert_array_equal(Audio.read(tmp_path / "clip.wav").samples, expected, strict=True)


def test_a_decoder_that_keeps_the_lock_does_not_stop_the_others(shared):
    whole = Audio.read(FORMATS / "adts.aac").samples
    with ffmpeg._decode_lock:
        assert np.array_equal(Audio.read(FORMATS / "adts.aac").samples, whole)


def test_alac_in_caf_keeps_its_tail(tmp_path):
    soundfile.write(tmp_path / "clip.caf", noise(2), 16_000, "ALAC_16")
    assert Audio.read(tmp_path / "clip.caf").frames == 32_000


@pytest.mark.parametrize(("container", "codec"), [("tta", "tta"), ("wv", "wavpack")])
def test_other_lossless_formats_are_read_whole_or_refused(container, codec, tmp_path):
    path = tmp_path / "clip"
    with av.open(str(path), "w", format=container) as out:
        stream = out.add_stream(codec, 16_000, layout="mono")
        out.mux([*stream.encode(as_frame(noise(9.2003), 16_000, 0)), *stream.encode(None)])
    assert Audio.read(path).frames == 147_205
    os.truncate(path, path.stat().st_size - 4002)
    assert reason(path) in ("cut short", "damaged")


def test_a_tag_that_is_not_utf8_does_not_stop_reading(tmp_path):
    path = tmp_path / "clip.mka"
    with av.open(str(path), "w", format="matroska", options={"write_crc32": "0"}) as out:
        out.metadata["comment"] = "cafe au lait"
        stream = out.add_stream("flac", 16_000, layout="mono")
        stream.metadata["title"] = "cafe au lait"
        out.mux([*stream.encode(as_frame(noise(1), 16_000, 0)), *stream.encode(None)])
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert Audio.read(path).frames == 16_000
