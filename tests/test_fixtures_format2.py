"""Outputs of format 2, which every later release must open. fixtures/README.md says how they were made."""

import json
import shutil

import datasets
import pytest
from conversations import CAMPPLUS
from jobs import files_of
from support import ROOT, rows_of, run

import auricle
from auricle.jobs.curate.speakers import speakers

FIXTURES = ROOT / "tests" / "fixtures" / "format-2"
STORED = [json.loads(line) for line in (FIXTURES / "expected.jsonl").read_text("utf-8").splitlines()]
PUBLIC = [{name: value for name, value in row.items() if name != "_voice"} for row in STORED]
TINY = "whisper=openai/whisper-tiny"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "copy")


@pytest.fixture
def encode_again(copy, shared):
    """Gives a function that names the corpus's sources, and its CAM++, where they are now."""
    sources = [copy / "recordings", copy / "calls.jsonl"]
    return lambda: auricle.encode(sources, copy / "corpus", diarize=CAMPPLUS, threads=1)


@pytest.fixture
def no_network(sabotage):
    sabotage("import auricle.runtime.network as module; module.Network.__call__ = None")


def without_paths(rows):
    return [row | {"path": None} for row in rows]


def test_the_corpus_opens_whole(copy, tmp_path):
    corpus = auricle.Corpus(copy / "corpus", missing="keep")
    assert corpus.finished and corpus.contents.format == 2
    assert [{name: row[name] for name in PUBLIC[0]} for row in corpus] == PUBLIC
    assert {row["text_source"] for row in corpus} == {"source", "aligned", "recognised", "edited"}
    assert {(row["speaker"], row["channel"], row["split"]) for row in corpus} == {
        ("ann", None, None),
        ("caller", 1, "train"),
    }
    assert all(row["words"] and row["asr"]["text"] and row["language"] == "en" for row in corpus)
    assert [row["id"] for row in corpus if row["missing"]] == ["recordings/gone.flac"]
    assert len(auricle.Corpus(copy / "corpus", missing="drop")) == len(STORED) - 1
    voices = corpus.table(["_voice"])["_voice"].to_pylist()
    assert voices == [row["_voice"] for row in STORED] and any(voice["embedding"] for voice in voices)
    assert [each.speaker for each in speakers(copy / "corpus").speakers] == ["ann", "caller"]
    loaded = datasets.load_dataset(str(copy / "corpus"), split="train", cache_dir=str(tmp_path / "datasets"))
    assert [row["text"] for row in loaded] == [row["text"] for row in STORED]


def test_encode_takes_the_corpus_up_elsewhere_and_does_nothing_new(copy, encode_again, no_network):
    for _ in range(2):
        summary = encode_again()
        assert (summary.encoded, summary.skips) == (0, ())
        rows = auricle.Corpus(copy / "corpus", missing="keep")
        assert without_paths({name: row[name] for name in PUBLIC[0]} for row in rows) == without_paths(PUBLIC)


def test_the_removal_and_the_name_hold_for_a_copy_that_is_added(copy, encode_again):
    (removed,) = (json.loads(line)["clip"] for line in (copy / "corpus/removed.jsonl").read_text().splitlines())
    shutil.copy(copy / "recordings/talk.flac", copy / "recordings/twin.flac")
    assert encode_again().encoded == 1
    twins = [row for name, row in rows_of(copy / "corpus", missing="drop").items() if "twin" in name]
    middle = removed["start"] + removed["duration"] / 2
    assert {row["speaker"] for row in twins} == {"ann"}
    assert not any(row["start"] < middle < row["start"] + row["duration"] for row in twins)


def test_the_transcripts_go_on_without_transcribing_again(copy, no_network):
    (copy / "transcripts/talk.srt").write_text("corrected here")
    before = files_of(copy / "transcripts")
    options = "--model", TINY, "--language", "en", "--format", "srt"
    assert (
        "Already done: 2 recordings"
        in run("transcribe", copy / "recordings", "-o", copy / "transcripts", *options).stdout
    )
    assert files_of(copy / "transcripts") == before


def test_the_exports_go_on_without_writing_their_audio_again(copy, encode_again):
    def audio_files():
        return {path: path.stat().st_ino for path in [*copy.glob("ljspeech/wavs/*"), *copy.glob("hf/data/*")]}

    encode_again()
    before = audio_files()
    for format, options in {"ljspeech": {}, "hf": {"flac": True}}.items():
        auricle.export(copy / "corpus", copy / format, format, where="id = 'call'", sample_rate=8000, **options)
    assert audio_files() == before and len(before) == 2
    assert files_of(copy / "ljspeech") == files_of(FIXTURES / "ljspeech")
