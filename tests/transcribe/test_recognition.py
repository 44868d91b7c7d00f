"""Windows, holes, doubts and other languages, with scripted recognisers."""

import json

import numpy as np
import pytest
from scripted import Script, Scripted

from auricle import AudioError, UsageError
from auricle.steps.transcribe import Span, Word
from auricle.steps.transcribe.joining import join_windows
from auricle.steps.transcribe.recognition import Recognized

pytestmark = pytest.mark.usefixtures("hear")

SENTENCE = "The tide came in, and the boats that lay on the mud, some of them for years, began to stir."


def long_script(sentences=12):
    """Its clearest pauses lie within sentences."""
    script = Script().wait(1)
    for _ in range(sentences):
        script.say(SENTENCE, pause=0.1)
    return script


def test_a_long_recording_has_each_word_once_and_no_punctuation_from_the_windows_edges():
    script = long_script()
    transcriber, reached = Scripted(script), []
    transcript = transcriber.transcribe([script.samples()], reached.append)
    assert transcript.text == script.text
    assert [segment.text for segment in transcript.segments] == [SENTENCE] * 12
    times = [(word.start, word.end) for word in transcript.words]
    np.testing.assert_allclose(times, [(said.start, said.end) for said in script.words], atol=0.01)
    assert len(transcriber.parakeet.recognized) >= 4 and max(transcriber.parakeet.recognized) <= 30
    assert sum(transcriber.parakeet.recognized) < 1.2 * script.now
    assert reached == sorted(reached) and len(reached) > 4 and reached[-1] == transcript.duration
    assert (transcript.language, transcript.holes, transcript.doubtful) == ("en", (), False)


def test_a_word_guessed_at_a_windows_end_is_dropped_with_the_doubt_that_it_raised():
    script = long_script()
    transcriber = Scripted(script)
    transcriber.parakeet.guesses = True
    transcript = transcriber.transcribe([script.samples()])
    assert (transcript.text, transcript.doubtful) == (script.text, False)


def test_speech_without_any_pause_is_still_cut_into_windows(hear):
    script = Script().say("One " + "more " * 200 + "time.")
    assert [word.word.lower().strip(".") for word in hear(script).words] == script.text.lower().strip(".").split()


def test_blocks_threads_and_batches_change_nothing():
    script = long_script(8).wait(40).say("Then it rained.").wait(2.9).say("It did.", pause=0)
    samples = script.samples()
    whole = Scripted(script).transcribe([samples])
    assert whole.text == script.text
    assert Scripted(script, threads=1).transcribe(np.array_split(samples, 977)) == whole
    clips = [samples[:40_000], samples[:0], samples, samples[90_000:200_000], samples[:100], samples[-60_000:]]
    alone = [Scripted(script).transcribe([clip]) for clip in clips]
    assert list(Scripted(script).transcribe_many(clips)) == alone
    assert list(Scripted(script).transcribe_many(iter(np.array_split(clip, 5)) for clip in clips)) == alone


def test_only_what_silero_passes_is_recognised_or_kept():
    silent = Script().say("Thanks for watching.", voiced=False).wait(100)
    transcriber = Scripted(silent)
    transcript = transcriber.transcribe([silent.samples()])
    assert (transcript.text, transcript.holes, transcript.confidence) == ("", (), None)
    assert not transcriber.parakeet.recognized and not transcriber.whisper.detected
    script = Script().say("It is late.").say("Yeah.", voiced=False).say("Go home.").wait(50).say("Good night.")
    transcriber = Scripted(script)
    assert transcriber.transcribe([script.samples()]).text == "It is late. Go home. Good night."
    assert sum(transcriber.parakeet.recognized) < 8


@pytest.mark.parametrize("skipped", range(3), ids=["start", "middle", "end"])
def test_skipped_speech_is_recognised_alone(hear, skipped):
    script = Script()
    for index, sentence in enumerate(["We left at dawn.", "Nobody spoke on the way.", "It was very cold."]):
        script.say(sentence, skipped_over=5 if index == skipped else 99)
    transcript = hear(script)
    assert (transcript.text, transcript.holes) == (script.text, ())


def test_a_window_that_gives_nothing_is_tried_in_halves(hear):
    script = Script().say("We left at dawn that day.", skipped_over=5).say("Nobody spoke on the way.", skipped_over=5)
    assert hear(script).text == script.text


@pytest.mark.parametrize(
    "traits", [{"skipped_over": 0}, {"skipped_over": 5, "confidence": 0.6}], ids=["deaf", "unsure"]
)
def test_a_hole_that_stays_is_listed(hear, traits):
    transcript = hear(Script().say("We left at dawn.").say("Nobody spoke at all.", **traits).say("It was cold."))
    assert transcript.text == "We left at dawn. It was cold."
    np.testing.assert_allclose(transcript.holes, [(2.2, 3.8)], atol=0.04)


