"""MOSS-TTS-Nano's two networks. The global one takes a step for each frame; the local one then makes the frame."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.models.layers.attention import rope_frequencies, rotate, rotation
from auricle.models.layers.transformer import PagedTransformer, TransformerLayer, convert_tensors
from auricle.models.moss_codec.sizes import CODEBOOK_SIZE, CODEBOOKS
from auricle.models.moss_tts.sizes import ASSISTANT_SLOT, AUDIO_END, HEAD_SIZE, HEADS, LAYERS, VOCABULARY, WIDTH
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.torch.attention import Paging, paging_inputs
from auricle.runtime.torch.graph import Graph, Input, check_tensors, load_strictly, read_tensors, under

_NAMES = {
    ".h.": ".stack.layers.",
    "ln_1": "attention_norm",
    "attn.c_attn": "qkv",
    "attn.c_proj": "out",
    "ln_2": "mlp_norm",
    "mlp.fc_in": "up",
    "mlp.fc_out": "down",
    "ln_f": "norm",
}


class Layer(TransformerLayer):
    """A GPT-2 layer. One product gives its queries and keys, and they are rotated together, in half the operations."""

    def __init__(self) -> None:
        super().__init__(WIDTH, HEADS, 4 * WIDTH, gpt2=True)

    def fuse(self) -> None:
        """Join the two matrices, once they are loaded. `project` needs it."""
        tensors = {name: torch.cat([own, self.key.get_parameter(name)]) for name, own in self.query.named_parameters()}
        self.query_key = load_strictly(nn.Linear(WIDTH, 2 * WIDTH, device="meta"), tensors)
        del self.query, self.key

    def project(self, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        h = self.attention_norm(x)
        both = rotate(self.query_key(h).reshape(-1, 2 * HEADS, 1, HEAD_SIZE), cos, sin)
        queries, keys = both.reshape(-1, 2 * WIDTH).split(WIDTH, dim=1)
        return queries, keys, self.value(h)


class Transformer(nn.Module):
    """A stack of GPT-2 layers with a paged KV cache."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.stack = PagedTransformer([Layer() for _ in range(layers)], rope_frequencies(HEAD_SIZE))
        self.norm = nn.LayerNorm(WIDTH)


class Global(nn.Module):
    """The global transformer, which runs over the prompt and the frames, with its embeddings."""

    def __init__(self, transformer: Transformer, words: Tensor, codebooks: list[Tensor]) -> None:
        super().__init__()
        self.transformer = transformer
        self.vectors = nn.Buffer(torch.cat([words, *(F.pad(book, (0, 0, 0, 1)) for book in codebooks)]))
        starts = [0, *(VOCABULARY + book * (CODEBOOK_SIZE + 1) for book in range(CODEBOOKS))]
        self.starts = nn.Buffer(torch.tensor(starts))

    def forward(self, rows: Tensor, wanted: Tensor, *paging: Tensor) -> Tensor:
        """Rows [steps, 17] of an id and 16 codes, to the output [wanted, 768] at the steps that are asked for."""
        x = F.embedding(rows + self.starts, self.vectors).sum(dim=1)
        return self.transformer.norm(self.transformer.stack(x, Paging(*paging), wanted))


