"""Whisper's audio encoder and text decoder."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.layers.whisper import Attend, WhisperAttention, WhisperLayer, convolve
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.torch.graph import Graph, Input, is_tracing, load_strictly, read_tensors, under

_POSITIONS = 1500


class Encoder(nn.Module):
    """Whisper's audio encoder."""

    def __init__(self, mels: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(mels, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.embed_positions = nn.Embedding(_POSITIONS, width)
        self.layers = nn.ModuleList(WhisperLayer(width, heads) for _ in range(layers))
        self.layer_norm = nn.LayerNorm(width)

    def embed(self, features: Tensor) -> Tensor:
        return F.gelu(self.conv2(F.gelu(self.conv1(features)))).transpose(1, 2) + self.embed_positions.weight

    def forward(self, features: Tensor, kept: Tensor) -> Tensor:
        """[batch, mels, 3000] to the states [batch, len(kept), width] at the steps `kept`."""
        return self.transform(self.embed(features), F.scaled_dot_product_attention, kept)

    def transform(self, x: Tensor, attend: Attend, kept: Tensor) -> Tensor:
        *earlier, last = self.layers
        for layer in earlier:
            x = layer(x, attend)
        return self.layer_norm(last(x, attend, kept))


class PieceEncoder(nn.Module):
    """The encoder for padded pieces, whose convolutions give the same for every step of the padding but the last."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        for attention in (layer for layer in encoder.modules() if isinstance(layer, WhisperAttention)):
            for part in attention.q_proj.parameters():  # OpenVINO would fuse the scale, and take a slower kernel
                part.data = part * (attention.q_proj.out_features // attention.heads) ** -0.5

    def forward(self, features: Tensor, kept: Tensor) -> Tensor:
        """As `Encoder`, where `kept` counts from 0, and its last step and all later ones hold only padding."""
        x = features[:, :, : 2 * (kept.shape[0] + 2)].transpose(1, 2)  # with a step of padding, and the last step
        for convolution in self.encoder.conv1, self.encoder.conv2:
            padded, stride = F.pad(x, (0, 0, 1, 1)), convolution.stride[0]
            x = F.gelu(convolve(convolution, torch.cat([padded[:, k : k - 2 or None : stride] for k in range(3)], -1)))
        steps = torch.arange(_POSITIONS, device=x.device)
        x = x.index_select(1, torch.minimum(steps, x.shape[1] - 2 + (steps == _POSITIONS - 1).long()))
        x = x + self.encoder.embed_positions.weight
        return self.encoder.transform(x, partial(F.scaled_dot_product_attention, scale=1.0), kept)


class WindowEncoder(nn.Module):
    """The encoder for one window. Its layers have no batch axis, since only plain matrices are multiplied in 8 bits."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, features: Tensor, frames: Tensor, bias: Tensor) -> Tensor:
        """[mels, 3000] to the states [len(frames), width] of some `frames`, each with a `bias` to its scores."""

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            if not is_tracing():  # CUDA's fused kernels take no head of 65 channels
                return F.scaled_dot_product_attention(queries[None], keys[None], values[None], bias.view(1, 1, 1, -1))[
                    0
                ]
            # The bias is one more channel of the keys, which in OpenVINO is faster than a mask.
            ones = torch.ones_like(queries[..., :1])
            queries = torch.cat([queries * int(values.shape[-1]) ** -0.5, ones], dim=-1)
            keys = torch.cat([keys, ones * bias[:, None]], dim=-1)
            return F.scaled_dot_product_attention(queries[None], keys[None], values[None], scale=1.0)[0]

        x = self.encoder.embed(features[None])[0].index_select(0, frames)
        for layer in self.encoder.layers:
            x = layer(x, attend)
        return self.encoder.layer_norm(x)


class CachedAttention(WhisperAttention):
    """Self-attention for one new token in each row."""

    def step(self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The output [rows, width], and the token's key and value [rows, heads, size] for the caller to cache.

        The token attends to itself apart from the cache, because joining the two would copy the cache at every step.
        """
        size = self.q_proj.out_features // self.heads
        query, key, value = (
            linear(x).reshape(-1, self.heads, 1, size) for linear in (self.q_proj, self.k_proj, self.v_proj)
        )
        query = query * size**-0.5
        scores = torch.cat([query @ key.transpose(-2, -1), query @ keys.transpose(-2, -1) + mask], dim=-1)
        weights = scores.softmax(-1)
        attention = weights[..., :1] * value + weights[..., 1:] @ values
        return self.out_proj(attention.reshape(-1, self.heads * size)), key[:, :, 0], value[:, :, 0]


class CrossAttention(WhisperAttention):
    """Attention over the encoder's states that computes no keys or values for them.

    q . (Wk s) is (Wk' q) . s, and a weighted mean of (Wv s + b) is Wv (the mean of s) + b. So all layers read the same
    states, 4.6 MB a window in whisper-small, where their keys and values would be 110 MB to compute and to keep.
    """

    def step(self, x: Tensor, states: Tensor, strips: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The output [rows, width], and the scores [rows, heads, frames] before their softmax."""
        width = self.q_proj.out_features
        size = width // self.heads
        to_keys, to_values = (linear.weight.reshape(self.heads, size, width) for linear in (self.k_proj, self.v_proj))
        queries = self.q_proj(x).reshape(-1, self.heads, size).transpose(0, 1) * size**-0.5
        scores = (states @ (queries @ to_keys).permute(1, 2, 0)).transpose(-2, -1)
        means = (scores + bias).softmax(-1)[:, None] @ strips  # [rows, strips, heads, strip width]
        means = means.permute(2, 0, 1, 3).reshape(self.heads, -1, width)
        attention = (means @ to_values.transpose(-2, -1)).transpose(0, 1).reshape(-1, width) + self.v_proj.bias
        return self.out_proj(attention), scores


class DecoderLayer(WhisperLayer):
    self_attn: CachedAttention

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.self_attn = CachedAttention(width, heads)
        self.encoder_attn_layer_norm = nn.LayerNorm(width)
        self.encoder_attn = CrossAttention(width, heads)


class Decoder(nn.Module):
    """One step for a batch of windows that are all at the same position."""

    def __init__(
        self,
        width: int,
        heads: int,
        layers: int,
        vocabulary: int,
        positions: int,
        alignment_heads: Sequence[tuple[int, int]],
    ) -> None:
        super().__init__()
        self.alignment_heads = alignment_heads  # layer and head
        self.embed_tokens = nn.Embedding(vocabulary, width)
        self.embed_positions = nn.Embedding(positions, width)
        self.layers = nn.ModuleList(DecoderLayer(width, heads) for _ in range(layers))
        self.layer_norm = nn.LayerNorm(width)
        self.proj_out = nn.Linear(width, vocabulary, bias=False)

    def forward(
        self,
        tokens: Tensor,
        position: Tensor,
        mask: Tensor,
        states: Tensor,
        strips: Tensor,
        bias: Tensor,
        *kv_cache: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Take tokens [rows], and each layer's keys and values [rows, heads, capacity, size] with a mask [capacity].

        The encoder's states come as [rows, frames, width] and again as `strips` [rows, strips, frames, strip width], so
        that both products read them in order. `bias` [rows, 1, frames] is added to their scores.

        Give the logits [rows, vocabulary], the alignment heads' scores [rows, alignment heads, frames], and what to add
        to the cache [2 * layers, rows, heads, size].
        """
        x = self.embed_tokens(tokens) + self.embed_positions(position)
        added, scores = [], []
        for layer, keys, values in zip(self.layers, kv_cache[::2], kv_cache[1::2], strict=True):
            assert isinstance(layer, DecoderLayer)
            attention, key, value = layer.self_attn.step(layer.self_attn_layer_norm(x), keys, values, mask)
            x = x + attention
            attention, layer_scores = layer.encoder_attn.step(layer.encoder_attn_layer_norm(x), states, strips, bias)
            x = layer.feed_forward(x + attention)
            added += [key, value]
            scores.append(layer_scores)
        alignment = torch.stack([scores[layer][:, head] for layer, head in self.alignment_heads], dim=1)
        return self.proj_out(self.layer_norm(x)), alignment, torch.stack(added)


def _tensors(weights: Weights, part: str) -> dict[str, Tensor]:
    # A bare WhisperModel is saved without the leading "model.".
    stored = read_tensors(weights, f"model.{part}.", f"{part}.")
    return under(f"model.{part}.", stored) or under(f"{part}.", stored)


def _encoder(weights: Weights, mels: int, width: int, heads: int, layers: int) -> Encoder:
    with torch.device("meta"):
        module = Encoder(mels, width, heads, layers)
    return load_strictly(module, _tensors(weights, "encoder"))


def encoder(weights: Weights, mels: int, width: int, heads: int, layers: int) -> Graph:
    inputs = [Input(torch.zeros(1, mels, 2 * _POSITIONS)), Input(torch.arange(5), varying=(0,))]
    return Graph(_encoder(weights, mels, width, heads, layers), inputs)


def piece_encoder(weights: Weights, **sizes: int) -> Graph:
    whole = encoder(weights, **sizes)
    assert isinstance(whole.module, Encoder)
    return Graph(PieceEncoder(whole.module), whole.inputs)


def window_encoder(weights: Weights, mels: int, width: int, heads: int, layers: int) -> Graph:
    module = WindowEncoder(_encoder(weights, mels, width, heads, layers))
    frames, bias = (Input(example, varying=(0,)) for example in (torch.arange(5), torch.zeros(5)))
    return Graph(module, [Input(torch.zeros(mels, 2 * _POSITIONS)), frames, bias])


def decoder(
    weights: Weights,
    width: int,
    heads: int,
    layers: int,
    vocabulary: int,
    positions: int,
    alignment_heads: Sequence[tuple[int, int]],
    strip_width: int,
) -> Graph:
    with torch.device("meta"):
        module = Decoder(width, heads, layers, vocabulary, positions, alignment_heads)
    tensors = _tensors(weights, "decoder")
    if "embed_tokens.weight" in tensors:  # the output layer is tied to it, unless the checkpoint has its own
        tensors["proj_out.weight"] = tensors["embed_tokens.weight"]
    load_strictly(module, tensors | read_tensors(weights, "proj_out."))
    rows, capacity, frames = 2, 3, 5
    inputs = [
        Input(torch.zeros(rows, dtype=torch.int64), varying=(0,)),
        Input(torch.zeros(1, dtype=torch.int64)),
        Input(torch.zeros(capacity), varying=(0,)),
        Input(torch.zeros(rows, frames, width), varying=(0, 1)),
        Input(torch.zeros(rows, width // strip_width, frames, strip_width), varying=(0, 2)),
        Input(torch.zeros(rows, 1, frames), varying=(0, 2)),
        *(Input(torch.zeros(rows, heads, capacity, width // heads), varying=(0, 2)) for _ in range(2 * layers)),
    ]
    return Graph(module, inputs)
