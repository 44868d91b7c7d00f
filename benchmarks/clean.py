"""Cleaning, segmenting and scoring beside their makers' packages, on all cores.

    python benchmarks/clean.py [clean] [segment] [scores] [memory]     (default: all)

`clean` needs SpeechBrain, which may lie in a folder on PYTHONPATH:

    pip install --no-deps --target PEERS speechbrain hyperpyyaml ruamel.yaml

Each peer runs as one process a core, with one thread and its model already loaded. So does auricle, as threads, in the
rows marked "loaded"; a row for a command counts everything from the start of the process.
"""

import multiprocessing
import sys
import tempfile
import types
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from measure import CORES, describe_machine, print_table, seconds, whole_process
from support import AURICLE, SHARED, stand_in

import auricle
from auricle.audio.read import open_audio
from auricle.corpus.segment import segments
from auricle.files import cache_folder
from auricle.runtime.cores import spread
from auricle.runtime.toolkit import core, has_bf16, ov

RATE, WINDOW = 16_000, 144_160
MASK_GFLOP, DNSMOS_GFLOP = 2 * 1_895_514 * 62.5 / 1e9, 38.7 / 9.01  # for a second of audio, by plain arithmetic


def speechbrain(checkpoint, out, in_openvino):
    import torch

    sys.modules["torchaudio"] = types.ModuleType("torchaudio")  # only its resampler is used, which 16 kHz does not need
    sys.modules["torchaudio"].__version__ = "2.9.0"
    from speechbrain.inference.enhancement import SpectralMaskEnhancement
    from speechbrain.lobes.models.MetricGAN import EnhancementGenerator
    from speechbrain.processing import features, signal_processing

    torch.set_num_threads(1)
    network = EnhancementGenerator().eval()
    network.load_state_dict(torch.load(checkpoint / "enhance_model.ckpt", weights_only=True))

    class Unpacked(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, x, lengths=None):
            return self.network(x, None)

    mask = Unpacked()
    if in_openvino:
        model = ov.convert_model(mask, example_input=torch.zeros(1, 9, 257), input=[1, -1, 257])
        options = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}  # and bf16, where the CPU has it
        compiled = core().compile_model(model, "CPU", options)
        mask.forward = lambda x, lengths=None: torch.from_numpy(compiled(x.numpy(), share_outputs=True)[0])
    sizes = {"sample_rate": RATE, "n_fft": 512, "win_length": 32, "hop_length": 16, "window_fn": torch.hamming_window}
    stft, istft = features.STFT(**sizes), features.ISTFT(**sizes)
    hparams = {
        "audio_normalizer": lambda samples, rate: samples.mean(1),
        "compute_stft": stft,
        "spectral_magnitude": lambda spectrum: features.spectral_magnitude(spectrum, power=0.5),
        "resynth": lambda magnitude, noisy: signal_processing.resynthesize(magnitude, noisy, stft, istft),
    }
    enhancer = SpectralMaskEnhancement({"enhance_model": mask}, hparams)
    out.mkdir(exist_ok=True)
    return torch.inference_mode()(lambda file: enhancer.enhance_file(str(file), str(out / file.name)))


def decode(file):
    return soundfile.read(file, dtype="float32")[0]


@cache
def decoded(file):
    return decode(file)


def silero_vad(kind, read):
    import silero_vad as package

    model = package.load_silero_vad(onnx=kind == "ONNX", sequence=kind == "sequence")
    find = package.get_speech_timestamps_sequence if kind == "sequence" else package.get_speech_timestamps
    return lambda file: find(read(file), model, max_speech_duration_s=30)


def speechmos():
    import onnxruntime
    from speechmos import dnsmos

    options, session = onnxruntime.SessionOptions(), onnxruntime.InferenceSession
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession = lambda path: session(path, options)
    return lambda file: dnsmos.run(str(file), RATE)


def serve(line, make, arguments):
    work = make(*arguments)
    while True:
        files = line.recv()
        line.send([work(file) is None for file in files])


@contextmanager
def peer(make, *arguments):
    """Gives a function that shares files out among the peer's processes."""
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in range(CORES)]
    processes = [context.Process(target=serve, args=(theirs, make, arguments), daemon=True) for _, theirs in pipes]
    for process, (_, theirs) in zip(processes, pipes, strict=True):
        process.start()
        theirs.close()

    def run(files):
        for index, (line, _) in enumerate(pipes):
            line.send(files[index::CORES])
        for line, _ in pipes:
            line.recv()

    try:
        yield run
    finally:
        for process in processes:
            process.kill()


