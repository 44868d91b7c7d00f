"""Whisper's transcripts beside its peers', on the same windows of real speech, with each side's error rate."""

from dataclasses import replace
from functools import partial

from support import SHARED
from word_errors import english_clips, wer

from auricle.models.recognizer import RATE
from auricle.models.windows import batches
from auricle.runtime.parallel.process import run_in_subprocess
from benchmarks import onnx_peers, ours, peers
from benchmarks.inputs import Input, format_duration
from benchmarks.measure import CORES
from benchmarks.peers import load
from benchmarks.processes import ModelProcess
from benchmarks.table import PeerResult

CHECKPOINT = "openai/whisper-small"


def convert(folder):
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(CHECKPOINT, copy_files=["tokenizer.json", "preprocessor_config.json"])
    converter.convert(folder, quantization="int8", force=True)


def _input(kind, windows, texts):
    lengths = [len(window) / RATE for window in windows]
    return Input(f"{len(windows)} {kind}, {format_duration(sum(lengths))}", None, windows, lengths), texts


def short_clips(count):
    """Spread evenly over the English clips that fit a window."""
    paths = english_clips(SHARED / "audio/speech")
    clips = [(load(path, RATE), path.with_suffix(".txt").read_text()) for path in paths]
    clips = [clip for clip in clips if len(clip[0]) <= 30 * RATE]
    return _input("clips", *zip(*clips[:: len(clips) // count][:count], strict=True))


def long_windows(count):
    """Consecutive utterances of one recording, joined for as long as they fit a window."""
    path = SHARED / "audio/long/lj-printing.flac"
    samples, rows = load(path, RATE), [line.split("\t") for line in path.with_suffix(".tsv").read_text().splitlines()]
    groups = list(batches(rows, lambda row: float(row[1]) - float(row[0]), 29.9))[:count]
    windows = [samples[round(float(group[0][0]) * RATE) : round(float(group[-1][1]) * RATE)] for group in groups]
    return _input("windows", windows, [" ".join(row[2] for row in group) for group in groups])


def transcription(run):
    if not ((converted := run.kept_folder("whisper-small-ctranslate2")) / "model.bin").exists():
        run_in_subprocess(f"{__name__}:convert", str(converted))
    inputs = [long_windows(run.size(4)), short_clips(run.size(4))][: 1 if run.quick else 2]
    warm_up = [inputs[0][0].items[0][: 2 * RATE]]

    def measure(count, *making):
        """For each input, the seconds and peak memory, and the error rate."""
        with ModelProcess(*making) as process:
            process.warm_up("recognize", warm_up * (CORES // count), count)()
            for given, texts in inputs:
                padded = replace(given, lengths=[30] * len(given.items))  # as a peer pads them, so that shares are even
                *taken, found = run.median_run(partial(process.time, "recognize", padded, count, True))
                yield taken, f"WER {wer(texts, found):.1%}"

    exports = run.exported("whisper-small", "whisper_recognizer", CHECKPOINT)
    sides = {
        "faster-whisper": (peers.FasterWhisper, converted),
        "ONNX Runtime, int8": (onnx_peers.WhisperRecognizer, exports),
    }
    theirs = [
        [PeerResult(f"{name}, {CORES} x 1, {errors}", *taken) for taken, errors in measure(CORES, *making)]
        for name, making in sides.items()
    ]
    results = zip(measure(1, ours.Recognizer, CHECKPOINT), inputs, *theirs, strict=True)
    for (taken, errors), (given, _), *peer_results in results:
        yield run.row(
            "whisper", "Transcribing with whisper-small", f"Python, {errors}", given, taken, None, peer_results
        )


CASES = {"whisper-transcription": transcription}
