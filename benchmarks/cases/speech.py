"""`speak`, `voice add` and `serve`, which share their compiled networks."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np

from auricle import Audio
from benchmarks import flops, onnx_peers, ours
from benchmarks.inputs import Input, format_duration
from benchmarks.measure import CORES, megabytes, watched
from benchmarks.processes import ModelProcess, time_from_start
from benchmarks.run import CPU
from benchmarks.server import FRAME_SECONDS, SENTENCE, SENTENCE_FRAMES, serving, speech_models
from benchmarks.table import PeerResult, Row
from benchmarks.work import check_agreement

PEER = "ONNX Runtime, plain network, int8"
_CHUNK_FRAMES = 60  # of a long text


def speech(run):
    model, codec = speech_models(run)
    exports = run.exported("moss-tts", "moss_tts", model), run.exported("moss", "moss_codec", codec)
    recording, other = (run.recordings.file(6, variant=variant) for variant in (0, 1))
    sentence, start = _utterance(SENTENCE, SENTENCE_FRAMES), [(SENTENCE, 4)]
    speaker = ours.Speaker, model, codec, recording.path
    with ModelProcess(*speaker, {"precision": "f32", "backend": "torch"}) as exact:
        voice, expected = exact.call("voice", []), exact.call("greedy", start)
    making = onnx_peers.MossTts, *exports, voice
    with ModelProcess(*making, "f32") as peer:
        check_agreement(PEER.replace("int8", "f32"), expected, peer.call("greedy", start))

    with ModelProcess(*speaker, {}) as process, ModelProcess(*making) as peer:
        process.call("load", [])
        for each in process, peer:
            each.call("stream", start)
        taken, theirs = (run.median_run(partial(each.time, "stream", sentence), 4) for each in (process, peer))
        yield _row(run, "speech", "Speaking a sentence", "Python, streamed", sentence, taken, _beside(theirs))
        first, theirs = (run.median_run(partial(_first_audio, each, start)) for each in (process, peer))
        yield Row("speech", "First audio", "Python", "a voice in use", *first, peer_results=_beside(theirs))
        process.call("clone", other.items)
        first = _first_audio(process, start)
        yield Row("speech", "First audio", "Python", "a voice's first use", *first, peer_results=_beside(theirs))

        text = " ".join([SENTENCE] * (4 if run.quick else 30))
        chunks = [(chunk, _CHUNK_FRAMES) for chunk in process.call("speak", [(text, 2)])]
        long = _utterance(text, _CHUNK_FRAMES, len(chunks) * _CHUNK_FRAMES * FRAME_SECONDS)
        peer.warm_up("speak", start, CORES)()
        theirs = _beside(peer.time("speak", Input("", None, chunks, [1] * len(chunks)), CORES), CORES)
        for interface, method in ("Python", "speak"), ("Python, streamed", "stream"):
            taken = run.median_run(partial(process.time, method, long))
            yield _row(run, "speech", "Speaking a long text", interface, long, taken, theirs)

    def add_voice():
        """Faint noise makes each recording new, since one that is in the cache is not encoded again."""
        audio = Audio.read(recording.path)
        noise = np.random.default_rng().normal(0, 1e-3, audio.samples.shape).astype(np.float32)
        Audio(audio.samples + noise, audio.rate).save(path := run.new_path(".flac"))
        return run.command("voice", "add", "ann", path, "--replace", "--codec", codec, *CPU)

    yield Row("speech", "`voice add`", "command", recording.label, *run.median_run(add_voice, 4, may_compile=True))
    theirs = PeerResult(f"{PEER}, with its start", *run.median_run(partial(time_from_start, making, "speak", sentence)))
    taken = run.median_run(lambda: run.command(*speak_arguments(run), "--voice", "ann"), may_compile=True)
    yield _row(run, "speech", "Speaking a sentence", "command", sentence, taken, [theirs])
    yield from over_http(run, sentence)


def speak_arguments(run):
    """The command that speaks one sentence."""
    model, codec = speech_models(run)
    flags = ["--max-tokens", SENTENCE_FRAMES, "--model", model, "--codec", codec, *CPU]
    return "speak", SENTENCE, "-o", run.new_path(".wav"), *flags


def _first_audio(process, items):
    return process.call("stream", items)[1], None


def _beside(taken, count=1):
    return [PeerResult(f"{PEER}, {count} x {CORES // count}", *taken)]


def over_http(run, sentence):
    """These rows have no peer."""
    began = time.perf_counter()
    with serving(run) as server, ThreadPoolExecutor(8) as clients:
        ready = time.perf_counter() - began, megabytes([server.process])

        def ask(given, name="pcm"):
            """Seconds, peak MB, and seconds to the first audio."""
            calls = [clients.submit(server.speak, *item, name) for item in given.items]
            _, memory = watched([server.process], lambda timeout: not wait(calls, timeout).not_done)
            return max(call.result()[-1][0] for call in calls), memory, calls[0].result()[0][0]

        ask(_utterance(SENTENCE, 4))
        frames = [12, 75, 25, 50, 12, 100, 38, 63][: run.size(8)]
        lengths = [own * FRAME_SECONDS for own in frames]
        label = f"{len(frames)} requests at once, {format_duration(sum(lengths))}"
        together = Input(label, None, [(SENTENCE, own) for own in frames], lengths)
        yield _row(run, "server", "`serve`", "HTTP, pcm", together, run.median_run(partial(ask, together))[:2])
        for name in "pcm", "mp3":
            *taken, soonest = run.median_run(partial(ask, sentence, name), within=3)
            yield _row(run, "server", "`serve`", f"HTTP, {name}", sentence, taken)
            yield Row("server", "`serve`", f"HTTP, {name}", "until the first audio", soonest)
        yield Row("server", "`serve`", "command", "until ready", *ready)


def _utterance(text, frames, length=None):
    """`frames` is for each chunk, so a text of several needs its `length` in seconds."""
    length = length or frames * FRAME_SECONDS
    return Input(f"{len(text):,} characters, {length:.0f} s", None, [(text, frames)], [length])


def _row(run, table, work, interface, given, taken, peer_results=()):
    chunks = [(frames * FRAME_SECONDS, length) for (_, frames), length in zip(given.items, given.lengths, strict=True)]
    gflop = sum(flops.speech(chunk) * length / chunk for chunk, length in chunks)
    return Row(table, work, interface, given.label, *taken, given.seconds, gflop / taken[0] / run.peak, peer_results)


CASES = {"speech": speech}
