"""What the recogniser takes from diarizing, and the sentences that each speaker keeps."""

from types import SimpleNamespace

import numpy as np
import pytest
from scripted import RATE, Script, Scripted, Vad

from auricle.steps import blocks
from auricle.steps.diarize import Turn
from auricle.steps.speaker_turns import with_speakers
from auricle.steps.transcribe import KnownSpeech
from auricle.steps.whole_sentences import whole_sentences


def diarized(regions=(), bo=(0, 0)):
    """Ann speaks, but for the span `bo`."""
    return SimpleNamespace(
        regions=[Turn(*region) for region in regions],
        speakers_of=lambda words: ["bo" if bo[0] <= (word.start + word.end) / 2 < bo[1] else "ann" for word in words],
    )


def kept(transcript, diarization):
    return [(clip.text, speaker) for clip, speaker in whole_sentences(transcript, diarization, 1, 30)]


def test_a_sentence_that_runs_on_outside_its_region_costs_only_itself(hear):
    script = Script().wait(1).say("We left at dawn.").say("Nobody spoke at all.").say("It was very cold.")
    for start, end in (1.7, 5.8), (2.2, 6.5):  # the second sentence is from 3.2 to 4.8
        assert kept(hear(script), diarized([(start, end, "ann")])) == [("Nobody spoke at all.", "ann")]
    assert kept(hear(script), diarized([(1.7, 4.3, "ann")])) == []
    assert len(kept(hear(script), diarized([(0, 99, "ann")]))) == 3


def test_a_full_stop_within_unbroken_speech_ends_no_region(hear):
    script = Script().wait(1).say("We left at dawn.").say("Nobody spoke at all.", pause=0).say("It was very cold.")
    assert kept(hear(script), diarized([(0, 4.8, "ann")])) == [("We left at dawn.", "ann")]
    assert kept(hear(script), diarized([(4.8, 9, "ann")])) == []


def test_each_speaker_keeps_their_own_sentences(hear):
    script = Script().wait(1).say("We left at dawn.").say("Nobody spoke at all.")
    both = diarized([(0, 2.9, "ann"), (2.9, 9, "bo")], bo=(2.9, 9))
    assert kept(hear(script), both) == [("We left at dawn.", "ann"), ("Nobody spoke at all.", "bo")]


@pytest.mark.parametrize("pause, texts", [(0.1, ["It was settled, said he."]), (1, ["It was settled,", "said he."])])
def test_two_words_of_another_speaker_count_only_after_a_pause(hear, pause, texts):
    script = Script().say("It was settled,", pause=pause - 0.1).say("said he.")
    assert [each.text for each in with_speakers(hear(script), diarized(bo=(1.3, 9))).segments] == texts


def test_known_speech_replaces_silero_and_windows_end_where_the_speaker_changes():
    script = Script().say("One two three four five six seven eight nine ten.").say("Yes.").say("We left at dawn.")
    script.say("Nobody spoke at all on the long way home.").say("This is far from any region.").wait(1)
    speech = np.concatenate(list(Vad().probabilities([script.samples()[:, None]], RATE)))
    speech[round(12 / 0.032) :] = 0
    transcriber = Scripted(script)  # the real Silero would find no speech in these constant levels
    transcript = transcriber.transcribe(np.array_split(script.samples(), 7), known=KnownSpeech(speech, [4.3, 5.3]))
    assert transcript.text == script.text.removesuffix(" This is far from any region.")
    np.testing.assert_allclose(sorted(transcriber.parakeet.recognized), [4.3, 7.6], atol=0.3)  # "Yes." is too short


@pytest.mark.parametrize("in_memory", [1 << 30, 1000])
def test_a_spool_gives_the_same_samples_again_and_leaves_no_file(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(blocks, "_SPOOL_BYTES", in_memory)
    samples = np.random.default_rng(0).standard_normal(25 * RATE + 1, np.float32)
    with blocks.Spool(tmp_path) as spool:
        np.testing.assert_array_equal(np.concatenate(list(spool.keep(np.array_split(samples, 9)))), samples)
        np.testing.assert_array_equal(np.concatenate(list(spool)), samples)
        assert not list(tmp_path.iterdir())
