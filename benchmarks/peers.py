"""The packages that auricle is compared with, for a `ModelProcess` to run. Each imports its own libraries."""

import tempfile
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import soundfile
import soxr


def load(file, rate=None):
    """The samples that `librosa.load` gives, without its import and with a faster mean of the channels."""
    samples, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
    mono = sum(samples.T[1:], samples[:, 0]) / np.float32(samples.shape[1])
    return mono if rate in (None, own_rate) else soxr.resample(mono, own_rate, rate, "HQ")


def load_stereo(file, rate):
    """[samples, 2], in which one channel is resampled once and then doubled."""
    samples, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
    samples = samples if rate == own_rate else soxr.resample(samples, own_rate, rate, "HQ")
    return np.tile(samples, (1, 2 // samples.shape[1]))


class WhisperMel:
    """transformers' feature extractor, without its default padding to 30 s."""

    def __init__(self, folder, checkpoint):
        from transformers import WhisperFeatureExtractor

        self._extractor = WhisperFeatureExtractor()

    def encode(self, files, threads):
        return [np.concatenate(list(self._pieces(load(file, 16_000)))) for file in files]

    def _pieces(self, clip):
        for start in range(0, len(clip), 480_000):
            piece = np.pad(clip[start : start + 480_000], (0, 359))  # to the last frame that hears it
            yield self._extractor(piece, sampling_rate=16_000, padding="longest").input_features[0].T


class TorchMel:
    """GLM-TTS's prompt mel by `torch.stft`, as upstream computes it."""

    def __init__(self, folder, checkpoint):
        import librosa
        import torch

        self._torch, self._window = torch, torch.hann_window(1920)
        self._filters = torch.tensor(librosa.filters.mel(sr=24_000, n_fft=1920, n_mels=80, fmax=8000))

    def encode(self, files, threads):
        return [self._mel(self._torch.from_numpy(np.pad(load(file, 24_000), 720, "reflect"))) for file in files]

    def _mel(self, clip):
        spectrum = self._torch.stft(clip, 1920, 480, window=self._window, center=False, return_complex=True)
        return (self._filters @ (spectrum.real**2 + spectrum.imag**2 + 1e-9).sqrt()).clamp(min=1e-5).log().T.numpy()


class Pyloudnorm:
    """Loudness by pyloudnorm, which is one of the four levels."""

    def __init__(self, folder, checkpoint):
        import pyloudnorm

        self._meter = cache(pyloudnorm.Meter)

    def encode(self, files, threads):
        clips = map(soundfile.read, files)
        return [{"loudness": self._meter(rate).integrated_loudness(samples)} for samples, rate in clips]


class SileroVad:
    """The silero-vad package's sequence model, which is several times as fast as its default."""

    def __init__(self):
        import silero_vad

        self._find = silero_vad.get_speech_timestamps_sequence
        self._model = silero_vad.load_silero_vad(sequence=True)

    def segment(self, files, threads):
        return [self._find(load(file, 16_000), self._model, max_speech_duration_s=30) for file in files]


class SherpaOnnx:
    """sherpa-onnx's diarizer on the same two networks, tuned: a window every 5 s, threshold 0.7 and no smoothing."""

    def __init__(self, campplus):
        from auricle.models.pyannote.model import PUBLISHED

        self._folder = tempfile.TemporaryDirectory()
        sizes = {"window_size": 160_000, "receptive_field_size": 991, "receptive_field_shift": 270}
        classes = {"num_speakers": 3, "powerset_max_classes": 2, "num_classes": 7}
        features = {"normalize_samples": 1, "feature_normalize_type": "global-mean"}
        self._segmentation = self._with_metadata(PUBLISHED.weights().files[0], **sizes, **classes)
        self._embedding = self._with_metadata(
            campplus, framework="3d-speaker", language="English", output_dim=192, **features
        )
        self._diarizer = cache(self._load)

    def diarize(self, files, threads):
        return [self.turns(load(file, 16_000), threads) for file in files]

    def turns(self, samples, threads):
        turns = self._diarizer(threads).process(samples).sort_by_start_time()
        return [(turn.start, turn.end, turn.speaker) for turn in turns]

    def _with_metadata(self, path, **metadata):
        """A copy of the file with the keys that sherpa-onnx's own exports have."""
        import onnx

        model = onnx.load(path)
        onnx.helper.set_model_props(model, {"sample_rate": "16000"} | {key: str(own) for key, own in metadata.items()})
        onnx.save(model, copy := str(Path(self._folder.name, path.name)))
        return copy

    def _load(self, threads):
        import sherpa_onnx as sherpa

        windows = sherpa.OfflineSpeakerSegmentationPyannoteModelConfig(self._segmentation, window_shift_ratio=0.5)
        config = sherpa.OfflineSpeakerDiarizationConfig(
            sherpa.OfflineSpeakerSegmentationModelConfig(windows, threads),
            sherpa.SpeakerEmbeddingExtractorConfig(self._embedding, threads),
            sherpa.FastClusteringConfig(threshold=0.7),
            min_duration_on=0,
            min_duration_off=0,
        )
        return sherpa.OfflineSpeakerDiarization(config)


class OnnxAsr:
    """Parakeet in onnx-asr, on one thread and a file at a time. Writes the text of each into the folder `out`."""

    def __init__(self, folder, recipe, out):
        import onnx_asr
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        where = {"sess_options": options, "providers": ["CPUExecutionProvider"]}
        self._model = onnx_asr.load_model("nemo-conformer-tdt", folder, quantization=recipe, **where)
        self._out = out
        out.mkdir(exist_ok=True)

    def transcribe(self, files, threads):
        for file in files:
            (self._out / f"{file.stem}.txt").write_text(self.recognize(load(file, 16_000)))

    def recognize(self, samples):
        return self._model.recognize(samples)


class FasterWhisper:
    """At its fastest: int8, greedy, in batches of 8, and with neither timestamps, word times nor retries."""

    def __init__(self, folder):
        from faster_whisper import BatchedInferencePipeline, WhisperModel

        self._model = cache(
            lambda threads: BatchedInferencePipeline(
                WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=threads)
            )
        )

    def recognize(self, windows, threads):
        bounds = pairwise([0, *accumulate(len(window) / 16_000 for window in windows)])
        clips = [{"start": start, "end": end} for start, end in bounds]
        options = {"language": "en", "beam_size": 1, "batch_size": 8, "without_timestamps": True}
        segments, _ = self._model(threads).transcribe(np.concatenate(windows), clip_timestamps=clips, **options)
        return [segment.text for segment in segments]


class Lhotse:
    """Resamples cuts, and saves them as 16-bit WAV files with a manifest."""

    def __init__(self, rate):
        import lhotse

        self._lhotse, self._rate = lhotse, rate

    def describe(self, files, threads):
        """The cuts are made beforehand, as auricle's corpus is."""
        return [self._lhotse.Recording.from_file(file).to_cut().to_dict() for file in files]

    def export(self, cuts, threads):
        with tempfile.TemporaryDirectory() as out:
            resampled = self._lhotse.CutSet.from_dicts(cuts).resample(self._rate)
            resampled.save_audios(out, "wav", "PCM_16", progress_bar=False).to_file(Path(out, "cuts.jsonl"))
