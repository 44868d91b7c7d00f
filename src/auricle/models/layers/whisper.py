"""The layers of Whisper's encoder, under their published tensor names."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.layers.attention import join_heads, split_heads

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]  # queries, keys and values, each [batch, heads, steps, size]


def convolve(convolution: nn.Conv1d, under_kernel: Tensor) -> Tensor:
    """A convolution as one product, from [..., outputs, 3 * channels] to [..., outputs, channels]."""
    return F.linear(under_kernel, convolution.weight.transpose(1, 2).flatten(1), convolution.bias)


class WhisperAttention(nn.Module):
    """Whisper's self-attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, width, bias=False)
        self.v_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)

    def forward(self, query_input: Tensor, x: Tensor, attend: Attend) -> Tensor:
        queries = split_heads(self.q_proj(query_input), self.heads)
        keys, values = split_heads(self.k_proj(x), self.heads), split_heads(self.v_proj(x), self.heads)
        return self.out_proj(join_heads(attend(queries, keys, values)))


class WhisperLayer(nn.Module):
    """One layer of Whisper's encoder."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = WhisperAttention(width, heads)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)

    def forward(self, x: Tensor, attend: Attend, kept: Tensor | None = None) -> Tensor:
        """Given `kept`, only the outputs at those steps are computed."""
        query_input = h = self.self_attn_layer_norm(x)
        if kept is not None:
            x, query_input = x.index_select(1, kept), h.index_select(1, kept)
        return self.feed_forward(x + self.self_attn(query_input, h, attend))

    def feed_forward(self, x: Tensor) -> Tensor:
        return x + self.fc2(F.gelu(self.fc1(self.final_layer_norm(x))))
