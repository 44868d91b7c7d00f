import difflib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import pairwise
from types import SimpleNamespace

import librosa
import numpy as np
import pytest
import scipy.ndimage
import torch
import transformers
from support import noise
from word_errors import english_clips, wer

from auricle.errors import AuricleError, UsageError
from auricle.models.recognizer import load_recognizer
from auricle.models.whisper import WhisperRecognizer
from auricle.models.whisper.alignment import median_filter, monotonic_path
from auricle.models.whisper.decoding import EncodedWindow, decode
from auricle.models.whisper.padding import thinned_frames
from auricle.models.whisper.vocabulary import Vocabulary
from auricle.models.whisper.words import group_words
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.precision import mean_kl
from auricle.runtime.settings import Settings

TINY = "openai/whisper-tiny"
CLIPS = {"en": "lj-001-0001", "es": "es13697-11991-000000", "ja": "cvja-24511055", "zh": "zhS0764-W0121"}


@cache
def tiny(precision="f32", backend="auto", thinned=False):
    settings = replace(Settings.choose(precision, "cpu", None, backend), thin_padding=thinned)
    return WhisperRecognizer("whisper", Checkpoint(TINY), settings)


def tokens_of(hypothesis):
    return [token for word in hypothesis.words for token in word.tokens]


def features_of(samples, mels=80):
    return transformers.WhisperFeatureExtractor(mels)(samples, sampling_rate=16_000, return_tensors="pt").input_features


@pytest.fixture(scope="module")
def clips(speech):
    return [librosa.load(speech / f"{name}.flac", sr=16_000)[0] for name in CLIPS.values()]


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(TINY)


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary(Checkpoint(TINY), 51865, Checkpoint(TINY).config("generation_config.json"))


