"""Parakeet in the form that onnx-asr loads, from transformers' model, in 8 bits.

The files that its users download round every layer, with one unsigned scale for each tensor. These are named "careful":
the pointwise convolutions become products, and only products are rounded, with a signed scale for each output.
"""

import json
import shutil

import torch
from torch import nn
from transformers import AutoTokenizer, ParakeetForTDT

from benchmarks.onnx_exports.files import export, quantize


class Encoder(nn.Module):
    """For one clip at a time, so it needs no mask."""

    def __init__(self, model):
        super().__init__()
        self.encoder, self.projector = model.encoder, model.encoder_projector

    def forward(self, features, length):
        states = self.encoder(features.transpose(1, 2)).last_hidden_state
        return self.projector(states).transpose(1, 2), (length + 7) // 8


class DecoderJoint(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.decoder, self.joint = model.decoder, model.joint

    def forward(self, frame, token, length, hidden, cell):
        predicted, state = self.decoder.lstm(self.decoder.embedding(token), (hidden, cell))
        return self.joint(self.decoder.decoder_projector(predicted), frame.transpose(1, 2)), length + 0, *state


class Pointwise(nn.Module):
    """A convolution of width 1 as a product."""

    def __init__(self, convolution):
        super().__init__()
        self.weight = nn.Parameter(convolution.weight[..., 0].T.contiguous())

    def forward(self, x):
        return (x.transpose(1, 2) @ self.weight).transpose(1, 2)


def write(checkpoint, folder):
    model = ParakeetForTDT.from_pretrained(checkpoint, attn_implementation="eager").eval()
    config = model.config
    mels, width = config.encoder_config.num_mel_bins, config.decoder_hidden_size
    state = torch.zeros(config.num_decoder_layers, 1, width)
    for conv in (block.conv for block in model.encoder.layers):
        conv.pointwise_conv1, conv.pointwise_conv2 = map(Pointwise, (conv.pointwise_conv1, conv.pointwise_conv2))
    exact = folder / "exact"  # a folder, because a file of over 2 GB has its tensors beside it
    exact.mkdir()
    inputs = {"audio_signal": torch.zeros(1, mels, 100), "length": torch.tensor([100])}
    axes = {"audio_signal": {2: "time"}, "outputs": {2: "frames"}}
    export(Encoder(model), inputs, axes, exact / "encoder.onnx", ["outputs", "encoded_lengths"])
    quantize(exact / "encoder.onnx", folder / "encoder-model.careful.onnx")
    inputs = {"encoder_outputs": torch.zeros(1, width, 1), "targets": torch.tensor([[0]])}
    inputs |= {"target_length": torch.tensor([1]), "input_states_1": state, "input_states_2": state.clone()}
    outputs = ["outputs", "lengths", "output_states_1", "output_states_2"]
    export(DecoderJoint(model), inputs, {}, exact / "decoder.onnx", outputs)
    quantize(exact / "decoder.onnx", folder / "decoder_joint-model.careful.onnx", ["MatMul", "LSTM"])
    shutil.rmtree(exact)
    pieces = [*AutoTokenizer.from_pretrained(checkpoint).convert_ids_to_tokens(range(config.blank_token_id)), "<blk>"]
    (folder / "vocab.txt").write_text("".join(f"{piece} {token}\n" for token, piece in enumerate(pieces)), "utf-8")
    (folder / "config.json").write_text(json.dumps({"features_size": mels, "subsampling_factor": 8}))
