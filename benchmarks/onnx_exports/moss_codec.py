"""MOSS-Audio-Tokenizer-Nano as streaming networks, which is also how its makers run its decoder in ONNX."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.onnx_exports.files import export_streaming
from benchmarks.onnx_exports.layers import (
    HEAD,
    Plain,
    attend_causally,
    normalized_weight,
    read_tensors,
    rotate,
    rotation,
)

FRAME, CODEBOOKS, WIDTH, HEADS = 3840, 16, 256, 4
STAGES = (32, 4, 1600), (16, 2, 1200), (8, 2, 800), (4, 4, 500)  # the encoder's: steps in a frame, layers and window
_SPARE_FRAMES = 32  # in each cache beyond its window, so that it seldom has to be moved up
_FREQUENCIES = torch.exp(torch.arange(HEAD // 2) * (-math.log(10_000) / (HEAD // 2)))


class Half(Plain):
    """What the encoder and the decoder share. `start` counts the frames that the caches have been given."""

    side: str
    stages: tuple

    def __init__(self, checkpoint):
        path = Path(checkpoint, "model-00001-of-00001.safetensors")
        tensors = read_tensors(path, f"{self.side}.") | read_tensors(path, "quantizer.")
        gain, direction = (f"parametrizations.weight.original{index}" for index in (0, 1))
        for stem in [name.removesuffix(gain) for name in tensors if name.endswith(gain)]:
            tensors[stem + "weight"] = normalized_weight(tensors.pop(stem + gain), tensors.pop(stem + direction))[
                ..., 0
            ]
        super().__init__(tensors)

    def cache_shapes(self):
        return [
            (1, HEADS, window + steps * _SPARE_FRAMES, HEAD)
            for steps, layers, window in self.stages
            for _ in range(2 * layers)
        ]

    def stage(self, index, x, start, caches):
        """Takes its layers' caches from the front of the list `caches`, and puts them back at its end."""
        (steps, layers, window), name = self.stages[index], 2 * index + 1
        x, rope = self.linear(f"{name}.input_proj", x), rotation(start * steps, x.shape[1], _FREQUENCIES)
        for at in (f"{name}.transformer.layers.{layer}." for layer in range(layers)):
            queries, keys, values = self.linear(at + "self_attn.in_proj", self.norm(at + "norm1", x)).split(WIDTH, 2)
            queries, keys = rotate(queries, rope, HEADS), rotate(keys, rope, HEADS)
            attention, *cache = attend_causally(queries, keys, values, HEADS, window, start * steps, caches[:2])
            caches[:] = caches[2:] + cache
            x = x + self[at + "layer_scale_1.scale"] * self.linear(at + "self_attn.out_proj", attention)
            hidden = F.gelu(self.linear(at + "ffn.0", self.norm(at + "norm2", x)))
            x = x + self[at + "layer_scale_2.scale"] * self.linear(at + "ffn.2", hidden)
        return self.linear(f"{name}.output_proj", x)

    def vectors(self, book, codes):
        at = f"quantizers.{book}."
        return self.linear(at + "out_proj", F.embedding(codes, self[at + "codebook.weight"]))


class Encoder(Half):
    """Whole frames of [samples, 2] to codes [frames, 16]."""

    side, stages = "encoder", STAGES

    def forward(self, samples, start, *caches):
        x, caches, codes = samples.reshape(1, -1, 240), list(caches), []
        for index, factor in enumerate((2, 2, 2, 4)):
            x = self.stage(index, x, start, caches)
            x = x.reshape(-1, factor, 768 // factor).transpose(1, 2).reshape(1, -1, 768)
        residual = self.linear("input_proj", x[0])
        for book in range(CODEBOOKS):
            directions = F.normalize(self[f"quantizers.{book}.codebook.weight"])
            codes.append(F.linear(self.linear(f"quantizers.{book}.in_proj", residual), directions).argmax(1))
            residual = residual - self.vectors(book, codes[-1])
        return torch.stack(codes, 1), *caches


class Decoder(Half):
    """Codes [frames, 16] to [samples, 2]."""

    side, stages = "decoder", STAGES[::-1]

    def forward(self, codes, start, *caches):
        caches = list(caches)
        x = self.linear("output_proj", sum(self.vectors(book, codes[:, book]) for book in range(CODEBOOKS)))
        for index, factor in enumerate((4, 2, 2, 2)):
            x = x.reshape(-1, 768 // factor, factor).transpose(1, 2).reshape(1, -1, 768 // factor)
            x = self.stage(index, x, start, caches)
        return x.reshape(-1, 2), *caches


def write(checkpoint, folder):
    for half, given in (Encoder, torch.zeros(2 * FRAME, 2)), (Decoder, torch.zeros(2, CODEBOOKS, dtype=torch.int64)):
        module = half(checkpoint)
        export_streaming(module, given, [0], module.cache_shapes(), folder / f"{half.side}.onnx")
