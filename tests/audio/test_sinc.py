"""The windowed sinc against what torchaudio gave."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from auricle.audio.resample import resample


@pytest.fixture(scope="module")
def expected(shared):
    return np.load(shared / "reference" / "glm-tts" / "expected" / "resample.npz")


def test_samples(expected):
    cases = [key.removesuffix(".in") for key in expected if key.endswith(".in")]
    assert len(cases) == 21
    for case in cases:
        rate, new_rate, _ = map(int, case.split("_"))
        result = resample(expected[f"{case}.in"], rate, new_rate, "sinc")
        assert_allclose(result, expected[f"{case}.out"], atol=5e-5, rtol=0, strict=True, err_msg=case)


def test_lengths_are_rounded_as_upstream_rounds_them(expected):
    for rate, new_rate, samples, length, _ in expected["lengths"].tolist():
        assert len(resample(np.zeros(samples, np.float32), rate, new_rate, "sinc")) == length


@pytest.mark.parametrize(("rate", "new_rate"), [(44_101, 16_000), (48_000, 44_100), (11_025, 24_000)])
def test_a_long_clip_follows_the_formula_throughout(rate, new_rate):
    rng = np.random.default_rng(0)
    samples = rng.uniform(-1, 1, 700_000).astype(np.float32)
    result = resample(samples, rate, new_rate, "sinc")
    cutoff = 0.99 * min(rate, new_rate)
    outputs = np.concatenate([[0, len(result) - 1], rng.integers(len(result), size=2000)])[:, None]
    inputs = outputs * rate // new_rate + np.arange(-20, 21)
    u = cutoff * (inputs / rate - outputs / new_rate)
    taps = cutoff / rate * np.sinc(u) * np.cos(np.pi * u / 12) ** 2 * (abs(u) < 6)
    exact = (np.pad(samples, 21)[inputs + 21] * taps).sum(axis=1)
    # Upstream rounds each output's phase to float32. With no common factor, a period is a whole second.
    assert_allclose(result[outputs[:, 0]], exact, atol=2e-3 if rate == 44_101 else 5e-5, rtol=0)
