"""Parakeet TDT: a FastConformer encoder over one window, and one step of the transducer's greedy decoder."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.parakeet.sizes import DURATIONS, MAX_FRAMES, SUBSAMPLING
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.torch.graph import Graph, Input, linear_of, load_strictly, read_tensors, renamed, under


class Subsampling(nn.Module):
    """The convolutions that shorten time and frequency eightfold."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, channels, 3, 2, 1), nn.ReLU())
        for _ in range(2):
            depthwise = nn.Conv2d(channels, channels, 3, 2, 1, groups=channels)
            self.layers.extend([depthwise, nn.Conv2d(channels, channels, 1), nn.ReLU()])

    def forward(self, features: Tensor) -> Tensor:
        """[mel frames, mels] to [frames, channels * mels / 8]."""
        return self.layers(features[None, None])[0].transpose(0, 1).flatten(1)


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.linear1 = nn.Linear(width, inner, bias=False)
        self.linear2 = nn.Linear(inner, width, bias=False)

    def fold(self, norm: nn.LayerNorm) -> None:
        """Halve the output, as a block adds only half. Move each input's scale from the first layer to `norm`.

        The largest inputs meet the smallest weights. Evened out, both lose less when they are rounded to 8 bits.
        """
        self.linear2.weight.data = self.linear2.weight / 2
        scales = self.linear1.weight.square().mean(0).sqrt().clamp(min=1e-6)
        self.linear1.weight.data = self.linear1.weight / scales
        norm.weight.data, norm.bias.data = norm.weight * scales, norm.bias * scales

    def forward(self, x: Tensor) -> Tensor:
        return self.linear2(F.silu(self.linear1(x)))


