"""Paged attention over a `PagedKVCache`. A traced network has one operator for it, which OpenVINO's kernel replaces.

In eager torch all indices and masks are worked out once for a call, on the host. A layer then takes the same few
operations for any number of sequences, and never waits for the device.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.audio.arrays import Array
from auricle.runtime.kv_cache import PAGE_SIZE
from auricle.runtime.torch.graph import Input, is_tracing
from auricle.runtime.torch.transfer import upload

_TILE_STEPS = 256  # queries that read the same pages. Under a window, this keeps the work linear in a call's length.

torch.library.define(
    "auricle::attend",
    "(Tensor queries, Tensor keys, Tensor values, Tensor key_store, Tensor value_store, Tensor past_lengths,"
    " Tensor starts, Tensor table, Tensor table_starts, float scale, SymInt window, Tensor longest) -> Tensor",
)
torch.library.impl("auricle::attend", "default", lambda queries, *_: torch.zeros_like(queries))  # a trace needs a shape


class Paging(NamedTuple):
    """The KV cache and its index tensors for one call, in which the sequences' steps are concatenated."""

    positions: Tensor  # [steps], each in its own sequence
    past_lengths: Tensor  # [sequences]: steps that its pages hold already
    starts: Tensor  # [sequences + 1], in the steps
    table: Tensor  # each sequence's pages in turn, as rows of `keys` for the first layer
    table_starts: Tensor  # [sequences + 1], in the table
    longest: Tensor  # the most steps that any sequence's pages will hold
    keys: Tensor  # [pages * layers, heads, PAGE_SIZE, size], changed in place
    values: Tensor


def paging_inputs(layers: int, heads: int, size: int, steps: int) -> list[Input]:
    """An example of a `Paging`: one new sequence."""
    pages = -(-steps // PAGE_SIZE)
    lists = [[0], [0, steps], list(range(0, pages * layers, layers)), [0, pages]]
    return [
        Input(torch.arange(steps, dtype=torch.int32), varying=(0,)),
        *(Input(torch.tensor(values, dtype=torch.int32), varying=(0,), on_host=True) for values in lists),
        Input(torch.tensor(steps, dtype=torch.int32), on_host=True),
        *(Input(torch.zeros(pages * layers, heads, PAGE_SIZE, size), varying=(0,)) for _ in range(2)),
    ]


def paged_attention(paging: Paging, window: int) -> Callable[[Tensor, Tensor, Tensor, int], Tensor]:
    """Causal attention for one call, as a function of a layer's queries, keys and values, and of its index.

    Each of those and the result is [steps, heads * size]. The new keys and values are written to the cache.
    """
    return partial(_traced, paging, window) if is_tracing() else _BatchedAttention(paging, window)


def _traced(paging: Paging, window: int, queries: Tensor, keys: Tensor, values: Tensor, layer: int) -> Tensor:
    _, past_lengths, starts, table, table_starts, longest, *stores = paging
    scale = int(paging.keys.shape[-1]) ** -0.5
    return torch.ops.auricle.attend(
        queries, keys, values, *stores, past_lengths, starts, table + layer, table_starts, scale, window, longest
    )


class _Tile(NamedTuple):
    """Consecutive queries of one sequence, and the pages that they see."""

    steps: Array  # in the call
    positions: Array  # counted from the start of `pages`
    pages: Array


class _Batch(NamedTuple):
    """Tiles that are padded to one size, by repeating their last query and their last page."""

    steps: Array  # [tiles, queries]
    pages: Tensor  # [tiles * heads * pages], as rows [PAGE_SIZE, size] of the first layer
    mask: Tensor  # [tiles, 1, queries, keys]


class _BatchedAttention:
    """Attention in at most two batches: decode steps are apart from prefills, to whose length they would be padded.

    On CUDA a mask rules out flash attention, and leaves the memory-efficient kernel. That takes float32 too. It needs
    four axes and a head size that is a multiple of 8, and copies a mask whose rows are not a multiple of 8 long.
    """

    def __init__(self, paging: Paging, window: int) -> None:
        self._stores, self._device = (paging.keys, paging.values), paging.keys.device
        _, self._heads, _, self._size = paging.keys.shape
        tiles = list(_tiles(paging, window))
        pages = np.concatenate([tile.pages[tile.positions // PAGE_SIZE] for tile in tiles])
        offsets = np.concatenate([tile.positions % PAGE_SIZE for tile in tiles])
        rows = pages[:, None] * self._heads + np.arange(self._heads)
        self._slots = upload(rows * PAGE_SIZE + offsets[:, None], self._device)  # [steps, heads]
        groups = [[tile for tile in tiles if (len(tile.steps) == 1) == decodes] for decodes in (True, False)]
        self._batches = [self._batch(group, window) for group in groups if group]
        order = np.concatenate([batch.steps.ravel() for batch in self._batches])
        self._gather = self._scatter = None  # between the call's order and that of the batches, where they differ
        if not np.array_equal(order, np.arange(len(offsets))):
            self._gather = upload(order, self._device)
            self._scatter = upload(np.unique(order, return_index=True)[1], self._device)

    def _batch(self, tiles: list[_Tile], window: int) -> _Batch:
        steps, positions, pages = map(_padded, zip(*tiles, strict=True))
        rows = pages[:, None] * self._heads + np.arange(self._heads)[:, None]
        last = upload(positions[:, None, :, None], self._device)
        keys = torch.arange(pages.shape[1] * PAGE_SIZE, device=self._device)
        seen = (keys <= last) & (keys > last - window) if window else keys <= last
        mask = torch.where(seen, 0.0, -torch.inf).to(self._stores[0].dtype)
        return _Batch(steps, upload(rows.ravel(), self._device), mask)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, layer: int) -> Tensor:
        stores = [store[layer:].flatten(0, 1) for store in self._stores]  # a page's layers are consecutive
        for store, added in zip(stores, (keys, values), strict=True):
            added = added.unflatten(1, (self._heads, self._size)).to(store.dtype)
            store.view(-1, self._size).index_put_((self._slots,), added)
        if self._gather is not None:
            queries = queries.index_select(0, self._gather)
        outputs = []
        for batch, own in zip(self._batches, queries.split([each.steps.size for each in self._batches]), strict=True):
            tiles = len(batch.steps)
            query = own.reshape(tiles, -1, self._heads, self._size).transpose(1, 2)
            key, value = (
                store.index_select(0, batch.pages).view(tiles, self._heads, -1, self._size) for store in stores
            )
            outputs.append(
                F.scaled_dot_product_attention(query, key, value, batch.mask).transpose(1, 2).reshape(own.shape)
            )
        attention = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        return attention if self._scatter is None else attention.index_select(0, self._scatter)


def _tiles(paging: Paging, window: int) -> Iterator[_Tile]:
    table = paging.table.numpy().astype(np.int64)
    spans = pairwise(paging.starts.tolist())
    for past, (start, stop), first_page in zip(
        paging.past_lengths.tolist(), spans, paging.table_starts.tolist()[:-1], strict=True
    ):
        for steps in np.array_split(np.arange(start, stop), -(-(stop - start) // _TILE_STEPS)):
            positions = steps - start + past
            skipped = max(positions[0] - window + 1, 0) // PAGE_SIZE if window else 0
            pages = table[first_page + skipped : first_page + positions[-1] // PAGE_SIZE + 1]
            yield _Tile(steps, positions - skipped * PAGE_SIZE, pages)


def _padded(rows: tuple[Array, ...]) -> Array:
    columns = np.arange(max(map(len, rows)))
    return np.stack([row.take(columns, mode="clip") for row in rows])
