"""Causal transformers with rotary positions: one over a paged KV cache, and one whose cache is passed in and out."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.layers.attention import join_heads, rotate, rotation, split_heads
from auricle.runtime.torch.attention import Paging, paged_attention
from auricle.runtime.torch.graph import renamed


class TransformerLayer(nn.Module):
    """A pre-norm layer. A codec's has layer scales and no biases; GPT-2's has biases, no scales and the tanh GELU."""

    def __init__(self, width: int, heads: int, hidden: int, *, gpt2: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.gelu = "tanh" if gpt2 else "none"
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=gpt2)
        self.key = nn.Linear(width, width, bias=gpt2)
        self.value = nn.Linear(width, width, bias=gpt2)
        self.out = nn.Linear(width, width, bias=gpt2)
        self.attention_scale = None if gpt2 else nn.Parameter(torch.ones(width))
        self.mlp_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, hidden, bias=gpt2)
        self.down = nn.Linear(hidden, width, bias=gpt2)
        self.mlp_scale = None if gpt2 else nn.Parameter(torch.ones(width))

    def project(self, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each [steps, width]."""
        h, width = self.attention_norm(x), self.query.out_features
        queries, keys = (
            rotate(linear(h).reshape(-1, self.heads, 1, width // self.heads), cos, sin).reshape(-1, width)
            for linear in (self.query, self.key)
        )
        return queries, keys, self.value(h)

    def finish(self, x: Tensor, attention: Tensor) -> Tensor:
        """The rest of the layer after attention: the output projection and the MLP."""
        x = x + _scaled(self.attention_scale, self.out(attention))
        return x + _scaled(self.mlp_scale, self.down(F.gelu(self.up(self.mlp_norm(x)), approximate=self.gelu)))


def _scaled(scale: Tensor | None, x: Tensor) -> Tensor:
    return x if scale is None else scale * x


class PagedTransformer(nn.Module):
    """A transformer over any number of concatenated sequences, whose past is in a `PagedKVCache`."""

    def __init__(self, layers: list[TransformerLayer], frequencies: Tensor, window: int = 0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.window = window  # counts the step itself; 0 sees everything
        self.frequencies = nn.Buffer(frequencies, persistent=False)

    def forward(self, x: Tensor, paging: Paging, wanted: Tensor | None = None) -> Tensor:
        """[steps, width] to the same, or to the `wanted` steps only."""
        cos, sin = rotation(paging.positions[:, None], self.frequencies)
        attend = paged_attention(paging, self.window)
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, TransformerLayer)
            queries, keys, values = layer.project(x, cos, sin)
            attention = attend(queries, keys, values, index)
            if wanted is not None and index == len(self.layers) - 1:
                x, attention = x.index_select(0, wanted), attention.index_select(0, wanted)
            x = layer.finish(x, attention)
        return x


class WindowedLayer(TransformerLayer):
    """A transformer layer that attends to a window, and takes the past keys and values as inputs."""

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, past_keys: Tensor, past_values: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        h = self.attention_norm(x)
        queries = rotate(split_heads(self.query(h), self.heads), cos, sin)
        keys = torch.cat([past_keys, rotate(split_heads(self.key(h), self.heads), cos, sin)], dim=2)
        values = torch.cat([past_values, split_heads(self.value(h), self.heads)], dim=2)
        attention = F.scaled_dot_product_attention(queries, keys, values, mask)
        return self.finish(x, join_heads(attention)), keys, values


class WindowedTransformer(nn.Module):
    """A sliding-window transformer over any stretch of a sequence, given the keys and values just before it.

    Several clips may lie end to end: where the positions start again from 0, nothing earlier is seen.
    """

    def __init__(self, layers: int, width: int, heads: int, hidden: int, window: int, frequencies: Tensor) -> None:
        super().__init__()
        self.layers = nn.ModuleList(WindowedLayer(width, heads, hidden) for _ in range(layers))
        self.window = window  # counts the step itself
        self.frequencies = nn.Buffer(frequencies, persistent=False)

    def forward(self, x: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        """`x` is [batch, steps, width], and `positions` [batch, steps].

        `past` is each layer's keys, then its values, [batch, heads, earlier steps, size].
        Gives the new `x`, and then `past` with these steps added.
        """
        earlier, steps = past[0].shape[2], x.shape[1]
        indices = torch.arange(earlier + steps, device=x.device)
        distance = indices[earlier:, None] - indices
        lookback = positions.clamp(max=self.window - 1)[:, None, :, None]
        mask = torch.where((distance >= 0) & (distance <= lookback), 0.0, -torch.inf)
        cos, sin = rotation(positions, self.frequencies)
        present: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            x, keys, values = layer(x, cos, sin, mask, past[2 * index], past[2 * index + 1])
            present += [keys, values]
        return x, *present


def convert_tensors(tensors: dict[str, Tensor], names: dict[str, str], heads: int) -> dict[str, Tensor]:
    """Rename published tensors for `TransformerLayer` by `names`, and split each fused "qkv" into three.

    These checkpoints pair adjacent channels of a head for RoPE, and `rotate` pairs its halves. Reordering the rows of
    queries and keys alike changes no score.
    """
    converted = {}
    for name, tensor in renamed(tensors, names).items():
        if ".qkv." not in name or len(tensor) % (6 * heads):
            converted[name] = tensor
            continue
        for own, part in zip(("query", "key", "value"), torch.chunk(tensor, 3), strict=True):
            halves = part.unflatten(0, (heads, -1, 2)).transpose(1, 2).flatten(0, 2)
            converted[name.replace("qkv", own)] = part.clone() if own == "value" else halves
    return converted
