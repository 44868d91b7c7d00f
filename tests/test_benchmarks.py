"""The benchmarks' plumbing. Their times are not tested."""

import re
import shutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from support import ROOT


@pytest.fixture
def benchmarks(monkeypatch):
    """Imports a module of the package."""
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"benchmarks.{name}")


def rows_in(page):
    return [line.split(" | ")[:4] for line in re.findall(r"^\| (`.*)", page.read_text(), re.MULTILINE)]


def test_a_partial_run_keeps_other_rows_and_a_whole_one_drops_its_stale_rows(benchmarks, tmp_path):
    table, path, summary = benchmarks("table"), tmp_path / "results.md", tmp_path / "summary.md"
    for page, names in (path, ["machine", "versions", "encoding"]), (summary, ["machine", "summary"]):
        page.write_text("Before\n" + "".join(f"<!-- bench: {name} --><!-- /bench -->\n" for name in names) + "After\n")

    def run(machine, complete, *rows, versions="peer 1"):
        results = table.Results(path, summary, machine, 100, versions)
        peers = [table.PeerResult("slow", 8), table.PeerResult("fast, 2 x 1", 5, 1200)]
        for work, given, seconds in rows:
            results.add(table.Row("encoding", work, "Python", given, seconds, audio_seconds=10, peer_results=peers))
        results.drop_stale_rows(complete)
        return [(work, given, float(seconds)) for work, _, given, seconds in rows_in(path)]

    run("Zen", True, ("`a`", "x", 1), ("`a`", "y", 2), ("`b`", "x", 10))
    assert "| `a` | Python | y | 2.00 | 5.00 | 2.50 | fast, 2 x 1: 2.00x, 1,200 MB; slow: 1.25x |" in path.read_text()
    assert re.findall(r"^\| `.*", summary.read_text(), re.MULTILINE) == [
        "| `a` | Python | x | 10.0x | fast | 2.00x | 5.00 |",
        "| `b` | Python | x | 1.00x | fast | 2.00x | 0.50 |",
    ]
    assert run("Zen", False, ("`a`", "z", 4)) == [("`a`", "x", 1), ("`a`", "y", 2), ("`a`", "z", 4), ("`b`", "x", 10)]
    assert run("Zen", True, ("`a`", "w", 2), ("`a`", "y", 5)) == [("`a`", "w", 2), ("`a`", "y", 5), ("`b`", "x", 10)]
    assert rows_in(summary)[0] == ["`a`", "Python", "w", "5.00x"]
    assert run("Zen", True, ("`b`", "x", 7), versions="peer 2") == [("`b`", "x", 7)]
    assert run("Xeon", True, ("`a`", "x", 6), versions="peer 2") == [("`a`", "x", 6)]
    assert len(rows_in(summary)) == 1
    for page in path, summary:
        assert re.fullmatch(r"Before\n.*Xeon.*\nAfter\n", page.read_text(), re.DOTALL)


def test_a_peer_that_does_other_work_is_refused(benchmarks):
    check, floats, codes = benchmarks("work").check_agreement, np.linspace(-1, 1, 100), np.arange(100)
    check("peer", [floats, codes, {"a": 1.0, "b": 2.0}], [floats + 1e-4, codes.clip(2), {"b": 2.0}])
    wrong = (floats, floats[:-1]), (floats, floats * 0.9), (floats, floats * np.nan), (codes, codes.clip(9))
    for ours, theirs in *wrong, ({"a": 1.0, "b": 2.0}, {"b": 1.0}):
        with pytest.raises(ValueError, match="peer does other work"):
            check("peer", [ours], [theirs])


def test_a_case_writes_its_rows_beside_the_peers(shared, tmp_path):
    page, summary = (tmp_path / name for name in ("results.md", "performance.md"))
    shutil.copy(ROOT / "benchmarks" / page.name, page)
    shutil.copy(ROOT / "docs" / summary.name, summary)
    command = [sys.executable, "-m", "benchmarks", "--quick", "--into", tmp_path, "levels"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ways = [interface for work, interface, *_ in rows_in(page) if work == "`levels`"]
    assert ways == ["Python", "command"] * 2
    assert page.read_text().count("| pyloudnorm") == 4
    assert re.search(r"\| `levels` \| Python \| \d+ mixed files, .* \| pyloudnorm", summary.read_text())
    assert re.search(r"pyloudnorm \d", page.read_text())
