"""The whole job from stock parts: sherpa-onnx, onnx-asr, speechmos and transformers.

Each is at its fastest. The recording is decoded once, and the clips are shared out among a process for each core.
"""

import json
import math
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
import soxr

from benchmarks.peers import OnnxAsr, SherpaOnnx, load

_MIN_SECONDS, _MAX_SECONDS, _JOIN_SECONDS = 1, 30, 1
_DNSMOS_WINDOW = 144_160


def main(recording, out, campplus, parakeet, cores):
    """Writes `clips.jsonl`, each clip's codes, and the seconds that each part took, into the folder `out`."""
    (out := Path(out)).mkdir()
    began = time.perf_counter()
    mono, rate = load(recording), soundfile.info(recording).samplerate
    speech, wide = (soxr.resample(mono, rate, new, "HQ").clip(-1, 1) for new in (16_000, 24_000))
    del mono
    clips = _clips(SherpaOnnx(Path(campplus)).turns(speech, int(cores)))
    spent = Counter({"decoding and sherpa-onnx": time.perf_counter() - began})
    cuts = [
        [samples[round(a * own) : round(b * own)] for a, b, _ in clips]
        for samples, own in ((speech, 16_000), (wide, 24_000))
    ]
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(int(cores), spawn, _load, (parakeet, out)) as pool,
        (out / "clips.jsonl").open("w") as rows,
    ):
        for (start, end, speaker), (values, codes, times) in zip(clips, pool.map(_encode, *cuts), strict=True):
            np.save(out / f"{start:.3f}.npy", codes)
            print(json.dumps({"start": start, "duration": end - start, "speaker": speaker} | values), file=rows)
            spent.update({part: seconds / int(cores) for part, seconds in times.items()})
    (out / "seconds.json").write_text(json.dumps(spent))


def _clips(turns):
    """Each speaker's turns without overlap, joined across short pauses, and cut evenly where they are too long."""
    times, joined = sorted({time for turn in turns for time in turn[:2]}), []
    starts, ends, speakers = map(np.array, zip(*turns, strict=True))
    last = None  # who spoke last, if alone
    for start, end in pairwise(times):
        if not (speaking := set(speakers[(starts < end) & (start < ends)].tolist())):
            continue
        speaker = min(speaking) if len(speaking) == 1 else None
        if speaker is not None:
            joins = speaker == last and start - joined[-1][1] < _JOIN_SECONDS and end - joined[-1][0] <= _MAX_SECONDS
            joined.append((joined.pop()[0] if joins else start, end, speaker))
        last = speaker
    clips = []
    for start, end, speaker in joined:
        edges = np.linspace(start, end, math.ceil((end - start) / _MAX_SECONDS) + 1).tolist()
        clips += [(*span, speaker) for span in pairwise(edges) if end - start >= _MIN_SECONDS]
    return clips


def _load(parakeet, out):
    global _parts
    import onnxruntime
    import torch
    import transformers
    from speechmos import dnsmos
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with patch.object(onnxruntime, "InferenceSession", partial(onnxruntime.InferenceSession, sess_options=options)):
        dnsmos.run(np.zeros(_DNSMOS_WINDOW, np.float32), 16_000)  # it has no option for its threads
    mimi = transformers.MimiModel.from_pretrained("kyutai/mimi")

    def score(clip):
        """On the windows that auricle scores. Given the whole clip, speechmos would score one every second."""
        windows = np.resize(clip, (max(1, len(clip) // _DNSMOS_WINDOW), _DNSMOS_WINDOW))
        return float(np.mean([dnsmos.run(window, 16_000)["ovrl_mos"] for window in windows]))

    _parts = {
        "onnx-asr": OnnxAsr(parakeet, "careful", out).recognize,
        "speechmos": score,
        "transformers": lambda clip: mimi.encode(torch.from_numpy(clip)[None, None]).audio_codes[0].numpy(),
    }


def _encode(speech, wide):
    results, times = [], {}
    for (name, part), clip in zip(_parts.items(), (speech, speech, wide), strict=True):
        began = time.perf_counter()
        results.append(part(clip))
        times[name] = time.perf_counter() - began
    return {"text": results[0], "overall": results[1]}, results[2], times


if __name__ == "__main__":
    main(*sys.argv[1:])
