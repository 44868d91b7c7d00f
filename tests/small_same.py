"""Small SAME checkpoints, and a plain one-pass implementation of them that shares no code with auricle's."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file

WIDTH, HEAD = 64, 32
LAYERS = {"same-s": 4, "same-l": 3}
_STACKS = {"encoder": "encoder.layers.0.", "decoder": "decoder.layers.3."}


def write(name, folder, seed=0, inside_generator=False, sizes=None):
    """`sizes` are another width, head size and number of layers."""
    width, head, layers = sizes or (WIDTH, HEAD, LAYERS[name])
    rng = np.random.default_rng(seed)
    banded, tensors = name == "same-l", {}

    def add(key, *shape, mean=0.0, std=0.1):
        tensors[key] = rng.normal(mean, std, shape).astype(np.float32)

    def linear(key, outputs, inputs, bias=True):
        add(key + ".weight", outputs, inputs, std=1.2 / inputs**0.5)
        if bias:
            add(key + ".bias", outputs)

    for side, stack in _STACKS.items():
        outputs, inputs = (width, 512) if side == "encoder" else (512, width)
        add(stack + "mapping.weight_g", outputs, 1, 1, mean=6 if side == "encoder" else 0.1, std=0.01)
        add(stack + "mapping.weight_v", outputs, inputs, 3 if side == "decoder" and not banded else 1)
        add(stack + "mapping.bias", outputs)
        add(stack + "new_tokens", 1, 1, width, std=0.5)
        for index in range(layers):
            layer = f"{stack}transformers.{index}."
            norms = [
                ("pre_norm", width, 1),
                ("ff_norm", width, 1),
                ("self_attn.q_norm", head, 2),
                ("self_attn.k_norm", head, 2),
            ]
            for norm, size, gain in norms:
                add(f"{layer}{norm}.alpha", 1, mean=0.8)
                add(f"{layer}{norm}.gamma", size, mean=gain)
                add(f"{layer}{norm}.beta", size)
            linear(layer + "self_attn.to_qkv", 5 * width, width, bias=False)
            linear(layer + "self_attn.to_out", width, width, bias=False)
            linear(layer + "ff.ff.0.proj", 6 * width, width)
            linear(layer + "ff.ff.2", width, 3 * width)
            tensors[layer + "rope.inv_freq"] = (10000 ** -(np.arange(head // 4) / (head // 4))).astype(np.float32)
    linear("encoder.layers.2", 256, width)
    linear("decoder.layers.1", width, 256)
    add("bottleneck.scaling_factor", 1, 256, 1, mean=1)
    add("bottleneck.bias", 1, 256, 1)
    add("bottleneck.running_std", 1, mean=1.4)
    add("bottleneck.noise_scaling_factor", 1, 0, 1)

    half = {"channels": width // 2, "c_mults": [2], "strides": [16], "transformer_depths": [layers]}
    half |= {"dim_heads": head} | (
        {"sliding_window": [1, 1]} if banded else {"chunk_size": 32, "chunk_midpoint_shift": True}
    )
    own = {"sinusoidal_blocks": [2]} if banded else {"conv_mapping": True}
    model = {"encoder": {"config": half}, "decoder": {"config": half | own}}
    if inside_generator:
        model = {"pretransform": {"type": "autoencoder", "config": model}, "diffusion": {}}
        tensors = {f"pretransform.model.{key}": value for key, value in tensors.items()}
        add("model.model.timestep_features.weight", 8, 1)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model_config.json").write_text(json.dumps({"sample_rate": 44100, "model": model}))
    save_file(tensors, folder / "model.safetensors")
    return folder


class Plain:
    """In float64, but for the rotary angles. Latents are [frames, 256], and audio is [samples, 2]."""

    def __init__(self, name, folder):
        self.banded, self.layers = name == "same-l", LAYERS[name]
        self.tensors = load_file(folder / "model.safetensors")

    def encode(self, samples, frames, first_frame=0):
        """`samples` padded with zeros to `frames`."""
        padded = np.pad(samples.astype(float).clip(-1, 1), ((0, frames * 4096 - len(samples)), (0, 0)))
        patches = np.concatenate([padded[:, 0].reshape(-1, 256), padded[:, 1].reshape(-1, 256)], axis=1)
        x = self._mapping("encoder", patches).reshape(frames, 16, WIDTH)
        x = np.concatenate([x, self.tensors[_STACKS["encoder"] + "new_tokens"].repeat(frames, 0)], axis=1)
        y = self._linear("encoder.layers.2", self._stack("encoder", x, first_frame)[:, 16])
        scale, bias, std = (
            self.tensors[f"bottleneck.{key}"].ravel() for key in ("scaling_factor", "bias", "running_std")
        )
        return (y * scale + bias) / std

    def decode(self, latents):
        x = self._linear("decoder.layers.1", latents.astype(float) * self.tensors["bottleneck.running_std"])
        x = x if self.banded else np.pad(x, ((0, len(x) % 2), (0, 0)))
        new = np.tile(self.tensors[_STACKS["decoder"] + "new_tokens"], (len(x), 16, 1))
        x = self._stack("decoder", np.concatenate([x[:, None], new], axis=1))[:, 1:]
        patches = self._mapping("decoder", x.reshape(-1, WIDTH))
        return np.stack([patches[:, :256].ravel(), patches[:, 256:].ravel()], axis=1)

    def _stack(self, side, x, first_frame=0):
        for index in range(self.layers):
            if not self.banded and index == self.layers // 2:
                x = np.concatenate([x[:1], x, x[-1:]])
            place = np.arange(17 * len(x))
            if self.banded:
                sees, positions = abs(place[:, None] - place) <= 17, place + 17 * first_frame
            else:
                sees, positions = place[:, None] // 34 == place // 34, place % 34
            sine = self.banded and side == "decoder" and self.layers - index < 2
            x = self._layer(f"{_STACKS[side]}transformers.{index}.", x.reshape(-1, WIDTH), sees, positions, sine)
            x = x.reshape(-1, 17, WIDTH)
        return x if self.banded else x[1:-1]

    def _layer(self, layer, x, sees, positions, sine):
        parts = self._linear(layer + "self_attn.to_qkv", self._dyt(layer + "pre_norm", x))
        q1, k1, v, q2, k2 = parts.reshape(len(x), 5, -1, HEAD).transpose(1, 2, 0, 3)
        turn = np.exp(
            1j * (positions.astype(np.float32)[:, None] * self.tensors[layer + "rope.inv_freq"]).astype(float)
        )

        def turned(norm, h):
            h, quarter = self._dyt(f"{layer}self_attn.{norm}", h), HEAD // 4
            pairs = (h[..., :quarter] + 1j * h[..., quarter : 2 * quarter]) * turn
            return np.concatenate([pairs.real, pairs.imag, h[..., 2 * quarter :]], axis=-1)

        def heard(q, k):
            weights = np.exp(turned("q_norm", q) @ turned("k_norm", k).mT / HEAD**0.5) * sees
            return weights @ v / weights.sum(axis=-1, keepdims=True)

        x = x + self._linear(layer + "self_attn.to_out", np.hstack(heard(q1, k1) - heard(q2, k2)))
        value, gate = np.hsplit(self._linear(layer + "ff.ff.0.proj", self._dyt(layer + "ff_norm", x)), 2)
        return x + self._linear(
            layer + "ff.ff.2", value * (np.sin(np.pi * gate) if sine else gate / (1 + np.exp(-gate)))
        )

    def _mapping(self, side, x):
        g, v, bias = (self.tensors[f"{_STACKS[side]}mapping.{key}"] for key in ("weight_g", "weight_v", "bias"))
        weight, reach = g * v / np.sqrt((v**2).sum(axis=(1, 2), keepdims=True)), v.shape[2] // 2
        padded = np.pad(x, ((reach, reach), (0, 0)))
        return sum(padded[tap : tap + len(x)] @ weight[..., tap].T for tap in range(v.shape[2])) + bias

    def _linear(self, key, x):
        return x @ self.tensors[key + ".weight"].T + self.tensors.get(key + ".bias", 0)

    def _dyt(self, key, x):
        return self.tensors[key + ".gamma"] * np.tanh(self.tensors[key + ".alpha"] * x) + self.tensors[key + ".beta"]
