"""A training run's settings: one flat YAML mapping."""

import difflib
import logging
import math
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.models.choice import checkpoint_for
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.speechllm import require_extra

log = logging.getLogger(__name__)

DTYPES = ("auto", "float32", "bfloat16")
# What an adapter's tensors mean, and so what is stored with them.
MODEL_KEYS = (
    *("llm_id", "encoder_id", "n_downsample", "adapter_hidden_dim", "freeze_encoder"),
    *("lora_rank", "lora_alpha", "lora_dropout", "lora_target_modules"),
    *("audio_locator", "placeholder_token", "max_seq_length", "max_audio_seconds", "channel"),
)
_MAX_BYTES = 1 << 20
_UNUSED = ("wandb_project", "wandb_run_name")
_POSITIVE = (
    *("n_downsample", "batch_size", "max_batch_tokens", "max_seq_length", "accumulate_grad_batches", "devices"),
    *("num_nodes", "limit_train_batches", "val_check_interval", "log_every_n_steps", "save_every_n_steps"),
)
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Config:
    """The settings that docs/speechllm.md explains. Numbers may be strings, since YAML reads 1e-4 as one."""

    llm_id: str = "Qwen/Qwen3-4B-Instruct-2507"
    encoder_id: str = "openai/whisper-large-v3"
    n_downsample: int = 2
    adapter_hidden_dim: int = 0  # 0 is the LLM's width
    freeze_encoder: bool = True
    dtype: str = "auto"  # bfloat16 on a GPU, and float32 on a CPU
    gradient_checkpointing: bool = False

    lora_rank: int = 32  # 0 for no LoRA
    lora_alpha: float = 64
    lora_dropout: float = 0.05
    lora_target_modules: list[str] = field(default_factory=lambda: ["q_proj", "k_proj", "v_proj", "o_proj"])

    audio_locator: str = "<|AUDIO|>"
    placeholder_token: str | None = None  # <|vision_pad|> if the LLM has it, and else its EOS

    train_manifest: list[Any] = field(default_factory=list)
    val_manifest: list[str] = field(default_factory=list)
    audio_root: str | None = ""  # None is each manifest's own folder
    corpus: str | None = None
    corpus_column: str | None = None
    batch_size: int | None = None  # rows on each device: 10, unless there is a budget of tokens
    max_batch_tokens: int | None = None
    num_workers: int = 8
    max_seq_length: int = 1024
    max_audio_seconds: float = 30
    channel: int | None = None
    truncate: bool = False
    wav_fallback: bool = False
    skip_bad_rows: bool = False

    lr: float = 1e-4
    encoder_lr: float | None = None
    weight_decay: float = 0.01
    betas: list[float] = field(default_factory=lambda: [0.9, 0.98])
    warmup_steps: int = 500
    gradient_clip_val: float | None = 1.0
    accumulate_grad_batches: int = 1

    seed: int = 42
    exp_dir: str = "exp/selfgen"
    max_epochs: int = 3
    max_steps: int = -1
    limit_train_batches: int | float = 1.0  # of these three, a whole number counts batches, and 0.5 is half
    limit_val_batches: int | float = 1.0
    val_check_interval: int | float = 0.25
    devices: int | None = None
    num_nodes: int = 1
    log_every_n_steps: int = 10
    save_every_n_steps: int = 1000
    keep_best_n_checkpoints: int = 3
    checkpoint_monitor: str = "val/loss"
    init_from: str | None = None  # an adapter whose weights a new run starts from

    def __post_init__(self) -> None:
        for each in fields(self):
            value = _converted(getattr(self, each.name), each.type, each.name)
            object.__setattr__(self, each.name, value)
            if isinstance(value, int | float):
                _check_range(each.name, value, is_fraction=each.type == int | float)
        if self.dtype not in DTYPES:
            raise UsageError(f"dtype must be one of {', '.join(DTYPES)}, not {self.dtype!r}")
        if len(self.betas) != 2 or not all(0 <= value < 1 for value in [*self.betas, self.lora_dropout]):
            raise UsageError("the two betas and lora_dropout must each be at least 0 and under 1")
        if not self.max_epochs * self.max_steps or self.max_epochs == self.max_steps == -1:
            raise UsageError("max_epochs and max_steps must be above 0, though one of them may be -1, for no limit")

    def checkpoint(self, key: str) -> Checkpoint:
        """What `llm_id` or `encoder_id` names. An LLM may be any of transformers', so it has no name of auricle's."""
        return Checkpoint.at(self.llm_id) if key == "llm_id" else checkpoint_for("whisper", self.encoder_id)

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "Config":
        """Check a mapping's keys. With `init_from`, the model's settings that it leaves out are that adapter's."""
        known = [each.name for each in fields(cls)]
        for key, value in keys.items():
            if key not in known and key not in _UNUSED:
                guesses = difflib.get_close_matches(str(key), known, 1)
                raise UsageError(f"there is no key {key!r}" + "".join(f": is it {guess}?" for guess in guesses))
            if key in _UNUSED and value:
                log.warning("%s is not used: metrics go to metrics.jsonl in exp_dir", key)
        given = {key: value for key, value in keys.items() if key in known}
        config = cls(**given)
        if not config.init_from or given.keys() >= set(MODEL_KEYS):
            return config
        from auricle.speechllm.adapter import read_adapter

        return cls(**read_adapter(config.init_from)[1] | given)

    @classmethod
    def read(cls, path: PathLike, **overrides: Any) -> "Config":
        require_extra()
        import yaml

        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError(f"{path} is over {_MAX_BYTES:,} bytes, so it is not a config")
        try:
            keys, written = yaml.safe_load(data), yaml.compose(data, yaml.SafeLoader)
        except Exception as error:  # a value that does not suit its tag raises whatever Python does
            hint = "\nIt has no-break spaces, as text from a web page may." * ("\xa0".encode() in data)
            raise UsageError(f"{path} is not valid YAML: {error}{hint}") from None
        if not isinstance(keys, dict):
            raise UsageError(f"{path} must hold one mapping, with a `key: value` on each line")
        lines: dict[str, int] = {}
        for key, _ in written.value:  # YAML would take the last without a word
            if (first := lines.setdefault(str(key.value), line := key.start_mark.line + 1)) != line:
                raise UsageError(f"{path} sets {key.value} on line {first} and again on line {line}: remove one")
        return cls.of(keys | overrides)


