"""`auricle serve` on the stand-ins, and a client of it. The client shares the server's cores."""

import http.client
import json
import os
import subprocess
import time
from contextlib import closing, contextmanager

import psutil
from support import AURICLE

SENTENCE, SENTENCE_FRAMES = "The ferry leaves the harbour at noon, so bring a warm coat.", 50
FRAME_SECONDS = 0.08


class Server:
    def __init__(self, process):
        self.process = process
        self._port = int(process.stdout.readline().rpartition(b":")[2])

    def speak(self, text, frames, name="pcm", leave=None, **fields):
        """Each piece's arrival in seconds, with its size. A client may `leave` "at once" or "after the first"."""
        body = {"input": text, "voice": "alloy", "response_format": name, "max_tokens": frames, "seed": 1} | fields
        began, pieces = time.perf_counter(), []
        with self._connect() as connection:
            connection.request("POST", "/v1/audio/speech", json.dumps(body), {"Content-Type": "application/json"})
            if leave == "at once":
                return pieces
            with connection.getresponse() as response:
                assert response.status == 200, response.read()
                while not (leave and pieces) and (piece := response.read1(1 << 20)):
                    pieces.append((time.perf_counter() - began, len(piece)))
        return pieces

    def metric(self, name):
        with self._connect() as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"auricle_{name}"))

    def _connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120))


def speech_models(run):
    return run.stand_in("moss-tts-nano"), run.stand_in("moss-audio-tokenizer-nano")


@contextmanager
def serving(run):
    model, codec = speech_models(run)
    flags = ["--model", model, "--codec", codec, "--default-voice", run.recordings.file(6).path, "--device", "cpu"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = os.environ | {"AURICLE_API_KEY": ""}
    with psutil.Popen([*AURICLE, "serve", "--port", "0", *flags], env=env, **pipes) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
