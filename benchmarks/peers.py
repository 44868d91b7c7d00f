"""The implementations that auricle is compared with, for a `ModelProcess` to run. Each imports its own libraries."""

import sys
import tempfile
import types
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr


def load(file, rate=None):
    """The samples that `librosa.load` gives, without its import and with a faster mean of the channels."""
    samples, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
    mono = sum(samples.T[1:], samples[:, 0]) / np.float32(samples.shape[1])
    return mono if rate in (None, own_rate) else soxr.resample(mono, own_rate, rate, "HQ")


class Transformers:
    """Mimi or Whisper in transformers, one file at a time, which on a CPU is faster than padded batches."""

    def __init__(self, name, checkpoint):
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        torch.set_grad_enabled(False)
        self._name, self._tensor, self._out = name, torch.tensor, tempfile.TemporaryDirectory()
        if name == "mimi":
            self._model = transformers.MimiModel.from_pretrained("kyutai/mimi")
        else:
            self._extractor = transformers.WhisperFeatureExtractor()
        if name == "whisper":
            self._model = transformers.WhisperModel.from_pretrained("openai/whisper-base").encoder

    def encode(self, files, threads):
        for file in files:
            for result in self._mimi(file) if self._name == "mimi" else self._whisper(file):
                np.save(Path(self._out.name, "result.npy"), result.numpy())

    def decode(self, arrays, threads):
        for codes in arrays:
            self._model.decode(self._tensor(codes.T[None]))

    def _mimi(self, file):
        return self._model.encode(self._tensor(load(file, 24_000))[None, None]).audio_codes

    def _whisper(self, file):
        clip = load(file, 16_000)
        for start in range(0, len(clip), 480_000):
            mels = self._extractor(clip[start : start + 480_000], sampling_rate=16_000, return_tensors="pt")
            yield self._model(mels.input_features)[0] if self._name == "whisper" else mels.input_features


class Eager:
    """auricle's own reader, windows and network, run by PyTorch: it too leaves out padding and what nothing reads."""

    def __init__(self, name, checkpoint):
        from auricle.models import create
        from auricle.runtime.settings import Settings

        self._model = cache(lambda threads: create(name, checkpoint, Settings(threads=threads, backend="torch")))

    def encode(self, files, threads):
        self._model(threads).encode(files)

    def decode(self, arrays, threads):
        self._model(threads).decode(arrays)


@cache
def _session(path, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options)


class OnnxRuntime:
    """The published ONNX file of CAM++ or DNSMOS, on auricle's filter bank or windows."""

    def __init__(self, name, checkpoint):
        import auricle

        self._path = auricle.load(name, checkpoint).weights.files[0]
        self._inputs = self._windows if name == "dnsmos" else self._features

    def encode(self, files, threads):
        session = _session(self._path, threads)
        for file in files:
            for given in self._inputs(load(file, 16_000)):
                session.run(None, {session.get_inputs()[0].name: given[None]})

    def _features(self, clip):
        from auricle.models.glm.speaker.fbank import fbank

        features = fbank(clip)
        return [features - features.mean(axis=0)]

    def _windows(self, clip, size=144_160):
        return np.resize(clip, (max(1, len(clip) // size), size))


class TorchMel:
    """GLM-TTS's prompt mel by `torch.stft`."""

    def __init__(self, name, checkpoint):
        import librosa
        import torch

        self._torch = torch
        self._filters = torch.tensor(librosa.filters.mel(sr=24_000, n_fft=1920, n_mels=80, fmax=8000))

    def encode(self, files, threads):
        torch = self._torch
        for file in files:
            clip = torch.tensor(np.pad(load(file, 24_000), 720, "reflect"))
            spectrum = torch.stft(clip, 1920, 480, window=torch.hann_window(1920), center=False, return_complex=True)
            (self._filters @ (spectrum.real**2 + spectrum.imag**2 + 1e-9).sqrt()).clamp(min=1e-5).log()


class Pyloudnorm:
    """Loudness by pyloudnorm, which is one of the four levels."""

    def __init__(self, name, checkpoint):
        import pyloudnorm

        self._meter = cache(pyloudnorm.Meter)

    def encode(self, files, threads):
        for samples, rate in map(soundfile.read, files):
            self._meter(rate).integrated_loudness(samples)


class SileroVad:
    """The silero-vad package's sequence model, which is several times as fast as its default."""

    def __init__(self):
        import silero_vad

        self._find = silero_vad.get_speech_timestamps_sequence
        self._model = silero_vad.load_silero_vad(sequence=True)

    def segment(self, files, threads):
        for file in files:
            self._find(load(file, 16_000), self._model, max_speech_duration_s=30)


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


class SpeechBrain:
    """SpeechBrain's MetricGAN+, with its mask network in OpenVINO, which is faster than in torch."""

    def __init__(self, checkpoint):
        import torch

        sys.modules["torchaudio"] = types.ModuleType("torchaudio")  # it would only read and resample
        sys.modules["torchaudio"].__version__ = "2.9.0"
        from speechbrain.lobes.models.MetricGAN import EnhancementGenerator
        from speechbrain.processing import features, signal_processing

        from auricle.runtime.openvino.toolkit import core, ov

        class Unpacked(EnhancementGenerator):
            def forward(self, x):
                return super().forward(x, None)

        torch.set_grad_enabled(False)
        network = Unpacked().eval()
        network.load_state_dict(torch.load(checkpoint / "enhance_model.ckpt", weights_only=True))
        model = ov.convert_model(network, example_input=torch.zeros(1, 9, 257), input=[1, -1, 257])
        self._mask = cache(
            lambda threads: core().compile_model(
                model, "CPU", {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
            )
        )
        sizes = {"sample_rate": 16_000, "n_fft": 512, "win_length": 32, "hop_length": 16}
        self._transforms = [kind(**sizes, window_fn=torch.hamming_window) for kind in (features.STFT, features.ISTFT)]
        self._magnitude, self._resynthesize = features.spectral_magnitude, signal_processing.resynthesize
        self._tensor, self._out = torch.from_numpy, tempfile.TemporaryDirectory()

    def clean(self, files, threads):
        for file in files:
            noisy = self._tensor(load(file, 16_000))[None]
            features_in = self._magnitude(self._transforms[0](noisy), power=0.5).log1p()
            mask = self._tensor(self._mask(threads)(features_in.numpy(), share_outputs=True)[0])
            cleaned = self._resynthesize((mask * features_in).expm1(), noisy, *self._transforms)
            soundfile.write(Path(self._out.name, "cleaned.flac"), cleaned[0].numpy(), 16_000)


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
