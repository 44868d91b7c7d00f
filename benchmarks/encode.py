"""`auricle encode` beside transformers, file to corpus, on all cores.

    python benchmarks/encode.py [mimi] [whisper] [whisper-mel] [start] [rerun] [long]     (default: all)

Our time is a whole `auricle.encode` job, with starting its worker and loading its networks. The peer's model is loaded
beforehand, and it gets the best of several batch sizes, as one process on all threads or as one process for each core.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from measure import CORES, describe_machine, print_table, seconds, whole_process
from support import AURICLE, SHARED

import auricle
from auricle.runtime.toolkit import has_bf16

SPEECH = sorted((SHARED / "audio" / "speech").glob("*.flac"))
PASSES = {"mimi": 3, "whisper": 1, "whisper-mel": 60}  # over those recordings
MINIMAL_SCRIPT = """
import sys, librosa, numpy, torch, transformers
model = transformers.MimiModel.from_pretrained("kyutai/mimi")
with torch.inference_mode():
    codes = model.encode(torch.tensor(librosa.load(sys.argv[1], sr=24000)[0])[None, None]).audio_codes
numpy.save(sys.argv[2], codes.numpy())
"""


def duration(files):
    return sum(soundfile.info(file).duration for file in files)


def gflop(name, files):
    """The arithmetic that the results need. Masked attention and trimmed states are not counted."""
    lengths = [soundfile.info(file).duration for file in files]
    if name == "mimi":
        seen = sum(np.minimum(np.arange(1, 25 * length + 1), 250).sum() for length in lengths)
        return 5.74 * sum(lengths) + seen * 8 * 4 * 512 / 1e9
    kept = [min(1, (length - start + 0.14) / 30) for length in lengths for start in range(0, int(np.ceil(length)), 30)]
    return sum(74.9 + 12.5 * share for share in kept)  # whisper-base; the second term is its last layer


class Peer:
    """What a user of transformers writes: load, sort by length, pad a batch, run, save."""

    def __init__(self, name):
        import transformers

        transformers.logging.disable_progress_bar()
        self.name, self.extractor = name, transformers.WhisperFeatureExtractor()
        if name == "mimi":
            self.model = transformers.MimiModel.from_pretrained("kyutai/mimi")
        elif name == "whisper":
            self.model = transformers.WhisperModel.from_pretrained("openai/whisper-base").encoder

    def run(self, files, batch_size, threads, out):
        import librosa
        import torch

        torch.set_num_threads(threads)
        for start in range(0, len(files), batch_size):
            batch = files[start : start + batch_size]
            clips = [librosa.load(file, sr=24_000 if self.name == "mimi" else 16_000)[0] for file in batch]
            with torch.inference_mode():
                if self.name == "mimi":
                    padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(clip) for clip in clips], batch_first=True)
                    results = self.model.encode(padded[:, None]).audio_codes
                else:
                    pieces = [clip[at : at + 480_000] for clip in clips for at in range(0, len(clip), 480_000)]
                    results = self.extractor(pieces, sampling_rate=16_000, return_tensors="pt").input_features
                    results = self.model(results)[0] if self.name == "whisper" else results
            np.save(out / f"{os.getpid()}.npy", results.numpy())


def serve_peer(name, line):
    peer = Peer(name)
    while True:
        line.send(peer.run(*line.recv()))


def peer_speed(name, files, scratch):
    """The fastest of its settings, in multiples of real time, and which that is."""
    files = sorted(files, key=lambda file: -soundfile.info(file).duration)
    context, lines, processes = multiprocessing.get_context("spawn"), [], []
    for _ in range(CORES):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=serve_peer, args=(name, theirs), daemon=True))
        processes[-1].start()
        lines.append(ours)

    def run(files, batch_size, count):
        shares = [[] for _ in range(count)]
        for file in files:
            min(shares, key=duration if name == "mimi" else len).append(file)
        began = time.perf_counter()
        for line, share in zip(lines, shares, strict=False):
            line.send((share, batch_size, CORES // count, scratch))
        for line in lines[:count]:
            line.recv()
        return duration(files) / (time.perf_counter() - began)

    run(files[-CORES:], 1, CORES)
    speeds = {(size, count): run(files, size, count) for size, count in [(1, 1), (4, 1), (1, CORES), (4, CORES)]}
    for process in processes:
        process.kill()
    size, count = max(speeds, key=speeds.get)
    return speeds[size, count], f"batch {size}, {count} x {CORES // count} threads"


def copies(files, count, folder):
    """Each gets its own number in place of FLAC's checksum, or auricle would encode equal files only once."""
    folder.mkdir()
    for index in range(count):
        data = files[index % len(files)].read_bytes()
        (folder / f"{index}.flac").write_bytes(data[:26] + index.to_bytes(16) + data[42:])
    return sorted(folder.iterdir())


