"""Whisper for greedy transcripts, in 8 bits: transformers' encoder, and a plain decoder with a KV cache."""

import shutil

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download

from benchmarks.onnx_exports import whisper
from benchmarks.onnx_exports.files import export, export_streaming, quantize
from benchmarks.onnx_exports.layers import HEAD, Plain, attend, attend_causally


class Encoder(whisper.Encoder):
    """Features to each decoder layer's keys and values for cross-attention, [1, heads, 1500, 64]."""

    def __init__(self, model):
        super().__init__(model)
        self.cross = torch.nn.ModuleList(
            linear
            for layer in model.decoder.layers
            for linear in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        )

    def forward(self, features):
        states = super().forward(features)[None]
        return tuple(linear(states).reshape(1, 1500, -1, HEAD).transpose(1, 2) for linear in self.cross)


class Decoder(Plain):
    """Tokens [1, steps] to the logits of the next. `buffers` are its own caches, and then the encoder's results."""

    def __init__(self, model):
        super().__init__(model.decoder.state_dict())
        self.depth, self.heads = model.config.decoder_layers, model.config.decoder_attention_heads

    def forward(self, tokens, start, *buffers):
        positions = torch.arange(tokens.shape[1]) + start
        x = F.embedding(tokens, self["embed_tokens.weight"]) + F.embedding(positions, self["embed_positions.weight"])
        caches = []
        for index in range(self.depth):
            at, (own, cross) = f"layers.{index}.", (buffers[2 * (first + index) :][:2] for first in (0, self.depth))
            h = self.norm(at + "self_attn_layer_norm", x)
            qkv = (self.linear(f"{at}self_attn.{part}_proj", h) for part in "qkv")
            attention, *cache = attend_causally(*qkv, self.heads, start=start, cache=own)
            x = x + self.linear(at + "self_attn.out_proj", attention)
            queries = self.linear(at + "encoder_attn.q_proj", self.norm(at + "encoder_attn_layer_norm", x))
            x = x + self.linear(at + "encoder_attn.out_proj", attend(queries, *cross, self.heads))
            x = x + self.linear(at + "fc2", F.gelu(self.linear(at + "fc1", self.norm(at + "final_layer_norm", x))))
            caches += cache
        return self.linear("embed_tokens", self.norm("layer_norm", x[:, -1:]))[0, 0], *caches


def write(checkpoint, folder):
    model, exact = whisper.load(checkpoint), folder / "exact.onnx"
    config = model.config
    count, heads = 2 * config.decoder_layers, config.decoder_attention_heads
    whisper.write_filters(config.num_mel_bins, folder)
    for name in "tokenizer.json", "generation_config.json":
        shutil.copy(hf_hub_download(checkpoint, name), folder / name)
    cross = {f"cross{index}": torch.zeros(1, heads, 1500, HEAD) for index in range(count)}
    export(Encoder(model), {"features": torch.zeros(config.num_mel_bins, 3000)}, {}, exact, cross)
    quantize(exact, folder / "encoder.onnx")
    caches = [(1, heads, config.max_target_positions, HEAD)] * count
    export_streaming(Decoder(model), torch.zeros(1, 4, dtype=torch.int64), [1], caches, exact, cross)
    quantize(exact, folder / "decoder.onnx")
    exact.unlink()
