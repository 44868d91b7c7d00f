"""Every model that takes recordings: encoding, decoding, cleaning and segmenting."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import auricle
from auricle.models.table import model_info
from benchmarks import flops, onnx_peers, ours, peers
from benchmarks.inputs import FLAC
from benchmarks.run import CPU
from benchmarks.work import Work

LONG = (".flac", 44_100, 2)
ONNX, PLAIN_ONNX, PLAIN_TORCH = "ONNX Runtime", "ONNX Runtime, plain network", "PyTorch, plain network"


@dataclass(frozen=True)
class Model:
    """How one model is benchmarked. Its inputs are sized to its speed, so that each measurement takes seconds."""

    folder: int  # seconds
    peers: dict  # classes by name
    gflop: Callable | None = None
    decoder_gflop: Callable | None = None  # if it has a decoder
    pack: str | None = None  # of its stand-in
    export: str | None = None  # the module of `onnx_exports`
    long: int = 0  # seconds of one recording
    sample: tuple = (5, FLAC)  # for comparing results: at the model's rate, and longer than its shortest window
    large: bool = False  # then each input is one call of its network
    starters: dict = field(default_factory=dict)  # as in `Work`


def _same(name, folder, layers, width, **others):
    size = partial(flops.same, layers=layers, width=width)
    gflops = partial(size, unread=16), partial(size, unread=1)
    return Model(folder, {PLAIN_ONNX: onnx_peers.Same}, *gflops, name, "same", sample=(1, LONG), **others)


MODELS = {
    "mimi": Model(
        60,
        {ONNX: onnx_peers.Mimi},
        flops.mimi,
        flops.mimi_decoder,
        export="mimi",
        long=45,
        sample=(11, (".flac", 24_000, 1)),
    ),
    "whisper": Model(
        44,
        {ONNX: onnx_peers.Whisper, "transformers": onnx_peers.WhisperInTransformers},
        flops.whisper,
        export="whisper",
    ),
    "whisper-mel": Model(1800, {"transformers": peers.WhisperMel}, long=600),
    "moss": Model(
        40,
        {PLAIN_ONNX: onnx_peers.MossCodec},
        flops.moss,
        flops.moss,
        "moss-audio-tokenizer-nano",
        "moss_codec",
        sample=(7, (".flac", 48_000, 2)),
    ),
    "same-s": _same("same-s", 14, 6, 768),
    "same-l": _same("same-l", 3, 12, 1536, large=True, starters={PLAIN_TORCH: onnx_peers.SameInPyTorch}),
    "glm-tokens": Model(
        10,
        {PLAIN_ONNX: onnx_peers.GlmTokens},
        flops.glm_tokens,
        pack="glm-tts",
        export="glm_tokens",
        large=True,
        starters={PLAIN_TORCH: onnx_peers.GlmTokensInPyTorch},
    ),
    "glm-speaker": Model(180, {ONNX: onnx_peers.CamPlusPlus}, flops.glm_speaker, pack="glm-tts"),
    "glm-mel": Model(1800, {"torch.stft": peers.TorchMel}, sample=(5, (".flac", 24_000, 1))),
    "dnsmos": Model(90, {ONNX: onnx_peers.Dnsmos}, flops.dnsmos),
    "levels": Model(1200, {"pyloudnorm, loudness alone": peers.Pyloudnorm}),
}


def inputs_for(run, folder, long=0):
    """A clip of 1 s, a mixed folder, and a long recording or None."""
    recordings = run.recordings
    return (
        recordings.file(1),
        recordings.folder(run.size(folder)),
        recordings.file(run.size(long), LONG) if long else None,
    )


def one_model(name, model, run):
    checkpoint = run.stand_in(model.pack)
    weights = checkpoint or model_info(name).default_checkpoint
    exports = model.export and run.exported(name, model.export, weights)
    auricle.load(name, checkpoint)  # any download comes before the clock starts
    target = f"{name}={checkpoint}" if checkpoint else name

    def encode(source, out):
        return "encode", source, "-o", out, "--to", target, *CPU

    theirs, starters = (
        {title: (make, exports, weights) for title, make in own.items()} for own in (model.peers, model.starters)
    )
    sides = (ours.Model, name, checkpoint), theirs
    inputs, sample = inputs_for(run, model.folder, model.long), run.recordings.file(*model.sample)
    encoding = Work(run, "encoding", f"`{name}`", "encode", *sides, encode, model.gflop, sample, model.large, starters)
    yield from encoding.rows(*inputs, keep=bool(model.decoder_gflop))
    if model.decoder_gflop:
        clip, folder, sample = (replace(own, items=encoding.results[own.path]) for own in (*inputs[:2], sample))
        gflop = model.decoder_gflop
        decoding = Work(run, "decoding", f"`{name}`, decoding", "decode", *sides, None, gflop, sample, model.large)
        yield from decoding.rows(clip, folder)


def clean(run):
    checkpoint = run.stand_in("metricgan-plus")
    model, exports = f"metricgan-plus={checkpoint}", run.exported("metricgan", "metricgan", checkpoint)

    def arguments(source, out):
        return "clean", source, "-o", out if source.is_dir() else f"{out}.flac", "--model", model, *CPU

    theirs = {
        PLAIN_ONNX: (onnx_peers.MetricGan, exports),
        "OpenVINO, plain network": (onnx_peers.MetricGanInOpenVino, exports),
    }
    sides, sample = ((ours.Denoiser, model), theirs), run.recordings.file(5)
    work = Work(run, "cleaning", "`clean`", "clean", *sides, arguments, flops.metricgan, sample)
    yield from work.rows(*inputs_for(run, 600, 300))


def segment(run):
    def arguments(source, out):
        return "encode", source, "-o", out, "--segment", *CPU

    sides = (ours.Segmenter,), {"silero-vad": (peers.SileroVad,)}
    yield from Work(run, "cleaning", "`--segment`", "segment", *sides, arguments).rows(*inputs_for(run, 1200, 600))


CASES = {name: partial(one_model, name, model) for name, model in MODELS.items()} | {"clean": clean, "segment": segment}
