"""`init_from`: start a training run from the weights of a trained adapter."""

import logging
from collections.abc import Mapping
from typing import Any

from auricle.errors import UsageError
from auricle.speechllm.adapter import read_adapter
from auricle.speechllm.config import Config
from auricle.speechllm.model import SpeechLLM

log = logging.getLogger(__name__)


def initial_model(config: Config) -> SpeechLLM:
    """A model to train. It may add LoRA to the adapter that it starts from, or unfreeze the encoder."""
    if not config.init_from:
        return SpeechLLM(config)
    tensors, settings = read_adapter(config.init_from)
    _check_settings(config, settings)
    model = SpeechLLM(config)
    parts = {"connector", *(name.partition(".")[0] for name in tensors)}  # of connector, encoder and llm
    added = {name: own for name, own in model.trainable_state_dict().items() if name.partition(".")[0] not in parts}
    model.load_trainable(tensors | added)
    return model


def _check_settings(config: Config, stored: Mapping[str, Any]) -> None:
    """Refuse, before an LLM is loaded, the settings under which the adapter's tensors would mean something else."""
    fixed = ["n_downsample", "adapter_hidden_dim"]
    fixed += ["lora_rank", "lora_alpha"] if stored.get("lora_rank") else []
    fixed += ["freeze_encoder"] if stored.get("freeze_encoder") is False else []
    was = Config.of(stored)
    changed = [key for key in fixed if key in stored and getattr(was, key) != getattr(config, key)]
    if stored.get("lora_rank") and set(was.lora_target_modules) != set(config.lora_target_modules):
        changed.append("lora_target_modules")
    if changed:
        changes = "; ".join(f"{key} {getattr(was, key)}, not {getattr(config, key)}" for key in changed)
        raise UsageError(f"{config.init_from} was trained with {changes}. Use its values, or leave out init_from.")
    for key in "llm_id", "encoder_id":  # which may only have moved
        if key in stored and stored[key] != config.checkpoint(key).source:
            log.warning(
                "%s was trained on %s, and this run has %s", config.init_from, stored[key], getattr(config, key)
            )
