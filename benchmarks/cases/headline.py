"""An hour of raw conversation to a corpus, as one command, beside the same job from stock parts."""

import json
import sys

from conversations import CAMPPLUS

import auricle
from benchmarks.cases.transcription import onnx_files
from benchmarks.headline.podcast import write_podcast
from benchmarks.headline.score import score
from benchmarks.inputs import format_duration
from benchmarks.measure import CORES, whole_process
from benchmarks.run import CPU
from benchmarks.table import PeerResult, Row

_STEPS = f"--diarize={CAMPPLUS}", "--transcribe", "--to", "dnsmos", "--to", "mimi", *CPU


def headline(run):
    """Both sides are whole processes, and auricle's networks have been compiled by a first, short run."""
    length, parakeet = 60 if run.quick else 3600, onnx_files(run)
    write_podcast(short := run.new_path(".mp3"), 70, seed=1)
    utterances = write_podcast(recording := run.new_path(".mp3"), length)
    if not run.quick:
        run.command("encode", short, "-o", run.new_path(), *_STEPS)
    taken = run.command("encode", recording, "-o", corpus := run.new_path(), *_STEPS)
    ours = _described(auricle.Corpus(corpus, columns=["start", "duration", "speaker", "text"]), utterances)
    print(f"auricle took {taken[0]:.0f} s and {taken[1]:.0f} MB: {ours}", flush=True)
    out = run.new_path()
    peer = whole_process([sys.executable, "-m", "benchmarks.headline.peer", recording, out, CAMPPLUS, parakeet, CORES])
    theirs = _described(map(json.loads, (out / "clips.jsonl").read_text().splitlines()), utterances)
    parts = ", ".join(f"{part} {taken:.0f} s" for part, taken in json.loads((out / "seconds.json").read_text()).items())
    print(f"The peer's parts: {parts}", flush=True)
    work, label = "`--diarize --transcribe --to dnsmos --to mimi`", f"a podcast of {format_duration(length)}"
    results = [PeerResult(f"stock parts, {theirs}", *peer)]
    yield Row("headline", work, f"command, {ours}", label, *taken, length, peer_results=results)


def _described(clips, utterances):
    found = score(list(clips), utterances)
    kept = f"{found.clips} clips of {found.speakers} speakers, {format_duration(found.seconds)}"
    return f"{kept}, {found.one_speaker:.1%} with one speaker, WER {found.wer:.2%}"


CASES = {"headline": headline}
