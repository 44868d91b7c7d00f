"""MOSS-TTS-Nano, divided as in its makers' ONNX release: the global transformer, and one call that samples a frame.

Theirs is in f32 and copies its KV cache at each step. This one keeps the cache in place, and is also written in 8 bits.
"""

import shutil
from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.onnx_exports.files import export, export_streaming, quantize
from benchmarks.onnx_exports.layers import HEAD, Plain, attend, attend_causally, rotate, rotation

LAYERS, WIDTH, HEADS, CODEBOOKS, CODES = 12, 768, 12, 16, 1024
GO_ON, STOP = 9, 7
TEMPERATURE, TOP_K, TOP_P = 0.8, 25, 0.95
_CAPACITY = 768  # rows: a prompt, and the 375 frames of the longest chunk
_FREQUENCIES = 10_000 ** (-torch.arange(HEAD // 2) / (HEAD // 2))


class Transformer(Plain):
    """The two halves of a GPT-2 layer, before and after attention."""

    def project(self, at, x, rope):
        queries, keys, values = self.linear(at + "attn.c_attn", self.norm(at + "ln_1", x)).split(WIDTH, 2)
        return rotate(queries, rope, HEADS), rotate(keys, rope, HEADS), values

    def finish(self, at, x, attention):
        x = x + self.linear(at + "attn.c_proj", attention)
        hidden = F.gelu(self.linear(at + "mlp.fc_in", self.norm(at + "ln_2", x)), approximate="tanh")
        return x + self.linear(at + "mlp.fc_out", hidden)


class Global(Transformer):
    """Rows [1, steps, 17] of an id and 16 codes, to the output at the last, [1, 1, 768]."""

    def forward(self, rows, start, *past):
        x, caches = F.embedding(rows[..., 0], self["transformer.wte.weight"]), []
        for book in range(CODEBOOKS):
            x = x + F.embedding(rows[..., 1 + book], self[f"padded.{book}"])
        rope = rotation(start, rows.shape[1], _FREQUENCIES)
        for index in range(LAYERS):
            at, cache = f"transformer.h.{index}.", past[2 * index :][:2]
            attention, *cache = attend_causally(*self.project(at, x, rope), HEADS, start=start, cache=cache)
            x = self.finish(at, x, attention)
            caches += cache
        return self.norm("transformer.ln_f", x[:, -1:]), *caches


class Frame(Transformer):
    """The global output to the gate's choice (1 is to stop) and 16 codes. Uniform draws of 0 choose greedily."""

    def forward(self, x, draws, penalties):
        keys, values, choices, at = [], [], [], "local_transformer.h.0."
        for step in range(1 + CODEBOOKS):
            query, key, value = self.project(at, x, rotation(step, 1, _FREQUENCIES))
            keys.append(key)
            values.append(value)
            attention = attend(query, torch.cat(keys, 1), torch.cat(values, 1), HEADS)
            output = self.norm("local_transformer.ln_f", self.finish(at, x, attention))
            if step == 0:
                choices.append(_sample(self.linear("gate", output).flatten(), draws[0], 2, 1.0))
                x = self["gate.weight"][None, :1]
            else:
                head, penalty = f"audio_embeddings.{step - 1}", penalties[step - 1]
                logits = self.linear(head, output).flatten()
                logits = torch.where(logits < 0, logits * penalty, logits / penalty)
                choices.append(_sample(logits / TEMPERATURE, draws[step], TOP_K, TOP_P))
                x = F.embedding(choices[-1][None], self[f"{head}.weight"])
        return torch.cat(choices)


def _sample(logits, draw, top_k, top_p):
    best, candidates = logits.topk(top_k)
    shares = best.softmax(0)
    running = shares.cumsum(0)
    kept = (shares * (running - shares <= top_p)).sum()
    return candidates.gather(0, (running < draw * kept).sum(0, keepdim=True).clamp(max=top_k - 1))


def write(checkpoint, folder):
    tensors = torch.load(Path(checkpoint, "pytorch_model.bin"), weights_only=True)
    tensors["gate.weight"] = tensors["transformer.wte.weight"][[GO_ON, STOP]]
    for book in range(CODEBOOKS):  # the code 1024 stands for none
        tensors[f"padded.{book}"] = F.pad(tensors[f"audio_embeddings.{book}.weight"], (0, 0, 0, 1))
    rows, caches = torch.zeros(1, 3, 1 + CODEBOOKS, dtype=torch.int64), [(1, HEADS, _CAPACITY, HEAD)] * 2 * LAYERS
    export_streaming(Global(tensors), rows, [1], caches, folder / "global.f32.onnx")
    inputs = {
        "x": torch.zeros(1, 1, WIDTH),
        "draws": torch.zeros(1 + CODEBOOKS),
        "penalties": torch.ones(CODEBOOKS, CODES),
    }
    export(Frame(tensors), inputs, {}, folder / "frame.f32.onnx")
    for name in "global", "frame":
        quantize(folder / f"{name}.f32.onnx", folder / f"{name}.int8.onnx")
    shutil.copy(Path(checkpoint, "tokenizer.model"), folder)
