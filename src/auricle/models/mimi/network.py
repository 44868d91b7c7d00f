"""Mimi's networks, in the order that sound passes them. They are apart because each wants its own window length.

samples -> outer convolutions -> inner convolutions -> transformer -> quantizer -> codes, and back
 24 kHz                   rows, 200 Hz          steps, 25 Hz                    frames, 12.5 Hz

The outer convolutions have few weights and large activations, which must stay in the cache. The rest are the reverse.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.layers.attention import rope_frequencies
from auricle.models.layers.quantizer import ResidualQuantizer
from auricle.models.layers.transformer import WindowedTransformer
from auricle.models.layers.winograd import WinogradTile
from auricle.models.mimi.sizes import HEADS, LAYERS, OUTER_CONTEXT, OUTER_ROWS, ROW, STRIDES, WIDTH, WINDOW
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.torch.graph import Graph, Input, linear_of, load_strictly, read_tensors, renamed, under

_FILTERS = 64
_INNER_LAYERS = 3  # two convolutions and the ELU between them, which hold most of the weights
_TILE = 6  # outputs of one of Winograd's tiles: 8 are no faster, and round three times as much
_POINTS = (0, 1, -1, 0.5, -0.5, 2, -2)
_SEMANTIC = "quantizer.semantic_residual_vector_quantizer."
_ACOUSTIC = "quantizer.acoustic_residual_vector_quantizer."
_LAYER_NAMES = {
    "input_layernorm": "attention_norm",
    "self_attn.q_proj": "query",
    "self_attn.k_proj": "key",
    "self_attn.v_proj": "value",
    "self_attn.o_proj": "out",
    "self_attn_layer_scale.scale": "attention_scale",
    "post_attention_layernorm": "mlp_norm",
    "mlp.fc1": "up",
    "mlp.fc2": "down",
    "mlp_layer_scale.scale": "mlp_scale",
}


class CausalConv(nn.Module):
    """A causal convolution on [1, channels, 1, time]. With four axes, OpenVINO can keep the channels last."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, kernel, stride)
        self.padding = (kernel - stride, stride - 1)  # the zeros on the right complete a partial last step

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(F.pad(x, self.padding), self.conv.weight[:, :, None], self.conv.bias, (1, self.conv.stride[0]))


