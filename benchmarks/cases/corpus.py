"""The report, which runs no model, and starting up."""

from functools import partial

import numpy as np
from synthetic_corpus import DNSMOS, LEVELS, codes, write_corpus

from auricle.files import sha256_of
from benchmarks.cases.speech import speak_arguments
from benchmarks.cases.transcription import short_talk
from benchmarks.inputs import FLAC
from benchmarks.run import CPU
from benchmarks.table import Row

_SOURCE = (".flac", 48_000, 1)


def report(run, sizes=(1000, 100_000)):
    files = run.recordings.folder(run.size(3000), [_SOURCE], [30]).items
    outputs = {"mimi": codes(8), "dnsmos": DNSMOS, "levels": LEVELS}
    for count in map(run.size, sizes):
        corpus = write_corpus(run.new_path(), _rows(count, files), outputs, 500)
        taken = run.median_run(lambda corpus=corpus: run.command("report", corpus, "-o", run.new_path(".html")))
        yield Row("report", "`report`", "command", f"{count:,} rows", *taken)


def _rows(count, files):
    """Synthetic rows of 10 to 15 s from `files`, with text, speakers, both sets of scores and 8 codebooks."""
    sources = [(str(file), sha256_of(file)) for file in files]
    random = np.random.default_rng(0)
    words = files[0].with_suffix(".txt").read_text().split()
    tokens = random.integers(2048, size=(10_000, 8), dtype=np.int16)
    for number in range(count):
        path, sha256 = sources[number % len(sources)]
        (start, length, offset), noise = random.random(3).tolist(), random.standard_normal(7).tolist()
        duration = 10 + 5 * length
        yield {
            "id": f"recordings/{number // 1000:04}/{number:07}.flac",
            "path": path,
            "sha256": sha256,
            "start": 15 * start,
            "duration": duration,
            "sample_rate": _SOURCE[1],
            "text": " ".join([*words[int(offset * (len(words) - 30)) :][:30], str(number % (count - count // 100))]),
            "speaker": f"speaker-{number // 100}",
            "mimi": tokens[int(offset * 9000) :][: round(duration * 12.5)],
            "dnsmos": {field: 3.2 + 0.3 * value for field, value in zip(DNSMOS.fields, noise, strict=False)},
            "levels": {
                "loudness": -24 + 4 * noise[3],
                "peak": -3 * abs(noise[4]),
                "clipped": max(noise[5] - 2, 0) / 100,
                "bandwidth": 14_000 + 1500 * noise[6],
            },
        }


def start_up(run):
    for arguments in ["--help"], ["voice", "list"]:
        taken = run.median_run(partial(run.command, *arguments))
        yield Row("start-up", f"`{' '.join(arguments)}`", "command", "none", taken[0])
    folder = run.recordings.folder(run.size(10_000), [FLAC], [1])
    command = "encode", folder.path, "-o", run.new_path(), "--to", "whisper-mel"
    for interface in "command", "command, all done already":
        yield Row("start-up", "`whisper-mel`", interface, folder.label, *run.command(*command))


def cold(run):
    """First runs, which hash the weights and compile the networks, but download nothing."""
    talk = short_talk(run)
    commands = {
        "`encode --to mimi`": ("10 s", ("encode", talk, "-o", run.new_path(), "--to", "mimi", *CPU)),
        "`speak`": ("a sentence", speak_arguments(run)),
        "`transcribe`": ("10 s", ("transcribe", talk, *CPU)),
    }
    for work, (label, arguments) in commands.items():
        yield Row("start-up", work, "command, cold", label, *run.cold_command(*arguments))


CASES = {"report": report, "start-up": start_up, "cold": cold}
