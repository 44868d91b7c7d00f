"""transformers' Whisper encoder, with fused attention."""

import numpy as np
import torch
from torch import nn
from transformers import AttentionInterface, WhisperFeatureExtractor, WhisperModel

from benchmarks.onnx_exports.files import export
from benchmarks.onnx_exports.layers import attend


class Encoder(nn.Module):
    """Features [mels, 3000] to states [1500, width]."""

    def __init__(self, model):
        super().__init__()
        self.encoder = model.encoder

    def forward(self, features):
        return self.encoder(features[None]).last_hidden_state[0]


def _attention(module, queries, keys, values, mask, scaling, **_):
    joined = (x.transpose(1, 2).flatten(2) for x in (queries, keys, values))
    return attend(*joined, module.num_heads, scale=scaling), None


def load(checkpoint):
    AttentionInterface.register("fused", _attention)
    return WhisperModel.from_pretrained(checkpoint, attn_implementation="fused")


def write_filters(mels, folder):
    np.save(folder / "filters.npy", WhisperFeatureExtractor(mels).mel_filters.astype(np.float32))


def write(checkpoint, folder):
    model = load(checkpoint)
    write_filters(mels := model.config.num_mel_bins, folder)
    export(Encoder(model), {"features": torch.zeros(mels, 3000)}, {}, folder / "encoder.onnx")
