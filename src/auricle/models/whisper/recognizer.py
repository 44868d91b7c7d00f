"""Whisper as a speech recogniser: the language of a window, and its words with their times."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from auricle.audio.arrays import Floats
from auricle.errors import UsageError
from auricle.models.check import voice_like
from auricle.models.packing import groups
from auricle.models.recognizer import Hypothesis, Recognizer
from auricle.models.whisper.alignment import token_boundaries
from auricle.models.whisper.decoding import Attempt, DecoderState, EncodedWindow, decode, log_softmax
from auricle.models.whisper.mel import PIECE_SAMPLES, RATE, log_mel, pad_piece, whisper_config
from auricle.models.whisper.model import STATE_SAMPLES, encoder_sizes
from auricle.models.whisper.padding import ALL_FRAMES, Frames, thinned_frames
from auricle.models.whisper.vocabulary import Vocabulary
from auricle.models.whisper.words import group_words
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.network import Network
from auricle.runtime.parallel.cores import parallel_map
from auricle.runtime.precision import MAX_MEAN_KL, faster_candidates, fastest_passing, mean_kl
from auricle.runtime.settings import Settings

Result = TypeVar("Result")

# A window costs the frames that are encoded, plus those of its audio for the decoder's steps. This is six full ones.
_BATCH_COST = 18_000
_GPU_BATCHES = 4  # of those in one, as a step there costs about the same for any number of windows
_STRIP_WIDTH = 16  # channels of the states that the decoder reads at a time


class WhisperRecognizer(Recognizer):
    """Any size of Whisper. A window is at most 30 s long, and is decoded with no earlier text."""

    batch_seconds = 240.0

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(name, checkpoint, settings)
        config = whisper_config(checkpoint)
        generation_config = checkpoint.config("generation_config.json", "config.json")
        self._mels = config["num_mel_bins"]
        self._batch_scale = _GPU_BATCHES if settings.on_gpu else 1
        self.batch_seconds *= self._batch_scale
        self._vocabulary = Vocabulary(checkpoint, config["vocab_size"], generation_config)
        self.languages = frozenset(self._vocabulary.languages)
        self.weights = checkpoint.weights()
        for_encoder = for_decoder = settings
        if not settings.uses_torch and (settings.precision == "int8" or settings.weight_type == "vnni"):
            for_encoder = replace(settings, weight_type=settings.weight_type or "q8_0", long_attention=True)
            # Rounding its inputs too would turn the float rounding that a batch brings into other tokens.
            for_decoder = replace(settings, precision="f32", weight_type="q8_0")
        decoder_sizes = {
            "width": config["d_model"],
            "heads": config["decoder_attention_heads"],
            "layers": config["decoder_layers"],
            "vocabulary": config["vocab_size"],
            "positions": config["max_target_positions"],
            "alignment_heads": _alignment_heads(config, generation_config),
            "strip_width": math.gcd(config["d_model"], _STRIP_WIDTH),
        }
        self._encoder = Network(self.network("window_encoder", **encoder_sizes(config)).recipe, for_encoder)
        self._decoder = Network(self.network("decoder", **decoder_sizes).recipe, for_decoder)

    def recognize(self, windows: Sequence[Floats], language: str | None = None) -> list[Hypothesis]:
        """Transcribe windows in `language`, or each in the language that Whisper finds most likely for it."""
        if language is not None and language not in self.languages:
            raise UsageError(
                f"{self._source} has no language {language!r}. It has {', '.join(sorted(self.languages))}."
            )
        if not self._vocabulary.multilingual:
            language = "en"
        found = iter(self._in_batches(partial(self._recognize, language), [each for each in windows if len(each)]))
        return [next(found) if len(window) else Hypothesis((), language) for window in windows]

    def detect_language(self, windows: Sequence[Floats]) -> list[tuple[str, float]]:
        """The most likely language of each window, and its probability."""
        if not self._vocabulary.multilingual:
            raise UsageError(f"{self._source} knows only English, so it cannot tell which language is spoken")
        return self._in_batches(lambda batch: self._detect(list(map(self._encode, batch))), windows)

    def fastest_settings(self) -> Settings:
        """The fastest settings under which these weights give logits close to those of f32 on this machine."""
        assert self.checkpoint
        trial = partial(_trial_logits, self.checkpoint)
        candidates = faster_candidates(self.settings)
        thinned = [replace(settings, thin_padding=True) for settings in candidates if not settings.on_gpu]
        return fastest_passing(
            self.settings,
            thinned + candidates,
            [self._encoder.recipe, self._decoder.recipe],
            trial,
            lambda settings, truth: mean_kl(truth, trial(settings)) <= MAX_MEAN_KL,
        )

    def prompt_logits(self, window: Floats) -> Floats:
        """The logits [tokens, vocabulary] after each token of the prompt for English."""
        state = DecoderState(self._decoder, [self._encode(window)])
        return np.concatenate([state.step([token])[0] for token in self._vocabulary.prompt("en")])

    @property
    def _source(self) -> str:
        assert self.checkpoint
        return self.checkpoint.source

    def _in_batches(self, work: Callable[[list[Floats]], list[Result]], windows: Sequence[Floats]) -> list[Result]:
        """Give each core equal work, in batches of windows of like length, whose transcripts end at about one time."""
        if (longest := max(map(len, windows), default=0)) > PIECE_SAMPLES:
            raise UsageError(f"Whisper takes windows of up to 30 s, not {longest / RATE:.2f} s")
        threads = 1 if self.settings.on_gpu else self.settings.threads
        costs = [len(self._frames(window).indices) + _count_frames(window) for window in windows]
        batches = groups(costs, _BATCH_COST * self._batch_scale, threads)
        results = parallel_map(work, ([windows[index] for index in batch] for batch in batches), threads)
        by_index = dict(zip(chain.from_iterable(batches), chain.from_iterable(results), strict=True))
        return [by_index[index] for index in range(len(windows))]

    def _frames(self, window: Floats) -> Frames:
        return thinned_frames(_count_frames(window)) if self.settings.thin_padding else ALL_FRAMES

    def _encode(self, window: Floats) -> EncodedWindow:
        frames, bias = self._frames(window)
        return EncodedWindow(self._encoder.on_device(pad_piece(log_mel(window, self._mels)), frames, bias)[0], bias)

    def _detect(self, encoded: list[EncodedWindow]) -> list[tuple[str, float]]:
        logits, _ = DecoderState(self._decoder, encoded).step([self._vocabulary.start] * len(encoded))
        codes, tokens = zip(*self._vocabulary.languages.items(), strict=True)
        return [(codes[row.argmax()], float(np.exp(row.max()))) for row in log_softmax(logits.take(tokens, axis=1))]

    def _recognize(self, language: str | None, windows: list[Floats]) -> list[Hypothesis]:
        encoded = list(map(self._encode, windows))
        languages = [language] * len(windows) if language else [code for code, _ in self._detect(encoded)]
        attempts = decode(self._decoder, self._vocabulary, encoded, languages)
        return list(map(self._hypothesis, attempts, map(_count_frames, windows), languages))

    def _hypothesis(self, attempt: Attempt, frames: int, language: str) -> Hypothesis:
        if attempt.silent or not attempt.tokens:
            return Hypothesis((), language, failed=not attempt.passes)
        boundaries = token_boundaries(np.stack([step[:, :frames] for step in attempt.alignment]), len(attempt.tokens))
        token_bytes = [self._vocabulary.to_bytes([token]) for token in attempt.tokens]
        times = (boundaries * STATE_SAMPLES / RATE).tolist()
        words = group_words(attempt.tokens, token_bytes, attempt.log_probs, times)
        return Hypothesis(words, language, failed=not attempt.passes)


def _count_frames(window: Floats) -> int:
    return -(-len(window) // STATE_SAMPLES)


def _trial_logits(checkpoint: Checkpoint, settings: Settings) -> Floats:
    return WhisperRecognizer("whisper", checkpoint, settings).prompt_logits(voice_like(8, RATE).samples[:, 0])


def _alignment_heads(config: dict[str, int], generation_config: dict[str, Any]) -> list[tuple[int, int]]:
    """The layer and head of each one that follows the speech; where none is named, all of the later half of layers.

    A distilled checkpoint may still name its teacher's, in layers that it lacks.
    """
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    named = [(layer, head) for layer, head in generation_config.get("alignment_heads") or ()]
    if named and all(layer < layers and head < heads for layer, head in named):
        return named
    return [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
