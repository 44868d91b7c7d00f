"""Stable Audio 3's autoencoders SAME-S and SAME-L, each in one pass over a whole clip, without their random noise."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.onnx_exports.layers import HEAD, Plain, attend, normalized_weight, read_tensors, rotate, rotation

PATCH, PATCHES, TOKENS, LATENT = 256, 16, 17, 256


class Half(Plain):
    """What the encoder and the decoder share: a stack of layers with differential attention."""

    side: str
    block: str  # the prefix of its stack

    def __init__(self, checkpoint):
        path = Path(checkpoint, "model.safetensors")
        tensors = read_tensors(path, f"{self.side}.layers.") | read_tensors(path, "bottleneck.")
        tensors["mapping.weight"] = normalized_weight(*(tensors.pop(f"{self.block}mapping.weight_{x}") for x in "gv"))
        super().__init__(tensors)
        config = json.loads(Path(checkpoint, "model_config.json").read_text())["model"][self.side]["config"]
        self.width, self.depth = config["channels"] * config["c_mults"][0], config["transformer_depths"][0]
        self.banded, self.sines = bool(config.get("sliding_window")), config.get("sinusoidal_blocks", [0])[0]

    def stack(self, x):
        """[frames, 17, width] to the same."""
        if self.banded:
            tokens = torch.arange(x.shape[0] * TOKENS)
            mask = torch.where((tokens - tokens[:, None]).abs() <= TOKENS, 0.0, -1e30)[None, None]
            return self.layers(x.reshape(1, -1, self.width), range(self.depth), mask)
        x = self.layers(x.reshape(-1, 2 * TOKENS, self.width), range(self.depth // 2))
        shifted = torch.cat([x[:1], x, x[-1:]]).reshape(-1, 2 * TOKENS, self.width)
        return self.layers(shifted, range(self.depth // 2, self.depth))[1:-1]

    def layers(self, x, indices, mask=None):
        heads = self.width // HEAD
        rope = rotation(0, x.shape[1], self[f"{self.block}transformers.0.rope.inv_freq"])
        for index in indices:
            at = f"{self.block}transformers.{index}."
            q1, k1, values, q2, k2 = self.linear(at + "self_attn.to_qkv", self.dyt(at + "pre_norm", x)).split(
                self.width, 2
            )
            q1, k1, q2, k2 = (
                rotate(self.dyt(f"{at}self_attn.{kind}_norm", own, heads), rope, heads, HEAD // 2, adjacent=False)
                for kind, own in zip("qkqk", (q1, k1, q2, k2), strict=True)
            )
            difference = attend(q1, k1, values, heads, mask) - attend(q2, k2, values, heads, mask)
            x = x + self.linear(at + "self_attn.to_out", difference)
            value, gate = self.linear(at + "ff.ff.0.proj", self.dyt(at + "ff_norm", x)).split(3 * self.width, 2)
            gate = torch.sin(torch.pi * gate) if self.depth - index < self.sines else F.silu(gate)
            x = x + self.linear(at + "ff.ff.2", value * gate)
        return x.reshape(-1, TOKENS, self.width)

    def dyt(self, name, x, repeats=1):
        gamma, beta = (self[f"{name}.{part}"].repeat(repeats) for part in ("gamma", "beta"))
        return gamma * torch.tanh(self[f"{name}.alpha"] * x) + beta

    def mapping(self, x):
        """A convolution along the patches, [patches, channels]."""
        weight, bias = self["mapping.weight"], self[f"{self.block}mapping.bias"]
        return F.conv1d(x.transpose(0, 1)[None], weight, bias, padding=int(weight.shape[2]) // 2)[0].transpose(0, 1)


class Encoder(Half):
    """[frames * 4096, 2] to latents [frames, 256]."""

    side, block = "encoder", "0."

    def forward(self, samples):
        x = self.mapping(samples.reshape(-1, PATCH, 2).transpose(1, 2).flatten(1)).reshape(-1, PATCHES, self.width)
        x = self.stack(torch.cat([x, self["0.new_tokens"].expand(x.shape[0], 1, self.width)], 1))
        latents = self.linear("2", x[:, -1]) * self["scaling_factor"][..., 0] + self["bias"][..., 0]
        return latents / self["running_std"]


class Decoder(Half):
    """Latents [frames, 256] to [samples, 2]. SAME-S adds a frame to an odd number."""

    side, block = "decoder", "3."

    def forward(self, latents):
        x = self.linear("1", latents * self["running_std"])
        if not self.banded:
            x = torch.cat([x, x.new_zeros(x.shape[0] % 2, self.width)])
        x = self.stack(torch.cat([x[:, None], self["3.new_tokens"].expand(x.shape[0], PATCHES, self.width)], 1))
        return self.mapping(x[:, 1:].flatten(0, 1)).reshape(-1, 2, PATCH).transpose(1, 2).flatten(0, 1)


def write(checkpoint, folder):
    from benchmarks.onnx_exports.files import export  # the peer in PyTorch is spared its imports

    samples, latents = torch.zeros(2 * PATCHES * PATCH, 2), torch.zeros(3, LATENT)
    export(Encoder(checkpoint), {"samples": samples}, {"samples": [0]}, folder / "encoder.onnx")
    export(Decoder(checkpoint), {"latents": latents}, {"latents": [0]}, folder / "decoder.onnx")
