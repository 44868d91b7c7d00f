"""Recordings and recognisers made from a script, for testing what surrounds a recogniser without any network.

Each word sounds as a constant level that names it, so a recogniser can read any window, wherever it was cut.
"""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from auricle.models.recognizer import Hypothesis, RecognizedWord
from auricle.runtime.settings import Settings
from auricle.steps.transcribe import Transcriber, transcriber

RATE = 16_000
_STEP = 2.0**-17


@dataclass
class Said:
    word: str
    start: float
    end: float
    language: str = "en"
    confidence: float = 0.99
    skipped_over: float = math.inf  # the length of window from which the first recogniser skips it
    voiced: bool = True  # to Silero


class Script:
    def __init__(self):
        self.words, self.now = [], 0.0

    def say(self, text, pause=0.6, gap=0.0, **traits):
        """Each word takes 0.4 s, and is followed by `gap`, or by a short pause if it has a comma."""
        for word in text.split():
            self.words.append(Said(word, self.now, self.now + 0.4, **traits))
            self.now += 0.4 + (0.3 if word.endswith(",") else gap)
        return self.wait(pause)

    def wait(self, seconds):
        self.now += seconds
        return self

    @property
    def text(self):
        return " ".join(said.word for said in self.words)

    def samples(self):
        samples = np.zeros(round(self.now * RATE), np.float32)
        for index, said in enumerate(self.words):
            samples[round(said.start * RATE) : round(said.end * RATE)] = (0.25 + index * _STEP) * (said.voiced or -1)
        return samples

    def heard_in(self, window):
        """Each word that is mostly within the window, with its times there."""
        bounds = [0, *np.flatnonzero(np.diff(window)) + 1, len(window)]
        for start, stop in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
            if stop - start > 0.2 * RATE and window[start]:
                yield self.words[round((abs(window[start]) - 0.25) / _STEP)], start / RATE, stop / RATE


class Vad:
    def probabilities(self, blocks, rate):
        rest = np.empty(0, np.float32)
        for block in blocks:
            rest = np.concatenate([rest, block[:, 0]])
            frames, rest = np.split(rest, [len(rest) // 512 * 512])
            yield (frames.reshape(-1, 512) > 0).mean(axis=1, dtype=np.float32)


class Recognizer:
    """Like the real ones, it gives a window's first word a capital and its last a full stop."""

    def __init__(self, script, name, languages, min_confidence):
        self.script, self.name, self.languages, self.min_confidence = script, name, languages, min_confidence
        self.batch_seconds = 15
        self.guesses = False  # at a next word, where a window ends within a sentence
        self.recognized, self.detected = [], []  # the seconds of each window

    def recognize(self, windows, language=None):
        return [self._hypothesis(window, language) for window in windows]

    def detect_language(self, windows):
        self.detected += [len(window) / RATE for window in windows]
        return [(self._language(window), 0.9) for window in windows]

    def _language(self, window):
        languages = sorted(said.language for said, *_ in self.script.heard_in(window))
        return max(((len(list(run)), code) for code, run in groupby(languages)), default=(0, "en"))[1]

    def _hypothesis(self, window, language):
        self.recognized.append(seconds := len(window) / RATE)
        whisper = self.name == "whisper"
        heard = [each for each in self.script.heard_in(window) if whisper or seconds < each[0].skipped_over]
        words = []
        for index, (said, start, end) in enumerate(heard):
            known = said.language in self.languages
            text = said.word if known else "Blah" + "." * said.word.endswith(".")
            text = text[0].upper() + text[1:] if index == 0 else text
            text = text.rstrip(",") + "." if index == len(heard) - 1 and text[-1] not in ".?" else text
            confidence = said.confidence if known else 0.5
            words.append(RecognizedWord(f" {text}", start, end, (index,), (math.log(confidence),)))
        if self.guesses and words and not heard[-1][0].word.endswith("."):
            words.append(RecognizedWord(" which", end, seconds, (0,), (math.log(0.001),)))
        return Hypothesis(tuple(words), (language or self._language(window)) if whisper else None)


class Scripted(Transcriber):
    def __init__(self, script, *arguments, threads=2):
        super().__init__(*arguments, settings=Settings(threads=threads))
        self.parakeet = Recognizer(script, "parakeet", {"en", "de"}, 0.85)
        self.whisper = Recognizer(script, "whisper", {"en", "de", "ca"}, 0.0)

    def _load(self, target):
        return self.whisper if target.startswith("whisper") else self.parakeet


def install_vad(monkeypatch):
    monkeypatch.setattr(transcriber, "load_silero", lambda threads, backend: Vad())
