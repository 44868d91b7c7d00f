"""Diarizing short recordings whose speakers are known, with the trained networks."""

import logging
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pytest
from conversations import CAMPPLUS
from support import noise

import auricle
from auricle import Audio, AudioError, AuricleError, Thresholds, UsageError
from auricle.digests import file_digest
from auricle.models.glm.speaker import cells
from auricle.models.pyannote.model import PUBLISHED
from auricle.models.silero import Silero
from auricle.runtime.network import Network
from auricle.runtime.settings import Settings
from auricle.steps.blocks import speech_blocks
from auricle.steps.diarize import Diarizer, Turn, find_voice, group_voices
from auricle.steps.diarize.frames import Frames
from auricle.steps.diarize.timeline import Use, _may_overlap
from auricle.steps.speaker_turns import known_speech

RATE = 16_000


@pytest.fixture(scope="module")
def diarizer(shared):
    return Diarizer(CAMPPLUS)


@pytest.fixture(scope="module")
def sounds(shared):
    """Two readers and an orchestra, at one level."""
    names = {"ann": "long/3080-5032", "bob": "long/2609-156975", "music": "music/hungarian-dance"}
    read = {name: np.concatenate(list(speech_blocks(shared / f"audio/{file}.flac"))) for name, file in names.items()}
    return {name: samples * np.float32(0.05 / samples.std()) for name, samples in read.items()}


@pytest.fixture(scope="module")
def part(sounds):
    return lambda name, start, end: sounds[name][round(start * RATE) : round(end * RATE)]


@pytest.fixture(scope="module")
def podcast(part):
    """Music to 6 s, Ann to 20, Bob to 33 and Ann to 54, with Bob over her from 44 to 46. It spans two chunks."""
    samples = np.concatenate([part("music", 5, 11), part("ann", 0, 14), part("bob", 0, 13), part("ann", 14, 35)])
    samples[44 * RATE : 46 * RATE] += part("bob", 17, 19)
    return samples


SOLO = [Turn(6, 20, "speaker_1"), Turn(20, 33, "speaker_2"), Turn(33, 44, "speaker_1"), Turn(46, 54, "speaker_1")]


@pytest.fixture(scope="module")
def found(diarizer, podcast):
    return diarizer.diarize(podcast)


def speakers_at(turns, time):
    return {turn.speaker for turn in turns if turn.start <= time < turn.end}


def seconds_in(spans, start, end, speaker):
    return sum(max(0, min(end, own.end) - max(start, own.start)) for own in spans if own.speaker == speaker)


def assert_same(first, second, tolerance=0.04):
    assert [turn.speaker for turn in first] == [turn.speaker for turn in second]
    np.testing.assert_allclose([turn[:2] for turn in first], [turn[:2] for turn in second], atol=tolerance)


def test_the_turns_are_the_speakers_and_the_music_is_nobody(found):
    assert list(found.speakers) == ["speaker_1", "speaker_2"]
    assert found.duration == 54 and found.turns[0].start > 5.9
    for start, end, speaker in SOLO:
        (other,) = set(found.speakers) - {speaker}
        assert seconds_in(found.turns, start, end, speaker) > 0.65 * (end - start)
        assert seconds_in(found.turns, start, end, other) < 0.5
    assert any(len(speakers_at(found.turns, time)) == 2 for time in np.arange(44, 46, 0.1))


@pytest.mark.parametrize(("least", "most"), [(1, 30), (2, 4), (3, 3.5), (0, 0.5), (1, np.inf)])
def test_clips_hold_one_speaker_within_their_limits(found, least, most):
    clips = found.clips(least, most)
    assert sum(clip.end - clip.start for clip in clips) > 25
    for clip in clips:
        assert least <= clip.end - clip.start <= most
        assert seconds_in(SOLO, *clip) > clip.end - clip.start - 0.4, "the readers' parts begin and end with a pause"
        assert seconds_in(found.regions, *clip) == pytest.approx(clip.end - clip.start)
    for spans in clips, found.regions:
        assert all(before.end <= after.start for before, after in pairwise(spans))


def test_all_speech_is_kept_or_has_a_reason(found):
    some, none = found.speech_seconds(found.clips(1, 30)), found.speech_seconds([])
    assert sum(some.values()) == pytest.approx(sum(none.values()))
    assert none["kept"] == 0 and none["too_short"] == pytest.approx(some["kept"] + some["too_short"])
    assert 28 < some["kept"] < 46 and 0.5 < some["overlap"] < 2.5 and some["near_another_voice"] > 0.2


