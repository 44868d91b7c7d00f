"""SAME on 30 s music clips, from file to latents in f32, beside the same network in eager PyTorch.

    python benchmarks/same.py [same-s] [same-l] [command]

The checkpoints are stand-ins: seeded weights of the published shapes, which cost the same to run.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import CORES, describe_machine, print_table, seconds, whole_process
from support import AURICLE, SHARED, stand_in

import auricle
from auricle import Audio
from auricle.files import data_folder
from auricle.models import create
from auricle.models.same.sizes import FRAME, RATE, TOKENS, read_sizes
from auricle.runtime.settings import Settings

SECONDS = 30
SCRIPT_SAMPLES = 12_582_912  # upstream's script pads every clip to this


def write_clips(folder, count, length=SECONDS):
    music = np.concatenate([Audio.read(file).samples for file in sorted((SHARED / "audio" / "music").glob("*.flac"))])
    folder.mkdir()
    for index in range(count):
        samples = np.resize(np.roll(music, -7 * RATE * index, axis=0), (length * RATE, 2))
        Audio(samples, RATE).save(folder / f"{index}.flac")
        (folder / f"{index}.txt").write_text("music")
    return sorted(folder.glob("*.flac"))


def gflop_a_second(model):
    """Of the linear layers alone, without halos. Of the last layer's 15 squares, most tokens need 3."""
    sizes, _ = read_sizes(model.checkpoint)
    squares = 15 * TOKENS * (sizes.layers - 1) + 3 * (TOKENS - 1) + 15
    return 2 * squares * sizes.width**2 * RATE / FRAME / 1e9


def pre_encode(name, checkpoint, data, out):
    flags = ["--model", name, "--checkpoint", checkpoint, "--data_dir", data, "--output_path", out]
    return [*AURICLE, "pre-encode", *flags, "--device", "cpu"]


def speeds(name, checkpoint, scratch):
    """Each way's multiple of real time."""
    small = name == "same-s"
    files = write_clips(scratch / name, 4 if small else 1)
    eager = create(name, checkpoint, Settings(threads=CORES, eager=True))
    windowed, eager.call_frames = eager.call_frames, sys.maxsize
    eager.silence(2)
    if small:

        def as_script():
            samples = Audio.read(files[0]).samples
            eager.encode_tight(Audio(np.pad(samples, ((0, SCRIPT_SAMPLES - len(samples)), (0, 0))), RATE))

        yield "PyTorch, padded to 285 s as the script does", SECONDS / seconds(as_script, 1, warm_up=False)
    times = []
    for eager.call_frames in (sys.maxsize, windowed) if small else (sys.maxsize,):  # the better counts
        times += [seconds(lambda: eager.encode_tight(files[0]), 1, warm_up=False) for _ in range(1 + small)]
    yield "PyTorch, unpadded", SECONDS / min(times)
    eager = None
    model = auricle.load(name, checkpoint, device="cpu")
    model.encode(files[0] if small else Audio(np.zeros(1), RATE))
    yield "auricle, Python", len(files) * SECONDS / seconds(lambda: model.encode(files), 1, warm_up=False)


def compare(name, scratch, peak):
    checkpoint = stand_in(name, data_folder() / "stand-ins")
    work, found = gflop_a_second(auricle.load(name, checkpoint)), dict(speeds(name, checkpoint, scratch))
    ours = found["auricle, Python"]
    print_table(
        [f"{name}, {work:.1f} GFLOP a second of audio", "x real time", "of the peak", "auricle's gain"],
        [[way, f"{speed:.2f}", f"{speed * work / peak:.0%}", f"{ours / speed:.2f}x"] for way, speed in found.items()],
    )


def commands(scratch):
    """Whole runs of `auricle pre-encode --model same-s`."""
    checkpoint = stand_in("same-s", data_folder() / "stand-ins")
    auricle.load("same-s", checkpoint, device="cpu").silence(2)
    write_clips(scratch / "one", 1, 1)
    write_clips(scratch / "song", 1, 600)
    write_clips(scratch / "eight", 8)
    for label, data, out, length, env in [
        ("1 s, first run on a machine", "one", "cold", 1, {"AURICLE_HOME": str(scratch / "home")}),
        ("1 s", "one", "warm", 1, None),
        ("8 clips of 30 s", "eight", "clips", 8 * SECONDS, None),
        ("the same, all done already", "eight", "clips", None, None),
        ("one song of 10 minutes", "song", "long", 600, None),
    ]:
        elapsed, memory = whole_process(pre_encode("same-s", checkpoint, scratch / data, scratch / out), env)
        yield label, f"{elapsed:.1f}", f"{length / elapsed:.2f}" if length else "", f"{memory:.0f}"


if __name__ == "__main__":
    peak = describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or ["same-s", "same-l", "command"]:
            if part == "command":
                print_table(["pre-encode, same-s", "seconds", "x real time", "peak MB"], commands(Path(folder)))
            else:
                compare(part, Path(folder), peak)
