"""Choose Whisper's tokens: greedily, and then at rising temperatures for as long as upstream's guards reject them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from auricle.audio.arrays import Floats
from auricle.models.whisper.vocabulary import Vocabulary
from auricle.runtime.device_arrays import DeviceArray, concatenate, to_host
from auricle.runtime.network import Network

TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
MAX_COMPRESSION_RATIO = 2.4
MIN_MEAN_LOG_PROB = -1.0
MAX_NO_SPEECH_PROB = 0.6

_CACHE_GROWTH = 32  # positions
_LOOP_CHECK_FROM = 224  # tokens. Upstream stops there; some scripts need more for 30 s, so only a loop is stopped.


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


class EncodedWindow(NamedTuple):
    states: DeviceArray  # [frames, width]
    bias: Floats  # [frames], added to the score of any attention to each


class DecoderState:
    """The encoder's states and the KV cache of some windows, which advance together by a token at a time."""

    def __init__(self, network: Network, windows: Sequence[EncodedWindow]) -> None:
        sizes = network.recipe.options
        self._network = network
        frames = max(len(window.states) for window in windows)
        parts = []
        bias = np.full((len(windows), 1, frames), -np.inf, np.float32)
        for row, window in enumerate(windows):
            parts += [network.to_device(window.states), self._zeros(frames - len(window.states), sizes["width"])]
            bias[row, 0, : len(window.bias)] = window.bias
        states = concatenate(parts).reshape(len(windows), frames, -1)
        strips = states.reshape(len(windows), frames, -1, sizes["strip_width"]).swapaxes(1, 2)
        self._audio = [states, strips.flatten().reshape(strips.shape), network.to_device(bias)]  # each contiguous
        self._position = 0
        empty = (2 * sizes["layers"], len(states), sizes["heads"], 0, sizes["width"] // sizes["heads"])
        self._kv_cache = self._zeros(*empty)

    def step(self, tokens: Sequence[int]) -> tuple[Floats, Floats]:
        """Add a token to each window. Give the next logits, and the alignment heads' scores for that choice."""
        if self._position == self._kv_cache.shape[3]:
            self._grow()
        mask = np.where(np.arange(self._kv_cache.shape[3]) < self._position, 0, -np.inf).astype(np.float32)
        logits, alignment, added = self._network.on_device(
            np.array(tokens, np.int64), np.array([self._position], np.int64), mask, *self._audio, *self._kv_cache
        )
        self._kv_cache[:, :, :, self._position] = added
        self._position += 1
        return to_host(logits), to_host(alignment)

    def keep(self, rows: list[int]) -> None:
        """Drop the other windows. Each row moves down in place, which keeps a layer's part of the cache contiguous."""
        kept = self._network.to_device(np.array(rows))
        self._audio = [array[kept] for array in self._audio]
        for new, old in enumerate(rows):
            if new != old:
                self._kv_cache[:, new] = self._kv_cache[:, old]
        self._kv_cache = self._kv_cache[:, : len(rows)]

    def _grow(self) -> None:
        *leading, _, size = self._kv_cache.shape
        self._kv_cache = concatenate([self._kv_cache, self._zeros(*leading, _CACHE_GROWTH, size)], axis=3)

    def _zeros(self, *shape: int) -> DeviceArray:
        return self._network.to_device(np.zeros(shape, np.float32))


@dataclass
class Attempt:
    """One decoding of one window at one temperature."""

    vocabulary: Vocabulary
    prompt: list[int]
    temperature: float
    tokens: list[int] = field(default_factory=list)  # of text
    log_probs: list[float] = field(default_factory=list)  # of those, and of the end token
    alignment: list[Floats] = field(default_factory=list)  # [alignment heads, frames] for each step from `start`
    no_speech_prob: float = 0.0
    ended: bool = False  # by the end token

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(TEMPERATURES.index(self.temperature))

    def advance(self, position: int, logits: Floats, alignment: Floats) -> int | None:
        """Take the decoder's outputs at `position`, and give its next input, or None if there is none."""
        start = self.prompt.index(self.vocabulary.start)
        if position == start:
            self.no_speech_prob = float(np.exp(log_softmax(logits)[self.vocabulary.no_speech]))
        if position >= start:
            self.alignment.append(alignment)
        if position + 1 < len(self.prompt):
            return self.prompt[position + 1]
        token = self._choose(logits[: self.vocabulary.end + 1])
        self.ended = token == self.vocabulary.end
        if self.ended or (len(self.tokens) >= _LOOP_CHECK_FROM and self.repeats):
            return None
        self.tokens.append(token)
        return token

    def _choose(self, logits: Floats) -> int:
        logits[self.vocabulary.suppressed] = -np.inf
        if not self.tokens:
            logits[self.vocabulary.suppressed_at_first] = -np.inf
        # The largest logit after adding Gumbel noise is a sample from the softmax.
        scores = logits + self._random.gumbel(0, self.temperature, len(logits)) if self.temperature else logits
        token = int(scores.argmax())
        self.log_probs.append(float(log_softmax(logits)[token]))
        return token

    @property
    def mean_log_prob(self) -> float:
        return float(np.mean(self.log_probs))

    @property
    def repeats(self) -> bool:
        text = self.vocabulary.to_bytes(self.tokens).strip()
        return len(text) > MAX_COMPRESSION_RATIO * len(zlib.compress(text))

    @property
    def silent(self) -> bool:
        return self.no_speech_prob > MAX_NO_SPEECH_PROB and self.mean_log_prob < MIN_MEAN_LOG_PROB

    @property
    def passes(self) -> bool:
        return self.silent or (self.ended and not self.repeats and self.mean_log_prob >= MIN_MEAN_LOG_PROB)


def decode(
    network: Network, vocabulary: Vocabulary, windows: Sequence[EncodedWindow], languages: Sequence[str]
) -> list[Attempt]:
    """For each window, the first attempt that passes the guards, or else the best of those that failed."""
    best: dict[int, Attempt] = {}
    due = list(range(len(windows)))
    for temperature in TEMPERATURES:
        attempts = [Attempt(vocabulary, vocabulary.prompt(languages[index]), temperature) for index in due]
        state = DecoderState(network, [windows[index] for index in due])
        _complete(attempts, state, network.recipe.options["positions"])
        for index, attempt in zip(due, attempts, strict=True):
            best[index] = max(best.get(index, attempt), attempt, key=_merit)
        due = [index for index in due if not best[index].passes]
        if not due:
            break
    return list(best.values())


def _merit(attempt: Attempt) -> tuple[bool, bool, float]:
    return attempt.passes, not attempt.repeats, attempt.mean_log_prob


def _complete(attempts: list[Attempt], state: DecoderState, positions: int) -> None:
    tokens = [attempt.prompt[0] for attempt in attempts]
    for position in range(positions):
        outputs = zip(attempts, *state.step(tokens), strict=True)
        following = [attempt.advance(position, logits, alignment) for attempt, logits, alignment in outputs]
        tokens = [token for token in following if token is not None]
        if not tokens:
            return
        if len(tokens) < len(attempts):
            rows = [row for row, token in enumerate(following) if token is not None]
            attempts = [attempts[row] for row in rows]
            state.keep(rows)
    for attempt in attempts:  # out of positions: the last token was never read, so it has no end time
        attempt.tokens.pop()
