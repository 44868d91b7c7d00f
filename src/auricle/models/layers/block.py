"""One transformer layer, but for its attention: where the earlier keys and values are kept is the caller's matter."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Block(nn.Module):
    """A codec's layer scales each branch and has no biases. GPT-2's has biases, no scales, and the tanh GELU."""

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

    def finish(self, x: Tensor, heard: Tensor) -> Tensor:
        """The rest of the layer, given what attention gave."""
        x = x + _scaled(self.attention_scale, self.out(heard))
        return x + _scaled(self.mlp_scale, self.down(F.gelu(self.up(self.mlp_norm(x)), approximate=self.gelu)))


def _scaled(scale: Tensor | None, x: Tensor) -> Tensor:
    return x if scale is None else scale * x
