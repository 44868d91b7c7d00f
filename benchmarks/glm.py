"""GLM-TTS's front end on speech of mixed lengths, from file to result in f32, beside PyTorch and ONNX Runtime.

    python benchmarks/glm.py [tokens] [speaker] [command]

The tokenizer is a stand-in: seeded weights of the published shapes, which cost the same to run.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from measure import CORES, describe_machine, print_table, seconds, whole_process
from support import AURICLE, SHARED, stand_in

import auricle
from auricle import Audio
from auricle.audio.feed import Feeder
from auricle.files import data_folder
from auricle.models import create
from auricle.models.glm.speaker.fbank import fbank
from auricle.runtime.settings import Settings

FILES = sorted((SHARED / "audio" / "speech").glob("*.flac"))
FEW = FILES[::8]
CHECKPOINT = stand_in("glm-tts", data_folder() / "stand-ins")
# GFLOP a second of audio. The tokenizer's are its linear layers, convolutions and codebook; attention is not counted.
TOKENIZER = 2 * (50 * (16 * 12 + 3) * 1280**2 + 100 * 384 * 1280 + 25 * 32768 * 1280) / 1e9
SPEAKER = 1.07


def duration(files):
    return sum(Audio.read(file).duration for file in files)


def show(name, files, work, times, peak):
    length, ours = duration(files), times["auricle, Python"]
    print_table(
        [f"{name}, {len(files)} clips, {length:.0f} s", "x real time", "of the peak", "auricle's gain"],
        [
            [way, f"{length / time:.2f}", f"{length / time * work / peak:.0%}", f"{time / ours:.2f}x"]
            for way, time in times.items()
        ],
    )


def tokens(peak):
    def timed(model, work):
        model.encode(min(FEW, key=lambda file: file.stat().st_size))
        return seconds(lambda: work(model), 1, warm_up=False)

    eager = Settings(threads=CORES, eager=True)
    times = {
        "PyTorch, clips end to end": timed(create("glm-tokens", CHECKPOINT, eager), lambda model: model.encode(FEW)),
        "auricle, Python": timed(auricle.load("glm-tokens", CHECKPOINT, device="cpu"), lambda model: model.encode(FEW)),
    }
    show("glm-tokens", FEW, TOKENIZER, times, peak)


def speaker(peak):
    import onnxruntime

    model = auricle.load("glm-speaker", CHECKPOINT, device="cpu")

    def onnx_runtime(callers):
        """It is given auricle's reader and filter bank."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES // callers
        session = onnxruntime.InferenceSession(model.weights.files[0], options)

        def embed(file):
            features = fbank(model.hear(Feeder(Audio.read(file))))
            return session.run(None, {"input": (features - features.mean(axis=0))[None]})

        with ThreadPoolExecutor(callers) as pool:
            return seconds(lambda: list(pool.map(embed, FILES)), 1)

    times = {
        "ONNX Runtime, all threads on each clip": onnx_runtime(1),
        "ONNX Runtime, a clip on each thread": onnx_runtime(CORES),
        "auricle, Python": seconds(lambda: model.encode(FILES)),
    }
    show("glm-speaker", FILES, SPEAKER, times, peak)


def command(peak):
    def row(name, files):
        for member in ["glm-tokens", "glm-speaker"] if name == "glm" else [name] * (name != "glm-mel"):
            auricle.load(member, CHECKPOINT, device="cpu").encode(Audio(Audio.read(FEW[0]).samples[:1000], 16_000))
        with tempfile.TemporaryDirectory() as out:
            target = name if name == "glm-mel" else f"{name}={CHECKPOINT}"
            elapsed, memory = whole_process([*AURICLE, "encode", *files, "-o", out, "--to", target, "--device", "cpu"])
        length = duration(files)
        return f"--to {name}, {length:.0f} s", f"{elapsed:.1f}", f"{length / elapsed:.1f}", f"{memory:.0f}"

    jobs = [("glm", FEW), ("glm-speaker", FILES), ("glm-mel", FILES)]
    print_table(["auricle encode", "seconds", "x real time", "peak MB"], (row(*job) for job in jobs))


if __name__ == "__main__":
    peak = describe_machine()
    for part in sys.argv[1:] or ["tokens", "speaker", "command"]:
        {"tokens": tokens, "speaker": speaker, "command": command}[part](peak)
