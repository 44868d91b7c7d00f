"""Convolution by Winograd's minimal filtering, in plain matrix products.

A tile's inputs and the kernel are taken as polynomials and evaluated at a few points, where convolving is one product.
The outputs are read back from those. The rounding is a few times f32's own, so it is for f32 only.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def transforms(points: Sequence[float], taps: int) -> tuple[Tensor, Tensor, Tensor]:
    """For a tile of one more input than `points`: infinity is a point too.

    Gives the matrices that take the inputs to the points, the kernel to them (in float64), and them to the outputs.
    """
    span = len(points) + 1

    def powers(count: int) -> Tensor:
        finite = torch.tensor(points, dtype=torch.float64)[:, None] ** torch.arange(count)
        return torch.cat([finite, torch.eye(count, dtype=torch.float64)[-1:]])

    interpolation = torch.linalg.inv(powers(span)).T
    scale = interpolation.abs().amax(1, keepdim=True)  # moved to the kernel, which keeps the numbers near 1
    into, back = interpolation / scale, powers(span + 1 - taps).T
    return into.float().contiguous(), powers(taps) * scale, back.float().contiguous()
