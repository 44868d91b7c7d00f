"""`SpeechLLM`: a Whisper encoder, a projector, and any causal LM of transformers."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from auricle.errors import AuricleError, UsageError
from auricle.files import PathLike
from auricle.models.whisper.mel import whisper_config
from auricle.models.whisper.model import PIECE_STATES
from auricle.models.whisper.network import encoder
from auricle.runtime.torch.graph import check_tensors
from auricle.speechllm.adapter import read_adapter, write_adapter
from auricle.speechllm.builders import load_tokenizer, make_collator, pretrained
from auricle.speechllm.collator import IGNORE_INDEX, Batch, Collator, pad_id_of
from auricle.speechllm.config import Config
from auricle.speechllm.logits import logits_at
from auricle.speechllm.packing import allow_packing


class ConcatMLPConnector(nn.Module):
    """Joins each `n_downsample` consecutive frames, and projects them to the LLM's width."""

    def __init__(self, encoder_dim: int, llm_dim: int, n_downsample: int = 2, hidden_dim: int = 0) -> None:
        super().__init__()
        self.n_downsample = n_downsample
        joined, hidden = encoder_dim * n_downsample, hidden_dim or llm_dim
        self.proj = nn.Sequential(
            nn.LayerNorm(joined), nn.Linear(joined, hidden), nn.GELU(), nn.Linear(hidden, llm_dim)
        )

    def forward(self, states: Tensor) -> Tensor:
        """[..., frames, width] to [..., ceil(frames / n_downsample), the LLM's width]."""
        states = F.pad(states.float(), (0, 0, 0, -states.shape[-2] % self.n_downsample))
        return self.proj(states.unflatten(-2, (-1, self.n_downsample)).flatten(-2))


@dataclass(frozen=True)
class Output:
    """The logits and loss of each labelled token, row by row; without labels, each row's next-token logits."""

    logits: Tensor  # [tokens, vocabulary]
    token_losses: Tensor | None = None
    loss: Tensor | None = None  # their mean


