"""`make check-gpu`, with torch on the CPU in place of a GPU."""

import copy
import re
import socket
from importlib import import_module

import pytest
import support
from device_counts import META, count

from auricle.models.table import MODELS, RECOGNIZERS
from auricle.runtime.torch.gpu_check import example_inputs
from auricle.runtime.torch.graph import build
from auricle.runtime.torch.network import TorchNetwork

QUICK = ["--device", "cpu", "--quick"]


@pytest.fixture
def check(monkeypatch, tmp_path):
    """Its `main`, with no network, no shared folder and no downloaded model."""
    monkeypatch.syspath_prepend(support.ROOT)
    monkeypatch.setattr(support, "SHARED", tmp_path / "missing")
    monkeypatch.setattr(socket.socket, "connect", None)
    monkeypatch.setattr("auricle.runtime.checkpoints.hub.cached", None)
    return import_module("benchmarks.gpu.__main__").main


def test_every_model_of_the_table_is_checked_with_each_of_its_networks(check, capsys):
    assert check(QUICK) == 0, capsys.readouterr().out
    report = capsys.readouterr().out
    workloads = dict(re.findall(r"^(\S+), f32(.*)", report, re.MULTILINE))
    assert set(workloads) > {*MODELS, *(f"{name}-recognizer" for name in RECOGNIZERS)}
    assert {name for name, note in workloads.items() if note == ": no network"} == {"whisper-mel", "glm-mel", "levels"}
    checked = set(re.findall(r"^  ([\w.]+)-\w+ +[1-9].* ok$", report, re.MULTILINE))
    models = support.ROOT / "src/auricle/models"
    packages = {".".join(path.parent.relative_to(models).parts) for path in models.rglob("network.py")}
    assert {package for package in packages if not any(name.startswith(package) for name in checked)} == {"silero"}


def test_a_wrong_result_fails_the_check_and_is_named(check, capsys, monkeypatch):
    run = TorchNetwork.on_device
    monkeypatch.setattr(
        TorchNetwork, "on_device", lambda self, given: [x * (1 + self._settings.on_gpu / 100) for x in run(self, given)]
    )
    assert check([*QUICK, "metricgan-plus"]) == 1
    assert re.search(r"metricgan-.*FAILED: its output has an SNR of 40 dB", capsys.readouterr().out)


def test_it_times_each_network(check, capsys, monkeypatch):
    monkeypatch.setattr("benchmarks.gpu.__main__._TIMED_SECONDS", 1)
    assert check(["--device", "cpu", "metricgan-plus"]) == 0
    assert re.search(r"x real time\n  metricgan-\w+ +\d+ +\w+ +[1-9]\d* +\d+\.\d\d +0  ok", capsys.readouterr().out)


def test_without_a_gpu_it_says_that_nothing_was_checked(check, capsys, monkeypatch):
    monkeypatch.setattr("auricle.runtime.gpus._gpus", lambda visible: [])
    assert check([]) == 2
    assert "Nothing was checked: no CUDA GPU" in capsys.readouterr().err


@pytest.mark.large
def test_every_network_runs_in_bf16_and_has_no_sync(check, capsys, monkeypatch):
    syncs = {}

    def build_and_count(recipe):
        graph = build(recipe)
        syncs[recipe.name] = count(TorchNetwork(copy.deepcopy(graph), META).on_device, example_inputs(graph)).syncs
        return graph

    monkeypatch.setattr("torch.backends.mkldnn.enabled", False)  # whose LSTM has no bf16 on AVX2
    monkeypatch.setattr("benchmarks.gpu.probe.build", build_and_count)
    assert check([*QUICK, "--precision", "bf16"]) == 0, capsys.readouterr().out
    assert set(syncs.values()) == {0}, syncs