def test_a_hole_that_the_next_window_fills_is_not_listed():
    words = [Word(word, index, index + 1) for index, word in enumerate(["We", "left", "at", "dawn", "today."])]
    found = join_windows([Recognized(0, 4, words[:2], [Span(2.1, 3.9)], 0.85), Recognized(4, 5, words[1:], [], 0.85)])
    assert ([word.word for word in found[0]], found[1]) == ([word.word for word in words], [])


def test_speech_with_no_text_at_all_is_a_hole(hear):
    transcript = hear(Script().wait(1).say("Go on.", skipped_over=0))
    assert transcript.text == ""
    np.testing.assert_allclose(transcript.holes, [(1, 1.8)], atol=0.04)


def test_confidence_is_judged_by_sentence_and_a_lone_word_is_distrusted(hear):
    transcript = hear(Script().say(SENTENCE).say("Mr. Ames mumbled.", confidence=0.7).say(SENTENCE))
    assert transcript.confidence > 0.9
    assert [(segment.doubtful, round(segment.confidence, 2)) for segment in transcript.segments] == [
        (False, 0.99),
        (True, 0.7),
        (False, 0.99),
    ]
    assert hear(Script().say("Six.")).doubtful


@pytest.mark.parametrize("traits", [{}, {"skipped_over": 0}], ids=["nonsense", "nothing"])
def test_a_foreign_sentence_goes_to_whisper_and_its_neighbours_do_not(traits):
    script = Script().say(SENTENCE).say("Bon dia a tothom.", language="ca", **traits).say(SENTENCE)
    transcriber = Scripted(script)
    transcript = transcriber.transcribe([script.samples()])
    assert (transcript.text, transcript.doubtful, transcript.holes) == (script.text, False, ())
    assert [segment.language for segment in transcript.segments] == [None, "ca", None]
    assert sum(transcriber.whisper.recognized) < 3


def test_whisper_is_asked_the_language_once_for_a_long_recording_and_not_for_a_short_or_labelled_one():
    for sentences, language, asked, found in [(3, None, 0, None), (12, None, 1, "en"), (12, "de-AT", 0, "de")]:
        script = long_script(sentences)
        transcriber = Scripted(script, "parakeet", language)
        assert transcriber.transcribe([script.samples()]).language == found
        assert len(transcriber.whisper.detected) == asked and not transcriber.whisper.recognized


def test_each_sentence_of_a_recording_that_mixes_parakeets_languages_has_its_own():
    script = long_script(7).say("Am Abend kamen die Boote wieder zurück in den Hafen.").say("Ja.").say(SENTENCE)
    transcript = Scripted(script).transcribe([script.samples()])
    assert [segment.language for segment in transcript.segments] == ["en"] * 7 + ["de", "de", "en"]


def test_each_window_of_a_foreign_recording_goes_by_its_own_language():
    script = Script()
    for language in ["ca"] * 9 + ["en"] * 2:
        script.say(SENTENCE, language=language, pause=4)
    transcriber = Scripted(script)
    transcript = transcriber.transcribe([script.samples()])
    assert transcript.text == script.text and transcript.language == "ca"
    assert [segment.language for segment in transcript.segments[-3:]] == ["ca", "en", "en"]
    assert (len(transcriber.whisper.recognized), len(transcriber.parakeet.recognized)) == (9, 2)


def test_a_given_language_chooses_the_recogniser(hear):
    script = Script().say("Bon dia a tothom.", language="ca")
    transcriber = Scripted(script, "parakeet", "ca")
    assert transcriber.transcribe([script.samples()]).text == script.text and not transcriber.parakeet.recognized
    assert hear(script, "parakeet", "en").text == script.text  # some clients send "en" whatever is spoken
    for language, message in ("xx", "cannot be transcribed"), ("English", "a code such as"):
        with pytest.raises(UsageError, match=message):
            hear(script, "parakeet", language)


def test_the_json_has_the_promised_fields(hear):
    found = json.loads(json.dumps(hear(Script().wait(1).say("Good night.")).to_dict()))
    words = [
        {"word": "Good", "start": 1.0, "end": 1.4, "confidence": 0.99},
        {"word": "night.", "start": 1.4, "end": 1.8, "confidence": 0.99},
    ]
    segment = {"start": 1.0, "end": 1.8, "text": "Good night.", "speaker": None, "confidence": 0.99, "words": words}
    segments = [segment | {"language": None, "doubtful": False}]
    assert found == {"text": "Good night.", "language": None, "duration": 2.4, "segments": segments, "holes": []}


def test_bad_samples_are_refused():
    transcriber = Scripted(Script())
    with pytest.raises(UsageError, match="mono floats"):
        transcriber.transcribe([np.zeros((100, 2), np.float32)])
    with pytest.raises(AudioError, match="NaN"):
        transcriber.transcribe([np.full(100, np.nan, np.float32)])