def speed(run, files, repeats=3):
    """In multiples of real time."""
    run(files[: 2 * CORES])
    return sum(soundfile.info(file).duration for file in files) / seconds(lambda: run(files), repeats, warm_up=False)


def recordings(folder, count, frames):
    """`count` FLAC files of real speech at 16 kHz."""
    paths = sorted((SHARED / "audio" / "speech").glob("[0-9]*.flac"))
    speech = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
    folder.mkdir()
    for index in range(count):
        samples = np.resize(np.roll(speech, -index * frames), frames)
        soundfile.write(folder / f"{index}.flac", samples, RATE)
    return sorted(folder.iterdir())


def compare(title, theirs, ours, gflop=None, peak=None):
    best = max(theirs.values())
    rows = [(name, f"{value:,.0f}x", f"{value / best:.2f}") for name, value in (theirs | ours).items()]
    print_table([title, "Real time", "Against the fastest peer"], rows)
    if gflop:
        print(f"That is {max(ours.values()) * gflop / peak:.0%} of the f32 peak, by the network's plain arithmetic.\n")


def clean_command(source, out, env=None):
    return whole_process([*AURICLE, "clean", source, "-o", out, "--model", f"metricgan-plus={checkpoint()}"], env)


def checkpoint():
    return stand_in("metricgan-plus", cache_folder().parent / "stand-ins")


def clean(scratch, peak):
    files = recordings(scratch / "tens", 360 * CORES, 10 * RATE)
    theirs = {}
    for name, in_openvino in ("torch", False), (f"OpenVINO ({'bf16' if has_bf16() else 'f32'})", True):
        with peer(speechbrain, checkpoint(), scratch / "theirs", in_openvino) as run:
            theirs[f"SpeechBrain, mask network in {name}"] = speed(run, files[: 16 * CORES])
    clean_command(files[0], scratch / "one.flac")  # compiles
    took, megabytes = clean_command(scratch / "tens", scratch / "ours")
    ours = {f"`auricle clean`, {len(files)} files in {megabytes:,.0f} MB": 10 * len(files) / took}
    compare("Clean 10 s files, file to file", theirs, ours, MASK_GFLOP, peak)
    print(f"Running it again, with nothing to do: {clean_command(scratch / 'tens', scratch / 'ours')[0]:.1f} s\n")


def segment(scratch, peak):
    files = recordings(scratch / "talks", CORES, 600 * RATE)
    short = recordings(scratch / "minutes", CORES, 60 * RATE)
    for title, read in ("Find the clips in FLAC files", decode), ("The same, already decoded", decoded):
        theirs = {}
        for kind, own in ("TorchScript (its default)", short), ("ONNX", short), ("sequence", files):
            if read is decode or kind == "sequence":
                with peer(silero_vad, kind, read) as run:
                    theirs[f"silero-vad, {kind}"] = speed(run, own)

        def cut(file, read=read):
            return sum(
                1 for _ in segments(blocks_of(file) if read is decode else [read(file)[:, None]], RATE, 1, 30, CORES)
            )

        compare(title, theirs, {"auricle, loaded": speed(lambda files: list(spread(cut, files, CORES)), files)})


def blocks_of(file):
    with open_audio(file) as reader:
        while not reader.at_end():
            yield reader.read(10 * RATE)


def scores(scratch, peak):
    files = recordings(scratch / "windows", 4 * CORES, WINDOW)
    with peer(speechmos) as run:
        theirs = {"speechmos": speed(run, files)}
    ours = {"auricle, loaded": speed(auricle.load("dnsmos", device="cpu").encode, files)}
    compare("DNSMOS, one window a file", theirs, ours, DNSMOS_GFLOP, peak)
    print(f"Levels of the same files: {speed(auricle.load('levels').encode, files * 20):,.0f}x real time\n")


def memory(scratch, peak):
    def rows():
        (file,) = recordings(scratch / "first", 1, 10 * RATE)
        took, megabytes = clean_command(file, scratch / "one.flac", {"AURICLE_HOME": str(scratch / "home")})
        yield "10 s, the first time", f"{took:.1f} s", f"{megabytes:,.0f} MB"
        for length in (10, 360, 3600):
            (file,) = recordings(scratch / f"{length}", 1, length * RATE)
            took, megabytes = clean_command(file, scratch / "one.flac")
            yield f"{length:,} s", f"{took:.1f} s", f"{megabytes:,.0f} MB"

    print_table(["`auricle clean` on one file", "Time", "Peak memory"], rows())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clean, segment, scores, memory)}
    peak = describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch), peak)
