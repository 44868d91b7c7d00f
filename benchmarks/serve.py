"""`auricle serve` on the stand-ins: what HTTP adds, how many listeners it holds, and whether it leaks.

    python benchmarks/serve.py [overhead] [listeners] [soak]

The clients run on the same cores as the server. The stand-in never stops by itself, so `max_tokens` sets each length.
"""

import http.client
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
from measure import describe_machine, print_table
from support import AURICLE, SHARED, stand_in

import auricle
from auricle.files import cache_folder, data_folder
from auricle.speech.server.formats import FORMATS

TEXT = "The ferry leaves the harbour at noon, so bring a warm coat."
VOICE = SHARED / "reference" / "moss-tts-nano" / "expected" / "voice.flac"
MODEL, CODEC = (stand_in(pack, data_folder() / "stand-ins") for pack in ("moss-tts-nano", "moss-audio-tokenizer-nano"))
PCM_BYTES = 48_000  # a second
PLAYER_BUFFER = 0.1  # seconds from the first audio to the start of playback, as on the page


class Server:
    def __init__(self, process):
        self.process = process
        self.port = int(process.stdout.readline().rpartition(b":")[2])

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def speak(self, frames, name="pcm", leave=None, **fields):
        """Each piece's arrival in seconds, with its size. A client may `leave` "at once" or "after the first"."""
        body = {"input": TEXT, "voice": "alloy", "response_format": name, "max_tokens": frames, "seed": 1} | fields
        began, pieces = time.perf_counter(), []
        with self.connect() as connection:
            connection.request("POST", "/v1/audio/speech", json.dumps(body), {"Content-Type": "application/json"})
            if leave == "at once":
                return pieces
            with connection.getresponse() as response:
                assert response.status == 200, response.read()
                while not (leave and pieces) and (piece := response.read1(1 << 20)):
                    pieces.append((time.perf_counter() - began, len(piece)))
        return pieces

    def metric(self, name):
        with self.connect() as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"auricle_{name}"))


@contextmanager
def serving():
    """With the user's compiled networks, but none of their voices."""
    command = [*AURICLE, "serve", "--port", "0", "--model", MODEL, "--codec", CODEC, "--default-voice", VOICE]
    with tempfile.TemporaryDirectory() as home:
        cache_folder().mkdir(parents=True, exist_ok=True)
        (Path(home) / "cache").symlink_to(cache_folder())
        began, env = time.perf_counter(), os.environ | {"AURICLE_HOME": home, "AURICLE_API_KEY": ""}
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env) as process:
            try:
                server = Server(process)
                print(f"Ready after {time.perf_counter() - began:.1f} s, in {process.memory_info().rss / 1e6:.0f} MB\n")
                yield server
            finally:
                process.terminate()


def overhead(server, frames=50, repeats=5):
    tts = auricle.TTS(MODEL, codec=CODEC)
    tts.load()
    voice = tts.clone(VOICE)

    def direct():
        began = time.perf_counter()
        return [(time.perf_counter() - began, 0) for _ in tts.stream(TEXT, voice, max_tokens=frames, seed=1)]

    ways = {"`TTS.stream`": direct} | {name: lambda name=name: server.speak(frames, name) for name in FORMATS}
    ways["mp3 as SSE"] = lambda: server.speak(frames, "mp3", stream_format="sse")
    direct()
    runs = [{name: way() for name, way in ways.items()} for _ in range(repeats)]
    times = {name: [statistics.median(run[name][end][0] for run in runs) for end in (0, -1)] for name in ways}
    first, total = times["`TTS.stream`"]
    print(tts.precisions)
    print_table(
        [f"{frames * 0.08:.0f} s of speech", "First audio, ms", "Added (under 20)", "Total, ms", "Added (under 10%)"],
        (
            [name, f"{1e3 * start:.0f}", f"{1e3 * (start - first):+.0f}", f"{1e3 * end:.0f}", f"{end / total - 1:+.0%}"]
            for name, (start, end) in times.items()
        ),
    )


def lateness(pieces):
    """The most by which a piece came after its turn to be played."""
    arrivals, sizes = np.transpose(pieces)
    due = arrivals[0] + PLAYER_BUFFER + (np.cumsum(sizes) - sizes) / PCM_BYTES
    return max(0, np.max(arrivals - due))


def listeners(server, frames=100, target=12):
    """All ask at the same moment. Downwards from the target to the first number that holds, or else upwards."""
    results = {}

    def holds(count):
        with ThreadPoolExecutor(count) as pool:
            heard = list(pool.map(lambda seed: server.speak(frames, seed=seed), range(count)))
        first = np.percentile([pieces[0][0] for pieces in heard], 95)
        late = max(map(lateness, heard))
        speed = count * frames * 0.08 / max(pieces[-1][0] for pieces in heard)
        held = first < 1 and not late
        results[count] = [count, f"{first:.2f}", f"{late:.2f}", f"{speed:.1f}x", "yes" if held else "no"]
        return held

    count = target
    step = 1 if holds(count) else -1
    while 1 <= (count := count + step) <= 32 and holds(count) == (step > 0):
        pass
    header = ["Listeners", "First audio, 95th percentile, s", "Worst gap, s", "Real time, in all", "Held"]
    print_table(header, map(results.get, sorted(results)))


def soak(server, requests=2000, at_once=4):
    names, leaving = list(FORMATS), [None, None, "at once", None, None, "after the first"]

    def ask(index):
        leave = leaving[index % 6]
        server.speak(100 if leave else 2, names[index // 6 % 6], leave, input="Hello.", seed=index)

    def rows():
        with ThreadPoolExecutor(at_once) as pool:
            for done in range(0, requests, 250):
                list(pool.map(ask, range(done, done + 250)))
                time.sleep(0.5)
                process = server.process
                held = [f"{server.metric(name):.0f}" for name in ("requests_under_way", "active_chunks")]
                left = server.metric('speeches_total{outcome="abandoned"}')
                yield [done + 250, f"{left:.0f}", f"{process.memory_info().rss / 1e6:.0f}", process.num_fds(), *held]

    print_table(["Requests", "Abandoned", "Memory, MB", "Open files", "Requests held", "Slots held"], rows())


if __name__ == "__main__":
    describe_machine()
    parts = {part.__name__: part for part in (overhead, listeners, soak)}
    logging.getLogger("auricle").setLevel(logging.ERROR)  # every speech reaches its cap
    with serving() as running:
        for part in sys.argv[1:] or parts:
            parts[part](running)