class Attention(nn.Module):
    """Self-attention with relative positions, as in Transformer-XL."""

    positions: Tensor

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.o_proj, self.relative_k_proj = (
            nn.Linear(width, width, bias=False) for _ in range(5)
        )
        self.bias_u = nn.Parameter(torch.empty(heads, width // heads))
        self.bias_v = nn.Parameter(torch.empty(heads, width // heads))
        self.shape = (heads, width // heads)

    def fold(self) -> None:
        """Project the distances from MAX_FRAMES - 1 down to -MAX_FRAMES once, as they depend on no input."""
        width = self.q_proj.in_features
        distances = torch.arange(MAX_FRAMES - 1, -MAX_FRAMES - 1, -1.0)
        angles = distances[:, None] * (1 / 10_000 ** (torch.arange(0, width, 2.0) / width))
        projected = self.relative_k_proj(torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        self.register_buffer("positions", self._by_head(projected).contiguous())
        del self.relative_k_proj
        for part in self.q_proj.weight, self.bias_u, self.bias_v:
            part.data = part * self.shape[1] ** -0.5

    def forward(self, x: Tensor) -> Tensor:
        frames = x.shape[0]
        queries, keys, values = (self._by_head(layer(x)) for layer in (self.q_proj, self.k_proj, self.v_proj))
        positions = self.positions[:, MAX_FRAMES - frames : MAX_FRAMES + frames]
        by_distance = ((queries + self.bias_v[:, None]) @ positions.transpose(1, 2)).flatten(1)
        # Read in rows that are one shorter, each row moves one further: column j of row i is then the distance i - j.
        shifted = by_distance[:, frames - 1 : -1].reshape(self.shape[0], frames, -1)[:, :, :frames]
        weights = ((queries + self.bias_u[:, None]) @ keys.transpose(1, 2) + shifted).softmax(-1)
        return self.o_proj((weights @ values).transpose(0, 1).reshape(-1, self.o_proj.in_features))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.reshape(-1, *self.shape).transpose(0, 1)


class Convolution(nn.Module):
    """The pointwise convolutions are linear layers here, so that time stays the first axis."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.pointwise_conv1 = nn.Linear(width, 2 * width, bias=False)
        self.depthwise_conv = nn.Conv1d(width, width, kernel, padding=kernel // 2, groups=width, bias=False)
        self.norm = nn.BatchNorm1d(width)
        self.pointwise_conv2 = nn.Linear(width, width, bias=False)

    def fold(self) -> None:
        """Fold in the batch norm, and give the value and the gate a layer each, which spares a copy of both."""
        self.depthwise_conv = nn.utils.fuse_conv_bn_eval(self.depthwise_conv, self.norm)
        self.value, self.gate = map(linear_of, self.pointwise_conv1.weight.chunk(2))
        del self.norm, self.pointwise_conv1

    def forward(self, x: Tensor) -> Tensor:
        x = self.value(x) * self.gate(x).sigmoid()
        x = F.silu(self.depthwise_conv(x[None].transpose(1, 2))).transpose(1, 2)
        return self.pointwise_conv2(x.reshape(-1, self.pointwise_conv2.in_features))


class Block(nn.Module):
    def __init__(self, width: int, inner: int, heads: int, kernel: int) -> None:
        super().__init__()
        self.feed_forward1, self.feed_forward2 = FeedForward(width, inner), FeedForward(width, inner)
        self.self_attn = Attention(width, heads)
        self.conv = Convolution(width, kernel)
        self.norm_feed_forward1, self.norm_self_att, self.norm_conv, self.norm_feed_forward2, self.norm_out = (
            nn.LayerNorm(width) for _ in range(5)
        )

    def fold(self) -> None:
        """Do once, after loading, all that depends only on the weights. `forward` needs it."""
        self.self_attn.fold()
        self.conv.fold()
        self.feed_forward1.fold(self.norm_feed_forward1)
        self.feed_forward2.fold(self.norm_feed_forward2)

    def forward(self, x: Tensor) -> Tensor:
        """[frames, width] to the same."""
        x = x + self.feed_forward1(self.norm_feed_forward1(x))
        x = x + self.self_attn(self.norm_self_att(x))
        x = x + self.conv(self.norm_conv(x))
        return self.norm_out(x + self.feed_forward2(self.norm_feed_forward2(x)))


class EncoderStage(nn.Module):
    """Consecutive blocks. The first stage begins with the subsampling's linear layer; the last ends with another."""

    def __init__(self, linear: nn.Linear | None, blocks: dict[str, Block], projector: nn.Linear | None) -> None:
        super().__init__()
        self.linear, self.layers, self.encoder_projector = linear, nn.ModuleDict(blocks), projector

    def forward(self, x: Tensor) -> Tensor:
        if self.linear:
            x = _unquantized(self.linear, x)
        for block in self.layers.values():
            x = block(x)
        return _unquantized(self.encoder_projector, x) if self.encoder_projector else x


class DecoderStep(nn.Module):
    """The predictor and the joint network, for one step of each window in a batch."""

    def __init__(self, vocabulary: int, width: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.lstm = nn.LSTM(width, width, layers)
        self.decoder_projector = nn.Linear(width, width)
        self.head = nn.Linear(width, vocabulary + DURATIONS)

    def fold(self) -> None:
        """Make each LSTM layer one linear layer, whose matrix can be stored in 8 bits as any other."""
        layers = zip(*[iter(self.lstm.parameters())] * 4, strict=True)
        self.gates = nn.ModuleList(linear_of(torch.cat([ih, hh], 1), b_ih + b_hh) for ih, hh, b_ih, b_hh in layers)
        del self.lstm

    def forward(self, frames: Tensor, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [batch, vocabulary + 5] at `frames` [batch, width] after the last `tokens` [batch].

        `state` [batch, 2 * layers, width] is the LSTM's before those tokens. The one after them is returned.
        """
        x, after = self.embedding(tokens), []
        for index, gates in enumerate(self.gates):
            enter, forget, candidate, leave = gates(torch.cat([x, state[:, 2 * index]], 1)).chunk(4, 1)
            cell = forget.sigmoid() * state[:, 2 * index + 1] + enter.sigmoid() * candidate.tanh()
            x = leave.sigmoid() * cell.tanh()
            after += [x, cell]
        return self.head((frames + self.decoder_projector(x)).relu()), torch.stack(after, 1)


def _unquantized(layer: nn.Linear, x: Tensor) -> Tensor:
    """`layer(x)` in a form that stays in floats when the linear layers are rounded to 8 bits."""
    return (x[None] @ layer.weight.T[None])[0] + layer.bias


def subsampling(weights: Weights, mels: int, channels: int) -> Graph:
    with torch.device("meta"):
        module = Subsampling(channels)
    load_strictly(module, under("encoder.subsampling.", read_tensors(weights, "encoder.subsampling.layers.")))
    return Graph(module, [Input(torch.zeros(24, mels), varying=(0,))])


def encoder(
    weights: Weights,
    first: int,
    stop: int,
    layers: int,
    mels: int,
    channels: int,
    width: int,
    inner: int,
    heads: int,
    kernel: int,
    decoder_width: int,
) -> Graph:
    """The stage with the blocks from `first` to `stop`, of `layers` in all."""
    begins, ends = first == 0, stop == layers
    inputs = channels * mels // SUBSAMPLING if begins else width
    with torch.device("meta"):
        blocks = {str(index): Block(width, inner, heads, kernel) for index in range(first, stop)}
        module = EncoderStage(
            nn.Linear(inputs, width) if begins else None,
            blocks,
            nn.Linear(width, decoder_width) if ends else None,
        )
    prefixes = [f"encoder.layers.{index}." for index in range(first, stop + ends)]  # a block too many is refused
    stored = read_tensors(weights, *prefixes, *["encoder.subsampling.linear."] * begins, *["encoder_projector."] * ends)
    tensors = {name: tensor.squeeze(2) if "pointwise" in name else tensor for name, tensor in stored.items()}
    load_strictly(module, renamed(tensors, {"encoder.": "", "subsampling.": ""})).eval()
    for block in blocks.values():
        block.fold()
    return Graph(module, [Input(torch.zeros(24, inputs), varying=(0,))])


def decoder(weights: Weights, vocabulary: int, width: int, layers: int) -> Graph:
    stored = read_tensors(weights, "decoder.", "joint.")
    with torch.device("meta"):
        module = DecoderStep(vocabulary, width, layers)
    load_strictly(module, under("decoder.", stored) | under("joint.", stored)).fold()
    examples = torch.zeros(2, width), torch.zeros(2, dtype=torch.int64), torch.zeros(2, 2 * layers, width)
    return Graph(module, [Input(example, varying=(0,)) for example in examples])
