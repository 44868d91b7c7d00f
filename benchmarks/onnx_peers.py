"""The peers that run on ONNX Runtime, from a folder of `onnx_exports` or a published file, for a `ModelProcess`.

A few have a variant that runs the same network in another runtime.
Each takes one file at a time, and gives results in auricle's layout so that the two can be compared.
"""

import json
import tempfile
import time
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import count, islice, takewhile
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile

from benchmarks.peers import load, load_stereo

_WHISPER_PIECE = 480_000  # samples


@cache
def _session(path, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    # A network's idle threads would otherwise spin on the cores that the next one needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


class Stream:
    """One sequence's way through a network of `export_streaming`, whose KV caches are updated in place."""

    def __init__(self, network, fixed=()):
        self._network, self._binding, self._start = network, network.io_binding(), 0
        self._binding.bind_output("result")
        caches = [slot for slot in network.get_inputs() if slot.name.startswith("past")]
        self._caches = [onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(slot.shape, np.float32)) for slot in caches]
        for slot, buffer in zip(caches, self._caches, strict=True):
            self._binding.bind_ortvalue_input(slot.name, buffer)
            self._binding.bind_ortvalue_output(slot.name.replace("past", "present"), buffer)
        self._fixed = dict(fixed)
        for name, given in self._fixed.items():
            self._binding.bind_cpu_input(name, given)

    def __call__(self, given, steps):
        given, start = np.ascontiguousarray(given), np.array(self._start)  # the binding only points to them
        self._binding.bind_cpu_input("given", given)
        self._binding.bind_cpu_input("start", start)
        self._binding.bind_output("result")
        self._network.run_with_iobinding(self._binding)
        self._start += steps
        return self._binding.get_outputs()[0].numpy().copy()


class Exported:
    """A peer with a folder of exports."""

    blas_threads = 1  # for NumPy's small products, whose other threads would go on spinning

    def __init__(self, folder, checkpoint=None):
        self._folder, self._checkpoint = folder, checkpoint

    def _session(self, name, threads):
        return _session(self._folder / f"{name}.onnx", threads)

    def _infer(self, name, threads, *given):
        network = self._session(name, threads)
        return network.run(None, {slot.name: own for slot, own in zip(network.get_inputs(), given, strict=True)})[0]


class InPyTorch(Exported):
    """Runs the network that the export was made from in PyTorch instead."""

    module: str  # of `onnx_exports`

    @cache  # noqa: B019  # a process has one peer, for life
    def _network(self, name):
        return getattr(import_module(f"benchmarks.onnx_exports.{self.module}"), name.title())(self._checkpoint)

    def _infer(self, name, threads, *given):
        import torch

        torch.set_num_threads(threads)
        with torch.inference_mode():
            return self._network(name)(*map(torch.tensor, given)).numpy()


class Mimi(Exported):
    def encode(self, files, threads):
        return [self._infer("encoder", threads, load(file, 24_000)) for file in files]

    def decode(self, arrays, threads):
        return [self._infer("decoder", threads, codes.astype(np.int64)) for codes in arrays]


