"""An adapter's file: the trained tensors under upstream's names, with the settings that give them their meaning."""

import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from auricle.errors import AuricleError
from auricle.files import PathLike, replacing
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.speechllm.config import MODEL_KEYS, Config

ADAPTER_NAME = "adapter.safetensors"
_PREFIX = "model."  # upstream's trainer holds the model under this name
_CONFIG_KEY = "auricle.speechllm"


def model_settings(config: Config) -> dict[str, Any]:
    return {key: getattr(config, key) for key in MODEL_KEYS}


def write_adapter(path: Path, tensors: Mapping[str, Tensor], config: Config) -> None:
    settings = model_settings(config)
    settings |= {key: config.checkpoint(key).source for key in ("llm_id", "encoder_id")}  # usable from anywhere
    named = {_PREFIX + name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as temporary:
        temporary.write_bytes(save(named, {_CONFIG_KEY: json.dumps(settings)}))  # save_file would make it private


def read_adapter(source: PathLike) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the settings in a file, a folder or a hub repository: auricle's, or upstream's `model.ckpt`."""
    path = Checkpoint.at(source).weights(ADAPTER_NAME, "model.ckpt").files[0]
    try:
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                settings = dict(json.loads((file.metadata() or {}).get(_CONFIG_KEY, "{}")))
        else:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            tensors, settings = dict(stored["state_dict"]), dict(stored["hyper_parameters"])
        if (layers := settings.get("n_downsample_layers")) is not None:
            settings = {"n_downsample": 2**layers, **settings}
        if settings.get("max_audio_seconds", 0) > 30:  # upstream takes any limit, and still cuts at 30 s
            settings["max_audio_seconds"] = 30
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError):
        raise AuricleError(f"{path} is not an adapter, is damaged, or holds more than tensors and settings") from None
    named = {name.removeprefix(_PREFIX): tensor for name, tensor in tensors.items()}
    return named, {key: settings[key] for key in MODEL_KEYS if key in settings}