class SpeechLLM(nn.Module):
    """The whole model, built from a `Config` or its keys. Frozen weights are in `dtype`, trained ones in float32."""

    def __init__(self, config: Config | None = None, **keys: Any) -> None:
        super().__init__()
        self.config = config = Config.of((asdict(config) if config else {}) | keys)
        self.dtype: torch.dtype = getattr(torch, dtype_on(config.dtype, torch.cuda.is_available()))
        whisper = config.checkpoint("encoder_id")
        sizes = whisper_config(whisper)
        self._encoder_weights = whisper.weights()
        shape = (sizes[key] for key in ("num_mel_bins", "d_model", "encoder_attention_heads", "encoder_layers"))
        self.encoder: Any = encoder(self._encoder_weights, *shape).module.requires_grad_(not config.freeze_encoder)
        if config.freeze_encoder:
            self.encoder.to(self.dtype)
        self.llm: Any = pretrained(AutoModelForCausalLM, config.llm_id, dtype=self.dtype).requires_grad_(False)
        width = self.llm.get_input_embeddings().embedding_dim
        self.connector = ConcatMLPConnector(sizes["d_model"], width, config.n_downsample, config.adapter_hidden_dim)
        allow_packing(self.llm)
        if config.lora_rank:
            _add_lora(self.llm, config)
        if config.gradient_checkpointing:
            self.llm.gradient_checkpointing_enable({"use_reentrant": False})
        self.train()

    @classmethod
    def from_checkpoint(cls, path: PathLike, **keys: Any) -> "SpeechLLM":
        """An adapter on the models that it names. `keys` are for settings that it lacks, or models that have moved."""
        tensors, stored = read_adapter(path)
        if "llm_id" not in stored | keys:
            raise AuricleError(f"{path} does not say which LLM it is for: it has tensors, but no settings")
        model = cls(**stored | keys)
        model.load_trainable(tensors)
        return model.eval()

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.config)

    def collator(self, **options: Any) -> Collator:
        """A collator that suits this model. `options` are its own, such as `for_generation` or `corpus`."""
        return make_collator(self.config, self.tokenizer, **options)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        labels: Tensor | None = None,
        input_features: Tensor | None = None,
        audio_lengths: Sequence[int] = (),
        start_positions: Sequence[Sequence[int]] = (),
        encoder_states: Tensor | None = None,
    ) -> Output:
        embeds = self.build_inputs_embeds(input_ids, input_features, audio_lengths, start_positions, encoder_states)
        mask = attention_mask.to(embeds.device).bool()
        targets = F.pad(labels[:, 1:], (0, 1), value=IGNORE_INDEX).to(embeds.device) if labels is not None else None
        if targets is None or not (wanted := mask & (targets != IGNORE_INDEX)).any():
            last = mask & (mask.cumsum(1) == mask.sum(1, keepdim=True))
            return Output(logits_at(self.llm, embeds, mask, last))
        logits = logits_at(self.llm, embeds, mask, wanted)
        losses = F.cross_entropy(logits.float(), targets[wanted], reduction="none")
        if not audio_lengths:  # backward needs a graph, and other ranks wait for every gradient
            unused = [*self.connector.parameters(), *self.encoder.parameters()]
            losses = losses + sum(0 * weight.flatten()[0] for weight in unused if weight.requires_grad)
        return Output(logits, losses, losses.mean())

    @torch.no_grad()
    def generate(
        self, batch: Batch, tokenizer: Any = None, max_new_tokens: int = 200, do_sample: bool = False, **options: Any
    ) -> Tensor:
        """The new ids [rows, steps], with the pad id after a row's EOS. `options` are those of the LLM's `generate`."""
        if batch.get("labels") is not None and (batch["labels"] != IGNORE_INDEX).any():
            raise UsageError("this batch holds its answers: make it with Collator(for_generation=True)")
        tokenizer = self.tokenizer if tokenizer is None else tokenizer
        inputs = {key: value for key, value in batch.items() if key not in ("attention_mask", "labels")}
        embeds = self.build_inputs_embeds(**inputs)
        return self.llm.generate(
            inputs_embeds=embeds,
            attention_mask=batch["attention_mask"].to(embeds.device),
            max_new_tokens=max_new_tokens,
            do_sample=do_sample,
            **{"eos_token_id": tokenizer.eos_token_id, "pad_token_id": pad_id_of(tokenizer)} | options,
        )

    def encode_audio(self, input_features: Tensor) -> Tensor:
        """[audios, mels, 3000] to the vectors of all 30 s: [audios, ceil(1500 / n_downsample), the LLM's width]."""
        return self.connector(self._encode(input_features, PIECE_STATES))

    def build_inputs_embeds(
        self,
        input_ids: Tensor,
        input_features: Tensor | None = None,
        audio_lengths: Sequence[int] = (),
        start_positions: Sequence[Sequence[int]] = (),
        encoder_states: Tensor | None = None,
    ) -> Tensor:
        """The embeddings of `input_ids`, with each audio's vectors from its start position on."""
        table = self.llm.get_input_embeddings()
        embeds = table(input_ids.to(table.weight.device))
        given = input_features if encoder_states is None else encoder_states
        if not len(audio_lengths) == len(start_positions) == (0 if given is None else len(given)):
            raise UsageError("a batch needs features, a length and a start position for each of its audios")
        self._check_batch_settings(audio_lengths, encoder_states is not None)
        if given is None or not audio_lengths:
            return embeds
        frames = [min(PIECE_STATES, slots * self.connector.n_downsample) for slots in audio_lengths]
        if encoder_states is not None:
            states = list(encoder_states.to(embeds.device))
        elif embeds.is_cpu:  # one clip fills the cores, and its last layer can stop at its own end
            states = [self._encode(clip[None], count)[0] for clip, count in zip(given, frames, strict=True)]
        else:
            states = list(self._encode(given, max(frames)))
        vectors = torch.cat([self.connector(own[:count]) for own, count in zip(states, frames, strict=True)])
        width = input_ids.shape[1]
        runs = zip(start_positions, audio_lengths, strict=True)
        positions = torch.cat([torch.arange(slots) + row * width + column for (row, column), slots in runs])
        return embeds.flatten(0, 1).index_copy(0, positions.to(embeds.device), vectors.to(embeds.dtype)).view_as(embeds)

    def trainable_state_dict(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}

    def load_trainable(self, tensors: Mapping[str, Tensor]) -> None:
        """Load the trained tensors, which must be exactly those of `trainable_state_dict`."""
        check_tensors(self.trainable_state_dict(), tensors)
        self.load_state_dict(tensors, strict=False)

    def save_adapter(self, path: PathLike) -> None:
        write_adapter(Path(path), self.trainable_state_dict(), self.config)

    @cached_property
    def _encoder_sha256(self) -> str:
        return self._encoder_weights.digest

    def _encode(self, features: Tensor, frames: int) -> Tensor:
        weight = self.encoder.conv1.weight
        return self.encoder(features.to(weight), torch.arange(frames, device=weight.device))

    def _check_batch_settings(self, audio_lengths: Sequence[int], stored_states: bool) -> None:
        made_for, own = getattr(audio_lengths, "n_downsample", None), self.connector.n_downsample
        if made_for not in (None, own):
            raise UsageError(f"the batch has n_downsample {made_for} and the model {own}: use model.collator()")
        if stored_states and not self.config.freeze_encoder:
            raise UsageError("stored encoder states need freeze_encoder: use a corpus of whisper-mel, or none")
        made_by = getattr(audio_lengths, "encoder_sha256", None)
        if made_by and made_by != self._encoder_sha256:
            fix = f"encode with --to whisper={self.config.encoder_id}"
            raise UsageError(f"the stored encoder states come from other weights than the model's: {fix}")


def dtype_on(dtype: str, gpu: bool) -> str:
    return dtype if dtype != "auto" else "bfloat16" if gpu else "float32"


def _add_lora(llm: Any, config: Config) -> None:
    from peft import LoraConfig, inject_adapter_in_model

    lora = LoraConfig(
        r=config.lora_rank,
        lora_alpha=config.lora_alpha,
        lora_dropout=config.lora_dropout,
        target_modules=config.lora_target_modules,
    )
    try:
        inject_adapter_in_model(lora, llm)
    except ValueError as error:
        raise UsageError(f"lora_target_modules do not suit {config.llm_id}: {error}") from None
    for weight in llm.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