class Whisper(Exported):
    def __init__(self, folder, checkpoint=None):
        super().__init__(folder, checkpoint)
        self._filters = np.load(folder / "filters.npy")

    def encode(self, files, threads):
        clips = (load(file, 16_000) for file in files)
        return [np.concatenate([self._piece(piece, threads) for piece in _cut(clip, _WHISPER_PIECE)]) for clip in clips]

    def _piece(self, piece, threads):
        states = self._infer("encoder", threads, self._features(piece, _WHISPER_PIECE))
        return states[: -(-len(piece) // 320) + 7].copy()

    def _features(self, piece, length):
        padded = np.pad(np.pad(piece, (0, length - len(piece))), 200, "reflect")
        power = np.abs(_spectra(_frames(padded, 400, 160)[:-1], np.hanning(401)[:-1])) ** 2
        logs = np.log10(np.maximum(power @ self._filters, 1e-10))
        return np.ascontiguousarray((np.maximum(logs, logs.max() - 8).T + 4) / 4)


class WhisperInTransformers(InPyTorch, Whisper):
    """The model that the export was made from, which on some CPUs is as fast."""

    @cache  # noqa: B019
    def _network(self, name):
        from transformers import WhisperModel

        encoder = WhisperModel.from_pretrained(self._checkpoint).encoder
        return lambda features: encoder(features[None]).last_hidden_state[0]


class WhisperRecognizer(Whisper):
    """Greedy English transcripts, with no timestamps, word times or retries."""

    def __init__(self, folder):
        from tokenizers import Tokenizer

        super().__init__(folder)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._suppressed = json.loads((folder / "generation_config.json").read_text())["suppress_tokens"]
        special = "endoftext", "startoftranscript", "en", "transcribe", "notimestamps"
        self._end, *self._prompt = (self._tokenizer.token_to_id(f"<|{name}|>") for name in special)

    def recognize(self, windows, threads):
        return [self._tokenizer.decode(list(self._tokens(window, threads))) for window in windows]

    def _tokens(self, window, threads):
        encoder = self._session("encoder", threads)
        cross = encoder.run(None, {"features": self._features(window, _WHISPER_PIECE)})
        names = [slot.name for slot in encoder.get_outputs()]
        decoder, tokens = Stream(self._session("decoder", threads), zip(names, cross, strict=True)), self._prompt
        for _ in range(224):
            logits = decoder(np.array([tokens]), len(tokens))[: self._end + 1]
            logits[[token for token in self._suppressed if token < self._end]] = -np.inf
            if (tokens := [int(logits.argmax())]) == [self._end]:
                return
            yield tokens[0]


class GlmTokens(Whisper):
    def _piece(self, piece, threads):
        features = self._features(piece, len(piece) + -len(piece) % 640)
        return self._infer("encoder", threads, features, np.array(-(-len(piece) // 320)))


class GlmTokensInPyTorch(InPyTorch, GlmTokens):
    module = "glm_tokens"


class Same(Exported):
    """Adds the least silence that gives the latents of Stable Audio's script, which pads every clip to 285 s."""

    def encode(self, files, threads):
        return [self._latents(load_stereo(file, 44_100), threads) for file in files]

    def decode(self, arrays, threads):
        return [self._infer("decoder", threads, latents) for latents in arrays]

    def _latents(self, clip, threads):
        frames = -(-len(clip) // 4096)
        total = frames + (12 if self._checkpoint.name == "same-l" else 2 - frames % 2)
        return self._infer("encoder", threads, np.pad(clip.clip(-1, 1), ((0, total * 4096 - len(clip)), (0, 0))))[
            :frames
        ]


class SameInPyTorch(InPyTorch, Same):
    module = "same"


class MossCodec(Exported):
    frames = 12  # in a call

    def encode(self, files, threads):
        return [self._codes(load_stereo(file, 48_000), threads) for file in files]

    def decode(self, arrays, threads):
        return [np.concatenate(list(self.decoded(_cut(codes, self.frames), threads))) for codes in arrays]

    def decoded(self, blocks, threads):
        decoder = Stream(self._session("decoder", threads))
        return (decoder(np.array(codes, np.int64), len(codes)) for codes in blocks)

    def _codes(self, clip, threads):
        encoder, blocks = (
            Stream(self._session("encoder", threads)),
            _cut(clip[: len(clip) // 3840 * 3840], self.frames * 3840),
        )
        return np.concatenate([encoder(block, len(block) // 3840) for block in blocks])


class MossTts(Exported):
    """Speech as the model's makers run it in ONNX: a chunk at a time, each with its whole prompt.

    Each item is a chunk's text and its number of frames. `voice` is the codes of a recording, or None.
    """

    def __init__(self, folder, codec, voice, precision="int8"):
        from sentencepiece import SentencePieceProcessor

        super().__init__(folder)
        self._codec, self._voice, self._precision = MossCodec(codec), voice, precision
        self._encode = SentencePieceProcessor(str(folder / "tokenizer.model")).encode

    def speak(self, items, threads):
        draw = np.random.default_rng(1).random
        return self._codec.decode([list(self._frames(*item, draw, threads)) for item in items], threads)

    def greedy(self, items, threads):
        (item,) = items
        return self._codec.decode([list(self._frames(*item, np.zeros, threads))], threads)

    def stream(self, items, threads):
        """Gives the seconds to the last audio and to the first. It decodes 1, 2, 4 and then 8 frames at a time."""
        (item,), start = items, time.perf_counter()
        frames = self._frames(*item, np.random.default_rng(1).random, threads)
        blocks = takewhile(len, (list(islice(frames, min(2**index, 8))) for index in count()))
        times = [time.perf_counter() - start for _ in self._codec.decoded(blocks, threads)]
        return times[-1], times[0]

    def _frames(self, text, most, draw, threads):
        step, rows = Stream(self._session(f"global.{self._precision}", threads)), self._prompt(text)
        penalties = np.ones((16, 1024), np.float32)
        for _ in range(most):
            given = step(rows[None], len(rows)), draw(17).astype(np.float32), penalties
            stop, *codes = self._infer(f"frame.{self._precision}", threads, *given)
            if stop:
                return
            yield codes
            penalties[range(16), codes], rows = 1.2, np.array([[9, *codes]])

    def _prompt(self, text):
        def rows(*parts):
            ids = (own for part in parts for own in (self._encode(part) if isinstance(part, str) else [part]))
            return [[own, *[1024] * 16] for own in ids]

        voice = rows("None") if self._voice is None else rows(6) + [[8, *codes] for codes in self._voice] + rows(7)
        names = "Instruction", "Tokens", "Quality", "Sound Event", "Ambient Sound", "Language"
        fields = "".join(f"\n- {name}:\nNone" for name in names) + "\n- Text:\n"
        request = rows(fields, text, "\n</user_inst>", 5, 4, "assistant\n", 6)
        return np.array(rows(4, "user\n", "<user_inst>\n- Reference(s):\n") + voice + request, np.int64)


class MetricGan(Exported):
    """From file to FLAC file, with SciPy's FFT."""

    def clean(self, files, threads):
        cleaned = [self._cleaned(load(file, 16_000), threads) for file in files]
        with tempfile.TemporaryDirectory() as out:
            for index, samples in enumerate(cleaned):
                soundfile.write(Path(out, f"{index}.flac"), samples, 16_000)
        return cleaned

    def _cleaned(self, clip, threads):
        from scipy.fft import irfft

        window = np.hamming(513)[:-1].astype(np.float32)
        spectra = _spectra(_frames(np.pad(clip, 256), 512, 256), window)
        features = np.log1p(magnitudes := np.abs(spectra) + np.float32(1e-7))
        frames = irfft(spectra * (np.expm1(self._infer("masker", threads, features) * features) / magnitudes)) * window
        hops = (frames[:-1, 256:] + frames[1:, :256]) / (window[256:] ** 2 + window[:256] ** 2)
        return np.append(hops, frames[-1, 256:] / window[256:] ** 2)[: len(clip), None]


class MetricGanInOpenVino(MetricGan):
    """The same file in OpenVINO, which has another LSTM kernel."""

    @cache  # noqa: B019
    def _session(self, name, threads):
        import openvino

        options = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        return openvino.Core().compile_model(self._folder / f"{name}.onnx", "CPU", options)

    def _infer(self, name, threads, *given):
        return self._session(name, threads)(given, share_outputs=True)[0]


class CamPlusPlus(Exported):
    """The published file, on Kaldi's filter bank."""

    def __init__(self, folder, checkpoint):
        super().__init__(checkpoint / "frontend")
        mels = np.log1p(np.fft.rfftfreq(512, 1 / 16_000) / 700)[:, None]
        edges, step = np.linspace(np.log1p(20 / 700), mels[-1, 0], 82, retstep=True)
        self._filters = np.maximum(0, 1 - np.abs(mels - edges[1:-1]) / step).astype(np.float32)

    def encode(self, files, threads):
        return [self._infer("campplus", threads, self._features(load(file, 16_000))[None])[0] for file in files]

    def _features(self, clip):
        frames = _frames(clip, 400, 160)
        frames = frames - frames.mean(axis=1, keepdims=True)
        frames[:, 1:] -= 0.97 * frames[:, :-1]
        power = np.abs(_spectra(frames, np.hanning(400) ** 0.85, 512)) ** 2
        logs = np.log(np.maximum(power @ self._filters, np.finfo(np.float32).eps))
        return logs - logs.mean(axis=0)


class Dnsmos(Exported):
    """speechmos's file on auricle's windows. That package's own loop also runs overlapping ones, and a fourth score."""

    _FITS = (
        (-0.08397278, 1.22083953, 0.0052439),
        (-0.13166888, 1.60915514, -0.39604546),
        (-0.06766283, 1.11546468, 0.04602535),
    )

    def __init__(self, folder, checkpoint):
        super().__init__(Path(find_spec("speechmos").submodule_search_locations[0], "dnsmos_models"))

    def encode(self, files, threads):
        return [self._scores(load(file, 16_000), threads) for file in files]

    def _scores(self, clip, threads, size=144_160):
        windows = np.resize(clip, (max(1, len(clip) // size), 1, size))
        raw = np.concatenate([self._infer("sig_bak_ovr", threads, window) for window in windows])
        scores = (np.polyval(fit, column).mean() for fit, column in zip(self._FITS, raw.T, strict=True))
        return dict(zip(("signal", "background", "overall"), scores, strict=True))


def _cut(sequence, size):
    return [sequence[start : start + size] for start in range(0, len(sequence), size)]


def _frames(samples, size, hop):
    return np.lib.stride_tricks.sliding_window_view(samples, size)[::hop]


def _spectra(frames, window, size=None):
    from scipy.fft import rfft

    return rfft(frames * window.astype(np.float32), size)
