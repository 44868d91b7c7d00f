"""Reading, resampling and writing, on one thread."""

import math
from functools import partial

import av
import numpy as np
import soundfile
import soxr
from threadpoolctl import threadpool_limits

from auricle import Audio
from auricle.audio.resample import resample
from benchmarks.measure import seconds
from benchmarks.table import PeerResult, Row

_FORMS = [(extension, 44_100, 2) for extension in (".mp3", ".wav", ".flac", ".m4a", ".ogg")]
_FORMS += [(".opus", 48_000, 2), (".mp3", 16_000, 1), (".flac", 16_000, 1)]
_RATES = (44_100, 48_000, 44_056)


def audio(run):
    import torch

    length = run.size(30)

    def row(work, label, ours, theirs, length=length):
        with threadpool_limits(1):
            peer_results = [PeerResult(name, seconds(way)) for name, way in theirs.items()]
            return Row("audio", work, "Python", label, seconds(ours), None, length, None, peer_results)

    for form in _FORMS:
        file = run.recordings.file(length, form).path
        theirs = {"PyAV": partial(_pyav, file)}
        if form[0] != ".m4a":
            theirs["soundfile"] = partial(soundfile.read, file, dtype="float32")
        yield row("Reading a file", _label(form, length), partial(Audio.read, file), theirs)
    sound = Audio.read(run.recordings.file(length, (".wav", 48_000, 2)).path)
    for method in "soxr", "sinc":
        for rate in _RATES:
            samples = np.resize(sound.samples[:, 0], length * rate)
            if method == "soxr":
                theirs = {"soxr, as librosa calls it": partial(soxr.resample, samples, rate, 16_000, "HQ")}
            else:
                theirs = {"torch, as torchaudio calls it": _as_torchaudio_resamples(samples, rate, 16_000, torch)}
            ours = partial(resample, samples, rate, 16_000, method)
            yield row(f"Resampling to 16 kHz, {method}", f"{rate:,} Hz, {length} s", ours, theirs)
    short = Audio(sound.samples[: 10 * sound.rate], sound.rate)
    for extension in ".flac", ".wav", ".mp3", ".ogg", ".opus":
        kind = {"format": "OGG", "subtype": "OPUS"} if extension == ".opus" else {}
        theirs = {"soundfile": partial(soundfile.write, run.new_path(extension), short.samples, short.rate, **kind)}
        label = _label((extension, short.rate, 2), round(short.duration))
        yield row("Writing a file", label, partial(short.save, run.new_path(extension)), theirs, short.duration)


def _label(form, length):
    extension, rate, channels = form
    return f"{extension}, {rate / 1000:g} kHz {'mono' if channels == 1 else 'stereo'}, {length} s"


def _pyav(file):
    with av.open(file) as container:
        return np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], 1)


def _as_torchaudio_resamples(samples, rate, new_rate, torch):
    """torchaudio's strided convolution, with a dense kernel of its shape that is made beforehand."""
    inputs, outputs = (each // math.gcd(rate, new_rate) for each in (rate, new_rate))
    half_width = math.ceil(6 * inputs / (0.99 * min(inputs, outputs)))
    kernel, given = torch.rand(outputs, 1, inputs + 2 * half_width), torch.tensor(samples)[None, None]
    functions = torch.nn.functional
    return lambda: functions.conv1d(
        functions.pad(given, (half_width, half_width + inputs)), kernel, stride=inputs
    ).mT.flatten()


CASES = {"audio": audio}
