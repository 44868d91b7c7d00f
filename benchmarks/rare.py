"""Measurements that take too long for `make bench`, or are not times. Each prints its own table.

python -m benchmarks.rare NAME... [--quick]
"""

import argparse
import ctypes
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import auricle
from auricle import Audio
from auricle.jobs.export.speechllm import user_turn
from auricle.models import create
from auricle.runtime.settings import Settings
from auricle.server.formats import FORMATS
from benchmarks.measure import CORES, describe_machine, print_table, seconds
from benchmarks.run import CPU, Run
from benchmarks.server import FRAME_SECONDS, SENTENCE, serving

PCM_BYTES = 48_000  # a second
PLAYER_BUFFER = 0.1  # seconds from the first audio to the start of playback, as on the page
SCRIPT_SAMPLES = 12_582_912  # Stable Audio's script pads every clip to this


def hours(run):
    """Whether `clean`'s memory grows with a recording's length."""
    denoiser, form = f"metricgan-plus={run.stand_in('metricgan-plus')}", (".flac", 16_000, 1)
    for given in run.recordings.file(1, form), run.recordings.file(run.size(run.size(3600)), form):
        taken, memory = run.command("clean", given.path, "-o", f"{run.new_path()}/", "--model", denoiser, *CPU)
    print_table(["Recording", "Seconds", "Peak MB"], [[given.label, f"{taken:.1f}", f"{memory:,.0f}"]])


def script(run):
    """`same-s` on 30 s of music, beside eager PyTorch on that clip padded as upstream's script pads it."""
    checkpoint, clip = run.stand_in("same-s"), Audio.read(run.recordings.file(run.size(30), (".flac", 44_100, 2)).path)
    ours, eager = (
        auricle.load("same-s", checkpoint, device="cpu"),
        create("same-s", checkpoint, Settings(threads=CORES, backend="torch")),
    )
    eager.call_frames = SCRIPT_SAMPLES  # all in one call
    eager.silence(2)
    padded = Audio(np.pad(clip.samples, ((0, run.size(SCRIPT_SAMPLES) - clip.frames), (0, 0))), clip.rate)
    times = seconds(lambda: ours.encode(clip), 1), seconds(lambda: eager.encode_tight(padded), 1, warm_up=False)
    print_table(["auricle, s", "Padded, s", "Ratio"], [[f"{value:.1f}" for value in (*times, times[1] / times[0])]])


def lateness(pieces):
    """The most by which a piece came after its turn to be played."""
    arrivals, sizes = np.transpose(pieces)
    due = arrivals[0] + PLAYER_BUFFER + (np.cumsum(sizes) - sizes) / PCM_BYTES
    return max(0, np.max(arrivals - due))


def listeners(run, target=12):
    """All ask at the same moment. Downwards from the target to the first number that holds, or else upwards."""
    frames, results = run.size(100), {}

    def holds(count):
        with ThreadPoolExecutor(count) as pool:
            responses = list(pool.map(lambda seed: server.speak(SENTENCE, frames, seed=seed), range(count)))
        first = np.percentile([pieces[0][0] for pieces in responses], 95)
        late = max(map(lateness, responses))
        speed = count * frames * FRAME_SECONDS / max(pieces[-1][0] for pieces in responses)
        held = first < 1 and not late
        results[count] = [count, f"{first:.2f}", f"{late:.2f}", f"{speed:.1f}x", "yes" if held else "no"]
        return held

    count = target
    with serving(run) as server:
        step = 1 if holds(count) else -1
        while 1 <= (count := count + step) <= 32 and holds(count) == (step > 0):
            pass
    header = ["Listeners", "First audio, 95th percentile, s", "Worst gap, s", "Real time, in all", "Held"]
    print_table(header, map(results.get, sorted(results)))


def soak(run, at_once=4):
    """Short requests in every format, a third of them abandoned."""
    requests, at_a_time = run.size(2000), run.size(250)
    names, leaving = list(FORMATS), [None, None, "at once", None, None, "after the first"]

    def ask(index):
        leave = leaving[index % 6]
        server.speak("Hello.", 100 if leave else 2, names[index // 6 % 6], leave, seed=index)

    def rows():
        with ThreadPoolExecutor(at_once) as pool:
            for done in range(0, requests, at_a_time):
                list(pool.map(ask, range(done, done + at_a_time)))
                time.sleep(0.5)
                process = server.process
                held = [f"{server.metric(name):.0f}" for name in ("requests_under_way", "active_chunks")]
                left = server.metric('speeches_total{outcome="abandoned"}')
                yield [
                    done + at_a_time,
                    f"{left:.0f}",
                    f"{process.memory_info().rss / 1e6:.0f}",
                    process.num_fds(),
                    *held,
                ]

    with serving(run) as server:
        print_table(["Requests", "Abandoned", "Memory, MB", "Open files", "Requests held", "Slots held"], rows())


def private_megabytes():
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would be used again, unseen
    return psutil.Process().memory_full_info().uss / 1e6


def read_every_100th(dataset, answers):
    before = private_megabytes()
    for index in range(0, len(dataset), 100):
        dataset[index]
    answers.put(private_megabytes() - before)


def manifests(run):
    """The time and memory that SpeechLLM's dataset takes to index a large manifest."""
    from auricle.speechllm import AudioTextDataset

    clip, manifest = run.recordings.file(7).path, run.new_path(".jsonl")
    row = {"audios": [{"audio_filepath": str(clip)}], "messages": [user_turn(None)]}
    lines = (json.dumps(row | {"target": clip.with_suffix(".txt").read_text()}) + "\n") * 1000

    def measured(count, ratio):
        with manifest.open("w") as file:
            file.writelines(lines for _ in range(count // 1000))
        before, start = private_megabytes(), time.perf_counter()
        dataset = AudioTextDataset(manifest, "", [ratio])
        elapsed, held = time.perf_counter() - start, private_megabytes() - before
        context = multiprocessing.get_context("fork")
        answers = context.SimpleQueue()
        worker = context.Process(target=read_every_100th, args=(dataset, answers))
        worker.start()
        worker.join()
        return f"{count:,}", ratio, f"{elapsed:.2f}", f"{held:.0f}", f"{answers.get():.0f}"

    rows = (measured(run.size(count), ratio) for count, ratio in [(10**6, 1), (10**6, 1.3), (10**7, 1)])
    print_table(["Rows", "Ratio", "Seconds to index", "MB held", "MB more in a worker"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (hours, script, listeners, soak, manifests)}
    parser = argparse.ArgumentParser("python -m benchmarks.rare", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+", choices=parts)
    parser.add_argument("--quick", action="store_true", help="Only prove that they work, on tiny inputs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch), describe_machine(), options.quick)
        for name in options.names:
            with run.fresh_home():
                parts[name](run)
