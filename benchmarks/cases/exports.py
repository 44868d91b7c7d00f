"""Exporting with resampling, beside Lhotse."""

from dataclasses import replace
from functools import partial

import auricle
from benchmarks import ours, peers
from benchmarks.measure import CORES
from benchmarks.processes import ModelProcess
from benchmarks.table import PeerResult

RATE = 24_000
_SOURCES = ((".flac", 48_000, 1), (".mp3", 44_100, 1))  # mono, so that neither side mixes channels


def export(run):
    folder, corpus = run.recordings.folder(run.size(1800), _SOURCES), run.new_path()
    auricle.encode(folder.path, corpus, to="levels")
    with ModelProcess(peers.Lhotse, RATE) as peer:
        cuts = replace(folder, items=peer.call("describe", folder.items))
        peer.warm_up("export", cuts.items[:2], CORES)()
        beside = [PeerResult(f"Lhotse, {CORES} x 1", *run.median_run(partial(peer.time, "export", cuts, CORES)))]

    def command(format):
        return run.command("export", corpus, "-o", run.new_path(), "--format", format, "--sample-rate", RATE)

    with ModelProcess(ours.Exporter, RATE) as process:
        for format in "ljspeech", "hf":
            process.warm_up("export", [(corpus, format, "duration < 1.5")])()
            python = partial(process.time_one, "export", (corpus, format, None))
            for interface, measure in ("Python", python), ("command", partial(command, format)):
                taken = run.median_run(measure, within=5)
                yield run.row("export", f"`export --format {format}`", interface, folder, taken, peer_results=beside)


CASES = {"export": export}
