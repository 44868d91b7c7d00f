"""GLM-TTS's speech tokenizer: 16 layers of a Whisper encoder with block-causal attention, and a codebook."""

from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.onnx_exports.layers import Plain, attend, read_tensors

LAYERS, HEADS, MELS, BLOCK = 16, 20, 128, 200


class Encoder(Plain):
    """Features [128, 4 * tokens] to tokens. Only the first `valid` steps hold sound."""

    def __init__(self, checkpoint):
        tensors = read_tensors(Path(checkpoint, "speech_tokenizer/model.safetensors"), "model.encoder.")
        super().__init__(
            tensors | {"codebook.bias": -(torch.linalg.vector_norm(tensors["codebook.weight"], dim=1) ** 2) / 2}
        )

    def forward(self, features, valid):
        x = features[None]
        for name, stride in ("conv1", 1), ("conv2", 2):
            x = F.gelu(F.conv1d(x, self[f"{name}.weight"], self[f"{name}.bias"], stride, padding=1))
        steps = torch.arange(x.shape[2])
        x = x.transpose(1, 2) + F.embedding(steps, self["embed_positions.weight"])
        mask = torch.where((steps // BLOCK <= steps[:, None] // BLOCK) & (steps < valid), 0.0, -1e30)[None, None]
        for at in (f"layers.{index}." for index in range(LAYERS)):
            h = self.norm(at + "self_attn_layer_norm", x)
            attention = attend(*(self.linear(f"{at}self_attn.{part}_proj", h) for part in "qkv"), HEADS, mask)
            x = x + self.linear(at + "self_attn.out_proj", attention)
            x = x + self.linear(at + "fc2", F.gelu(self.linear(at + "fc1", self.norm(at + "final_layer_norm", x))))
        return self.linear("codebook", (x[:, 0::2] + x[:, 1::2]) / 2)[0].argmax(1)


def write(checkpoint, folder):
    from benchmarks.onnx_exports.files import export  # the peer in PyTorch is spared these imports
    from benchmarks.onnx_exports.whisper import write_filters

    write_filters(MELS, folder)
    inputs = {"features": torch.zeros(MELS, 8), "valid": torch.tensor(4)}
    export(Encoder(checkpoint), inputs, {"features": [1]}, folder / "encoder.onnx")
