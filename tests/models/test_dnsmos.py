"""DNSMOS against its makers' package."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from speechmos import dnsmos
from support import noise

import auricle
from auricle import Audio
from auricle.models import create
from auricle.models.dnsmos.winograd import WinogradConv, output_indices, tile_inputs
from auricle.runtime.settings import Settings

RATE, WINDOW = 16_000, 144_160


@pytest.fixture(scope="module")
def model():
    return auricle.load("dnsmos", device="cpu")


@pytest.fixture(scope="module")
def upstream():
    """The package's scores for exactly one window. Its fourth score, from another network, is slow to start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dnsmos.DNSMOS, "audio_melspec", lambda self, audio: np.zeros((900, 120)))
        yield lambda window: _three(dnsmos.run(window, RATE))


def _three(scores):
    return {"signal": scores["sig_mos"], "background": scores["bak_mos"], "overall": scores["ovrl_mos"]}


def test_a_long_clip_scores_the_mean_of_its_whole_windows(model, upstream, speech):
    audio = Audio.read(speech / "mfa-cold.flac")
    assert audio.frames // WINDOW == 2
    first, second = (upstream(audio.samples[start : start + WINDOW, 0]) for start in (0, WINDOW))
    assert model.encode(audio) == pytest.approx({name: (first[name] + second[name]) / 2 for name in first}, abs=1e-4)


def test_short_clips_are_repeated_as_the_package_repeats_them(model, upstream, speech):
    spoken = Audio.read(speech / "1688-142285-0003.flac").samples[:, 0]
    # Doubling these passes one window by less than a second, so the package scores one window of each.
    clips = [spoken[:75_000], spoken[20_000:38_500], np.zeros(WINDOW, np.float32), noise(9.5)[:, 0] * 3]
    for clip, scores in zip(clips, model.encode([Audio(clip, RATE) for clip in clips]), strict=True):
        assert scores == pytest.approx(upstream(clip), abs=1e-4)


@pytest.mark.parametrize(("length", "threads"), [(16_000, 1), (48_160, 3), (24_080, 2), (320, 2), (133_120, 1)])
def test_a_clip_whose_spectrogram_repeats_scores_as_its_repetition_does(length, threads, model, speech, monkeypatch):
    clip = Audio.read(speech / "mfa-cold.flac").samples[20_000:][:length, 0]
    seen, head = [], model._head
    monkeypatch.setattr(model, "_head", lambda pooled: seen.append(pooled) or head(pooled))
    monkeypatch.setattr(model, "settings", replace(model.settings, threads=threads))
    short, whole = (model.encode(Audio(samples, RATE)) for samples in (clip, np.resize(clip, WINDOW)))
    assert short == pytest.approx(whole, abs=1e-4)
    np.testing.assert_allclose(*seen, atol=2e-3 * seen[1].max())  # as the scores see only each channel's peak


def overall(model, shared, side, count):
    paths = sorted((shared / "audio" / "noisy" / side).glob("*.flac"))[:count]
    return np.array([scores["overall"] for scores in model.encode(paths)])


def test_clean_speech_scores_above_noisy(model, shared):
    assert (overall(model, shared, "clean", 4) > overall(model, shared, "noisy", 4)).all()


@pytest.mark.large
def test_all_pairs_score_as_the_makers_file_does(model, shared):
    assert overall(model, shared, "clean", 25).mean() == pytest.approx(3.40, abs=0.01)
    assert overall(model, shared, "noisy", 25).mean() == pytest.approx(2.78, abs=0.01)


def test_torch_runs_the_same_network_and_no_precision_changes_it(model):
    audio = Audio(noise(1), RATE)
    eager = create("dnsmos", None, Settings("bf16", backend="torch"))
    assert eager.encode(audio) == pytest.approx(model.encode(audio), abs=1e-4)


def test_winograds_layer_is_a_convolution():
    torch.manual_seed(0)
    layer, x = torch.nn.Conv2d(5, 7, 3, padding=1), torch.randn(16, 23, 5)
    rows, columns = tile_inputs(16, 23)
    tiles = torch.nn.functional.pad(x, (0, 0, 1, 2, 1, 1))[rows + 1, columns + 1]
    result = WinogradConv(layer)(tiles)[output_indices(16, 23)]
    torch.testing.assert_close(result, layer(x.permute(2, 0, 1)).permute(1, 2, 0), rtol=0, atol=2e-4)
