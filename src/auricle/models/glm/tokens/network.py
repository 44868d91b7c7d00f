"""WhisperVQ: the first layers of Whisper's encoder, a mean over each two steps, and a codebook."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.layers.quantizer import Codebook
from auricle.models.layers.whisper import WhisperLayer, convolve
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.torch.graph import Graph, Input, load_strictly, read_tensors, under

_POSITIONS = 1500
_PREFIX = "model.encoder."


class Encoder(nn.Module):
    """The tokenizer's Whisper encoder and codebook, under the checkpoint's names."""

    def __init__(self, mels: int, width: int, heads: int, layers: int, codes: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(mels, width, 3)
        self.conv2 = nn.Conv1d(width, width, 3)
        self.embed_positions = nn.Embedding(_POSITIONS, width)
        self.layers = nn.ModuleList(WhisperLayer(width, heads) for _ in range(layers))
        self.codebook = nn.Embedding(codes, width)

    def forward(self, features: Tensor, positions: Tensor, spans: Tensor, pooling: Tensor) -> Tensor:
        """Pieces end to end, to one vector for each two steps.

        `features` [2 * steps, 3 * mels] holds each mel frame between its neighbours. `positions` [steps] starts from 0
        in each piece. A row (a, b, c, d) of `spans` lets the steps from a to b attend to those from c to d; together
        the rows cover the steps in order. `pooling` [steps] weighs each step in its vector.
        """
        rows = (row.unbind() for row in spans.unbind())
        bounds = [(a, b, _key_steps(c, d).to(features.device, non_blocking=True)) for a, b, c, d in rows]

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            parts = [(queries[:, :, a:b], keys.index_select(2, at), values.index_select(2, at)) for a, b, at in bounds]
            return torch.cat([F.scaled_dot_product_attention(*part) for part in parts], dim=2)

        width = self.conv2.out_channels
        pairs = F.gelu(convolve(self.conv1, features)).reshape(-1, 2 * width)
        before = F.pad(pairs[:-1, width:], (0, 0, 1, 0)) * (positions > 0)[:, None]
        x = (F.gelu(convolve(self.conv2, torch.cat([before, pairs], dim=1))) + self.embed_positions(positions))[None]
        for layer in self.layers:
            x = layer(x, attend)
        return (x[0] * pooling[:, None]).reshape(-1, 2, width).sum(dim=1)


def _key_steps(start: Tensor, stop: Tensor) -> Tensor:
    """The steps from `start` to `stop`. A lone one comes twice, which changes no result.

    If OpenVINO's first softmax is over one value, it keeps that kernel, and every later call is wrong.
    """
    steps = torch.arange(start, torch.maximum(stop, start + 2))  # type: ignore[call-overload]  # tensors stay traced
    return torch.minimum(steps, stop - 1)


class Tokenizer(nn.Module):
    """The encoder, followed by the search for the nearest code."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.nearest = Codebook(encoder.codebook.weight.detach())
        del encoder.codebook

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.nearest(self.encoder(*inputs))


def tokenizer(weights: Weights, mels: int, width: int, heads: int, layers: int, codes: int, slots: int) -> Graph:
    with torch.device("meta"):
        encoder = Encoder(mels, width, heads, layers, codes)
    # The file holds more, such as the codebook's running averages.
    needed = ["conv1.", "conv2.", "embed_positions.", "codebook.", *(f"layers.{index}." for index in range(layers))]
    load_strictly(encoder, under(_PREFIX, read_tensors(weights, *(_PREFIX + name for name in needed))))
    steps = 2 * slots
    spans = torch.tensor([[start, start + 2, 0, start + 2] for start in range(0, steps, 2)])
    features, positions, pooling = torch.zeros(2 * steps, 3 * mels), torch.arange(steps), torch.ones(steps)
    return Graph(
        Tokenizer(encoder),
        [Input(features, (0,)), Input(positions, (0,)), Input(spans, on_host=True), Input(pooling, (0,))],
    )
