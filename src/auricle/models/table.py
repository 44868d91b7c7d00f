"""The one table of model names. Adding a model is one folder and one row here."""

from dataclasses import dataclass

from auricle.errors import UsageError


@dataclass(frozen=True)
class ModelInfo:
    """One row of the table."""

    implementation: str  # "module:Class"
    default_checkpoint: str | None  # a hub id; None for a model that has no files
    output: str  # what one clip becomes, in words
    licence: str  # of the published weights
    options: tuple[str, ...] = ()  # keyword arguments that the class takes
    model_type: str | None = None  # in its config.json, by which a checkpoint that is given with no name is known


_STABILITY = "Stability AI Community License"
_CLEANED_AUDIO = "cleaned audio"

MODELS = {
    "mimi": ModelInfo(
        "auricle.models.mimi.model:Mimi", "kyutai/mimi", "codes [frames, 32]", "CC BY 4.0", ("codebooks",), "mimi"
    ),
    "whisper-mel": ModelInfo(
        "auricle.models.whisper:WhisperMel",
        "openai/whisper-base",
        "log-mel [frames, mels]",
        "Apache-2.0",
        model_type="whisper",
    ),
    "whisper": ModelInfo(
        "auricle.models.whisper:Whisper",
        "openai/whisper-base",
        "encoder states [frames, width]",
        "Apache-2.0",
        model_type="whisper",
    ),
    "moss": ModelInfo(
        "auricle.models.moss_codec:MossCodec",
        "OpenMOSS-Team/MOSS-Audio-Tokenizer-Nano",
        "codes [frames, 16]",
        "Apache-2.0",
        ("codebooks",),
        "moss-audio-tokenizer",
    ),
    "same-s": ModelInfo("auricle.models.same.model:Same", "stabilityai/SAME-S", "latents [frames, 256]", _STABILITY),
    "same-l": ModelInfo("auricle.models.same.model:Same", "stabilityai/SAME-L", "latents [frames, 256]", _STABILITY),
    "glm-tokens": ModelInfo("auricle.models.glm.tokens.model:GlmTokens", "zai-org/GLM-TTS", "codes [frames]", "MIT"),
    "glm-tokens-vllm": ModelInfo(
        "auricle.models.glm.tokens.model:GlmTokensVllm", "zai-org/GLM-TTS", "codes [frames]", "MIT"
    ),
    "glm-speaker": ModelInfo(
        "auricle.models.glm.speaker.model:GlmSpeaker",
        "FunAudioLLM/Fun-CosyVoice3-0.5B-2512",
        "embedding [192]",
        "Apache-2.0",
    ),
    "glm-mel": ModelInfo("auricle.models.glm.mel:GlmMel", None, "log-mel [frames, 80]", "no weights"),
    "dnsmos": ModelInfo("auricle.models.dnsmos.model:Dnsmos", None, "signal, background, overall", "MIT"),
    "levels": ModelInfo("auricle.models.levels.model:Levels", None, "loudness, peak, clipped, bandwidth", "no weights"),
    "metricgan-plus": ModelInfo(
        "auricle.models.metricgan.model:MetricGanPlus",
        "speechbrain/metricgan-plus-voicebank",
        _CLEANED_AUDIO,
        "Apache-2.0",
    ),
}
DENOISERS = {name: row for name, row in MODELS.items() if row.output == _CLEANED_AUDIO}

# The speech recognisers have names of their own: here "whisper" is the whole model, and above its encoder alone.
RECOGNIZERS = {
    "parakeet": ModelInfo(
        "auricle.models.parakeet:Parakeet",
        "nvidia/parakeet-tdt-0.6b-v3",
        "timed text",
        "CC BY 4.0",
        model_type="parakeet_tdt",
    ),
    "whisper": ModelInfo(
        "auricle.models.whisper:WhisperRecognizer",
        "openai/whisper-small",
        "timed text",
        "Apache-2.0",
        model_type="whisper",
    ),
}
DEFAULT_RECOGNIZER = "parakeet"

# The networks that only one feature runs. Their names serve where that feature's weights are given.
COMPONENTS = {
    "campplus": ModelInfo(
        "auricle.models.glm.speaker.cells:CellEmbedder",
        "csukuangfj/speaker-embedding-models",
        "speakers, with --diarize",
        "Apache-2.0",
    ),
    "moss-tts": ModelInfo(
        "auricle.models.moss_tts.model:MossTts", "OpenMOSS-Team/MOSS-TTS-Nano", "a voice, with speak", "Apache-2.0"
    ),
}

# Names that stand for several models in `--to`. A checkpoint given to the group goes to each that has files.
GROUPS: dict[str, tuple[str, ...]] = {"glm": ("glm-tokens", "glm-speaker", "glm-mel")}


def model_info(name: str) -> ModelInfo:
    if name not in MODELS:
        raise UsageError(f"there is no model named {name!r}. The models are {', '.join(MODELS)}.")
    return MODELS[name]