class Sampler:
    """Temperature, top-k and top-p sampling, with each row's own parameters. Greedy choice is a top-k of 1."""

    def __init__(self, temperature: Tensor, top_p: Tensor, beyond_top_k: Tensor) -> None:
        """The first two are [rows, 1]. `beyond_top_k` [rows, ranks] is 0 at a rank that may be chosen, else -inf."""
        self.temperature, self.top_p, self.beyond_top_k = temperature, top_p, beyond_top_k

    def distribution(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The candidates from the likeliest down, their running sum of probability, and that sum at the last kept."""
        best, candidates = logits.topk(self.beyond_top_k.shape[1])
        probabilities = (best / self.temperature + self.beyond_top_k).softmax(dim=1)
        running = probabilities.cumsum(dim=1)
        total = (running * (running - probabilities <= self.top_p)).amax(dim=1, keepdim=True)
        return candidates, running, total

    def __call__(self, logits: Tensor, draw: Tensor) -> Tensor:
        """The choice [rows, 1], by a uniform `draw` [rows, 1] in [0, 1)."""
        candidates, running, total = self.distribution(logits)
        return candidates.gather(1, (running < draw * total).sum(dim=1, keepdim=True))


def penalize(logits: Tensor, penalties: Tensor) -> Tensor:
    return torch.where(logits < 0, logits * penalties, logits / penalties)


class Local(nn.Module):
    """The local transformer's 17 steps of a frame and their sampling, so that no Python runs between them.

    It has one layer, so from the second step on the query, key and value depend on nothing but the token before.
    They are looked up, which spares a quarter of the weights that a step would read.
    """

    def __init__(self, transformer: Transformer, words: Tensor, codebooks: list[Tensor]) -> None:
        super().__init__()
        (layer,) = transformer.stack.layers
        assert isinstance(layer, Layer)
        self.layer, self.norm = layer, transformer.norm
        self.gate = nn.Buffer(words[[ASSISTANT_SLOT, AUDIO_END]])
        self.heads = nn.ParameterList(codebooks)
        tables = []
        for position, x in enumerate([words[[ASSISTANT_SLOT]], *codebooks[:-1]], start=1):
            rope = rotation(torch.tensor([[position]]), transformer.stack.frequencies)
            queries, keys, values = layer.project(x, *rope)
            tables.append(torch.cat([x, queries * HEAD_SIZE**-0.5, keys, values], dim=1))
        self.tables = nn.ParameterList(tables)

    def forward(
        self, hidden: Tensor, draws: Tensor, penalties: Tensor, forced: Tensor, *params: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """From the global output [rows, 768]: the choices [rows, 17], the gate's logits, and the codes' logits.

        The first choice is the gate's: 1 is to stop. `draws` is [17, rows, 1] and `penalties` [16, rows, 1024].
        `forced` [16, rows, 1] overrules a code unless it is -1. `params` are the gate's `Sampler`, then the codes'.
        """
        by_head = (-1, HEADS, 1, HEAD_SIZE)
        h = self.layer.attention_norm(hidden)  # position 0 is not rotated, and attends to itself alone
        keys, values = self.layer.query_key(h)[:, WIDTH:], self.layer.value(h)
        gate = F.linear(self.norm(self.layer.finish(hidden, values)), self.gate)
        gate_draw, *code_draws = draws.unbind()
        choices, all_logits = [Sampler(*params[:3])(gate, gate_draw)], []
        keys, values = keys.reshape(by_head), values.reshape(by_head)
        sample, token = Sampler(*params[3:]), torch.zeros_like(choices[0])
        steps = zip(self.tables, self.heads, code_draws, penalties.unbind(), forced.unbind(), strict=True)
        for table, head, draw, penalty, given in steps:
            x, query, key, value = F.embedding(token, table).reshape(-1, 4 * HEADS, 1, HEAD_SIZE).split(HEADS, dim=1)
            keys, values = torch.cat([keys, key], dim=2), torch.cat([values, value], dim=2)
            attention = F.scaled_dot_product_attention(query, keys, values, scale=1.0)
            logits = F.linear(self.norm(self.layer.finish(x.reshape(-1, WIDTH), attention.reshape(-1, WIDTH))), head)
            token = torch.where(given < 0, sample(penalize(logits, penalty), draw), given)
            choices.append(token)
            all_logits.append(logits)
        return torch.cat(choices, dim=1), gate, torch.cat(all_logits, dim=1)


def global_network(weights: Weights) -> Graph:
    module = Global(_transformer(weights, "transformer.", LAYERS), *_embeddings(weights))
    rows, wanted = torch.zeros(5, 1 + CODEBOOKS, dtype=torch.int64), torch.tensor([2, 4])
    return Graph(module, [Input(rows, (0,)), Input(wanted, (0,)), *paging_inputs(LAYERS, HEADS, HEAD_SIZE, 5)])


def local_network(weights: Weights) -> Graph:
    module = Local(_transformer(weights, "local_transformer.", 1), *_embeddings(weights))
    rows = 3
    inputs = [
        Input(torch.zeros(rows, WIDTH), (0,)),
        Input(torch.zeros(1 + CODEBOOKS, rows, 1), (1,)),
        Input(torch.ones(CODEBOOKS, rows, CODEBOOK_SIZE), (1,)),
        Input(torch.zeros(CODEBOOKS, rows, 1, dtype=torch.int64), (1,)),
    ]
    for _ in range(2):
        inputs += [Input(torch.ones(rows, 1), (0,)), Input(torch.ones(rows, 1), (0,))]
        inputs.append(Input(torch.zeros(rows, 2), (0, 1)))
    return Graph(module, inputs)


def _transformer(weights: Weights, prefix: str, layers: int) -> Transformer:
    tensors = under(prefix, convert_tensors(read_tensors(weights, prefix), _NAMES, HEADS))
    tensors.pop("wte.weight", None)
    with torch.device("meta"):
        transformer = Transformer(layers)
    for layer in load_strictly(transformer, tensors).stack.layers:
        assert isinstance(layer, Layer)
        layer.fuse()
    return transformer


def _embeddings(weights: Weights) -> tuple[Tensor, list[Tensor]]:
    """The embeddings of the text ids and of each codebook. They serve as the output heads too."""
    shapes = {"transformer.wte.weight": (VOCABULARY, WIDTH)}
    shapes |= {f"audio_embeddings.{book}.weight": (CODEBOOK_SIZE, WIDTH) for book in range(CODEBOOKS)}
    tensors = read_tensors(weights, *shapes)
    check_tensors({name: torch.empty(shape, device="meta") for name, shape in shapes.items()}, tensors)
    words, *codebooks = (tensors[name] for name in shapes)
    return words, codebooks
