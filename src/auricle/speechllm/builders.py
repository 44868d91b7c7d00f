"""Make the tokenizer, the datasets and the collator that a config describes."""

from collections.abc import Iterable
from typing import Any

from auricle.errors import AuricleError, UsageError
from auricle.models.whisper.mel import whisper_config
from auricle.runtime.checkpoints.checkpoint import USUAL_WEIGHTS, Checkpoint
from auricle.speechllm.collator import DEFAULT_PLACEHOLDER, Collator
from auricle.speechllm.config import Config
from auricle.speechllm.dataset import AudioTextDataset
from auricle.speechllm.manifests import ManifestEntry


def pretrained(auto_class: Any, llm_id: str, **options: Any) -> Any:
    """`from_pretrained`, with no remote code, and no traceback for a model that cannot be had."""
    checkpoint = Checkpoint.at(llm_id)
    checkpoint.file("config.json")  # which says what to do if the hub refuses
    if checkpoint.named_file and checkpoint.named_file != checkpoint.file(*USUAL_WEIGHTS):
        raise UsageError(f"transformers would load another file than {llm_id}: name the LLM's folder")
    try:
        return auto_class.from_pretrained(
            checkpoint.repository, revision=checkpoint.revision, trust_remote_code=False, **options
        )
    except (OSError, ValueError) as error:
        raise AuricleError(f"cannot load the LLM {llm_id}: {str(error).partition(chr(10))[0]}") from None


def load_tokenizer(config: Config) -> Any:
    from transformers import AutoTokenizer

    tokenizer = pretrained(AutoTokenizer, config.llm_id, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def make_dataset(config: Config, entries: Iterable[ManifestEntry]) -> AudioTextDataset:
    return AudioTextDataset(
        entries, config.audio_root, seed=config.seed, wav_fallback=config.wav_fallback, require_audio=not config.corpus
    )


def make_collator(config: Config, tokenizer: Any, mels: int | None = None, **options: Any) -> Collator:
    """`options` are the collator's own, and win over the config. `mels` is by default the encoder's."""
    default = DEFAULT_PLACEHOLDER if DEFAULT_PLACEHOLDER in tokenizer.get_vocab() else tokenizer.eos_token
    keys = "audio_locator", "max_seq_length", "max_audio_seconds", "truncate", "channel", "corpus"
    settings: dict[str, Any] = {key: getattr(config, key) for key in keys} | {"column": config.corpus_column}
    settings["placeholder_token"] = config.placeholder_token or default  # any will do, as its embedding is overwritten
    mels = mels or whisper_config(config.checkpoint("encoder_id"))["num_mel_bins"]
    return Collator(tokenizer, mels, n_downsample=config.n_downsample, **settings | options)
