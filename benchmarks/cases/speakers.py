"""Telling speakers apart, on made conversations, and grouping the voices of a corpus."""

from functools import partial

import numpy as np
from conversations import CAMPPLUS, conversation

from auricle import Audio
from auricle.steps.diarize import NO_GROUP, Thresholds, group_voices
from benchmarks import ours, peers
from benchmarks.inputs import Input, format_duration
from benchmarks.measure import CORES, seconds
from benchmarks.processes import ModelProcess
from benchmarks.table import PeerResult, Row


def diarize(run):
    short = _conversations(run, 2, 15)
    with ModelProcess(ours.Diarizer, CAMPPLUS) as process, ModelProcess(peers.SherpaOnnx, CAMPPLUS) as peer:
        process.warm_up("diarize", short.items)()
        for given in _conversations(run, 2 * CORES, max(15, run.size(60))), _conversations(run, 1, run.size(240)):
            count = min(CORES, len(given.items))
            peer.warm_up("diarize", short.items, count)()
            taken = run.median_run(partial(peer.time, "diarize", given, count))
            theirs = PeerResult(f"sherpa-onnx, {count} x {CORES // count}", *taken)
            taken = run.median_run(partial(process.time, "diarize", given), may_compile=True)
            yield run.row("speakers", "`diarize`", "Python", given, taken, peer_results=[theirs])


def _conversations(run, count, length):
    files = [run.new_path(".flac") for _ in range(count)]
    for seed, file in enumerate(files):
        Audio(conversation(200 + seed, 2 + (seed + 1) % 4, length)[0], 16_000).save(file)
    label = f"{count} FLAC files, " * (count > 1) + format_duration(count * length)
    return Input(label, files[0].parent, files, [length] * count)


def group(run, people=2000):
    """Simulated clips, of which two by one person have a similarity of about 0.7."""
    count, random = run.size(1_000_000), np.random.default_rng(0)
    voices = random.standard_normal((people, 192), np.float32)
    embeddings = np.empty((count, 192), np.float16)
    for block in np.array_split(embeddings, 100):
        block[:] = voices[random.integers(people, size=len(block))] + 0.65 * random.standard_normal(block.shape)
    columns = np.full(count, 6.0), np.zeros(count, bool), np.full(count, NO_GROUP)
    taken = seconds(partial(group_voices, embeddings, *columns, Thresholds()), 1, warm_up=False)
    yield Row("speakers", "Grouping voices", "Python", f"{count:,} clips of {people:,} people", taken)


CASES = {"diarize": diarize, "group": group}