def test_every_word_gets_a_speaker_unless_it_is_in_music(found):
    words = [Turn(start, start + length, "") for start, length in [(10, 0.3), (25, 0), (45, 0.2), (5.9, 0), (60, 1)]]
    assert found.speakers_of(words) == ["speaker_1", "speaker_2", "speaker_1", "speaker_1", "speaker_1"]
    assert found.speakers_of([]) == []
    sung = replace(found, _timeline=found._timeline._replace(uses=np.where(found._timeline.first < 0, Use.MUSIC, 0)))
    assert sung.speakers_of([Turn(1, 2, ""), Turn(10, 11, "")]) == [None, "speaker_1"]


def test_a_reader_alone_is_not_cut_for_the_chance_of_another_voice(diarizer, shared):
    reading = diarizer.diarize(islice(speech_blocks(shared / "audio/long/moby-dick.flac"), 8))
    assert len(reading.regions) == 1 and reading.speech_seconds(reading.clips(1, 30))["near_another_voice"] == 0


@pytest.mark.parametrize(
    "usual, peak, at, counts",
    [(0.001, 0.05, 300, False), (0.001, 0.2, 300, True), (0.001, 0.05, 590, True), (0.01, 0.05, 300, True)],
)
def test_a_faint_second_voice_costs_a_sentence_only_amid_crosstalk_or_at_a_change(usual, peak, at, counts):
    two = np.full(1200, usual, np.float32)
    two[at : at + 10] = peak
    frames = Frames(np.stack([0 * two, 1 - two, two], 1), two, two)
    voice, count = np.repeat([0, 1], 600), np.ones(1200)
    assert _may_overlap(frames, voice, count, for_sentences=True).any() == counts
    assert _may_overlap(frames, voice, count, for_sentences=False).any()


def test_the_recogniser_is_told_of_the_speech_and_of_who_takes_over(found, podcast):
    known = known_speech(found, None)
    own = np.concatenate(list(Silero().probabilities([podcast[:, None]], RATE)))
    assert len(known.speech) == len(own) and np.mean((known.speech > 0.5) == (own > 0.5)) > 0.95
    np.testing.assert_allclose(known.changes[:2], [20, 33], atol=0.5)
    assert not known_speech(found, 30).speech.any()  # no region could hold a clip


def test_blocks_level_and_company_change_nothing(diarizer, podcast, found, part):
    blocks = np.split(podcast / 64, [1, 1, 7000, 635_040, 795_040, 795_041])
    first, again, empty = diarizer.diarize_many([part("bob", 0, 3), iter(blocks), []])
    assert_same(again.turns, found.turns)
    assert (len(first.speakers), empty.turns, empty.duration) == (1, [], 0)


def test_one_speaker_stays_one_through_a_turn_longer_than_a_chunk(diarizer, part):
    seen = []
    alone = diarizer.diarize(part("ann", 30, 85), seen.append)
    assert list(alone.speakers) == ["speaker_1"]
    assert seen == sorted(seen) and len(seen) == 2 and seen[-1] == 55
    speech = alone.speech_seconds(alone.clips(1, 30))
    assert speech["kept"] > 0.9 * sum(speech.values()) > 35


def test_a_voice_under_five_seconds_gets_turns_but_no_clips(diarizer, part):
    brief = diarizer.diarize(np.concatenate([part("ann", 0, 9), part("bob", 0, 4)]))
    assert {turn.speaker for turn in brief.turns} == {"speaker_1", "speaker_2"}
    assert {clip.speaker for clip in brief.clips(1, 30)} == {"speaker_1"}
    assert brief.speech_seconds([])["voice_under_5_s"] > 2


def test_the_number_of_speakers_joins_or_splits_voices(part):
    samples = np.concatenate([part("ann", 0, 7), part("bob", 0, 7)])
    joined = Thresholds(cluster=-0.5)
    for count, thresholds, expected in (1, None, 1), (None, joined, 1), (2, joined, 2), (5, None, 2):
        assert len(Diarizer(CAMPPLUS, count, thresholds).diarize(samples).speakers) == expected


def test_silence_noise_and_music_give_nothing(diarizer, part):
    recordings = [np.zeros(length, np.float32) for length in (1, 400, 630, 3 * RATE)]
    recordings += [noise(3)[:, 0], 1e-4 * noise(3)[:, 0], part("music", 0, 10)]
    for nothing in diarizer.diarize_many(recordings):
        assert (nothing.turns, nothing.speakers, nothing.clips(1, 30)) == ([], {}, [])
        assert nothing.speakers_of([Turn(0, 1, "")]) == [None]