@pytest.fixture(scope="module")
def upstream(clips, tokenizer):
    """For each clip, transformers' greedy tokens and its probability for the clip's language."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(TINY).requires_grad_(False)
    results, threads = [], torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, threads that wait for each other take ten times as long
    for language, samples in zip(CLIPS, clips, strict=True):
        encoded = model.model.encoder(features_of(samples))
        prompt = tokenizer.get_prompt_ids("以下是普通话的句子。", "pt") if language == "zh" else None
        tokens = model.generate(encoder_outputs=encoded, language=language, task="transcribe", prompt_ids=prompt)
        logits = model(encoder_outputs=encoded, decoder_input_ids=torch.tensor([[50258]])).logits[0, 0]
        ids = model.generation_config.lang_to_id
        probability = (logits[ids[f"<|{language}|>"]] - logits[list(ids.values())].logsumexp(0)).exp()
        results.append(SimpleNamespace(tokens=tokens[0].tolist(), probability=float(probability)))
    torch.set_num_threads(threads)
    return results


@pytest.mark.parametrize("backend", ["openvino", "torch"])
def test_greedy_tokens_and_text_in_f32_are_those_of_transformers(clips, upstream, tokenizer, backend):
    found = tiny("f32", backend).recognize(clips)
    assert [(each.language, each.failed) for each in found] == [(language, False) for language in CLIPS]
    for hypothesis, expected in zip(found, upstream, strict=True):
        assert tokens_of(hypothesis) == expected.tokens
        assert "".join(word.text for word in hypothesis.words) == tokenizer.decode(expected.tokens)


def test_languages_and_their_probabilities_are_those_of_transformers(clips, upstream):
    languages, probabilities = zip(*tiny().detect_language(clips), strict=True)
    assert languages == tuple(CLIPS)
    assert probabilities == pytest.approx([each.probability for each in upstream], abs=1e-3)
    assert len(tiny().languages) == 99 and "jv" in tiny().languages


@pytest.mark.parametrize(("precision", "thinned"), [("f32", False), ("int8", True)])
def test_a_result_does_not_depend_on_its_batch(clips, precision, thinned):
    model = tiny(precision, thinned=thinned)
    for samples, batched in zip(clips, model.recognize(clips), strict=True):
        (alone,) = model.recognize([samples], batched.language)
        assert [(w.text, w.start, w.end) for w in alone.words] == [(w.text, w.start, w.end) for w in batched.words]
        for one, other in zip(alone.words, batched.words, strict=True):
            assert one.log_probs == pytest.approx(other.log_probs, abs=1e-3)


def test_8_bits_stay_close_to_f32(clips, upstream):
    assert mean_kl(tiny().prompt_logits(clips[0]), tiny("int8").prompt_logits(clips[0])) < 0.02
    found = [token for each in tiny("int8").recognize(clips[:2]) for token in tokens_of(each)]
    assert difflib.SequenceMatcher(None, found, upstream[0].tokens + upstream[1].tokens).ratio() > 0.9


def test_auto_precision_refuses_to_thin_padding_for_weights_that_need_it_whole():
    chosen = tiny().fastest_settings()
    assert chosen.weight_type and not chosen.thin_padding


def test_a_frame_with_a_bias_counts_as_that_many_frames(clips):
    features, network = features_of(clips[0])[0].numpy(), tiny()._encoder
    (repeated,) = network(features, np.array([5, 9, 9, 9, 700]), np.zeros(5, np.float32))
    (weighted,) = network(features, np.array([5, 9, 700]), np.log([1, 3, 1], dtype=np.float32))
    np.testing.assert_allclose(weighted, repeated[::2], atol=1e-3)


@pytest.mark.large
def test_whisper_small_at_auto_precision_is_about_as_accurate_as_faster_whisper(speech):
    """That has a word error rate of 5.7% on the English clips."""
    model = load_recognizer("whisper", Settings.choose(device="cpu"), fastest=True)
    paths = [path for path in english_clips(speech) if librosa.get_duration(path=path) <= 30]
    found = model.recognize([librosa.load(path, sr=16_000)[0] for path in paths], "en")
    texts = ["".join(word.text for word in each.words) for each in found]
    rate = wer([path.with_suffix(".txt").read_text() for path in paths], texts)
    print(f"WER {rate:.2%} on {len(paths)} clips")
    assert model.settings.thin_padding and rate < 0.06


@pytest.mark.parametrize("audio_frames", [1, 32, 700, 1400, 1409, 1500])
def test_thinned_padding_keeps_all_of_the_audio_and_stands_for_every_frame(audio_frames):
    indices, bias = thinned_frames(audio_frames)
    assert indices[:audio_frames].tolist() == list(range(audio_frames)) and not bias[:audio_frames].any()
    assert (np.diff(indices) > 0).all() and indices[-1] == 1499
    assert np.exp(bias).sum() == pytest.approx(1500)


def test_word_times_are_near_an_aligners(shared, speech):
    samples = librosa.load(speech / "mfa-cold.flac", sr=16_000)[0]
    rows = [line.split("\t") for line in (shared / "audio/long/words/mfa-cold.tsv").read_text().splitlines()]
    words = tiny().recognize([samples], "en")[0].words
    assert all(a.start <= a.end <= b.start <= b.end <= len(samples) / 16_000 for a, b in pairwise(words))
    said = [word.text.strip(" .,").lower() for word in words]
    blocks = difflib.SequenceMatcher(None, said, [row[2] for row in rows]).get_matching_blocks()
    pairs = [(words[ours + step], rows[theirs + step]) for ours, theirs, size in blocks for step in range(size)]
    errors = np.abs([(word.start - float(row[0]), word.end - float(row[1])) for word, row in pairs])
    assert len(pairs) > 40 and (np.median(errors, axis=0) < 0.15).all() and (errors.mean(axis=0) < 0.25).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (12, 5), (20, 150)])
def test_the_path_and_the_filter_are_those_of_other_libraries(shape):
    costs = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    path = librosa.sequence.dtw(C=costs.astype(float))[1][::-1]
    assert monotonic_path(costs).tolist() == [path[path[:, 0] == row][0, 1] for row in range(shape[0])]
    np.testing.assert_array_equal(median_filter(costs), scipy.ndimage.median_filter(costs, (1, 7), mode="mirror"))


@pytest.mark.parametrize(
    "words",
    [
        [" Well,", " it's", " well-known:", ' "3.5', ' percent."'],
        [" ¿Qué", " tal?", " (Bien)"],
        [" Vraiment ?", " Oui -", " non."],
        ["鬱，", "「龘」", "Python", "鑫。"],
        [" 안녕하세요", " 여러분"],
        [" ♪", " 🙂"],
    ],
)
def test_words_hold_whole_characters_and_their_punctuation(vocabulary, tokenizer, words):
    tokens = tokenizer.encode("".join(words), add_special_tokens=False)
    pieces = [vocabulary.to_bytes([token]) for token in tokens]
    found = group_words(tokens, pieces, [-1.0] * len(tokens), range(len(tokens) + 1))
    assert [word.text for word in found] == words
    assert [token for word in found for token in word.tokens] == tokens


def test_punctuation_has_no_time_or_confidence_and_half_a_character_no_text():
    (word,) = group_words([1, 2, 3, 4], [b' "', b"Go", b'!"', "鬱".encode()[:2]], [-1, -2, -3, -4], [0, 1, 2, 3, 4])
    assert (word.text, word.start, word.end, word.log_probs) == (' "Go!"', 1, 2, (-2,))
    assert group_words([1], [b" ..."], [-1], [0, 1]) == ()


class ScriptedDecoder:
    """Stands in for the decoder network. A window's first state picks its script, which gives logits for a step."""

    def __init__(self, *scripts):
        self.scripts = scripts
        sizes = {"layers": 1, "heads": 1, "width": 1, "strip_width": 1, "positions": 448}
        self.recipe = SimpleNamespace(options=sizes)

    def to_device(self, array):
        return array

    def on_device(self, tokens, position, mask, states, *others):
        logits = np.full((len(tokens), 51865), -30, np.float32)
        for row, script in enumerate(states[:, 0, 0].astype(int)):
            for token, logit in self.scripts[script](position[0] - 3).items():
                logits[row, token] = logit
        return logits, np.zeros((len(tokens), 1, 1), np.float32), np.zeros((2, len(tokens), 1, 1), np.float32)

    def decode(self, vocabulary, *scripts):
        windows = [EncodedWindow(np.full((1, 1), script), np.zeros(1)) for script in scripts]
        return decode(self, vocabulary, windows, ["en"] * len(windows))


