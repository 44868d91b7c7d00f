import os

import numpy as np
import pytest
import soundfile
from support import noise

from auricle import Audio, UsageError
from auricle.audio.encoders import ENCODERS
from auricle.audio.write import lossless_suffix, write_audio
from auricle.ownership import CLEANED, SPOKEN, check_audio_file


@pytest.mark.parametrize("extension", ["wav", "FLAC", "mp3", "ogg", "opus"])
def test_saved_audio_reads_back(extension, tmp_path):
    tone = np.sin(np.arange(144_000)[:, None] * [0.05, 0.08]) / 2
    Audio(tone, 48_000).save(tmp_path / f"tone.{extension}")
    back = Audio.read(tmp_path / f"tone.{extension}")
    assert (back.rate, back.samples.shape) == (48_000, tone.shape)
    assert np.sqrt(np.mean((back.samples - tone) ** 2)) < (1e-5 if extension in ("wav", "FLAC") else 0.03)
    assert os.listdir(tmp_path) == [f"tone.{extension}"]


def test_loud_samples_are_clipped_not_wrapped(tmp_path):
    Audio(np.array([1.5, -1.5]), 8000).save(tmp_path / "loud.wav")
    assert Audio.read(tmp_path / "loud.wav").samples[:, 0].tolist() == [32767 / 32768, -1]


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("a.mp3", 22_050, 1), ("a.opus", 16_000, 1), ("a.opus", 48_000, 6)]
)
def test_lossy_blocks_of_any_size_keep_their_length_in_another_decoder(name, rate, channels, tmp_path):
    samples = noise(0.7003, rate, channels)
    write_audio(tmp_path / name, np.split(samples, [1, 1, 999]), rate, channels)
    back, back_rate = soundfile.read(tmp_path / name, always_2d=True)
    assert (back.shape, back_rate) == (samples.shape, rate)


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [("a.mp3", 96_000, 1), ("a.mp3", 48_000, 3), ("a.opus", 44_100, 2), ("a.flac", 8000, 9)],
)
def test_a_layout_that_the_format_cannot_hold_is_refused(name, rate, channels, tmp_path):
    with pytest.raises(UsageError, match="cannot hold"):
        Audio(noise(0.1, rate, channels), rate).save(tmp_path / name)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("extension", ENCODERS)
def test_only_a_signed_file_counts_as_ours(extension, tmp_path):
    signed, plain, text = (tmp_path / f"{name}{extension}" for name in ("signed", "plain", "text"))
    write_audio(signed, [noise(0.2)], 16_000, 1, CLEANED)
    write_audio(plain, [noise(0.2)], 16_000, 1)
    text.write_text("Made by auricle")
    check_audio_file(signed, CLEANED)
    with pytest.raises(UsageError, match="another auricle command"):
        check_audio_file(signed, SPOKEN)
    for path in plain, text:
        with pytest.raises(UsageError, match="did not write"):
            check_audio_file(path, CLEANED)


@pytest.mark.parametrize("folder", ["pipe:1", "caf\udce9 %d"])
def test_a_folders_name_is_only_a_name(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for extension in ENCODERS:
        Audio(noise(0.1), 16_000).save(f"{folder}/a{extension}")
        assert Audio.read(f"{folder}/a{extension}").duration == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("extension", ["ogg", "opus"])
@pytest.mark.parametrize("channels", range(3, 9))
def test_many_channels_keep_their_order(extension, channels, tmp_path):
    hertz = 40 + 10 * np.arange(channels)  # low, as one channel may be the subwoofer's
    tones = np.sin(2 * np.pi * hertz * np.arange(96_000)[:, None] / 48_000) / 4
    Audio(tones, 48_000).save(tmp_path / f"tones.{extension}")
    spectrum = abs(np.fft.rfft(Audio.read(tmp_path / f"tones.{extension}").samples, 96_000, axis=0))
    assert (spectrum.argmax(axis=0) / 2).tolist() == hertz.tolist()


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_short_vorbis_has_the_samples_that_libsndfile_gives(rate, tmp_path):
    for seconds in 0.01, 0.1, 0.25, 0.5, 0.6, 0.8, 1, 1.3, 2:
        for samples in noise(seconds, rate), np.sin(np.arange(round(seconds * rate)) / 20) / 2:
            soundfile.write(tmp_path / "short.ogg", samples, rate)
            truth, _ = soundfile.read(tmp_path / "short.ogg", always_2d=True)
            assert len(truth) == len(samples)
            np.testing.assert_allclose(Audio.read(tmp_path / "short.ogg").samples, truth, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("rate", "channels", "suffix"), [(48_000, 8, ".flac"), (48_000, 16, ".wav"), (768_000, 1, ".wav")]
)
def test_the_lossless_format_holds_its_audio(rate, channels, suffix, tmp_path):
    audio = Audio((noise(0.05, rate, channels) * 32767).astype(np.int16), rate)
    assert lossless_suffix(rate, channels) == suffix
    audio.save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(soundfile.read(tmp_path / f"a{suffix}", always_2d=True)[0], audio.samples)
