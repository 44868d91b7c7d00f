"""MOSS-TTS-Nano and its codec on the stand-ins, beside the same networks in eager PyTorch f32.

python benchmarks/speech.py [speech] [codec] [command]
"""

import logging
import statistics
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np
from measure import CORES, describe_machine, print_table, seconds, whole_process
from support import AURICLE, SHARED, stand_in

import auricle
from auricle.files import data_folder
from auricle.models import create
from auricle.models.moss_codec.sizes import STAGES, WIDTH
from auricle.runtime.settings import Settings

MODEL, CODEC = (stand_in(pack, data_folder() / "stand-ins") for pack in ("moss-tts-nano", "moss-audio-tokenizer-nano"))
SENTENCE = "The ferry leaves the harbour at noon, so bring a warm coat."
SENTENCE_FRAMES = 50  # the stand-in never stops, so each text gets the frames that it takes to read aloud
TEXT, CHUNK_FRAMES = (SENTENCE + " ") * 33, 150
FRAME_WEIGHTS = (12 + 17) * 12 * 768**2 + 16 * 1024 * 768  # that the two transformers multiply by, as published


def recording(seconds, skip=0):
    clips = [auricle.Audio.read(path) for path in sorted((SHARED / "audio" / "speech").glob("1*.flac"))]
    rate = clips[0].rate
    return auricle.Audio(np.concatenate([clip.samples for clip in clips])[skip * rate :][: seconds * rate], rate)


def codec_flops(frames):
    """Of the matrix products that no implementation can avoid, either way."""
    total = 0
    for steps, inputs, outputs, layers, window in STAGES["decoder"]:
        seen = np.minimum(np.arange(1, frames * steps + 1), window).sum()
        total += frames * steps * WIDTH * (inputs + outputs + layers * 12 * WIDTH) + layers * seen * 2 * WIDTH
    return 2 * total


def listen(tts, voice):
    """Seconds in all, to the first audio, and of silence that a listener would have had to wait through."""
    start, first, until, gaps = time.perf_counter(), None, None, 0
    for audio in tts.stream(SENTENCE, voice, max_tokens=SENTENCE_FRAMES):
        now = time.perf_counter() - start
        first, until = first or now, until or now
        gaps += max(0, now - until)
        until = max(until, now) + audio.duration
    return now, first, gaps


def speech(peak):
    def rows():
        for name, options in ("auricle", {}), ("eager f32", {"precision": "f32"}):
            tts = auricle.TTS(MODEL, codec=CODEC, device="cpu", **options)
            voice, other = tts.clone(recording(6)), tts.clone(recording(6, skip=6))
            if options:
                tts._settings = replace(tts._settings, eager=True)
                tts.codec.settings = tts._settings
            tts.load()
            listen(tts, voice)
            total, first, gaps = map(statistics.median, zip(*(listen(tts, voice) for _ in range(3)), strict=True))
            yield name, "sentence", *rates(SENTENCE_FRAMES, 1, total), f"{first * 1e3:.0f}", f"{gaps * 1e3:.0f}"
            yield name, "sentence, a voice's first use", "", "", f"{listen(tts, other)[1] * 1e3:.0f}", ""
            long = tts.speak(TEXT, voice, max_tokens=CHUNK_FRAMES)
            yield name, f"{len(TEXT):,} characters", *rates(CHUNK_FRAMES, len(long.chunks), long.timings.total), "", ""
            print(tts.precisions, file=sys.stderr)

    def rates(frames, chunks, total):
        flops = chunks * (2 * frames * FRAME_WEIGHTS + codec_flops(frames))
        return f"{chunks * frames * 0.08 / total:.1f}", f"{flops / total / 1e9 / peak:.0%}"

    print_table(["", "Work", "x real time", "Of f32 peak", "First audio, ms", "Gaps, ms"], rows())


def codec(peak):
    def rows():
        models = [create("moss", CODEC, Settings(threads=CORES, eager=eager)) for eager in (False, True)]
        for count, length in (1, 20), (4, 4):
            clips = [recording(length, skip=index * length) for index in range(count)]
            codes = models[0].encode(clips)
            for way, given in ("encode", clips), ("decode", codes):
                ours = seconds(lambda way=way, given=given: getattr(models[0], way)(given), 2)
                getattr(models[1], way)(given[0][:2] if way == "decode" else recording(1))
                eager = seconds(lambda way=way, given=given: getattr(models[1], way)(given), 1, warm_up=False)
                share = count * codec_flops(len(codes[0])) / ours / 1e9 / peak
                speeds = (f"{count * length / taken:.1f}" for taken in (ours, eager))
                yield f"{way}, {count} x {length} s", *speeds, f"{share:.0%}"

    print_table(["Codec, f32", "x real time", "Eager f32", "Of f32 peak"], rows())


def command(peak):
    def rows():
        for precision in "auto", "f32":
            with tempfile.TemporaryDirectory() as folder:
                call = [*AURICLE, "speak", "Hello.", "--max-tokens", 12, "-o", f"{folder}/hello.wav"]
                call += ["--model", MODEL, "--codec", CODEC, "--device", "cpu", "--precision", precision]
                taken, megabytes = sorted(whole_process(call) for _ in range(3))[1]
            yield precision, f"{taken:.2f}", f"{megabytes:.0f}"

    print_table(['`auricle speak "Hello." --max-tokens 12`', "Seconds", "Peak MB"], rows())


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # every chunk reaches its cap
    parts = {"command": command, "codec": codec, "speech": speech}
    peak = describe_machine()
    for part in sys.argv[1:] or parts:
        parts[part](peak)