def test_guards_retry_a_loop_with_a_seed_and_mark_what_still_fails(vocabulary):
    end, doubtful = {vocabulary.end: 0}, dict.fromkeys(range(1000, 1004), 0)
    network = ScriptedDecoder(
        lambda step: {1000: 0, 1001: -0.1, 2000 + step: -0.2 - 9 * (step % 4 > 2)} if step < 30 else end,
        lambda step: {1000 + step: 0} if step < 3 else end,
        lambda step: doubtful if step < 9 else end,
        lambda step: {vocabulary.no_speech: 0} if step < 0 else doubtful if step < 9 else end,
        lambda step: {1000: 0} if step < 40 else end,
    )
    escaped, plain, unsure, silent, stuck = network.decode(vocabulary, *range(5))
    assert escaped.passes and escaped.temperature > 0 and len(set(escaped.tokens)) > 2
    assert network.decode(vocabulary, 0)[0].tokens == escaped.tokens
    assert (plain.passes, plain.temperature, plain.tokens) == (True, 0, [1000, 1001, 1002])
    assert (silent.silent, silent.temperature) == (True, 0)
    assert not unsure.passes and not unsure.silent
    assert not stuck.passes and stuck.mean_log_prob > -0.01


def test_suppressed_tokens_are_never_chosen_and_a_text_that_is_cut_off_fails(vocabulary, monkeypatch):
    monkeypatch.setattr("auricle.models.whisper.decoding.TEMPERATURES", (0.0,))
    quote, space, timestamp = 1, 220, 50400
    network = ScriptedDecoder(
        lambda step: {quote: 9, timestamp: 9, vocabulary.end: 5, space: 5, 1000: 0},
        lambda step: {20_000 + 7 * step: 0},
    )
    brief, endless = network.decode(vocabulary, 0, 1)
    assert brief.tokens[0] == 1000 and not {quote, timestamp} & set(brief.tokens)
    assert len(endless.tokens) == 444 == len(endless.alignment) - 4 and not endless.passes


def test_an_english_only_model_of_another_shape_gives_the_logits_of_transformers(tmp_path):
    """128 mels and a short decoder, as turbo and distil have, with the older tokenizer's files."""
    torch.manual_seed(0)
    sizes = {"d_model": 24, "encoder_ffn_dim": 96, "decoder_ffn_dim": 96, "encoder_layers": 2, "decoder_layers": 1}
    config = transformers.WhisperConfig(**sizes, num_mel_bins=128, decoder_attention_heads=2, init_std=0.1)
    upstream = transformers.WhisperForConditionalGeneration(config).eval().requires_grad_(False)
    upstream.save_pretrained(tmp_path)
    generation = {"is_multilingual": False, "alignment_heads": [[7, 0]]}
    (tmp_path / "generation_config.json").write_text(json.dumps(generation))
    with pytest.raises(AuricleError, match=r"has no tokenizer\.json"):
        WhisperRecognizer("whisper", Checkpoint.at(tmp_path), Settings())
    for name in "vocab.json", "added_tokens.json":
        shutil.copy(Checkpoint(TINY).file(name), tmp_path)
    model, samples = WhisperRecognizer("whisper", Checkpoint.at(tmp_path), Settings(backend="torch")), noise(1)[:, 0]
    expected = upstream(features_of(samples, 128), decoder_input_ids=torch.tensor([[50258, 50363]])).logits[0]
    np.testing.assert_allclose(model.prompt_logits(samples), expected, atol=1e-4)
    assert model.languages == {"en"}
    with pytest.raises(UsageError, match="knows only English"):
        model.detect_language([samples])


def test_odd_windows_and_bad_arguments():
    assert tiny().recognize([]) == [] == tiny().detect_language([])
    empty, single = tiny().recognize([np.zeros(0, np.float32), np.zeros(1, np.float32)], "en")
    assert empty.words == () and all(word.start == word.end == 0 for word in single.words)
    with pytest.raises(UsageError, match="up to 30 s"):
        tiny().recognize([np.zeros(480_160, np.float32)])
    with pytest.raises(UsageError, match="no language 'english'"):
        tiny().recognize([np.zeros(100, np.float32)], "english")


def test_a_warm_start_does_not_import_torch():
    tiny().detect_language([noise(1)[:, 0]])
    code = f"""
import sys, numpy
from auricle.models.recognizer import create_recognizer
from auricle.runtime.settings import Settings
create_recognizer("whisper={TINY}", Settings()).detect_language([numpy.ones(100, "float32")])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
