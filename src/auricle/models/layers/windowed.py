"""A causal transformer with rotary positions, in which each step sees a window of the steps before it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.layers.attention import join_heads, rotate, rotation, split_heads
from auricle.models.layers.block import Block


class WindowedLayer(Block):
    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, past_keys: Tensor, past_values: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        h = self.attention_norm(x)
        queries = rotate(split_heads(self.query(h), self.heads), cos, sin)
        keys = torch.cat([past_keys, rotate(split_heads(self.key(h), self.heads), cos, sin)], dim=2)
        values = torch.cat([past_values, split_heads(self.value(h), self.heads)], dim=2)
        heard = F.scaled_dot_product_attention(queries, keys, values, mask)
        return self.finish(x, join_heads(heard)), keys, values


class WindowedTransformer(nn.Module):
    """Runs over any stretch of a sequence, given the keys and values of the steps just before it.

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
        places = torch.arange(earlier + steps, device=x.device)
        distance = places[earlier:, None] - places
        reach = positions.clamp(max=self.window - 1)[:, None, :, None]
        mask = torch.where((distance >= 0) & (distance <= reach), 0.0, -torch.inf)
        cos, sin = rotation(positions, self.frequencies)
        present: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            x, keys, values = layer(x, cos, sin, mask, past[2 * index], past[2 * index + 1])
            present += [keys, values]
        return x, *present
