"""SpeechLLM's collating and training, on the real whisper-tiny and SmolLM2."""

from functools import partial

import auricle
from benchmarks.inputs import FLAC
from benchmarks.processes import ModelProcess
from benchmarks.table import PeerResult

LLM, WHISPER = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"
ROWS = 8  # in a batch
_USUAL = "transformers, padded"


def speechllm(run):
    many, few = run.recordings.folder(run.size(90), [FLAC]), run.recordings.folder(run.size(40), [FLAC])
    corpus, manifest, short = run.new_path(), run.new_path(".jsonl"), run.new_path(".jsonl")
    auricle.encode([many.path, few.path], corpus, to=[f"whisper={WHISPER}", f"whisper-mel={WHISPER}"], device="cpu")
    for given, path in (many, manifest), (few, short):
        auricle.export(corpus, path, "speechllm", where=f"id like '{given.path.name}/%'")
    ways = {
        "files": {},
        "mels in a corpus": {"corpus": corpus, "column": "whisper_mel"},
        "states in a corpus": {"corpus": corpus, "column": "whisper"},
    }
    with ModelProcess("benchmarks.training:Training") as process:

        def collating(way):
            process.call("collate", [(short, way)])
            return run.median_run(partial(process.time_one, "collate", (manifest, way), threads=1), within=2)[:1]

        usual = [PeerResult(_USUAL, *collating("usual"))]
        for name, way in ways.items():
            yield run.row(
                "speechllm",
                "SpeechLLM: collating, one core",
                f"Python, {name}",
                many,
                [*collating(way), None],
                None,
                usual,
            )
        process.call("epoch", [(short, ways["states in a corpus"])])  # which brings the weights into memory
        timed = {name: process.time_one("epoch", (short, ways[name])) for name in ("files", "states in a corpus")}
        usual = [PeerResult(_USUAL, *process.time_one("epoch", (short, "usual")))]
        for name, taken in timed.items():
            yield run.row("speechllm", "SpeechLLM: an epoch", f"Python, {name}", few, taken, None, usual)


CASES = {"speechllm": speechllm}
