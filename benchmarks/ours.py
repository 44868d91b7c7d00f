"""auricle through Python, in the form that a `ModelProcess` runs. It chooses its own threads: all."""

import tempfile
import time
from pathlib import Path

import numpy as np

import auricle
from auricle.audio.read import open_audio
from auricle.models.recognizer import load_recognizer
from auricle.runtime.parallel.cores import parallel_map
from auricle.runtime.settings import Settings
from auricle.steps.pauses import cut_at_pauses


class Ours:
    def on_each_core(self, call, threads):
        """A network has one form for a lone call and another for many at once, and this loads the second."""
        method, items = call
        list(parallel_map(lambda _: getattr(self, method)(items, threads), range(threads), threads))


class Model(Ours):
    def __init__(self, name, checkpoint):
        self._model = auricle.load(name, checkpoint, device="cpu")

    def encode(self, files, threads):
        return self._model.encode(files)

    def decode(self, arrays, threads):
        return [audio.samples for audio in self._model.decode(arrays)]


class Denoiser(Ours):
    def __init__(self, model):
        self._model = model

    def clean(self, files, threads):
        cleaned = auricle.clean(files, self._model, device="cpu")
        with tempfile.TemporaryDirectory() as out:
            list(
                parallel_map(lambda index: cleaned[index].save(Path(out, f"{index}.flac")), range(len(files)), threads)
            )
        return [audio.samples for audio in cleaned]


class Segmenter(Ours):
    def segment(self, files, threads):
        def cut(file):
            with open_audio(file) as reader:
                return sum(1 for _ in cut_at_pauses(_blocks(reader), reader.rate, 1, 30, threads))

        return list(parallel_map(cut, files, threads))


class Diarizer(Ours):
    def __init__(self, checkpoint):
        self._checkpoint = checkpoint

    def diarize(self, files, threads):
        return auricle.diarize(files, self._checkpoint, device="cpu")


def _blocks(reader):
    while not reader.at_end():
        yield reader.read(10 * reader.rate)


class Exporter:
    """Its one item is a corpus, a format and a condition."""

    def __init__(self, rate):
        self._rate = rate

    def export(self, items, threads):
        ((corpus, format, where),) = items
        with tempfile.TemporaryDirectory() as out:
            auricle.export(corpus, Path(out, "exported"), format, where=where, sample_rate=self._rate)


class Speaker:
    """Each item is a text and its number of frames: the stand-in never stops by itself."""

    def __init__(self, model, codec, recording, options):
        self._tts = auricle.TTS(model, codec=codec, device="cpu", **options)
        self._voice = self._tts.clone(recording)

    def load(self, items, threads):
        self._tts.load()

    def clone(self, files, threads):
        self._voice = self._tts.clone(files[0])

    def voice(self, items, threads):
        return self._voice.codes

    def speak(self, items, threads):
        """Gives the text of each chunk."""
        ((text, frames),) = items
        return [chunk.text for chunk in self._tts.speak(text, self._voice, max_tokens=frames, seed=1).chunks]

    def greedy(self, items, threads):
        ((text, frames),) = items
        return [self._tts.speak(text, self._voice, max_tokens=frames, do_sample=False).audio.samples]

    def stream(self, items, threads):
        """Gives the seconds to the last audio and to the first."""
        ((text, frames),) = items
        start = time.perf_counter()
        times = [time.perf_counter() - start for _ in self._tts.stream(text, self._voice, max_tokens=frames, seed=1)]
        return times[-1], times[0]


class Recognizer:
    """Whisper on windows of English speech."""

    def __init__(self, checkpoint):
        self._model = load_recognizer(f"whisper={checkpoint}", Settings.choose(device="cpu"), fastest=True)

    def recognize(self, windows, threads):
        return ["".join(word.text for word in each.words) for each in self._model.recognize(windows, "en")]


class Transcriber:
    """Writes the text of each file into the folder `out`."""

    def __init__(self, out):
        self._out = out
        out.mkdir()

    def load(self, files, threads):
        """Load the networks in their forms for many windows at once, with the one that detects languages."""
        audio = auricle.Audio.read(files[0])
        repeats = int(61 / audio.duration) + 1
        auricle.transcribe(auricle.Audio(np.tile(audio.samples, (repeats, 1)), audio.rate), device="cpu")

    def transcribe(self, files, threads):
        for file, transcript in zip(files, auricle.transcribe(files, device="cpu"), strict=True):
            (self._out / f"{file.stem}.txt").write_text(transcript.text)
