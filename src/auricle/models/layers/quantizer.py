"""Vector quantization."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Codebook(nn.Module):
    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.vectors = nn.Buffer(vectors)
        self.bias = nn.Buffer((vectors.double().square().sum(dim=1) / -2).float())

    def forward(self, x: Tensor) -> Tensor:
        """The number of the nearest vector: the greatest x·e - |e|²/2, which is one matrix product."""
        return F.linear(x, self.vectors, self.bias).argmax(dim=-1)


class ResidualQuantizer(nn.Module):
    """Each codebook quantizes what those before it left."""

    def __init__(self, codebooks: list[Tensor]) -> None:
        super().__init__()
        self.codebooks = nn.ModuleList(Codebook(vectors) for vectors in codebooks)

    def forward(self, residual: Tensor) -> Tensor:
        """[frames, width] to [frames, codebooks]."""
        codes = []
        for codebook in self.codebooks:
            codes.append(codebook(residual))
            residual = residual - F.embedding(codes[-1], codebook.get_buffer("vectors"))
        return torch.stack(codes, dim=-1)