def throughput(name, scratch, peak):
    # The peer takes minutes over all the clips, so it gets an even sample of their lengths.
    sample = sorted(SPEECH, key=lambda file: soundfile.info(file).duration)[3::6]
    files = copies(SPEECH, PASSES[name] * len(SPEECH), scratch / name)
    theirs, how = peer_speed(name, SPEECH * 3 if name == "whisper-mel" else sample, scratch)
    if name == "whisper":  # its cost goes by 30 s pieces, not by seconds
        pieces = [
            sum(-(-soundfile.info(file).duration // 30) for file in each) / duration(each) for each in (sample, files)
        ]
        theirs *= pieces[0] / pieces[1]
    for precision in ["f32"] + ["bf16"] * (name == "whisper" and has_bf16()):
        auricle.load(name, precision=precision).encode(sample[0])  # fills the compile cache
        ours = auricle.encode(files[0].parent, scratch / f"{name}-{precision}", to=name, precision=precision)
        share = "" if name == "whisper-mel" else f"{gflop(name, files) / ours.seconds / peak:.0%}"
        yield (
            f"`{name}`, {precision}",
            f"{ours.speed:,.1f}x",
            f"{theirs:,.1f}x ({how})",
            f"{ours.speed / theirs:.1f}",
            share,
        )


def start(scratch):
    clip = min(SPEECH, key=lambda file: abs(soundfile.info(file).duration - 3))
    runs = [whole_process([*AURICLE, "encode", clip, "-o", scratch / f"one{n}", "--to", "mimi"]) for n in range(4)]
    theirs = [whole_process([sys.executable, "-c", MINIMAL_SCRIPT, clip, scratch / "codes"]) for _ in range(2)]
    (ours, memory), (peer, peer_memory) = sorted(runs[1:])[1], min(theirs)
    yield (
        "one 3 s file to `mimi`, warm",
        f"{ours:.2f} s",
        f"{memory:,.0f} MB",
        f"transformers: {peer:.2f} s, {peer_memory:,.0f} MB",
    )
    cold = whole_process(
        [*AURICLE, "encode", clip, "-o", scratch / "cold", "--to", "mimi"], {"AURICLE_HOME": str(scratch / "home")}
    )
    yield "the same, with an empty compile cache", f"{cold[0]:.1f} s", f"{cold[1]:,.0f} MB", ""
    yield "`--help`", f"{seconds(lambda: whole_process([*AURICLE, '--help']), 5):.2f} s", "", ""


def rerun(scratch):
    soundfile.write(scratch / "short.flac", soundfile.read(SPEECH[0], 16_000)[0], 16_000)
    for file in copies([scratch / "short.flac"], 10_000, scratch / "ten-thousand"):
        file.with_suffix(".txt").write_text("A few words.")
    command = [*AURICLE, "encode", scratch / "ten-thousand", "-o", scratch / "again", "--to", "whisper-mel"]
    for label in ("10,000 files of 1 s to `whisper-mel`", "the same, run again"):
        elapsed, memory = whole_process(command)
        yield label, f"{elapsed:.2f} s", f"{memory:,.0f} MB", ""


def long(scratch, hours=3):
    minute = np.resize(soundfile.read(SHARED / "audio/music/hungarian-dance.flac", dtype="int16")[0], (48_000 * 60, 2))
    with soundfile.SoundFile(scratch / "long.wav", "w", 48_000, 2) as file:
        for _ in range(round(60 * hours)):
            file.write(minute)
    elapsed, memory = whole_process(
        [*AURICLE, "encode", scratch / "long.wav", "-o", scratch / "long", "--to", "mimi", "--to", "whisper-mel"]
    )
    yield (
        f"{hours:g} hours at 48 kHz in stereo, to `mimi` and `whisper-mel`",
        f"{elapsed:.0f} s",
        f"{memory:,.0f} MB",
        f"{hours * 3600 / elapsed:.1f}x real time",
    )


if __name__ == "__main__":
    wholes = {"start": start, "rerun": rerun, "long": long}
    parts = sys.argv[1:] or ["mimi", "whisper", "whisper-mel", *wholes]
    peak = describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        if names := [part for part in parts if part not in wholes]:
            rows = (row for name in names for row in throughput(name, Path(folder), peak))
            print_table(["Work", "auricle", "transformers", "Ratio", "Share of peak"], rows)
        if names := [part for part in parts if part in wholes]:
            rows = (row for name in names for row in wholes[name](Path(folder)))
            print_table(["Whole process", "Time", "Peak memory, all processes", ""], rows)
