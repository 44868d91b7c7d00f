"""`Transcriber`: the one path from samples to a transcript, for commands, Python and the server alike."""

import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from auricle.audio.arrays import Floats
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.models.check import voice_like
from auricle.models.choice import choose_fallback, choose_recognizer
from auricle.models.recognizer import RATE, Recognizer, create_recognizer, load_recognizer
from auricle.models.silero import Silero, load_silero
from auricle.models.table import DEFAULT_RECOGNIZER
from auricle.models.windows import batches
from auricle.runtime.parallel.cores import parallel_map, sharing, usable_cores
from auricle.runtime.settings import Settings
from auricle.steps.blocks import first_blocks
from auricle.steps.transcribe.joining import join_windows
from auricle.steps.transcribe.languages import with_own_languages
from auricle.steps.transcribe.recognition import Fallback, Recognition, Recognized
from auricle.steps.transcribe.transcript import Transcript
from auricle.steps.transcribe.windows import MAX_WINDOW, KnownSpeech, Window, Windows

if TYPE_CHECKING:
    from auricle.models.whisper import WhisperRecognizer

WHISPER = "whisper"
LANGUAGE_DETECTOR = "whisper=openai/whisper-tiny"
_LONG_RECORDING = 60.0  # seconds, from which a recording's language is always detected
_READ_AHEAD = 600.0  # seconds of short clips


