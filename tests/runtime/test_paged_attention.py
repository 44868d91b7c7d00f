"""Paged attention in torch, against attention over each whole sequence, and the switches around a call."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from device_counts import META, count

from auricle.runtime.device_arrays import concatenate
from auricle.runtime.kv_cache import PagedKVCache, PageTable
from auricle.runtime.openvino.network import OpenVinoNetwork
from auricle.runtime.settings import Settings
from auricle.runtime.torch.attention import Paging, paged_attention
from auricle.runtime.torch.graph import Graph, Input
from auricle.runtime.torch.network import TorchNetwork

LAYERS, HEADS, SIZE = 2, 3, 8


def new_cache(window, device="cpu"):
    network = SimpleNamespace(allocate_kv=lambda shape: torch.full(shape, 99.0, device=device))  # which must not show
    return PagedKVCache(network, LAYERS, HEADS, SIZE, window)


def attention_for(cache, tables, counts, window):
    return paged_attention(Paging(*map(torch.as_tensor, cache.extend(tables, counts))), window)


def plain_attention(parts, window):
    queries, keys, values = parts.astype(np.float64).reshape(3, -1, HEADS, SIZE)
    distance = np.subtract.outer(*[np.arange(len(keys))] * 2)
    weights = np.exp(np.einsum("qhs,khs->hqk", queries, keys) / SIZE**0.5)
    weights *= (distance >= 0) & (distance < (window or np.inf))
    return np.einsum("hqk,khs->qhs", weights / weights.sum(2, keepdims=True), values).reshape(len(keys), -1)


@pytest.mark.parametrize("window", [0, 1, 33, 100])
def test_any_mix_of_prefills_and_decode_steps_is_plain_attention(window):
    calls = np.array([[5, 0, 32], [1, 1, 1], [530, 31, 1], [1, 64, 1], [2, 2, 2], [0, 257, 0], [1, 0, 0]])
    random = np.random.default_rng(0)
    inputs = [random.standard_normal((LAYERS, 3, steps, HEADS * SIZE), np.float32) for steps in calls.sum(0)]
    expected = [np.stack([plain_attention(layer, window) for layer in own]) for own in inputs]
    cache, tables = new_cache(window), [PageTable() for _ in inputs]
    for counts, stops in zip(calls, calls.cumsum(0), strict=True):
        spans = {index: slice(stops[index] - counts[index], stops[index]) for index in np.flatnonzero(counts)}
        attend = attention_for(cache, [tables[index] for index in spans], counts[counts > 0].tolist(), window)
        given = torch.tensor(np.concatenate([inputs[index][:, :, span] for index, span in spans.items()], axis=2))
        wanted = np.concatenate([expected[index][:, span] for index, span in spans.items()], axis=1)
        np.testing.assert_allclose([attend(*given[layer], layer) for layer in range(LAYERS)], wanted, atol=1e-5)


def test_a_layer_takes_few_operations_whatever_the_batch_and_neither_copies_nor_waits():
    def operations(counts):
        attend = attention_for(new_cache(0, "meta"), [PageTable() for _ in counts], counts, 0)
        found = count(attend, *torch.empty(3, sum(counts), HEADS * SIZE, device="meta"), 1)
        assert (found.syncs, found.uploads) == (0, 0)
        return found.operations.total()

    assert operations([1]) == operations([1] * 40) == 5
    assert operations([1, 9, 7]) == operations([1, 9, 600, 1] * 10) <= 12


def test_the_counts_show_each_kind_of_sync():
    x = torch.empty(4, device="meta")
    for sync in x.cpu, lambda: x[[0, 2]], lambda: x[np.arange(2)], lambda: torch.ones(2).to("meta"):
        assert count(sync).syncs == 1
    for sync in x[0].item, x.nonzero:
        with pytest.raises((RuntimeError, NotImplementedError)):
            count(sync)


def test_two_networks_run_at_once_on_a_device_and_the_last_to_end_restores_tf32():
    both, first_ended, seen = threading.Barrier(2, timeout=30), threading.Event(), []

    class Meeting(torch.nn.Module):
        def forward(self, x):
            both.wait()
            assert len(x) == 1 or first_ended.wait(30)
            seen.append((torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.cudnn_sdp_enabled()))
            return x

    def call(length):
        TorchNetwork(Graph(Meeting(), [Input(torch.zeros(1))]), META).on_device([np.zeros(length)])
        first_ended.set()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(call, [1, 2]))
    assert seen == [("ieee", False)] * 2
    assert torch.backends.cudnn.conv.fp32_precision == "tf32" and torch.backends.cuda.cudnn_sdp_enabled()


def test_openvino_takes_a_tensor_from_a_network_that_fell_back_to_torch(monkeypatch):
    monkeypatch.setattr(OpenVinoNetwork, "_convert", lambda _: None)
    network = OpenVinoNetwork(None, Settings())
    joined = concatenate([network.to_device(torch.ones(2)), network.to_device(np.zeros(1, np.float32))])
    assert isinstance(joined, np.ndarray) and joined.tolist() == [1, 1, 0]
