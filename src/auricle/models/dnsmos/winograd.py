"""A 3 x 3 convolution by Winograd's minimal filtering, in plain matrix products: nearly a sixth of the multiplications.

A tile of 8 x 8 outputs comes from 10 x 10 inputs. Along each axis, inputs and kernel are taken as polynomials and
evaluated at ten points, where convolving is one product; the outputs are read back from those.
"""

import torch
from torch import Tensor, nn

TILE = 8
SPAN = TILE + 2

_POINTS = (0, 0.4, -0.4, 0.8, -0.8, 1.25, -1.25, 2.5, -2.5)  # and infinity. Rounding moves a score by about 1e-5.


def _powers(count: int) -> Tensor:
    """[10, count]: evaluates a polynomial of `count` coefficients at each point."""
    finite = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(count)
    return torch.cat([finite, torch.eye(count, dtype=torch.float64)[-1:]])


def tile_inputs(height: int, width: int) -> tuple[Tensor, Tensor]:
    """The row and column of each input of each tile, in the order that the layer takes. Both start at -1."""
    down, across, top, left = torch.meshgrid(
        *map(torch.arange, (SPAN, SPAN)), torch.arange(0, height, TILE), torch.arange(0, width, TILE), indexing="ij"
    )
    return (top + down - 1).flatten(), (left + across - 1).flatten()


def output_places(height: int, width: int) -> Tensor:
    """[height, width]: where the layer puts each output."""
    across = -(-width // TILE)
    places = torch.arange(height * across * TILE).reshape(TILE, TILE, height // TILE, across)
    return places.permute(2, 0, 3, 1).reshape(height, -1)[:, :width]


class WinogradConv(nn.Module):
    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        interpolation = torch.linalg.inv(_powers(SPAN)).T
        scale = interpolation.abs().amax(1, keepdim=True)  # moved to the kernel, which keeps the numbers near 1
        to_points = _powers(3) * scale
        kernels = torch.einsum("ai,bj,ocij->abco", to_points, to_points, layer.weight.double())
        self.kernels = nn.Buffer(kernels.flatten(0, 1).float().contiguous())
        self.into = nn.Buffer((interpolation / scale).float().contiguous())
        self.back = nn.Buffer(_powers(TILE).T.float().contiguous())
        self.bias = layer.get_parameter("bias")

    def forward(self, x: Tensor) -> Tensor:
        """[10 * 10 * tiles, inputs] gives [8 * 8 * tiles, outputs]. With the tiles last, nothing is transposed."""
        _, inputs, outputs = self.kernels.shape
        x = self.into @ (self.into @ x.reshape(SPAN, -1)).reshape(SPAN, SPAN, -1)
        x = x.reshape(SPAN * SPAN, -1, inputs) @ self.kernels
        x = self.back @ (self.back @ x.reshape(SPAN, -1)).reshape(TILE, SPAN, -1)
        return x.reshape(-1, outputs) + self.bias
