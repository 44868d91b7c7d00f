"""Levels against pyloudnorm, the standard's own test signals, and signals whose answers are known."""

import numpy as np
import pyloudnorm
import pytest
import soxr
from support import noise

import auricle
from auricle import Audio


def measure(samples, rate):
    return auricle.load("levels").encode(Audio(samples, rate))


def tone(hz, seconds, rate, decibels=0.0):
    return 10 ** (decibels / 20) * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)


@pytest.mark.parametrize("name", ["speech/mfa-acoustic", "speech/lj-001-0001", "speech/cven-22058266", "music/trumpet"])
def test_loudness_equals_pyloudnorms(shared, name):
    audio = Audio.read(shared / "audio" / f"{name}.flac")
    samples = audio.samples[: audio.frames // audio.rate * audio.rate]  # pyloudnorm counts a last, partial block
    at_48_khz = soxr.resample(samples, audio.rate, 48_000, "VHQ")  # the only rate whose filter the standard gives
    samples = soxr.resample(at_48_khz, 48_000, audio.rate, "VHQ")  # so that both lack what the resampler took
    truth = pyloudnorm.Meter(48_000, filter_class="DeMan").integrated_loudness(at_48_khz.astype(np.float64))
    assert measure(at_48_khz, 48_000)["loudness"] == pytest.approx(truth, abs=0.001)
    assert measure(samples, audio.rate)["loudness"] == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 44_100, 48_000, 192_000])
@pytest.mark.parametrize("seconds", [0.2, 3])
def test_a_full_scale_tone_reads_as_the_standard_says(rate, seconds):
    assert measure(tone(997, seconds, rate), rate)["loudness"] == pytest.approx(-3.01, abs=0.02)


def test_quiet_stretches_are_gated_out():
    parts = [tone(1000, seconds, 8000, level) for seconds, level in [(10, -72), (10, -36), (60, -23), (10, -36)]]
    assert measure(np.concatenate(parts)[:, None] * [1, 1], 8000)["loudness"] == pytest.approx(-23, abs=0.1)


def test_surround_channels_are_weighted_and_the_bass_channel_is_left_out():
    five = noise(2, 48_000, channels=5) * np.float32([1, 0.5, 0.2, 0.9, 0.7])
    truth = pyloudnorm.Meter(48_000, filter_class="DeMan").integrated_loudness(five.astype(np.float64))
    for samples in five, np.insert(five, 3, tone(80, 2, 48_000), axis=1):
        assert measure(samples, 48_000)["loudness"] == pytest.approx(truth, abs=0.001)


def test_peak_and_clipping_are_of_the_samples_as_recorded():
    half = measure(tone(1000, 1, 48_000)[:, None] * [0.5, -0.5], 48_000)  # whose mean is silence
    assert (half["peak"], half["clipped"]) == (pytest.approx(-6.02, abs=0.01), 0)
    overdriven = np.clip(65536 * tone(997, 12, 48_000), -32768, 32767).astype(np.int16)
    scores = measure(overdriven, 48_000)
    assert (scores["peak"], scores["clipped"]) == (0, pytest.approx(2 / 3, abs=0.002))


@pytest.mark.parametrize("rate", [8000, 16_000])
def test_bandwidth_shows_the_rate_that_speech_once_had(speech, rate):
    audio = Audio.read(speech / "lj-001-0001.flac")
    raised = soxr.resample(soxr.resample(audio.samples, audio.rate, rate), rate, 48_000)
    assert 0.9 * rate / 2 < measure(raised + 0.1, 48_000)["bandwidth"] <= rate / 2
    assert measure(noise(1, 48_000), 48_000)["bandwidth"] == 24_000


def test_silence_gives_the_floors():
    assert measure(np.zeros(16_000), 16_000) == {"loudness": -70, "peak": -120, "clipped": 0, "bandwidth": 0}


@pytest.mark.parametrize("rate", [1000, 16_000, 768_000])
@pytest.mark.parametrize("frames", [1, 2, 100, 7000])
@pytest.mark.parametrize("scale", [1e-30, 1, 2**31])
def test_every_score_is_finite(rate, frames, scale):
    assert np.isfinite(list(measure(noise(frames / rate, rate) * np.float32(scale), rate).values())).all()


def test_silence_with_a_constant_offset_has_no_bandwidth():
    assert auricle.load("levels").encode(Audio(np.full(16_000, 0.01, np.float32), 16_000))["bandwidth"] == 0
