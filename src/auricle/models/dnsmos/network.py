"""DNSMOS: a log spectrogram, seven convolutions, the largest value of each channel, and three linear layers.

The first four convolutions are 97% of the work. They run over a strip of frames at a time, on a table with one row
for each cell of the spectrogram. Row 0 of every table is zeros, and stands for all that lies outside.
"""

from functools import reduce
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.models.dnsmos.sizes import BINS, FFT_SIZE, FRAMES, HALO, POOLED_CHANNELS, STATE_SHAPE, STRIP
from auricle.models.dnsmos.winograd import WinogradConv, output_indices, tile_inputs
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.torch.graph import Graph, Input, load_strictly
from auricle.runtime.torch.onnx_tensors import read_onnx_tensors

_CHANNELS = (1, 128, 64, 64, POOLED_CHANNELS, 32, 32, 64)
_WIDTHS = (64, 128, 64, 3)


class Upstream(nn.Module):
    """The layers as published, which the faster modules are built from."""

    def __init__(self) -> None:
        super().__init__()
        self.real, self.imaginary = (nn.Conv1d(FFT_SIZE, BINS, 1, bias=False) for _ in range(2))
        self.convolutions = nn.ModuleList(nn.Conv2d(*sizes, 3, padding=1) for sizes in pairwise(_CHANNELS))
        self.linears = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(_WIDTHS))


class Lookup(nn.Module):
    """A gather of the cells at `frames` and `bins` from a table, whose rows after row 0 have these `indices`.

    Frames count from the strip's start, and `indices` begins at frame `first`.
    """

    def __init__(self, indices: Tensor, first: int, frames: Tensor, bins: Tensor) -> None:
        super().__init__()
        rows = 1 + indices[frames - first, bins.clamp(0, BINS - 1)]
        self.rows = nn.Buffer((rows * ((bins >= 0) & (bins < BINS))).flatten().int())
        self.frames = nn.Buffer(frames.flatten().int())

    def forward(self, table: Tensor, start: Tensor) -> Tensor:
        frames = self.frames + start
        return table.index_select(0, self.rows * ((frames >= 0) & (frames < FRAMES)).int())


class WideLayers(nn.Module):
    """The spectrogram, four convolutions and a pooling, over one strip. The last two layers each lag by a frame."""

    def __init__(self, upstream: Upstream) -> None:
        super().__init__()
        self.basis = nn.Buffer(torch.cat([upstream.real.weight, upstream.imaginary.weight])[..., 0])
        first, *others = cast(list[nn.Conv2d], upstream.convolutions[:4])
        self.first = nn.Parameter(torch.cat([first.weight.flatten(1), first.get_parameter("bias")[:, None]], 1))
        self.layers = nn.ModuleList(map(WinogradConv, others))

        frames, bins, down, across = torch.meshgrid(
            torch.arange(-1, STRIP + 1), torch.arange(BINS), *[torch.arange(-1, 2)] * 2, indexing="ij"
        )
        self.patches = Lookup(_in_order(STRIP + 2 * HALO), -HALO, frames + down, bins + across)
        frames, bins = tile_inputs(STRIP, BINS)
        made = output_indices(STRIP, BINS)
        after_state = torch.cat([_in_order(2), STATE_SHAPE[0] + made])
        self.tiles = nn.ModuleList(
            [
                Lookup(_in_order(STRIP + 2), -1, frames, bins),
                Lookup(after_state, -2, frames - 1, bins),
                Lookup(after_state, -3, frames - 2, bins),
            ]
        )
        self.last_two = nn.Buffer(made[-2:].flatten())
        self.corners = nn.Buffer(made[:, :-1].reshape(-1, 2, BINS // 2, 2).permute(1, 3, 0, 2).reshape(4, -1))

    def forward(self, frames: Tensor, start: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """`frames` [36, 320] from `start` - 2 give [16 * 80, 32], pooled from `start` - 2 on, and the new state."""
        squares = functional.linear(frames, self.basis).square()
        levels = (squares[:, :BINS] + squares[:, BINS:]).clamp(min=1e-12).log10()
        patches = self.patches(functional.pad(levels.flatten(), (1, 0)), start).reshape(-1, 9)
        # The bias comes from a tenth input, which is 0 in row 0. So the widest table is never copied to add that row.
        table = functional.pad(functional.pad(patches, (0, 1), value=1.0), (0, 0, 1, 0))
        x = self.layers[0](self.tiles[0](functional.linear(table, self.first).relu(), start)).relu()
        new_state = []
        for layer, tiles, past in zip(self.layers[1:], self.tiles[1:], state, strict=True):
            new_state.append(x.index_select(0, self.last_two))
            x = layer(tiles(torch.cat([torch.zeros_like(past[:1]), past, x]), start)).relu()
        return reduce(torch.maximum, [x.index_select(0, corner) for corner in self.corners]), *new_state


class Head(nn.Module):
    """The last convolutions and the linear layers, which give the scores."""

    def __init__(self, upstream: Upstream) -> None:
        super().__init__()
        self.convolutions, self.linears = upstream.convolutions[4:], upstream.linears

    def forward(self, pooled: Tensor) -> Tensor:
        """[1, 450, 80, 32] gives the three raw scores."""
        x = pooled.permute(0, 3, 1, 2)
        for layer in self.convolutions[:2]:
            x = functional.max_pool2d(layer(x).relu(), 2)
        x = self.convolutions[2](x).relu().amax((2, 3))
        for layer in self.linears[:2]:
            x = layer(x).relu()
        return self.linears[2](x)[0]


def _in_order(frames: int) -> Tensor:
    return torch.arange(frames * BINS).reshape(frames, BINS)


def load_upstream(weights: Weights) -> Upstream:
    names = {"time2freq/stft-real/kernel:0": "real.weight", "time2freq/stft-imag/kernel:0": "imaginary.weight"}
    for index in range(7):
        layer = f"conv2d_{index}".removesuffix("_0")
        names |= {f"{layer}/kernel:0": f"convolutions.{index}.weight", f"{layer}/bias:0": f"convolutions.{index}.bias"}
    for index, layer in enumerate(["dense", "dense_1", "dense_3"]):
        for node, part in ("MatMul", "weight"), ("BiasAdd", "bias"):
            names[f"mos_estimator_logpow/{layer}/{node}/ReadVariableOp/resource:0"] = f"linears.{index}.{part}"
    stored = read_onnx_tensors(weights).items()
    return load_strictly(Upstream(), {names.get(name, name): own.T if own.ndim == 2 else own for name, own in stored})


def wide_layers(weights: Weights) -> Graph:
    state = [torch.zeros(STATE_SHAPE) for _ in range(2)]
    examples = torch.zeros(STRIP + 2 * HALO, FFT_SIZE), torch.zeros(1).int(), *state
    return Graph(WideLayers(load_upstream(weights)), [Input(example) for example in examples])


def head(weights: Weights) -> Graph:
    return Graph(Head(load_upstream(weights)), [Input(torch.zeros(1, FRAMES // 2, BINS // 2, POOLED_CHANNELS))])
