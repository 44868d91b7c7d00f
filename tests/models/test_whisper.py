import copy

import librosa
import numpy as np
import pytest
import torch
import transformers
from support import noise, run

import auricle


def upstream_features(samples, mels=80):
    pieces = [samples[start : start + 480_000] for start in range(0, len(samples), 480_000)]
    return transformers.WhisperFeatureExtractor(mels)(pieces, sampling_rate=16_000).input_features


@pytest.fixture(scope="module")
def tiny_128(tmp_path_factory):
    """A small Whisper with 128 mels, saved in shards of float16 by transformers itself."""
    torch.manual_seed(0)
    sizes = {"d_model": 48, "encoder_ffn_dim": 192, "encoder_layers": 2, "decoder_layers": 1, "num_mel_bins": 128}
    model = transformers.WhisperModel(transformers.WhisperConfig(**sizes, init_std=0.1)).half()
    folder = tmp_path_factory.mktemp("whisper-128")
    model.save_pretrained(folder, max_shard_size="200KB")
    return folder, model.float().eval().requires_grad_(False).encoder


def test_mel_is_within_1e_4_of_transformers(speech):
    model, files = auricle.load("whisper-mel"), sorted(speech.glob("*.flac"))
    for file, features in zip(files, model.encode(files), strict=True):
        expected = upstream_features(librosa.load(file, sr=16_000)[0])
        np.testing.assert_allclose(model.pad(features), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("length", [1, 120, 121, 199, 201, 479_640, 479_801, 479_999, 480_000, 480_001])
def test_mel_keeps_all_that_pad_needs(tiny_128, length):
    model, samples = auricle.load("whisper-mel", tiny_128[0]), noise(31)[:length, 0]
    features = model.encode(auricle.Audio(samples, 16_000))
    assert len(features) == sum(
        min(3000, -(-(n + 200) // 160)) for n in (min(length, 480_000), length - 480_000) if n > 0
    )
    np.testing.assert_allclose(model.pad(features), upstream_features(samples, 128), rtol=0, atol=1e-4)


def test_silence_pads_as_silence(tiny_128):
    model, samples = auricle.load("whisper-mel", tiny_128[0]), np.zeros(1000, np.float32)
    np.testing.assert_allclose(model.pad(model.encode(auricle.Audio(samples, 16_000))), -1.5, atol=1e-6)


def test_states_of_any_size_past_30_s_alone_or_batched(tiny_128):
    folder, upstream = tiny_128
    model, clips = auricle.load("whisper", folder), [noise(31.01)[:, 0], noise(0.5, seed=1)[:, 0]]
    long, short = model.encode([auricle.Audio(clip, 16_000) for clip in clips])
    assert (long.shape, short.shape) == ((1500 + 51 + 7, 48), (25 + 7, 48))
    for clip, states in zip(clips, (long, short), strict=True):
        expected = upstream(torch.tensor(upstream_features(clip, 128)))[0].flatten(0, 1)[: len(states)]
        np.testing.assert_allclose(states, expected, rtol=0, atol=1e-3)
        np.testing.assert_allclose(model.encode(auricle.Audio(clip, 16_000)), states, rtol=0, atol=1e-5)


@pytest.mark.parametrize("pattern", ["[lm]*[c2]", pytest.param("*", marks=pytest.mark.large)])
def test_states_of_whisper_base_are_within_1e_3_of_transformers(speech, pattern, tmp_path):
    """In a few frames upstream's own rounding moves its result by about that much, and no program can follow it.

    A frame counts as one of those only if upstream's float32 result is itself off from its float64 result.
    """
    upstream = transformers.WhisperModel.from_pretrained("openai/whisper-base").encoder.requires_grad_(False)
    exact = copy.deepcopy(upstream).double()
    run("encode", *sorted(speech.glob(f"{pattern}.flac")), "-o", tmp_path, "--to", "whisper")
    errors = []
    for row in auricle.Corpus(tmp_path):
        samples, states = librosa.load(row["path"], sr=16_000)[0], row["whisper"]
        expected = upstream(torch.tensor(upstream_features(samples)))[0].flatten(0, 1)[: len(states)].numpy()
        errors.append(np.abs(states - expected).max(axis=1))
        if (off := errors[-1] > 1e-3).any():
            truth = exact(float64_features(samples))[0].flatten(0, 1)[: len(states)].numpy()
            own = np.abs(expected - truth).max(axis=1)
            print(row["id"], "ours against upstream:", errors[-1][off], "upstream against itself:", own[off])
            assert (errors[-1][off] < 10 * own[off]).all()
    errors = np.concatenate(errors)
    print(f"{np.sum(errors > 1e-3)} of {len(errors)} over; median {np.median(errors):.1e}, largest {errors.max():.1e}")
    assert np.mean(errors > 1e-3) < 0.001


def float64_features(samples):
    """Upstream's formula, without its rounding."""
    pieces = np.pad(samples.astype(float), (0, -len(samples) % 480_000)).reshape(-1, 480_000)
    power = librosa.feature.melspectrogram(
        y=pieces, sr=16_000, n_fft=400, hop_length=160, n_mels=80, pad_mode="reflect"
    )
    logs = np.log10(np.maximum(power[..., :-1], 1e-10))
    return torch.tensor((np.maximum(logs, logs.max(axis=(1, 2), keepdims=True) - 8) + 4) / 4)


def test_models_check_measures_each_precision(tiny_128):
    lines = run("models", "check", f"whisper={tiny_128[0]}").stdout.splitlines()
    snr = {line.split()[0]: float(line.split(" dB")[0].split()[-1]) for line in lines if " dB" in line}
    assert snr["f32"] > 90 and 20 < snr["int8"] < snr["f32"]


def test_a_column_records_its_precision_and_weights_and_keeps_to_them(tiny_128, tmp_path):
    auricle.Audio(noise(1), 16_000).save(source := tmp_path / "a.wav")
    auricle.encode(source, tmp_path / "corpus", to=f"whisper={tiny_128[0]}", precision="int8")
    assert auricle.Corpus(tmp_path / "corpus").outputs["whisper"].precision == "int8"
    with pytest.raises(auricle.UsageError, match="precision int8, not f32"):
        auricle.encode(source, tmp_path / "corpus", to=f"whisper={tiny_128[0]}")
    with pytest.raises(auricle.UsageError, match="not those of openai/whisper-tiny"):
        auricle.encode(source, tmp_path / "corpus", to="whisper=openai/whisper-tiny", precision="int8")