def short_repr(value: Any) -> str:
    """Abbreviate a value for a message. With aliases, a few lines of YAML can expand to gigabytes."""
    short = reprlib.Repr()
    short.maxlevel, short.maxstring = 2, 200
    return short.repr(value)


def _converted(value: Any, kind: Any, key: str) -> Any:
    if get_origin(kind) is list:
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [_converted(item, get_args(kind)[0], key) for item in items]
    value = str(value) if isinstance(value, Path) else value
    kinds = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    if kind is Any or type(value) in kinds:
        return value
    for number in (int, float):
        if number in kinds and type(value) in (str, int):
            with suppress(ValueError, OverflowError):
                return number(value)
    if int in kinds and type(value) in (str, float):  # 12.0, or 1e3
        with suppress(ValueError):
            if float(value).is_integer():
                return int(float(value))
    raise UsageError(
        f"{key} must be {' or '.join(_KINDS[each] for each in kinds if each is not NoneType)}, not {short_repr(value)}"
    )


def _check_range(key: str, value: float, is_fraction: bool) -> None:
    least = -1 if key in ("max_epochs", "max_steps", "keep_best_n_checkpoints") else 0
    if not least <= value < math.inf or (key in _POSITIVE and not value):
        raise UsageError(f"{key} must be {'above 0' if key in _POSITIVE else f'{least} or more'}, not {value}")
    if is_fraction and isinstance(value, float) and value > 1:
        raise UsageError(f"{key} must be a share up to 1.0, or a whole number of batches, not {value}")
