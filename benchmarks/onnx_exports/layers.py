"""Layers for the plain networks. Attention and rotation are exported as ONNX Runtime's fused operators.

Its fused attention takes under half the time of the products and softmax that torch would otherwise write.
Queries, keys and values are [batch, steps, heads * 64].
"""

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import nn

HEAD = 64  # channels, in every model here


def read_tensors(path, prefix=""):
    with safe_open(path, "pt") as file:
        return {
            name.removeprefix(prefix): file.get_tensor(name) for name in file.offset_keys() if name.startswith(prefix)
        }


def normalized_weight(gain, direction):
    return gain * F.normalize(direction.flatten(1)).view_as(direction)


class Plain(nn.Module):
    """A network that looks up its checkpoint's tensors by their published names."""

    def __init__(self, tensors):
        super().__init__()
        self.tensors = nn.ParameterDict(
            {name.replace(".", "/"): nn.Parameter(tensor.float(), False) for name, tensor in tensors.items()}
        )

    def __getitem__(self, name):
        return self.tensors[name.replace(".", "/")]

    def linear(self, name, x):
        return F.linear(x, self[f"{name}.weight"], self.tensors.get(f"{name}.bias".replace(".", "/")))

    def norm(self, name, x):
        weight = self[f"{name}.weight"]
        return F.layer_norm(x, [int(weight.shape[0])], weight, self[f"{name}.bias"])


def attend(queries, keys, values, heads, mask=None, scale=HEAD**-0.5):
    """`mask` [1, 1, queries, keys] is added to the scores."""
    return _Attention.apply(queries, keys, values, mask, heads, scale)


def attend_causally(queries, keys, values, heads, window=-1, start=0, cache=(None, None)):
    """Gives the attention, and `cache` with these steps added. Each step sees the last `window` steps, or all.

    `cache` is a buffer of keys and one of values, [1, heads, capacity, 64], that have been given `start` steps.
    It is for export only: while torch traces, a length is a tensor.
    """
    total = queries.shape[1] + start
    return _CausalAttention.apply(queries, keys, values, *cache, (total - 1).int()[None], total.int(), heads, window)


def rotation(start, steps, frequencies):
    """The cosines and sines [steps, frequencies] for `rotate`."""
    angles = (torch.arange(steps) + start).float()[:, None] * frequencies
    return angles.cos(), angles.sin()


def rotate(x, rope, heads, size=HEAD, adjacent=True):
    """RoPE on the first `size` channels of each head, which pairs `adjacent` channels or else their halves."""
    return _Rotation.apply(x, *rope, heads, size, adjacent)


def _operator(graph, name, inputs, outputs=1, **attributes):
    """One of ONNX Runtime's own operators, whose first output has the type of its first input."""
    absent = graph.op("prim::Constant").setType(torch._C.OptionalType.ofTensor())
    filled = [absent if each is None else each for each in inputs]
    results = graph.op(f"com.microsoft::{name}", *filled, outputs=outputs, **attributes)
    (results[0] if outputs > 1 else results).setType(inputs[0].type())
    return results


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(_, queries, keys, values, mask, heads, scale):
        split = (x.unflatten(2, (heads, HEAD)).transpose(1, 2) if x.ndim == 3 else x for x in (queries, keys, values))
        return F.scaled_dot_product_attention(*split, mask, scale=scale).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph, queries, keys, values, mask, heads, scale):
        inputs = [queries, keys, values, None, None, mask]
        return _operator(graph, "MultiHeadAttention", inputs, num_heads_i=heads, scale_f=scale)


class _CausalAttention(torch.autograd.Function):
    """Tracing needs only the shapes of its results, so `forward` computes nothing."""

    @staticmethod
    def forward(_, queries, keys, values, past_keys, past_values, last, total, heads, window):
        return queries + 0, *(keys + 0 if past is None else past + 0 for past in (past_keys, past_values))

    @staticmethod
    def symbolic(graph, queries, keys, values, past_keys, past_values, last, total, heads, window):
        inputs = [queries, keys, values, past_keys, past_values, last, total]
        sizes = {"num_heads_i": heads, "kv_num_heads_i": heads, "local_window_size_i": window}
        evicts = int(window > 0 and past_keys is not None)
        return _operator(graph, "GroupQueryAttention", inputs, 3, sliding_window_cache_i=evicts, **sizes)


class _Rotation(torch.autograd.Function):
    @staticmethod
    def forward(_, x, cos, sin, heads, size, adjacent):
        x, cos, sin = x.unflatten(2, (heads, HEAD)), cos[:, None], sin[:, None]
        pair = (slice(0, size, 2), slice(1, size, 2)) if adjacent else (slice(size // 2), slice(size // 2, size))
        first, second, rotated = x[..., pair[0]], x[..., pair[1]], x.clone()
        rotated[..., pair[0]], rotated[..., pair[1]] = first * cos - second * sin, second * cos + first * sin
        return rotated.flatten(2)

    @staticmethod
    def symbolic(graph, x, cos, sin, heads, size, adjacent):
        first = graph.op("Constant", value_t=torch.tensor([0]))
        sizes = {"num_heads_i": heads, "rotary_embedding_dim_i": size, "interleaved_i": int(adjacent)}
        return _operator(graph, "RotaryEmbedding", [x, first, cos, sin], **sizes)
