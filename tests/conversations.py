"""Seeded conversations with known turns, for the tests and the benchmarks."""

import sys
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from unittest.mock import patch

import numpy as np
import soundfile
import soxr
from support import SHARED

from auricle import Audio

CAMPPLUS = SHARED / "reference/glm-tts/files/frontend/campplus.onnx"  # the tensors of the default, in another export
ANN = "3331-159605-0008", "3331-159605-0009", "3331-159605-0001", "3331-159605-0002"
BO = "2033-164914-0000", "2033-164914-0001", "2033-164914-0006"
CY = ("367-130732-0003",)


def talk(speech, path, *names):
    """Write the utterances, up to 8 s of each, with pauses between. Gives each one's start, end and reader."""
    parts, turns, at = [], [], 0
    for name in names:
        samples = Audio.read(speech / f"{name}.flac").samples[: 8 * 16_000, 0]
        parts += [samples, np.zeros(12_000, np.float32)]
        turns.append((at / 16_000, (at + len(samples)) / 16_000, name.partition("-")[0]))
        at += len(samples) + 12_000
    Audio(np.concatenate(parts), 16_000).save(path)
    return turns


def write_talks(speech, folder, count):
    """Recordings 0.wav and on, of 4 s of one of three readers. They are large, so that a few make several shards."""
    folder.mkdir(parents=True)
    for index in range(count):
        readings = (ANN, BO, CY)[index % 3]
        samples = Audio.read(speech / f"{readings[index // 3 % len(readings)]}.flac").samples[:, 0]
        samples = soxr.resample(samples[8000 + 160 * index :][: 4 * 16_000], 16_000, 48_000)
        soundfile.write(folder / f"{index}.wav", samples, 48_000, "FLOAT")
    return folder


@cache
def _generator():
    spec = spec_from_file_location("generator", SHARED / "reference/speakers/conversations.py")
    with patch.object(sys, "dont_write_bytecode", True):
        spec.loader.exec_module(module := module_from_spec(spec))
    module.voices = cache(module.voices)
    return module


def conversation(seed, speakers, seconds):
    """16 kHz samples, and turns (start, end, speaker): 8 s of music, then readers who sometimes overlap."""
    return _generator().conversation(seed, speakers, seconds)
