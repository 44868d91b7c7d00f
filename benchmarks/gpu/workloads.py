"""What each model is given. A workload loads a model and returns a function, which does so many seconds of its work."""

from functools import partial

import numpy as np

from auricle import Audio
from auricle.audio.convert import Converter
from auricle.models import create
from auricle.models.base import Codec
from auricle.models.check import voice_like
from auricle.models.glm.speaker.cells import CellEmbedder
from auricle.models.moss_codec.sizes import CODEBOOK_SIZE, CODEBOOKS
from auricle.models.moss_tts.model import MossTts
from auricle.models.moss_tts.prompt import audio_rows
from auricle.models.moss_tts.sampling import SamplingParams, SamplingState
from auricle.models.pyannote.model import Segmenter
from auricle.models.recognizer import RATE, create_recognizer
from auricle.models.table import MODELS, RECOGNIZERS
from auricle.runtime.checkpoints.checkpoint import Checkpoint, Weights
from auricle.runtime.kv_cache import PageTable
from auricle.speech.scheduler import FRAME_SECONDS
from benchmarks.gpu import checkpoints

_WRITERS = {  # by the name in the model table
    "mimi": checkpoints.mimi,
    "whisper-mel": checkpoints.whisper,
    "whisper": checkpoints.whisper,
    "moss": checkpoints.moss_codec,
    "same-s": checkpoints.same_s,
    "same-l": checkpoints.same_l,
    "glm-tokens": checkpoints.glm_tokens,
    "glm-tokens-vllm": checkpoints.glm_tokens,
    "glm-speaker": checkpoints.cam_plus_plus,
    "metricgan-plus": checkpoints.metricgan_plus,
    "parakeet": checkpoints.parakeet,
}
_VOICE = voice_like(15, RATE).samples[:, 0]


def _clips(seconds):
    """Clips of up to 15 s that last `seconds` in all, and are not all of one length. Under a second, there is one."""
    if seconds < 1:
        return [_VOICE[: int(seconds * RATE)]]
    pairs = int(np.ceil(seconds / 20))
    return [_VOICE[: int(seconds / pairs * share * RATE)] for _ in range(pairs) for share in (0.7, 0.3)]


def _model(name, checkpoint, settings):
    model = create(name, checkpoint, settings)

    def work(seconds):
        results = model.encode_clips([model.preprocess(Converter(Audio(clip, RATE))) for clip in _clips(seconds)])
        if isinstance(model, Codec):
            model.decode(results)

    return work


def _recognizer(name, checkpoint, settings):
    model = create_recognizer(f"{name}={checkpoint}", settings)
    return lambda seconds: model.recognize(_clips(seconds), "en")


def _segmenter(checkpoint, settings):
    model = Segmenter(Weights((checkpoint,)), settings)
    return lambda seconds: model(clips := _clips(seconds), [np.array([0])] * len(clips))


def _embedder(checkpoint, settings):
    model = CellEmbedder(Weights((checkpoint,)), settings)
    return lambda seconds: model(_clips(seconds))


def _speech(streams, checkpoint, settings):
    """Frames for so many `streams`. Their codes are forced, so that a near tie cannot send two devices apart."""
    model = MossTts(Checkpoint.at(checkpoint), settings, settings)

    def work(seconds):
        random, cache, tables = np.random.default_rng(0), model.new_kv_cache(), [PageTable() for _ in range(streams)]
        states = [SamplingState(SamplingParams(top_k=1), SamplingParams(0.8, 25, 0.95), 1.2, random) for _ in tables]
        rows = [audio_rows(random.integers(CODEBOOK_SIZE, size=(1 + (2 + n) % 4, CODEBOOKS))) for n in range(streams)]
        for _ in range(max(2, round(seconds / streams / FRAME_SECONDS))):
            codes = random.integers(CODEBOOK_SIZE, size=(streams, CODEBOOKS))
            model.sample_frames(model.forward(cache, tables, rows), states, codes)
            rows = list(audio_rows(codes)[:, None])

    return work


def workloads(small):
    """By name: the function that writes the checkpoint, if there is one, and the workload.

    Silero is not among them, as it always runs on the CPU.
    """
    found = {}
    for table, suffix, workload in (MODELS, "", _model), (RECOGNIZERS, "-recognizer", _recognizer):
        for name, row in table.items():
            found[name + suffix] = row.default_checkpoint and _WRITERS[name], partial(workload, name)
    found["diarize-segmenter"] = checkpoints.segmentation, _segmenter
    found["diarize-embedder"] = checkpoints.cam_plus_plus, _embedder
    for streams in [3] if small else [1, 30]:
        found[f"speech-{streams}"] = checkpoints.moss_tts, partial(_speech, streams)
    return found