def test_ready_cut_clips_are_grouped_and_found_by_a_sample(diarizer, found, part):
    both = np.concatenate([part("ann", 1, 4), part("bob", 1, 4)])
    clips = [part("bob", 30, 35), part("ann", 50, 54), both, np.zeros(RATE, np.float32)]
    bob, ann, *others = diarizer.embed_clips(clips)
    assert others == [None, None]
    embeddings, seconds = map(np.array, zip(*found.speakers.values(), bob, ann, strict=True))
    corpus = embeddings, seconds, np.array([True, True, False, False])
    groups = group_voices(*corpus, np.full(4, -1), diarizer.thresholds)
    assert groups.tolist() == [0, 1, 1, 0]
    sample = diarizer.main_voice(np.concatenate([part("ann", 60, 63), part("bob", 50, 58)]))
    assert find_voice(sample.embedding, *corpus, groups, diarizer.thresholds).groups == [1]
    with pytest.raises(AudioError, match="A sample needs 2 s"):
        diarizer.main_voice(part("ann", 1, 2))


def test_python_takes_paths_and_lists_from_several_threads(part, tmp_path):
    audio = Audio(np.concatenate([part("ann", 0, 4), part("bob", 0, 4)]), RATE)
    audio.save(path := tmp_path / "talk.wav")
    with ThreadPoolExecutor(2) as pool:
        turns, (listed,) = pool.map(lambda given: auricle.diarize(given, CAMPPLUS), [path, [audio]])
    assert [speakers_at(turns, time) for time in (2, 6)] == [{"speaker_1"}, {"speaker_2"}]
    assert_same(turns, listed)
    assert_same(turns, auricle.diarize(audio, CAMPPLUS, backend="torch", precision="f32"))
    assert auricle.diarize([], CAMPPLUS) == []
    with pytest.raises(AudioError, match=r"nothing\.wav: missing"):
        auricle.diarize([audio, tmp_path / "nothing.wav"], CAMPPLUS)


def test_it_describes_itself_and_pickles_without_loading(found, monkeypatch, caplog):
    monkeypatch.setattr(Network, "_backend", None)
    diarizer = pickle.loads(pickle.dumps(Diarizer(CAMPPLUS.parent.parent, 2, Thresholds(group=0.7))))
    assert diarizer.describe() == {
        "checkpoint": str(CAMPPLUS.parent.parent),
        "weights": file_digest(CAMPPLUS),
        "segmentation_weights": PUBLISHED.sha256,
        "precision": "auto",
        "num_speakers": 2,
        "thresholds": {"cluster": 0.38, "sure": 0.2, "group": 0.7, "match": 0.55, "clip": 0.5},
    }
    assert Diarizer(CAMPPLUS, settings=Settings(), precision="f32").describe()["precision"] == "f32"
    assert not caplog.records
    assert pickle.loads(pickle.dumps(found)).clips(1, 9) == found.clips(1, 9)


def test_other_weights_get_a_warning_and_figures_to_set_the_threshold_by(part, monkeypatch, caplog):
    monkeypatch.setattr(cells, "_PUBLISHED_MEAN", np.array([1.5, 2.5, 3.5], "<f4"))
    with caplog.at_level(logging.WARNING):
        Diarizer(CAMPPLUS, thresholds=Thresholds(cluster=0.5)).describe()
        assert not caplog.records
        Diarizer(CAMPPLUS).describe()
        Diarizer(CAMPPLUS).diarize(np.concatenate([part("ann", 5, 13), part("bob", 0, 4)]))
    untested, figures = caplog.records
    assert "untested" in untested.message
    assert figures.args[0] > 0.5 > 0.3 > figures.args[1]


def test_the_default_is_pinned_and_a_failed_download_says_what_to_fetch(shared, tmp_path, monkeypatch):
    pinned, segmentation = cells.PUBLISHED, PUBLISHED.weights()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(AuricleError, match=f"hf download {pinned.repository} {pinned.name} --revision 0743f30"):
        Diarizer().describe()
    for file, source in (pinned, CAMPPLUS), (PUBLISHED, segmentation.files[0]):
        path = tmp_path / f"models--{file.repository.replace('/', '--')}/snapshots" / file.revision / file.name
        path.parent.mkdir(parents=True)
        path.symlink_to(source)
    with pytest.raises(AuricleError, match=f"not {pinned.sha256}"):
        Diarizer().describe()
    monkeypatch.setattr(cells, "PUBLISHED", replace(pinned, sha256=file_digest(CAMPPLUS)))
    assert Diarizer().describe()["checkpoint"] == pinned.repository


def test_bad_options_are_refused(found):
    for options in {"num_speakers": 0}, {"num_speakers": 1.5}, {"thresholds": 0.4}, {"checkpoint": "no such file"}:
        with pytest.raises(UsageError):
            Diarizer(**options)
    with pytest.raises(UsageError, match="from 5 to 2 seconds"):
        found.clips(5, 2)
