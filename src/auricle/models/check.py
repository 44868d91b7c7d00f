"""`auricle models check`: each precision's error and speed, on this machine and these weights."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from auricle.audio import Audio
from auricle.audio.arrays import Array
from auricle.audio.convert import Converter
from auricle.audio.read import open_audio
from auricle.files import PathLike
from auricle.models import create
from auricle.models.base import Model
from auricle.models.choice import choose, choose_recognizer
from auricle.models.recognizer import create_recognizer
from auricle.models.table import MODELS, RECOGNIZERS
from auricle.runtime.choices import PRECISIONS
from auricle.runtime.precision import native_bf16, snr_db
from auricle.runtime.settings import Settings

_SECONDS = 30  # of a recording


class Trial(NamedTuple):
    """The speed and error of a model at one precision."""

    precision: str
    speed: float | None  # in multiples of real time; None if it cannot run here
    comparison: str  # with torch in f32


def check_model(
    target: str,
    recording: PathLike | None,
    precision: str,
    device: str,
    threads: int | None,
    backend: str = "auto",
    transcribe: bool = False,
) -> Iterator[Trial]:
    """With `transcribe`, the name in `target` is a recogniser's even if another model has it too."""
    settings = Settings.choose(precision, device, threads, backend)
    choice = choose_recognizer(target) if transcribe else choose(target, RECOGNIZERS | MODELS, "have a check")
    audio = voice_like() if recording is None else _start_of(recording)
    transcribe |= choice.name not in MODELS
    compare = _compare_tokens if transcribe else _compare

    def make(settings: Settings) -> Model:
        return create_recognizer(str(choice), settings) if transcribe else create(*choice, settings)

    def run(settings: Settings) -> tuple[Array, float]:
        model = make(settings)
        for _ in range(2):  # the first run compiles
            began = time.perf_counter()
            (result,) = model.encode_clips([model.preprocess(Converter(audio))])
        return result, audio.duration / (time.perf_counter() - began)

    expected, speed = run(replace(settings, precision="f32", device="cpu", backend="torch"))
    model = make(settings)
    if model.weights is None:
        yield Trial("f32", speed, "it has no network, so every precision is this one")
        return
    yield Trial("torch f32", speed, "")
    for each in PRECISIONS[1:] if precision == "auto" else [precision]:
        if each == "int8" and model.settings.uses_torch:
            yield Trial(each, None, "runs in OpenVINO on the CPU only")
        elif each == "bf16" and not native_bf16(settings):
            yield Trial(each, None, f"this {'GPU' if settings.on_gpu else 'CPU'} has no bf16 instructions")
        else:
            result, speed = run(replace(settings, precision=each))
            yield Trial(each, speed, compare(result, expected))


def _compare(result: Array, expected: Array) -> str:
    if expected.dtype.kind == "i":
        return f"{np.mean(result == expected):.2%} of codes equal"
    error = result.astype(np.float64) - expected
    if not error.any():
        return "equal"
    return f"{snr_db(expected, result):.0f} dB SNR, largest error {np.abs(error).max():.1e}"


def _compare_tokens(result: Array, expected: Array) -> str:
    if not len(result) and not len(expected):
        return "neither gives any text: name a recording of speech"
    return (
        f"{Levenshtein.normalized_similarity(result.tolist(), expected.tolist()):.2%} of {len(expected)} tokens equal"
    )


def _start_of(recording: PathLike) -> Audio:
    with open_audio(recording) as reader:
        return Audio(reader.read(_SECONDS * reader.rate), reader.rate)


def voice_like(seconds: int = 8, rate: int = 24_000) -> Audio:
    """A gliding buzz with two moving formants, in syllables, over a little noise."""
    t = np.arange(seconds * rate) / rate
    pitch = 140 + 40 * np.sin(2 * np.pi * 0.7 * t)
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    formants = 550 + 250 * np.sin(2 * np.pi * 1.9 * t), 1600 + 600 * np.sin(2 * np.pi * 1.3 * t)
    voice = sum(
        np.sin(k * phase) / (1 + ((k * pitch - formant) / 120) ** 2) for k in range(1, 40) for formant in formants
    )
    syllables = np.sin(2 * np.pi * 2 * t) ** 2
    samples = 0.1 * voice * syllables + 0.003 * np.random.default_rng(0).standard_normal(len(t))
    return Audio(samples.astype(np.float32), rate)
