"""The calls that models make on a GPU: their operations and syncs, and that they give OpenVINO's results."""

import numpy as np
import pytest
from device_counts import META, count
from support import noise

from auricle.models import create
from auricle.models.mimi import model as mimi
from auricle.models.moss_tts.model import MossTts
from auricle.models.moss_tts.prompt import audio_rows
from auricle.models.moss_tts.sampling import SamplingParams, SamplingState
from auricle.models.packing import pack
from auricle.models.recognizer import create_recognizer
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.kv_cache import PageTable
from auricle.runtime.settings import Settings

LIKE_A_GPU = Settings(device="cpu:0")  # models size their calls for a GPU, and torch runs them on the CPU
MOSS = "moss-audio-tokenizer-nano"


def test_a_frame_of_speech_has_one_sync_and_no_more_operations_in_a_batch(stand_in):
    model = MossTts(Checkpoint.at(stand_in("moss-tts-nano")), META, META)
    model.local_network.prepare()

    def frame(streams):
        cache, tables = model.new_kv_cache(4096), [PageTable() for _ in range(streams)]
        cache.extend(tables, range(20, 20 + 5 * streams, 5))
        params = SamplingParams(0.8, 25, 0.95)
        states = [SamplingState(params, params, 1.2, np.random.default_rng(0)) for _ in tables]
        rows = audio_rows(np.zeros((streams, 16), int))[:, None]
        counts = count(lambda: model.sample_frames(model.forward(cache, tables, rows), states))
        return counts.operations.total(), counts.uploads, counts.syncs

    operations, _, syncs = alone = frame(1)
    assert frame(12) == alone
    assert syncs == 1 and operations < 850


@pytest.mark.parametrize(("name", "folder", "shape"), [("mimi", None, (-1,)), ("moss", MOSS, (-1, 2))])
def test_half_a_minute_of_clips_takes_a_codec_one_sync_each_way(name, folder, shape, stand_in):
    codec = create(name, folder and stand_in(folder), META)
    for network in vars(codec).values():
        getattr(network, "prepare", lambda: None)()
    form = codec.input_format
    clips = [noise(seconds, form.rate, form.channels).reshape(shape) for seconds in (1, 9, 5, 15)]
    for counts in count(codec.encode_clips, clips), count(codec.decode, np.zeros((375, 16), int)):
        assert counts.syncs == 1 and counts.operations.total() < 800


def differing_frames(found, expected):
    """A near tie, which differs from CPU to CPU, changes the rest of its frame."""
    return (np.concatenate(found) != np.concatenate(expected)).any(axis=1).sum()


def test_mimi_gives_openvinos_results_across_the_edges_of_a_gpus_calls(monkeypatch):
    monkeypatch.setattr(mimi, "_GPU_SIZES", mimi._CallSizes(*(size // 64 for size in mimi._GPU_SIZES)))
    clips = [noise(seconds, 24_000, seed=7)[:, 0] for seconds in (1.73, 0.01, 0.5, 0.41)]
    ours, openvino = (create("mimi", None, settings) for settings in (LIKE_A_GPU, Settings()))
    found, expected = ours.encode_clips(clips), openvino.encode_clips(clips)
    assert list(map(len, found)) == list(map(len, expected))
    assert differing_frames(found, expected) <= 1
    np.testing.assert_allclose(ours.decode(found[0]).samples, openvino.decode(found[0]).samples, atol=1e-4)


def test_moss_gives_openvinos_results_for_clips_that_share_a_gpus_call(stand_in):
    clips = [noise(seconds, 48_000, 2, seed=7) for seconds in (1.73, 0.08, 0.5)]
    ours, openvino = (create("moss", stand_in(MOSS), settings) for settings in (LIKE_A_GPU, Settings()))
    found, expected = ours.encode_clips(clips), [openvino.encode_clips([clip])[0] for clip in clips]
    for codes in found, openvino.encode_clips(clips):
        assert list(map(len, codes)) == [21, 1, 6]
        assert differing_frames(codes, expected) <= 1
    np.testing.assert_allclose(ours.decode(found[0]).samples, openvino.decode(found[0]).samples, atol=2e-5)


@pytest.mark.parametrize(("name", "folder", "seconds"), [("dnsmos", None, [1.3]), ("glm-speaker", "glm-tts", [9, 0.3])])
def test_a_model_gives_openvinos_results_in_a_gpus_calls(name, folder, seconds, stand_in):
    clips = [noise(own)[:, 0] for own in seconds]
    ours, openvino = (create(name, folder and stand_in(folder), settings) for settings in (LIKE_A_GPU, Settings()))
    np.testing.assert_allclose(ours.encode_clips(clips), openvino.encode_clips(clips), atol=1e-3)


def test_parakeet_gives_openvinos_encoding_with_one_sync_for_a_window(parakeet):
    window = noise(5)[:, 0]
    ours, openvino, counted = (create_recognizer(parakeet, settings) for settings in (LIKE_A_GPU, Settings(), META))
    np.testing.assert_allclose(ours.encode_window(window), openvino.encode_window(window), atol=1e-4)
    count(counted.encode_window, window)  # loads it
    assert count(counted.encode_window, window).syncs == 1


def test_a_gpu_packs_sequences_in_about_as_many_steps_as_the_longest_has():
    lengths = [50] * 30 + [20] * 9
    (frames, rows), slots = pack(lengths, on_gpu=True)
    taken = np.zeros((frames + 1, rows), int)
    for span, row in slots:
        taken[span.start : span.stop + 1, row] += 1
    assert frames <= 62 and taken.max() == 1 and taken.sum() == sum(lengths) + len(lengths)
