from contextlib import contextmanager

import numpy as np
import pytest
from support import noise

import auricle
from auricle.audio.convert import AudioFormat
from auricle.models import base, create, reading
from auricle.runtime.parallel.cores import parallel_map, sharing_cores
from auricle.runtime.parallel.largest_first import map_largest_first
from auricle.runtime.settings import Settings


def test_every_batch_of_a_long_list_may_take_all_cores(monkeypatch):
    model, shared = create("glm-mel", None, Settings(threads=2)), []
    model.weights = "those of a network, whose clips are batched"
    monkeypatch.setattr(base, "_BATCH_BYTES", 1)
    monkeypatch.setattr(model, "encode_clips", lambda clips: shared.append(sharing_cores()) or clips)
    model.encode([auricle.Audio(noise(0.1), 16_000)] * 8)
    assert shared == [False] * 8


def test_the_caller_has_all_cores_again_in_whatever_order_its_maps_end():
    first, second = (parallel_map(abs, range(9), 2) for _ in range(2))
    assert (next(first), next(second), sharing_cores()) == (0, 0, True)
    first.close()
    assert sharing_cores()
    second.close()
    assert not sharing_cores()


def test_the_largest_items_start_first_and_results_keep_their_order():
    words, started = ["bb", "a", "dddd", "cc"], []
    assert map_largest_first(lambda word: started.append(word) or word[0], words, len, 1) == list("badc")
    assert started == ["dddd", "bb", "cc", "a"]
    assert map_largest_first(str.upper, words, len, 2) == ["BB", "A", "DDDD", "CC"]
    assert map_largest_first(str.upper, [], len, 2) == []


@pytest.mark.parametrize(("name", "copies"), [("whisper-mel", 1), ("glm-mel", 1), ("whisper-mel", 2)])
def test_a_long_file_that_is_converted_as_it_is_read_gives_what_its_samples_give(name, copies, tmp_path):
    left = np.random.default_rng(0).normal(0, 0.1, 1_400_003)
    right = np.where(np.arange(len(left)) < 600_000, -left, left / 2)  # whose first section cancels
    auricle.Audio(np.stack([left, right], axis=1), 22_050).save(path := tmp_path / "long.flac")
    path.write_bytes(path.read_bytes() * copies)  # joined files can only be read in order
    model = auricle.load(name, threads=2)
    np.testing.assert_array_equal(model.encode(path), model.encode(auricle.Audio.read(path)), strict=True)


@pytest.mark.parametrize("replaced_after", [1, 2, None])
def test_a_long_file_is_opened_once_for_each_core_and_never_mixed_with_one_that_replaces_it(
    replaced_after, tmp_path, monkeypatch
):
    path, other = tmp_path / "long.wav", tmp_path / "other.wav"
    for seed, each in enumerate([path, other]):
        auricle.Audio(noise(61, 8000, seed=seed), 8000).save(each)
    expected, opened, open_audio = auricle.Audio.read(path).samples, [], reading.open_audio

    @contextmanager
    def counted(given):
        with open_audio(given) as reader:
            opened.append(given)
            if len(opened) == replaced_after:
                other.replace(path)
            yield reader

    monkeypatch.setattr(reading, "open_audio", counted)
    for module in "models.reading", "audio.decoders.libsndfile":
        monkeypatch.setattr(f"auricle.{module}.BLOCK_SAMPLES", 10_000)
    np.testing.assert_array_equal(reading.read_mono(path, AudioFormat(8000, 1, "soxr"), 2).samples, expected)
    assert len(opened) == 2
