"""Parakeet on real speech, beside onnx-asr in 8 bits."""

import shutil
from functools import partial

import numpy as np
import soundfile
from support import SHARED
from word_errors import english_clips, wer

from auricle import Audio
from auricle.models.table import RECOGNIZERS
from auricle.runtime.precision import faster_candidates
from auricle.runtime.settings import Settings
from benchmarks import flops, ours, peers
from benchmarks.inputs import Input, format_duration
from benchmarks.measure import CORES, seconds
from benchmarks.processes import ModelProcess
from benchmarks.run import CPU
from benchmarks.table import PeerResult, Row

TABLE, WORK = "transcription", "Transcribing with Parakeet"


def parakeet(run):
    paths = english_clips(SHARED / "audio/speech")[::4]
    clips, short, peak = _input(paths[: run.size(len(paths))]), _input([short_talk(run)]), integer_peak()

    def row(interface, given, taken, peer_results=()):
        share = sum(map(flops.parakeet, given.lengths)) / taken[0] / peak
        return Row(TABLE, WORK, interface, given.label, *taken, given.seconds, share, peer_results)

    with ModelProcess(peers.OnnxAsr, onnx_files(run), "careful", out := run.new_path()) as process:
        process.warm_up("transcribe", short.items, CORES)()
        taken = process.time("transcribe", clips, CORES)
    peer_results = [PeerResult(f"onnx-asr, int8, {CORES} x 1, {_errors(clips, out)}", *taken)]
    with ModelProcess(ours.Transcriber, out := run.new_path()) as process:
        process.call("load", short.items)
        taken = process.time("transcribe", clips)
        yield row(f"Python, {_errors(clips, out)}", clips, taken, peer_results)
    (folder := run.new_path()).mkdir()
    for path in clips.items:
        shutil.copy(path, folder)

    def encode(source):
        return run.command("encode", source, "-o", run.new_path(), "--transcribe", *CPU)

    encode(short.items[0])  # which compiles any form of the networks that only this command uses
    yield row("command, `encode --transcribe`", clips, encode(folder), peer_results)
    taken = run.median_run(partial(run.command, "transcribe", *short.items, *CPU), may_compile=True)
    yield row("command, `transcribe`", short, taken)


def short_talk(run):
    """A file with 10 s of real speech."""
    talk = Audio.read(SHARED / "audio/long/moby-dick.flac")
    Audio(talk.samples[: 10 * talk.rate], talk.rate).save(path := run.new_path(".flac"))
    return path


def onnx_files(run):
    """The peer's files, which are made once from the published weights and kept beside the stand-ins."""
    return run.exported("parakeet", "parakeet", RECOGNIZERS["parakeet"].default_checkpoint)


def integer_peak(rows=1024, size=4096):
    """The GOP/s of a large 8-bit product on all cores, in the form that is fastest on this CPU."""
    from auricle.runtime.openvino.network import plugin_options
    from auricle.runtime.openvino.toolkit import core, ops, ov
    from auricle.runtime.openvino.weight_types import store_as

    settings = next(each for each in faster_candidates(Settings(threads=CORES), "integers") if each.precision == "int8")
    values = np.random.default_rng(0).standard_normal((size, size), np.float32)
    given = ops.parameter([-1, size], np.float32)
    model = ov.Model([ops.matmul(given, ops.constant(values), False, True)], [given])
    store_as(model, settings.weight_type)
    request = core().compile_model(model, "CPU", plugin_options(settings, 1)).create_infer_request()
    product = partial(request.infer, [values[:rows]], share_inputs=True, share_outputs=True)
    fastest = min(seconds(product, 1, warm_up=False) for _ in range(8))
    return 2 * rows * size**2 / fastest / 1e9


def _input(paths):
    lengths = [soundfile.info(path).duration for path in paths]
    label = f"{len(paths)} English clips, " * (len(paths) > 1) + format_duration(sum(lengths))
    return Input(label, None, paths, lengths)


def _errors(given, out):
    texts = [(path.with_suffix(".txt").read_text(), (out / f"{path.stem}.txt").read_text()) for path in given.items]
    return f"WER {wer(*zip(*texts, strict=True)):.2%}"


CASES = {"parakeet": parakeet}
