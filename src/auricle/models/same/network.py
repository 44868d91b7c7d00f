"""SAME's encoder and decoder: one stack of differential-attention layers each, without upstream's random noise."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.layers.attention import join_heads, rotate, rotation, split_heads
from auricle.models.same.receptive_field import Window, receptive_field
from auricle.models.same.sizes import LATENT, PATCH, PATCHES, TOKENS, Sizes
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.torch.graph import Graph, Input, load_strictly, read_tensors, renamed, under

Gather = Callable[[Tensor], Tensor]  # [1, heads, tokens, size] to what each group sees: [heads, groups, keys, size]
Rope = tuple[Tensor, Tensor]  # each token's cosines and sines

_NAMES = {
    "encoder.layers.0.": "",
    "encoder.layers.2.": "projection.",
    "decoder.layers.1.": "projection.",
    "decoder.layers.3.": "",
    "bottleneck.": "",
    "transformers.": "stack.layers.",
    "self_attn.": "attention.",
    "ff.ff.0.proj.": "up.",
    "ff.ff.2.": "down.",
}


class DynamicTanh(nn.Module):
    """DyT, which replaces LayerNorm. Each run of `size` channels has the same scale and shift."""

    def __init__(self, size: int, runs: int = 1) -> None:
        super().__init__()
        self.runs = runs
        self.alpha = nn.Parameter(torch.empty(1))
        self.gamma = nn.Parameter(torch.empty(size))
        self.beta = nn.Parameter(torch.empty(size))

    def forward(self, x: Tensor) -> Tensor:
        # tanh(x) is 2 sigmoid(2x) - 1, which needs no table look-ups and is several times as fast on a CPU.
        scale, shift = (2 * self.gamma).repeat(self.runs), (self.beta - self.gamma).repeat(self.runs)
        return torch.sigmoid(x * (2 * self.alpha)) * scale + shift


class Attention(nn.Module):
    """Differential attention: the difference of two attentions over the same values."""

    def __init__(self, width: int, head: int) -> None:
        super().__init__()
        self.heads, self.head = width // head, head
        self.to_qkv = nn.Linear(width, 5 * width, bias=False)
        self.q_norm = DynamicTanh(head, self.heads)
        self.k_norm = DynamicTanh(head, self.heads)
        self.to_out = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, kept: slice, rope: Rope, gather: Gather, mask: Tensor | None) -> Tensor:
        # As five products, nothing is copied apart afterwards, and only the tokens `kept` need queries.
        query_1, key_1, value, query_2, key_2 = self.to_qkv.weight.chunk(5)
        query_input, query_rope = x[:, kept], (rope[0][:, :, kept], rope[1][:, :, kept])
        values = gather(split_heads(F.linear(x, value), self.heads))

        def attend(query: Tensor, key: Tensor) -> Tensor:
            queries = self._rotated(self.q_norm(F.linear(query_input, query)), query_rope)
            keys = gather(self._rotated(self.k_norm(F.linear(x, key)), rope))
            return F.scaled_dot_product_attention(
                queries.reshape(self.heads, keys.shape[1], -1, self.head), keys, values, mask
            )

        difference = attend(query_1, key_1) - attend(query_2, key_2)
        return self.to_out(join_heads(difference.reshape(1, self.heads, -1, self.head)))

    def _rotated(self, x: Tensor, rope: Rope) -> Tensor:
        x, half = split_heads(x, self.heads), self.head // 2
        return torch.cat([rotate(x[..., :half], *rope), x[..., half:]], dim=-1)


class Layer(nn.Module):
    """One transformer layer."""

    def __init__(self, sizes: Sizes, sine: bool) -> None:
        super().__init__()
        self.sine = sine
        self.pre_norm = DynamicTanh(sizes.width)
        self.attention = Attention(sizes.width, sizes.head)
        self.ff_norm = DynamicTanh(sizes.width)
        self.up = nn.Linear(sizes.width, 2 * sizes.hidden)
        self.down = nn.Linear(sizes.hidden, sizes.width)

    def forward(self, x: Tensor, kept: slice, rope: Rope, gather: Gather, mask: Tensor | None = None) -> Tensor:
        """[1, tokens, width] to the outputs at the tokens `kept`. The others serve only as keys and values."""
        x = x[:, kept] + self.attention(self.pre_norm(x), kept, rope, gather, mask)
        h = self.ff_norm(x)
        value, gate = (F.linear(h, *half) for half in zip(self.up.weight.chunk(2), self.up.bias.chunk(2), strict=True))
        return x + self.down(value * (torch.sin(torch.pi * gate) if self.sine else F.silu(gate)))


class Stack(nn.Module):
    """The layers, from [frames, 17, width] and the index tables to the wanted frames' tokens, or only their last."""

    def __init__(self, sizes: Sizes, only_last: bool) -> None:
        super().__init__()
        self.width, self.head, self.heads = sizes.width, sizes.head, sizes.width // sizes.head
        self.layers = nn.ModuleList(
            Layer(sizes, sine=index >= sizes.layers - sizes.sine_layers) for index in range(sizes.layers)
        )
        self.inv_freq = nn.Buffer(torch.empty(sizes.head // 4))
        # For each layer, the first token that it keeps, and the step to the next.
        self.kept = [(0, 1)] * (sizes.layers - 1) + [(PATCHES, TOKENS) if only_last else (0, 1)]


class BlockStack(Stack):
    """SAME-S's layers, with block attention."""

    def forward(self, x: Tensor, pairs: Tensor, wanted: Tensor) -> Tensor:
        half = len(self.layers) // 2
        x = self._run(self._run(x, range(half))[pairs], range(half, len(self.layers)))
        return x[wanted]

    def _run(self, x: Tensor, layers: range) -> Tensor:
        frames = x.shape[0]
        rope = rotation(torch.arange(frames * TOKENS, device=x.device)[None] % (2 * TOKENS), self.inv_freq)
        x = x.reshape(1, -1, self.width)
        for index in layers:
            first, step = self.kept[index]
            x = self.layers[index](x, slice(first, None, step), rope, self._pairs)
        return x.reshape(frames, -1, self.width)

    def _pairs(self, x: Tensor) -> Tensor:
        return x.reshape(self.heads, -1, 2 * TOKENS, self.head)


class BandStack(Stack):
    """SAME-L's layers, with banded attention. A frame's keys are those of three frames, masked down to the band."""

    def forward(self, x: Tensor, order: Tensor, frame_positions: Tensor, neighbours: Tensor, counts: Tensor) -> Tensor:
        own, near = torch.arange(TOKENS, device=x.device), torch.arange(-TOKENS, 2 * TOKENS, device=x.device)
        positions = frame_positions[:, None] * TOKENS + own
        exists = positions[neighbours].flatten(1) == positions[:, :1] + near
        mask = torch.where(exists[:, None] & ((near - own[:, None]).abs() <= TOKENS), 0.0, -torch.inf)[None]
        cos, sin = rotation(positions.reshape(1, -1), self.inv_freq)
        x = x[order].reshape(1, -1, self.width)
        for index, (layer, (first, step)) in enumerate(zip(self.layers, self.kept, strict=True)):
            count = counts[index]
            rope = cos[:, :, : x.shape[1]], sin[:, :, : x.shape[1]]
            gather = partial(self._neighbours, neighbours[:count].flatten())
            x = layer(x, slice(first, count * TOKENS, step), rope, gather, mask[:, :count, first::step])
        return x.reshape(-1, TOKENS // self.kept[-1][1], self.width)

    def _neighbours(self, neighbours: Tensor, x: Tensor) -> Tensor:
        frames = x.reshape(self.heads, -1, TOKENS * self.head)
        return frames.index_select(1, neighbours).reshape(self.heads, -1, 3 * TOKENS, self.head)


class Mapping(nn.Module):
    """A weight-normalised convolution along the tokens."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.weight_g = nn.Parameter(torch.empty(outputs, 1, 1))
        self.weight_v = nn.Parameter(torch.empty(outputs, inputs, kernel))
        self.bias = nn.Parameter(torch.empty(outputs))
        self.kernel = kernel

    def forward(self, x: Tensor) -> Tensor:
        """[tokens, inputs] to [tokens, outputs]."""
        weight = self.weight_v * (self.weight_g / self.weight_v.square().sum(dim=(1, 2), keepdim=True).sqrt())
        if self.kernel == 1:
            return F.linear(x, weight[..., 0], self.bias)
        return F.conv1d(x.T[None], weight, self.bias, padding=self.kernel // 2)[0].T


class Encoder(nn.Module):
    """The network from patches of samples to latents."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.mapping = Mapping(2 * PATCH, sizes.width, 1)
        self.new_tokens = nn.Parameter(torch.empty(1, 1, sizes.width))
        self.stack = (BandStack if sizes.banded else BlockStack)(sizes, only_last=True)
        self.projection = nn.Linear(sizes.width, LATENT)
        self.scaling_factor = nn.Parameter(torch.empty(1, LATENT, 1))
        self.bias = nn.Parameter(torch.empty(1, LATENT, 1))
        self.running_std = nn.Buffer(torch.empty(1))

    def forward(self, samples: Tensor, *tables: Tensor) -> Tensor:
        """[frames * 4096, 2] to the wanted frames' latents [wanted, 256]."""
        patches = samples.reshape(-1, PATCH, 2).transpose(1, 2).flatten(1)
        x = self.mapping(patches).unflatten(0, (-1, PATCHES))
        x = torch.cat([x, self.new_tokens.expand(x.shape[0], -1, -1)], dim=1)
        y = self.projection(self.stack(x, *tables)[:, 0])
        return (y * self.scaling_factor[..., 0] + self.bias[..., 0]) / self.running_std


class Decoder(nn.Module):
    """The network from latents to patches of samples."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.running_std = nn.Buffer(torch.empty(1))
        self.projection = nn.Linear(LATENT, sizes.width)
        self.new_tokens = nn.Parameter(torch.empty(1, 1, sizes.width))
        self.stack = (BandStack if sizes.banded else BlockStack)(sizes, only_last=False)
        self.mapping = Mapping(sizes.width, 2 * PATCH, sizes.kernel)

    def forward(self, latents: Tensor, real: Tensor, *tables: Tensor) -> Tensor:
        """[frames, 256] to [wanted * 4096, 2]. `real` [frames, 1] is 0 for the frame that completes a last pair."""
        x = self.projection(latents * self.running_std) * real
        x = torch.cat([x[:, None], self.new_tokens.expand(x.shape[0], PATCHES, -1)], dim=1)
        patches = self.mapping(self.stack(x, *tables)[:, 1:].flatten(0, 1))
        return patches.reshape(-1, 2, PATCH).transpose(1, 2).flatten(0, 1)


def encoder(weights: Weights, **options: Any) -> Graph:
    prefixes = ["encoder.", "bottleneck.scaling_factor", "bottleneck.bias"]
    return _graph(Encoder, weights, Sizes(**options), prefixes, torch.zeros(4 * PATCHES * PATCH, 2))


def decoder(weights: Weights, **options: Any) -> Graph:
    return _graph(Decoder, weights, Sizes(**options), ["decoder."], torch.zeros(4, LATENT), torch.ones(4, 1))


def _graph(half: type[nn.Module], weights: Weights, sizes: Sizes, prefixes: list[str], *examples: Tensor) -> Graph:
    """One half, loaded from the tensors under `prefixes`. `examples` are its inputs for four frames."""
    stored = read_tensors(weights, *(sizes.prefix + name for name in (*prefixes, "bottleneck.running_std")))
    tensors = renamed(under(sizes.prefix, stored), _NAMES)
    # Every layer has the same frequencies.
    tensors = {"stack.inv_freq" if name.endswith("rope.inv_freq") else name: own for name, own in tensors.items()}
    with torch.device("meta"):
        module = half(sizes)
    tables = map(torch.from_numpy, receptive_field(sizes).tables([Window(0, 3, 4)]))
    *inputs, last = (Input(example, (0,)) for example in (*examples, *tables))
    return Graph(load_strictly(module, tensors), [*inputs, replace(last, on_host=sizes.banded)])  # the `counts`
