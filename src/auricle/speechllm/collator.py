"""`Collator`: rows to one left-padded batch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError

from auricle.audio.arrays import Floats
from auricle.corpus.reader import Corpus
from auricle.errors import AudioError, UsageError
from auricle.files import PathLike
from auricle.models.whisper.mel import HOP, PIECE_FRAMES, PIECE_SAMPLES, RATE, pad_piece
from auricle.models.whisper.model import PIECE_STATES, SPARE_STATES
from auricle.speechllm.config import Config
from auricle.speechllm.features import ClipFeatures, load_features
from auricle.speechllm.rows import Clip, Note, NoteCounter, parts_of, row_errors
from auricle.speechllm.slots import AudioLengths, audio_token_count, expand_audio_locator
from auricle.speechllm.stored import StoredFeatures

IGNORE_INDEX = -100
DEFAULT_PLACEHOLDER = "<|vision_pad|>"

Batch = dict[str, Any]


@dataclass(frozen=True)
class Example:
    """One tokenized row, whose audio features have not been computed yet."""

    prompt: list[int]
    answer: list[int]
    clips: list[ClipFeatures]
    slots: list[int]
    starts: list[int]  # of each clip's slots in the prompt
    notes: list[Note]

    def __len__(self) -> int:
        return len(self.prompt) + len(self.answer)


class Collator:
    """Turns a list of rows into a batch. A row that would be cut raises a `RowError`, unless `truncate` is set.

    `feature_extractor` is a `WhisperFeatureExtractor`, or just its number of mel bins. The locator is added to the
    tokenizer if it is not there. With a `corpus`, features are read from its `column` and not computed; if those are
    encoder states, the batch has `encoder_states` and no `input_features`. `channel` is for clips that name none.
    """

    def __init__(
        self,
        tokenizer: Any,
        feature_extractor: Any,
        audio_locator: str = Config.audio_locator,
        placeholder_token: str = DEFAULT_PLACEHOLDER,
        max_seq_length: int = Config.max_seq_length,
        max_audio_seconds: float = Config.max_audio_seconds,
        n_downsample: int = Config.n_downsample,
        for_generation: bool = False,
        *,
        truncate: bool = False,
        channel: int | None = None,
        corpus: Corpus | PathLike | None = None,
        column: str | None = None,
    ) -> None:
        if not 1 <= max_audio_seconds * RATE <= PIECE_SAMPLES:
            raise UsageError(f"max_audio_seconds must be above 0 and at most 30, not {max_audio_seconds}")
        if not isinstance(n_downsample, int) or n_downsample < 1:
            raise UsageError(f"n_downsample must be a whole number, 1 or more, not {n_downsample!r}")
        if channel is not None and channel < 0:
            raise UsageError(f"channels are counted from 0, so there is no channel {channel}")
        self.tokenizer = tokenizer
        self.mels: int = getattr(feature_extractor, "feature_size", feature_extractor)
        self.audio_locator = audio_locator
        self.placeholder_token = placeholder_token
        self.max_seq_length = max_seq_length
        self.max_audio_seconds = max_audio_seconds
        self.n_downsample = n_downsample
        self.for_generation = for_generation
        self.truncate = truncate
        self.channel = channel
        self.notes = NoteCounter()  # cuts and warnings, in this process
        self._limit = int(max_audio_seconds * RATE)
        self._last_prompt: tuple[str, list[int]] = "", []
        self._set_up_tokenizer()
        self.stored = None if corpus is None else self._checked(StoredFeatures(corpus, column))

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> Batch:
        examples = [self.prepare(row, f"row {number}") for number, row in enumerate(rows)]
        shape = len(examples), max(map(len, examples), default=0)
        ids, mask, labels = (np.full(shape, value, np.int64) for value in (self._pad_id, 0, IGNORE_INDEX))
        slots, positions = AudioLengths(), []
        for row, example in enumerate(examples):
            first = shape[1] - len(example)
            ids[row, first:] = example.prompt + example.answer
            mask[row, first:] = 1
            labels[row, first + len(example.prompt) :] = example.answer
            slots += example.slots
            positions += [(row, first + start) for start in example.starts]
            self.notes.report(example.notes)
        slots.n_downsample = self.n_downsample
        clips = [clip for example in examples for clip in example.clips]
        if self.stored and self.stored.has_states:
            slots.encoder_sha256 = self.stored.output.weights_sha256
            features = {"encoder_states": self._states(clips, slots, self.stored.output.width or 0)}
        else:
            features = {"input_features": self._mels(clips)}
        arrays = {"input_ids": ids, "attention_mask": mask, "labels": labels, **features}
        tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
        return {**tensors, "audio_lengths": slots, "start_positions": positions}

    def prepare(self, row: Mapping[str, Any], where: str = "the row") -> Example:
        """Validate and tokenize a row. `where` names it in errors if it does not know its own manifest line."""
        where = getattr(row, "where", where)
        with row_errors(where):
            messages, answer, clips = parts_of(row)
            tokens = self._prompt(messages)
            answer_ids = [] if self.for_generation else self._answer(answer)
            notes: list[Note] = []
            loaded = [self._load_features(clip, where, notes) for clip in clips]
            slots = [audio_token_count(-(-clip.samples // HOP), self.n_downsample) for clip in loaded]
            prompt, starts = expand_audio_locator(tokens, self._locator_id, self._placeholder_id, slots)
            room = self.max_seq_length - len(prompt)
            if room < 1:
                raise ValueError(f"its prompt of {len(prompt)} tokens fills max_seq_length ({self.max_seq_length})")
            if len(answer_ids) > room:
                cause = f"its answer has {len(answer_ids)} tokens, and max_seq_length leaves room for {room}"
                if not self.truncate:
                    raise ValueError(f"{cause}; truncate would cut it")
                notes.append(Note(where, "cut the answer", cause))
            return Example(prompt, answer_ids[:room], loaded, slots, starts, notes)

    def _prompt(self, messages: list[dict[str, Any]]) -> list[int]:
        """Tokenize the messages. The last result is cached, since a manifest often repeats one prompt."""
        key, last = repr(messages), self._last_prompt
        if key != last[0]:
            self._last_prompt = last = key, self._ids(self._render(messages))
        return last[1]

    def _render(self, messages: list[dict[str, Any]]) -> str:
        for message in messages:
            for token in self._control.findall(message["content"]):
                if token not in (self.audio_locator, self.placeholder_token) or token == self.tokenizer.eos_token:
                    raise ValueError(f"a message holds the control token {token}")
        try:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except TemplateError as error:
            raise ValueError(f"the LLM's chat template refuses its messages: {error}") from None

    def _answer(self, answer: str | None) -> list[int]:
        if answer is None:
            raise ValueError('it has no answer: "response" and "target" are absent or empty')
        if found := self._control.search(answer):
            raise ValueError(f"its answer holds the control token {found[0]}")
        return [*self._ids(answer), self._eos_id]

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _load_features(self, clip: Clip, where: str, notes: list[Note]) -> ClipFeatures:
        path = clip.audio_filepath
        clip = clip._replace(channel=self.channel) if clip.channel is None else clip
        load = self.stored.load_features if self.stored else partial(load_features, mels=self.mels)
        try:
            loaded = load(clip, self._limit)
        except AudioError as error:
            raise AudioError(error.reason, error.detail, path) from None
        if loaded.too_long:
            cause = f"{path} is longer than max_audio_seconds ({self.max_audio_seconds:g})"
            if not self.truncate:
                raise ValueError(f"{cause}; truncate would cut it")
            notes.append(Note(where, "cut the audio", cause))
        return loaded

    def _mels(self, clips: list[ClipFeatures]) -> Floats:
        features = np.empty((len(clips), self.mels, PIECE_FRAMES), np.float32)
        for out, clip in zip(features, clips, strict=True):
            pad_piece(clip.frames(), out=out)
        return features

    def _states(self, clips: list[ClipFeatures], slots: list[int], width: int) -> Floats:
        """Every frame that a slot reads, then zeros. A clip's last slot reads states from past the clip's end."""
        states = np.empty((len(clips), min(PIECE_STATES, max(slots, default=0) * self.n_downsample), width), np.float32)
        for out, clip, count in zip(states, clips, slots, strict=True):
            frames = min(PIECE_STATES, count * self.n_downsample)
            out[:frames] = clip.frames()[:frames]
            out[frames:] = 0
        return states

    def _set_up_tokenizer(self) -> None:
        tokenizer = self.tokenizer
        if tokenizer.padding_side != "left":
            raise UsageError('batches are padded on the left: load the tokenizer with padding_side="left"')
        if not tokenizer.chat_template or tokenizer.eos_token is None:
            raise UsageError(f"{tokenizer.name_or_path} has no chat template or no EOS token: use an instruct model")
        vocabulary = tokenizer.get_vocab()
        if self.placeholder_token not in vocabulary or self.placeholder_token == self.audio_locator:
            raise UsageError(f"the LLM's vocabulary has no {self.placeholder_token}: choose another placeholder_token")
        tokenizer.add_tokens([self.audio_locator], special_tokens=True)
        self._locator_id: int = tokenizer.convert_tokens_to_ids(self.audio_locator)
        self._placeholder_id: int = vocabulary[self.placeholder_token]
        self._eos_id: int = tokenizer.eos_token_id
        self._pad_id = pad_id_of(tokenizer)
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._control = re.compile("|".join(map(re.escape, [self.audio_locator, *special])))
        self._ids("")  # a first call may change the tokenizer's settings, which threads must not do at once

    def _checked(self, stored: StoredFeatures) -> StoredFeatures:
        if stored.has_states and self.n_downsample > SPARE_STATES + 1:
            raise UsageError(
                f"stored encoder states reach far enough for an n_downsample of {SPARE_STATES + 1} at most"
            )
        if not stored.has_states and stored.output.width != self.mels:
            raise UsageError(f"the corpus has {stored.output.width} mel bins, and the encoder takes {self.mels}")
        if self.truncate and self._limit < PIECE_SAMPLES:
            raise UsageError("stored features can be cut at 30 s only: leave out the corpus or max_audio_seconds")
        return stored


def pad_id_of(tokenizer: Any) -> int:
    return tokenizer.eos_token_id if tokenizer.pad_token is None else tokenizer.pad_token_id
