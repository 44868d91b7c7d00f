"""transformers' Mimi, with fused attention, and with each search of a codebook as one product."""

import torch
from torch import nn
from transformers import AttentionInterface, MimiModel
from transformers.models.mimi.modeling_mimi import MimiEuclideanCodebook

from benchmarks.onnx_exports.files import export
from benchmarks.onnx_exports.layers import attend_causally


class Encoder(nn.Module):
    """Samples to codes [frames, 32]."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, samples):
        return self.model.encode(samples[None, None]).audio_codes[0].transpose(0, 1)


class Decoder(Encoder):
    """Codes [frames, 32] to [samples, 1]."""

    def forward(self, codes):
        return self.model.decode(codes.transpose(0, 1)[None]).audio_values.reshape(-1, 1)


def _attention(module, queries, keys, values, mask, sliding_window, **_):
    joined = (x.transpose(1, 2).flatten(2) for x in (queries, keys, values))
    return attend_causally(*joined, int(queries.shape[1]), sliding_window)[0], None


def _nearest(codebook, vectors):
    return (vectors @ codebook.embed.T - codebook.embed.square().sum(1) / 2).argmax(1)


def write(checkpoint, folder):
    AttentionInterface.register("fused", _attention)
    MimiEuclideanCodebook.quantize = _nearest
    model = MimiModel.from_pretrained(checkpoint, attn_implementation="fused")
    export(Encoder(model), {"samples": torch.zeros(4000)}, {"samples": [0]}, folder / "encoder.onnx")
    codes = torch.zeros(3, model.config.num_quantizers, dtype=torch.int64)
    export(Decoder(model), {"codes": codes}, {"codes": [0]}, folder / "decoder.onnx")