class ConvAsMatmul(nn.Module):
    """A `CausalConv` on [time, channels]. With weights too large for the cache, this is twice as fast."""

    def __init__(self, causal: CausalConv) -> None:
        super().__init__()
        self.padding, self.stride = causal.padding, causal.conv.stride[0]
        self.spans = causal.conv.kernel_size[0] // self.stride
        self.weight, self.bias = nn.Buffer(causal.conv.weight.transpose(1, 2).flatten(1)), causal.conv.bias

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(x, (0, 0, *self.padding))
        strides = padded[: padded.shape[0] // self.stride * self.stride].reshape(-1, self.stride * int(x.shape[1]))
        covered = torch.cat([strides[k : k + 1 - self.spans or None] for k in range(self.spans)], dim=1)
        return F.linear(covered, self.weight, self.bias)


class WinogradConv(nn.Module):
    """A causal convolution on [time, channels], in 44% to 58% of the multiplications. A stride's inputs count as one.

    The first input stands for all that lies before it, so it must be zero, or reach only outputs that are dropped.
    """

    def __init__(self, weight: Tensor, bias: Tensor, stride: int = 1) -> None:
        super().__init__()
        self.stride, self.padding = stride, weight.shape[2] - stride
        taps = weight.transpose(1, 2).reshape(len(weight), weight.shape[2] // stride, -1)
        self.span = _TILE + taps.shape[1] - 1
        self.tile = WinogradTile(taps, bias, _POINTS[: self.span - 1])

    def forward(self, x: Tensor) -> Tensor:
        length = x.shape[0]
        starts = torch.arange(0, length, _TILE * self.stride) - self.padding
        # [position in a tile, tile, stride]
        by_position = (starts[:, None] + torch.arange(self.span * self.stride).reshape(-1, 1, self.stride)).flatten()
        inside = torch.minimum(by_position.clamp(min=0), torch.as_tensor(length - 1))
        outputs = self.tile(x.index_select(0, inside).reshape(self.span, -1)).flatten(0, 1)
        by_time = torch.arange(outputs.shape[0]).reshape(_TILE, -1).T.flatten()
        return outputs.index_select(0, by_time[: length // self.stride])


class CausalUpsample(nn.Module):
    """A transposed convolution that does not look ahead."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.ConvTranspose1d(inputs, outputs, 2 * stride, stride)
        self.stride = stride

    def side_by_side(self) -> tuple[Tensor, Tensor]:
        """The weight and bias of an ordinary convolution that gives a step's `stride` outputs side by side."""
        bias = self.conv.bias
        assert bias is not None
        taps = self.conv.weight.unflatten(2, (2, self.stride)).permute(3, 1, 0, 2).flatten(0, 1).flip(2)
        return taps, bias.repeat(self.stride)

    def forward(self, x: Tensor) -> Tensor:
        """The ordinary convolution runs three times as fast."""
        taps, bias = self.side_by_side()
        outputs = F.conv2d(F.pad(x, (1, 0)), taps[:, :, None], bias)
        return outputs.permute(0, 2, 3, 1).reshape(1, 1, -1, self.conv.out_channels).permute(0, 3, 1, 2)


class Residual(nn.Module):
    """A residual block of two causal convolutions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.block = nn.Sequential(
            nn.ELU(), CausalConv(channels, channels // 2, 3), nn.ELU(), CausalConv(channels // 2, channels, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.block(x)


class Convolutions(nn.Module):
    """A stack of convolutions, as a network of its own."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, x: Tensor) -> Tensor:
        """[time, channels] to [time, channels]."""
        return self.layers(x[None, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(0, 2)


class OuterEncoder(nn.Module):
    """The encoder's outer convolutions, over a window of fixed size that holds any number of clips."""

    def __init__(self, layers: nn.Module, winograd: bool) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList()
        for causal in (layer for layer in layers.modules() if isinstance(layer, CausalConv)):
            weight, bias, (stride,) = causal.conv.weight, causal.conv.get_parameter("bias"), causal.conv.stride
            outputs, inputs, kernel = weight.shape
            pays = winograd and kernel > 1 and min(inputs, outputs) >= _FILTERS  # else the transforms cost the gain
            self.convolutions.append(WinogradConv(weight, bias, stride) if pays else Convolutions(causal))

    def forward(self, samples: Tensor, valid_samples: Tensor) -> Tensor:
        """[204 * 120, 1] to [200, 512]. `valid_samples` [204, 1] counts each row's samples inside a clip.

        Outside the clips each convolution's input is made zero, which stands for their padding.
        """
        real = (torch.arange(ROW, device=valid_samples.device) < valid_samples).reshape(-1, 1).float()
        x = samples
        for index, stride in enumerate((1, *STRIDES[:-1])):
            widen, squeeze, expand = list(self.convolutions)[3 * index : 3 * index + 3]
            x, real = widen(x), real[::stride]
            x = F.elu(x + expand(F.elu(squeeze(F.elu(x) * real)))) * real
        return x[OUTER_CONTEXT:]


class WinogradDecoder(nn.Module):
    """The decoder's outer convolutions as matrix products, which also spares OpenVINO its changes of layout."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList()
        for layer in layers.modules():
            if isinstance(layer, CausalUpsample):
                self.convolutions.append(WinogradConv(*layer.side_by_side()))
            elif isinstance(layer, CausalConv):
                weight, bias = layer.conv.weight, layer.conv.get_parameter("bias")
                self.convolutions.append(
                    WinogradConv(weight, bias) if weight.shape[2] > 1 else linear_of(weight[..., 0], bias)
                )

    def forward(self, rows: Tensor) -> Tensor:
        """[rows, 512] to [120 * rows, 1]. One more row goes first, and is kept at zero as every layer's padding."""
        x, padding, channels = F.pad(rows, (0, 0, 1, 0)), 1, WIDTH
        for index, stride in enumerate(reversed((1, *STRIDES[:-1]))):
            squeeze, expand, narrow = list(self.convolutions)[3 * index : 3 * index + 3]
            real = (torch.arange(x.shape[0]) >= padding).float()[:, None]
            x = narrow(F.elu(x + expand(F.elu(squeeze(F.elu(x) * real)))) * real)
            padding, channels = padding * stride, channels // 2 if stride > 1 else 1
            x = x.reshape(-1, channels)
        return x[ROW:]


class InnerEncoder(nn.Module):
    """The encoder's last two convolutions, computed as matrix products."""

    def __init__(self, down: CausalConv, last: CausalConv) -> None:
        super().__init__()
        self.down, self.last = ConvAsMatmul(down), ConvAsMatmul(last)

    def forward(self, rows: Tensor, real: Tensor) -> Tensor:
        """[8 * steps, 512] to [steps, 512]. `real` [steps, 1] is 0 between clips."""
        return self.last(F.elu(self.down(rows)) * real)


def _encoder_layers() -> nn.Sequential:
    channels = _FILTERS
    layers = nn.Sequential(CausalConv(1, channels, 7))
    for stride in STRIDES:
        layers += nn.Sequential(Residual(channels), nn.ELU(), CausalConv(channels, 2 * channels, 2 * stride, stride))
        channels *= 2
    return layers + nn.Sequential(nn.ELU(), CausalConv(channels, WIDTH, 3))


def _decoder_layers() -> nn.Sequential:
    channels = _FILTERS << len(STRIDES)
    layers = nn.Sequential(CausalConv(WIDTH, channels, 7))
    for stride in reversed(STRIDES):
        layers += nn.Sequential(nn.ELU(), CausalUpsample(channels, channels // 2, stride), Residual(channels // 2))
        channels //= 2
    return layers + nn.Sequential(nn.ELU(), CausalConv(channels, 1, 3))


class Quantizer(nn.Module):
    """The downsampling to frames, and the semantic and acoustic quantizers."""

    def __init__(self, tensors: dict[str, Tensor], codebooks: int) -> None:
        super().__init__()
        self.downsample = linear_of(tensors["downsample.conv.weight"].transpose(1, 2).flatten(1))
        self.branches = nn.ModuleList(
            nn.Sequential(
                linear_of(tensors[f"{prefix}input_proj.weight"][..., 0]),
                ResidualQuantizer([_codebook(tensors, prefix, index) for index in range(count)]),
            )
            for prefix, count in [(_SEMANTIC, 1), (_ACOUSTIC, codebooks - 1)]
            if count
        )

    def forward(self, steps: Tensor) -> Tensor:
        """The four steps under each frame, [frames, 4, 512], to codes [frames, codebooks]."""
        latents = self.downsample(steps.flatten(1))
        return torch.cat([branch(latents) for branch in self.branches], dim=1)


class Dequantizer(nn.Module):
    """The lookup that turns codes back into vectors."""

    def __init__(self, tensors: dict[str, Tensor], codebooks: int) -> None:
        super().__init__()
        books = [_codebook(tensors, _SEMANTIC, 0)] + [_codebook(tensors, _ACOUSTIC, i) for i in range(codebooks - 1)]
        self.vectors = nn.Buffer(torch.cat([*books, torch.zeros_like(books[0][:1])]))
        self.semantic = linear_of(tensors[f"{_SEMANTIC}output_proj.weight"][..., 0])
        self.acoustic = linear_of(tensors[f"{_ACOUSTIC}output_proj.weight"][..., 0])
        self.taps = nn.Buffer(tensors["upsample.conv.weight"][:, 0].T.contiguous())  # [4, 512]

    def forward(self, rows: Tensor) -> Tensor:
        """Rows [frames, 32] of all codebooks end to end, whose last row is zero, to [2 * frames, 512]."""
        vectors = F.embedding(rows, self.vectors)
        latents = self.semantic(vectors[:, 0]) + self.acoustic(vectors[:, 1:].sum(dim=1))
        before = F.pad(latents, (0, 0, 1, 0))[:-1]
        return (latents[:, None] * self.taps[:2] + before[:, None] * self.taps[2:]).flatten(0, 1)


def outer_encoder(weights: Weights, winograd: bool) -> Graph:
    module = OuterEncoder(_layers(weights, "encoder")[:-_INNER_LAYERS], winograd)
    rows = OUTER_CONTEXT + OUTER_ROWS
    return Graph(module, [Input(torch.zeros(rows * ROW, 1)), Input(torch.full((rows, 1), ROW, dtype=torch.int32))])


def inner_encoder(weights: Weights) -> Graph:
    down, _, last = _layers(weights, "encoder")[-_INNER_LAYERS:].children()
    assert isinstance(down, CausalConv) and isinstance(last, CausalConv)
    inputs = [Input(torch.zeros(5 * STRIDES[-1], WIDTH), varying=(0,)), Input(torch.ones(5, 1), varying=(0,))]
    return Graph(InnerEncoder(down, last), inputs)


def decoder(weights: Weights, outer: bool, winograd: bool = False) -> Graph:
    layers = _layers(weights, "decoder")
    part = layers[_INNER_LAYERS:] if outer else layers[:_INNER_LAYERS]
    return Graph(
        WinogradDecoder(part) if winograd else Convolutions(part), [Input(torch.zeros(20, WIDTH), varying=(0,))]
    )


def transformer(weights: Weights, side: str) -> Graph:
    prefix, size = f"{side}_transformer.", WIDTH // HEADS
    tensors = renamed(under(prefix, read_tensors(weights, prefix)), _LAYER_NAMES)
    module = load_strictly(
        WindowedTransformer(LAYERS, WIDTH, HEADS, 4 * WIDTH, WINDOW, rope_frequencies(size)), tensors
    )
    past = [Input(torch.zeros(1, HEADS, 3, size), varying=(2,)) for _ in range(2 * LAYERS)]
    return Graph(module, [Input(torch.zeros(1, 5, WIDTH), (1,)), Input(torch.arange(3, 8)[None], (1,)), *past])


def quantizer(weights: Weights, codebooks: int) -> Graph:
    module = Quantizer(read_tensors(weights, "downsample.", "quantizer."), codebooks)
    return Graph(module, [Input(torch.zeros(5, 4, WIDTH), varying=(0,))])


def dequantizer(weights: Weights, codebooks: int) -> Graph:
    module = Dequantizer(read_tensors(weights, "upsample.", "quantizer."), codebooks)
    return Graph(module, [Input(torch.zeros(5, codebooks, dtype=torch.int64), varying=(0,))])


def _layers(weights: Weights, side: str) -> nn.Sequential:
    layers = _encoder_layers() if side == "encoder" else _decoder_layers()
    return load_strictly(layers, under(f"{side}.layers.", read_tensors(weights, f"{side}.layers.")))


def _codebook(tensors: dict[str, Tensor], prefix: str, index: int) -> Tensor:
    """The file holds each cluster's running sum and count, not its mean."""
    stem = f"{prefix}layers.{index}.codebook."
    return tensors[stem + "embed_sum"] / tensors[stem + "cluster_usage"].clamp(min=1e-5)[:, None]
