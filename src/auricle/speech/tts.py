"""`TTS`: text in, speech out."""

import os
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from auricle.audio import Audio, AudioLike
from auricle.audio.arrays import Array
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.models.choice import checkpoint_for
from auricle.models.moss_codec.sizes import CHANNELS, RATE
from auricle.models.moss_tts.model import MossTts
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.settings import Settings
from auricle.speech.chunks import has_words, split_text
from auricle.speech.cloning import clone, load_codec
from auricle.speech.engine import Engine
from auricle.speech.options import MAX_TEXT, Options
from auricle.speech.precision import check_weight_type, for_decoding, for_generation, with_weights
from auricle.speech.scheduler import Scheduler
from auricle.speech.spoken import normalize
from auricle.speech.stream import Chunk, Request, Stream, Timings
from auricle.speech.voice import SUFFIX, Voice, VoiceStore

VoiceLike = Voice | AudioLike | None  # a string is a saved voice's name, or a path

_MAX_CHUNK_TOKENS = 4096


@dataclass(frozen=True, eq=False)
class Speech:
    """The result of `TTS.speak`."""

    audio: Audio
    codes: Array = field(repr=False)  # [frames, 16], of all chunks in turn
    seed: int
    chunks: list[Chunk]
    timings: Timings


class TTS:
    """MOSS-TTS-Nano and its codec. Any number of threads may speak at once: their chunks share one batch."""

    def __init__(
        self,
        checkpoint: PathLike | None = None,
        *,
        codec: PathLike | None = None,
        precision: str = "auto",
        device: str = "auto",
        threads: int | None = None,
        backend: str = "auto",
        weight_type: str | None = None,
        global_weight_type: str | None = None,
        local_frame_weight_type: str | None = None,
    ) -> None:
        self._weight_types = (global_weight_type or weight_type, local_frame_weight_type or weight_type)
        on_cpu = device == "auto" and "q8_0" in self._weight_types
        settings = Settings.choose(precision, "cpu" if on_cpu else device, threads, backend)
        self._settings = settings.for_paged_attention("MOSS-TTS-Nano")
        self._automatic = precision == "auto"
        check_weight_type("weight_type", weight_type, self._settings)
        check_weight_type("global_weight_type", global_weight_type, self._settings)
        check_weight_type("local_frame_weight_type", local_frame_weight_type, self._settings)
        self._checkpoint = checkpoint_for("moss-tts", checkpoint)
        self._prompter = MossTts(self._checkpoint, self._settings, self._settings).prompter
        exact = replace(self._settings, precision="f32")  # voices are encoded as upstream encodes them
        self.codec = load_codec(codec or _bundled_codec(self._checkpoint), exact)
        self.voices = VoiceStore()
        self._loading = threading.Lock()
        self._engine: Engine | None = None

    def clone(self, recording: AudioLike, text: str | None = None) -> Voice:
        """A voice from 5 to 20 s of one person's speech. `text`, what they say, is kept for `reference_text`."""
        return clone(self.codec, recording, text)

    def voice(self, source: Voice | AudioLike) -> Voice:
        """The voice that a saved name, a voice's file or a recording stands for."""
        if isinstance(source, str) and (source in self.voices or not _looks_like_a_path(source)):
            source = self.voices.load(source)
        elif isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(SUFFIX):
            source = Voice.load(source)
        if not isinstance(source, Voice):
            return self.clone(source)
        assert self.codec.weights
        if source.codec != self.codec.weights.digest:
            raise UsageError("this voice was made with other codec weights: clone it again from its recording")
        return source

    def speak(self, text: str, voice: VoiceLike = None, **options: Any) -> Speech:
        """All of the speech, when it is done. `options` are the fields of `Options`."""
        samples = bytearray()  # grows in place, so a long text's sound is never in memory twice
        with self.recite(text, voice, **options) as stream:
            for audio in stream:
                samples += audio.samples.data
        whole = Audio(np.frombuffer(samples, np.float32).reshape(-1, CHANNELS), RATE)
        codes = np.concatenate([chunk.codes for chunk in stream.chunks])
        return Speech(whole, codes, stream.seed, stream.chunks, stream.timings)

    def stream(self, text: str, voice: VoiceLike = None, **options: Any) -> Stream:
        """Audio as soon as it is made, for a listener. A wrong call fails here; the work starts at the first read."""
        return self._open(text, voice, options, live=True)

    def recite(self, text: str, voice: VoiceLike = None, **options: Any) -> Stream:
        """The audio of `speak` in pieces, each once its chunk is final: for a text too long to hold in memory."""
        return self._open(text, voice, options, live=False)

    def load(self) -> None:
        """Load the networks now, including the specialized variants that only pay off in a long-running program."""
        self._get_engine().load(alone=True, batches=True)

    @property
    def scheduler(self) -> Scheduler:
        return self._get_engine().scheduler

    @property
    def precisions(self) -> dict[str, str]:
        """Each network's arithmetic, and how its weights are stored."""
        engine = self._get_engine()
        model = engine.model
        parts = {"global": model.global_network, "local": model.local_network, "codec": engine.codec.decoder}
        return {name: f"{part.settings.precision}, {part.settings.stored_as} weights" for name, part in parts.items()}

    def count_tokens(self, text: str) -> int:
        return len(self._prompter.tokens(text))

    def _open(self, text: str, voice: VoiceLike, given: dict[str, Any], live: bool) -> Stream:
        began = time.perf_counter()
        options = Options.from_dict(given)
        if not isinstance(text, str):
            raise UsageError(f"the text must be a string, not {type(text).__name__}")
        if len(text) > MAX_TEXT:
            raise UsageError(f"the text has more than {MAX_TEXT:,} characters, which is the most")
        transcript = options.reference_text
        if transcript is not None and voice is None:
            raise UsageError("reference_text is what a voice's recording says, so it needs a voice")
        if transcript is not None and options.normalize:
            transcript = normalize(transcript)
        speaker = None if voice is None else self.voice(voice)
        voice_done = time.perf_counter()
        texts = self._chunks(text, options, options.reference_text or (speaker.text if speaker else None))
        text_done = time.perf_counter()
        engine = self._get_engine()
        alone = len(texts) == 1 and not engine.scheduler.active
        engine.load(alone=alone, batches=not alone)
        timings = Timings(text=text_done - voice_done, voice=voice_done - began, load=time.perf_counter() - text_done)
        reference = speaker.codes[:, : options.active_codebooks] if speaker else None
        return Stream(Request(texts, reference, transcript, options, began, timings), engine, live)

    def _chunks(self, text: str, options: Options, context: str | None) -> list[str]:
        by_lines = options.text_chunk_mode == "endline"  # clean-up would join them
        if options.normalize:
            text = normalize(text, by_lines, context)
        if not has_words(text):
            raise UsageError("the text has nothing to say: it needs a letter or a digit")
        texts = split_text(text, options.text_chunk_mode, options.text_chunk_size, self.count_tokens)
        if (longest := max(map(self.count_tokens, texts))) > _MAX_CHUNK_TOKENS:
            raise UsageError(
                f"a chunk has {longest:,} tokens, and {_MAX_CHUNK_TOKENS:,} is the most: "
                "change text_chunk_size or text_chunk_mode"
            )
        return texts

    def _get_engine(self) -> Engine:
        with self._loading:
            self._engine = self._engine or self._create_engine()
            return self._engine

    def _create_engine(self) -> Engine:
        generation = self._settings
        decoding = self._settings if self._settings.precision == "bf16" else self.codec.settings
        if self._automatic:
            decoding = for_decoding(self.codec)
            if not all(self._weight_types):
                generation = for_generation(self._checkpoint, generation)
        global_settings, local_settings = (with_weights(generation, own) for own in self._weight_types)
        assert self.codec.checkpoint
        return Engine(self._checkpoint, global_settings, local_settings, self.codec.checkpoint, decoding)


def _bundled_codec(checkpoint: Checkpoint) -> str | None:
    """Return the codec's folder inside a checkpoint that has audio.cpp's layout."""
    folder = os.path.join(checkpoint.repository, "audio_tokenizer")
    return folder if checkpoint.is_local and os.path.isdir(folder) else None


def _looks_like_a_path(source: str) -> bool:
    return bool(os.path.exists(source) or os.path.dirname(source) or os.path.splitext(source)[1])
