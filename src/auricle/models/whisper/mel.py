"""Whisper's log-mel input, without the 30 s of padding that upstream computes."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.audio.convert import AudioFormat
from auricle.audio.spectra import frame, hann, power_spectrum, slaney_bank
from auricle.errors import UsageError
from auricle.models.base import Model, OutputSpec
from auricle.models.windows import rejoin
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.parallel.cores import own_threads, parallel_map
from auricle.runtime.settings import Settings

RATE, FFT_SIZE, HOP = 16_000, 400, 160
PIECE_SAMPLES = 30 * RATE
PIECE_FRAMES = PIECE_SAMPLES // HOP
INPUT_FORMAT = AudioFormat(RATE, 1, "soxr")

_HALF = FFT_SIZE // 2
_SILENCE = -1.5  # a power of 1e-10, on the features' scale
_RANGE = 2.0  # 80 dB, on that scale


def pieces(samples: Floats) -> list[Floats]:
    """Consecutive pieces of 30 s, which Whisper encodes independently."""
    return [samples[start : start + PIECE_SAMPLES] for start in range(0, len(samples), PIECE_SAMPLES)]


def log_mel(piece: Floats, mels: int, length: int = PIECE_SAMPLES) -> Floats:
    """[frames, mels] of `piece` with zeros added up to `length`, less the last frames, which see only zeros."""
    frames = min(length // HOP, -(-(len(piece) + _HALF) // HOP))
    length = min(length, frames * HOP + FFT_SIZE)
    padded = np.zeros(length + FFT_SIZE, np.float32)
    padded[_HALF : _HALF + len(piece)] = piece
    padded[:_HALF] = padded[FFT_SIZE:_HALF:-1]
    padded[-_HALF:] = padded[-_HALF - 2 : -FFT_SIZE - 2 : -1]
    power = power_spectrum(frame(padded, FFT_SIZE, HOP)[:frames], hann(FFT_SIZE))
    features = slaney_bank(RATE, FFT_SIZE, mels, RATE / 2)(power)
    np.log(features.clip(1e-10, np.inf, out=features), out=features)  # vectorized on more CPUs than log10 is
    features *= 0.25 / math.log(10)
    features += 1
    return features.clip(features.max() - _RANGE, np.inf, out=features)


def pad_piece(features: Floats, out: Floats | None = None) -> Floats:
    """Upstream's [mels, 3000] for one piece. Its padding is the floor, which the piece's own peak sets."""
    padded = np.empty((features.shape[1], PIECE_FRAMES), np.float32) if out is None else out
    padded[:, len(features) :] = max(features.max() - _RANGE, _SILENCE)
    padded[:, : len(features)] = features.T
    return padded


class WhisperMel(Model):
    """Log-mel features [frames, mels], at 100 frames a second."""

    input_format = INPUT_FORMAT

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(name, checkpoint, settings)
        self.mels: int = whisper_config(checkpoint)["num_mel_bins"]
        self.output_spec = OutputSpec("floats", RATE / HOP, self.mels)

    def encode_clips(self, clips: Sequence[Floats]) -> list[Array]:
        cut, threads = [pieces(clip) for clip in clips], own_threads(self.settings.threads)
        mels = parallel_map(partial(log_mel, mels=self.mels), chain.from_iterable(cut), threads)
        return rejoin(mels, map(len, cut))

    def pad(self, features: Floats) -> Floats:
        """What `WhisperFeatureExtractor` gives for each 30 s piece of the clip: [pieces, mels, 3000]."""
        features = np.asarray(features, np.float32)
        if features.ndim != 2 or not len(features) or features.shape[1] != self.mels:
            raise UsageError(f"pad takes one clip's [frames, {self.mels}], not {list(features.shape)}")
        starts = range(0, len(features), PIECE_FRAMES)
        return np.stack([pad_piece(features[start : start + PIECE_FRAMES]) for start in starts])


def whisper_config(checkpoint: Checkpoint) -> dict[str, int]:
    config = checkpoint.config("config.json")
    checkpoint.check_config({"model_type": None} | config, {"model_type": "whisper"}, "a Whisper model")
    # Older versions of transformers left out the keys that had these values.
    defaults = {"num_mel_bins": 80, "d_model": 384, "encoder_layers": 4, "encoder_attention_heads": 6}
    defaults |= {"decoder_layers": 4, "decoder_attention_heads": 6, "vocab_size": 51865, "max_target_positions": 448}
    return defaults | config
