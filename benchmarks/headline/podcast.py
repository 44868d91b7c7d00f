"""A made podcast whose speakers and words are known: read English utterances, taken in turns."""

from collections import defaultdict
from itertools import cycle
from typing import NamedTuple

import numpy as np
from support import SHARED
from word_errors import english_clips

from auricle import Audio
from auricle.audio.resample import resample

RATE = 44_100
_READERS = 4
_JINGLE_SECONDS, _JINGLES_APART = 8, 600
_EDGE = RATE // 20  # samples kept on each side of an utterance's speech


class Utterance(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str  # empty for a back-channel, which is a scrap of another utterance


def write_podcast(path, seconds, seed=0):
    """Write it, and give its utterances. One turn in five starts early, and one in three has a back-channel."""
    random, readers = np.random.default_rng(seed), _readers()
    names = sorted(readers, key=lambda name: -sum(len(samples) for samples, _ in readers[name]))[seed:][:_READERS]
    supply = {name: cycle(readers[name]) for name in names}
    mix, said = random.standard_normal(seconds * RATE, np.float32) * np.float32(0.0005), []
    jingle = _read(SHARED / "audio/music/vibe-ace.flac")[: _JINGLE_SECONDS * RATE]

    def add(samples, at, decibels):
        room = mix[round(at * RATE) :][: len(samples)]
        if fits := len(room) == len(samples):
            room += samples * np.float32(10 ** (decibels / 20))
        return fits

    def say(name, samples, text, at, decibels):
        if add(samples, at, decibels):
            said.append(Utterance(at + _EDGE / RATE, at + (len(samples) - _EDGE) / RATE, name, text))
        return at + len(samples) / RATE

    now, name, next_jingle = 0.0, names[0], 0
    while now < seconds:
        if now >= next_jingle:
            add(jingle, now + 1, 0)
            now, next_jingle = now + 1 + _JINGLE_SECONDS, next_jingle + _JINGLES_APART
        began, wanted = now, random.lognormal(2, 0.9)
        while now - began < wanted:
            now = say(name, *next(supply[name]), now, random.uniform(-3, 3)) + (pause := random.uniform(0.3, 0.8))
        name = random.choice([other for other in names if other != name])
        if now - began > 5 and random.random() < 1 / 3:
            murmur = readers[name][random.integers(len(readers[name]))][0][: round(random.uniform(0.4, 0.8) * RATE)]
            say(name, _faded(murmur), "", random.uniform(began + 1, now - 3), -4)
        now -= pause + random.uniform(0.2, 1) if random.random() < 0.2 else 0
    Audio(np.broadcast_to(mix.clip(-1, 1)[:, None], (len(mix), 2)), RATE).save(path)
    return sorted(said)


def _readers():
    """Each reader's utterances, without the silence at their ends, and with their texts."""
    found = defaultdict(list)
    for path in english_clips(SHARED / "audio/speech"):
        if (name := path.name.partition("-")[0]).isdigit():  # LibriSpeech, whose utterances end at pauses
            samples = _read(path)
            levels = np.diff(samples[: len(samples) // 441 * 441].reshape(-1, 441)).std(axis=1)  # of each 10 ms
            loud = 441 * np.flatnonzero(levels > np.percentile(levels, 10) + 0.03 * np.percentile(levels, 95))
            speech = samples[max(loud[0] - _EDGE, 0) : loud[-1] + 441 + _EDGE]
            found[name].append((_faded(speech), path.with_suffix(".txt").read_text()))
    return found


def _read(path):
    audio = Audio.read(path)
    mono = resample(audio.samples.mean(axis=1), audio.rate, RATE, "soxr")
    return mono * np.float32(0.05 / mono.std())


def _faded(samples):
    positions = np.arange(len(samples), dtype=np.float32)
    return samples * np.minimum(np.minimum(positions, positions[::-1]) / _EDGE, 1)
