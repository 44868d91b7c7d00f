"""DNSMOS as published, over a whole window. On a GPU this is about 30 operations, where the strips are over 2,000."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.models.dnsmos.network import Head, Upstream, load_upstream
from auricle.models.dnsmos.sizes import FFT_SIZE, FRAMES
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.torch.graph import Graph, Input


class Whole(nn.Module):
    """The spectrogram and the wide convolutions, followed by the head."""

    def __init__(self, upstream: Upstream) -> None:
        super().__init__()
        self.real, self.imaginary = upstream.real, upstream.imaginary
        self.convolutions, self.head = upstream.convolutions[:4], Head(upstream)

    def forward(self, frames: Tensor) -> Tensor:
        """[900, 320] gives the three raw scores."""
        real, imaginary = (functional.linear(frames, part.weight[..., 0]) for part in (self.real, self.imaginary))
        x = (real.square() + imaginary.square()).clamp(min=1e-12).log10()[None, None]
        for layer in self.convolutions:
            x = layer(x).relu_()
        return self.head(functional.max_pool2d(x, 2).permute(0, 2, 3, 1))


def whole(weights: Weights) -> Graph:
    return Graph(Whole(load_upstream(weights)), [Input(torch.zeros(FRAMES, FFT_SIZE))])