class Transcriber:
    """Turns 16 kHz mono samples into transcripts. Any number of threads may use one at once, and it pickles.

    Nothing is fetched or loaded until it is needed.
    """

    def __init__(
        self,
        model: PathLike = DEFAULT_RECOGNIZER,
        language: str | None = None,
        settings: Settings | None = None,
        *,
        precision: str = "auto",
        fallback: PathLike | None = None,
    ) -> None:
        """`model` is `NAME[=CHECKPOINT]`. `precision` is the user's option, from which `settings` were chosen.

        `fallback` is the Whisper that names and transcribes the languages that `model` lacks. By default the tiny one
        names them and the small one transcribes them.
        """
        choice = choose_recognizer(model)
        self.model, self._is_whisper = str(choice), choice.name == WHISPER
        self.fallback = None if fallback is None else str(choose_fallback(fallback))
        self.language = language_code(language)
        self.settings = settings or Settings.choose(precision)
        self.precision = "auto" if (precision, self.settings.precision) == ("auto", "f32") else self.settings.precision
        self._loaded: dict[str, Recognizer] = {}
        self._locks = {target: threading.Lock() for target in (self.model, self.fallback or WHISPER, LANGUAGE_DETECTOR)}

    def __reduce__(self) -> tuple[Callable[..., "Transcriber"], tuple[Any, ...]]:
        return _restore, (self.model, self.language, self.settings, self.precision, self.fallback)

    def describe(self) -> dict[str, Any]:
        """What decides its results, as plain values. It fetches files and checks the language, but loads nothing."""
        recognizer = self._for_language(lambda target: create_recognizer(target, self.settings))
        assert recognizer.checkpoint
        return {
            "model": recognizer.name,
            "checkpoint": recognizer.checkpoint.source,
            "weights": recognizer.weights.digest,
            "language": self.language,
            "precision": self.precision,
        }

    def for_language(self, language: str | None) -> "Transcriber":
        """A transcriber for another language, which is checked. The two share their loaded models."""
        other = Transcriber(self.model, language, self.settings, precision=self.precision, fallback=self.fallback)
        other._loaded, other._locks = self._loaded, self._locks
        other._for_language(other._load)
        return other

    def load(self) -> None:
        """Fetch and load now all that a short clip needs, but for the fallback."""
        samples = voice_like(2, RATE).samples[:, 0]
        list(Windows([samples], self._silero()))
        self._for_language(self._load).recognize([samples], self.language)

    def transcribe(
        self,
        blocks: Iterable[Floats],
        progress: Callable[[float], None] | None = None,
        on_text: Callable[[str], None] | None = None,
        known: KnownSpeech | None = None,
    ) -> Transcript:
        """Transcribe a recording of any length, which comes in blocks [samples] of any sizes.

        `progress` is called with the seconds of the recording that are done, and `on_text` as by `join_windows`, both
        in the caller's thread. With `known` speech, Silero does not run.
        """
        source = Windows(blocks, known or self._silero())

        def results() -> Iterator[Recognized]:
            for result in self._recognize(source):
                yield result
                if progress:
                    progress(result.end)
            if progress:
                progress(source.duration)

        return self._transcript(source, results(), on_text)

    def transcribe_many(self, recordings: Iterable[Floats | Iterable[Floats]]) -> Iterator[Transcript]:
        """Transcribe clips or recordings in order, each as `transcribe` would alone. Short ones are batched.

        Each is an array [samples] or an iterable of blocks. Up to ten minutes of them are taken ahead of the results.
        """
        numbered = enumerate(map(_whole_if_short, recordings))
        # With the longest first, no core is left to finish alone.
        ahead = batches(numbered, lambda each: _seconds(each[1]) + 1, _READ_AHEAD)
        ordered = (each for some in ahead for each in sorted(some, key=lambda each: -_seconds(each[1])))
        if not (first := list(islice(ordered, 1))):  # a missing file is reported before the model is fetched
            return
        groups = batches(chain(first, ordered), lambda each: _seconds(each[1]), self._batch_seconds())

        def work(group: list[tuple[int, Iterable[Floats]]]) -> dict[int, Transcript]:
            numbers, clips = zip(*group, strict=True)
            return dict(zip(numbers, self._transcribe_group(clips), strict=True))

        done: dict[int, Transcript] = {}
        due = 0
        for transcripts in parallel_map(work, groups, self.settings.threads):
            done |= transcripts
            while due in done:
                yield done.pop(due)
                due += 1

    def _transcribe_group(self, clips: Sequence[Iterable[Floats]]) -> list[Transcript]:
        if len(clips) == 1:
            return [self.transcribe(clips[0])]
        with sharing():  # or a repair would load each network again, in the form for a lone window
            sources = [Windows(clip, self._silero()) for clip in clips]
            windows = [list(source) for source in sources]
            results = iter(self._recognition()(list(chain.from_iterable(windows))))
        return [
            self._transcript(source, islice(results, len(own))) for source, own in zip(sources, windows, strict=True)
        ]

    def _recognize(self, source: Windows) -> Iterator[Recognized]:
        windows, first = iter(source), []
        threads = self.settings.threads
        for window in windows:  # enough to tell whether the recording is long, and whether its windows fill the cores
            first.append(window)
            if len(first) > max(2, threads // 2) and window.end > _LONG_RECORDING:
                break
        if not first:
            return
        few = len(first) <= max(1, threads // 2)
        with sharing(not few):
            recognition = self._recognition()
            if source.duration > _LONG_RECORDING and not self.language:
                recognition = replace(recognition, language=recognition.language_of(max(first[:3], key=_speech)))
            groups = batches(chain(first, windows), lambda window: len(window.samples), self._batch_seconds() * RATE)
            for results in parallel_map(recognition, groups, 1 if few else threads):
                yield from results

    def _transcript(
        self, source: Windows, results: Iterable[Recognized], on_text: Callable[[str], None] | None = None
    ) -> Transcript:
        words, holes = join_windows(results, on_text)
        if words and not self.language and not self._is_whisper:
            words = list(with_own_languages(words, frozenset(self._load(self.model).languages)))
        return Transcript.of(words, source.duration, holes, source.activity)

    def _recognition(self) -> Recognition:
        recognizer = self._for_language(self._load)
        if recognizer.name == WHISPER:
            return Recognition(recognizer, self.language, None)
        fallback = Fallback(self._detect_language, partial(self._load, self.fallback or WHISPER))
        return Recognition(recognizer, self.language, fallback)

    def _silero(self) -> Silero:
        return load_silero(self.settings.threads, self.settings.backend)

    def _batch_seconds(self) -> float:
        return self._for_language(self._load).batch_seconds

    def _for_language(self, get: Callable[[str], Recognizer]) -> Recognizer:
        """The model, or the fallback if only that has the language."""
        targets = [self.model] if self._is_whisper else [self.model, self.fallback or WHISPER]
        for recognizer in map(get, targets):
            if self.language is None or self.language in recognizer.languages:
                return recognizer
        known = ", ".join(sorted(recognizer.languages))
        raise UsageError(f"the language {self.language!r} cannot be transcribed. These can: {known}.")

    def _detect_language(self, samples: Floats) -> tuple[str, float]:
        return cast("WhisperRecognizer", self._load(self.fallback or LANGUAGE_DETECTOR)).detect_language([samples])[0]

    def _load(self, target: str) -> Recognizer:
        with self._locks[target]:
            if target not in self._loaded:
                self._loaded[target] = load_recognizer(target, self.settings, fastest=self.precision == "auto")
            return self._loaded[target]


def language_code(given: str | None) -> str | None:
    """The ISO 639 code in a tag such as "en" or "pt-BR"."""
    if given is None:
        return None
    if not (match := re.fullmatch(r"([a-z]{2,3})(?:[-_]\w+)*", str(given).lower())):
        raise UsageError(f"the language must be a code such as en or de, not {given!r}")
    return match[1]


def _whole_if_short(recording: Floats | Iterable[Floats]) -> Iterable[Floats]:
    """A list of all its blocks if they fit in one window, and otherwise an iterator."""
    blocks = iter([recording] if isinstance(recording, np.ndarray) else recording)
    first, is_all = first_blocks(blocks, MAX_WINDOW)
    return first if is_all else chain(first, blocks)


def _seconds(blocks: Iterable[Floats]) -> float:
    return sum(map(len, blocks)) / RATE if isinstance(blocks, list) else math.inf


def _speech(window: Window) -> float:
    return window.activity.speech_seconds(window.offset, window.end)


def _restore(model: str, language: str | None, settings: Settings, precision: str, fallback: str | None) -> Transcriber:
    """Unpickle a transcriber, perhaps on a machine with fewer cores."""
    settings = replace(settings, threads=min(settings.threads, usable_cores()))
    return Transcriber(model, language, settings, precision=precision, fallback=fallback)
