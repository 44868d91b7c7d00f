"""`encode --diarize`, `auricle speakers` and `transcribe --diarize`, on conversations whose turns are known."""

import json
import shutil

import numpy as np
import pytest
from conversations import ANN, BO, CAMPPLUS, CY, talk
from stepping import stopped_copies
from support import rows_of, run, write_manifest

import auricle
from auricle import Audio
from auricle.jobs.curate import voices
from auricle.jobs.encode import plan

TINY = "whisper=openai/whisper-tiny"


@pytest.fixture(scope="module")
def episodes(speech, tmp_path_factory):
    """Two episodes that share a speaker, their turns by path, and their corpus."""
    folder = tmp_path_factory.mktemp("episodes")
    casts = {"one": (ANN[0], BO[0], ANN[1]), "two": (CY[0], BO[1])}
    turns = {f"{name}.flac": talk(speech, folder / f"show/{name}.flac", *cast) for name, cast in casts.items()}
    options = f"--diarize={CAMPPLUS}", "--speaker-from", "folder", "--to", "levels", "--threads", 1
    return folder, turns, run("encode", folder / "show", "-o", folder / "corpus", *options).stdout


@pytest.fixture
def corpus(episodes, tmp_path):
    return shutil.copytree(episodes[0] / "corpus", tmp_path / "corpus")


def readers(corpus, turns):
    """The one reader that each label's clips hold."""
    found = {}
    for row in auricle.Corpus(corpus, where="path like '%/show/%'"):
        start, end = row["start"], row["start"] + row["duration"]
        (reader,) = {who for a, b, who in turns[row["path"].rpartition("/")[2]] if min(b, end) - max(a, start) > 0.1}
        assert found.setdefault(row["speaker"], reader) == reader
    return found


def test_each_clip_holds_one_person_with_one_label_and_no_embedding_leaves_the_corpus(episodes, corpus, tmp_path):
    _, turns, summary = episodes
    labels = readers(corpus, turns)
    assert sorted(labels.values()) == ["2033", "3331", "367"] and all(label.startswith("spk-") for label in labels)
    assert "Speech kept: " in summary and "_voice" not in auricle.Corpus(corpus)[0]
    page = auricle.report(corpus, tmp_path / "r.html", audio=False).path.read_text()
    auricle.export(corpus, tmp_path / "train.json", "nemo")
    assert "Speech kept: " in page and "embedding" not in page + (tmp_path / "train.json").read_text()
    listed = run("speakers", corpus).stdout
    assert [line.split()[0] in labels for line in listed.splitlines()] == [True] * 3 and "2 recordings" in listed


def test_names_come_from_a_label_or_a_sample_and_last_as_the_corpus_grows(episodes, corpus, speech, tmp_path):
    turns = episodes[1]
    label = {reader: label for label, reader in readers(corpus, turns).items()}
    stranger = run("speakers", corpus, "--name", f"di={speech / '1998-15444-0000.flac'}", status=1)
    assert "nobody in the corpus matches" in stranger.stderr and "The nearest is spk-" in stranger.stderr
    assert "neither a speaker" in run("speakers", corpus, "--name", "di=nobody", status=2).stderr
    run("speakers", corpus, "--name", f"ann={speech / f'{ANN[3]}.flac'}", "--name", f"bo={label['2033']}")
    assert readers(corpus, turns) == {"ann": "3331", "bo": "2033", label["367"]: "367"}

    described = json.loads((corpus / "auricle.json").read_text())  # or each file's folder would be its speaker
    (corpus / "auricle.json").write_text(json.dumps(described | {"speaker_from": None}))
    talk(speech, tmp_path / "both.flac", ANN[2], BO[2])
    rows = [{"id": name, "audio": str(speech / f"{name}.flac"), "text": "given"} for name in (ANN[2], BO[2])]
    rows += [{"id": "given", "audio": "both.flac", "duration": 2.5, "speaker": "Anne"}]
    rows += [{"id": "two", "audio": "both.flac", "text": "of both", "speaker": "show"}]
    auricle.encode(write_manifest(tmp_path / "m.jsonl", rows), corpus, threads=1)
    added = {
        name: (row["speaker"], row["whole"]) for name, row in rows_of(corpus, where="path not like '%/show/%'").items()
    }
    assert added == {ANN[2]: ("ann", True), BO[2]: ("bo", True), "given": ("Anne", True), "two": (None, True)}
    run("speakers", corpus, "--name", "all=ann", "--name", "all=Anne")
    assert (
        len(auricle.Corpus(corpus, where="speaker = 'all' and text = 'given' or speaker = 'all' and id = 'given'")) == 2
    )


def test_a_removed_person_leaves_no_embedding_or_name_and_does_not_come_back(episodes, corpus):
    folder, turns, _ = episodes
    label = {reader: label for label, reader in readers(corpus, turns).items()}
    run("speakers", corpus, "--name", f"Boaz={label['2033']}")
    theirs = list(auricle.Corpus(corpus, ["_voice"], where="speaker = 'Boaz'"))
    traces = [b"Boaz", *(np.float32(row["_voice"]["embedding"])[:8].tobytes() for row in theirs)]
    auricle.remove(corpus, "speaker = 'Boaz'")
    assert auricle.encode(folder / "show", corpus, threads=1).encoded == 0
    assert readers(corpus, turns) == {label["3331"]: "3331", label["367"]: "367"}
    stored = [path.read_bytes() for path in corpus.rglob("*") if path.is_file()]
    stored += [np.float32(row["_voice"]["embedding"]).tobytes() for row in auricle.Corpus(corpus, ["_voice"])]
    assert len(theirs) >= 2 and not any(trace in content for trace in traces for content in stored)


def test_shares_give_the_same_labels_once_the_last_has_run(episodes, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_MAX_SHARD_FILES", 1)
    options = {"diarize": str(CAMPPLUS), "speaker_from": "folder", "to": "levels", "threads": 1}
    for index in 1, 0:
        auricle.encode(episodes[0] / "show", tmp_path / "corpus", shard=(index, 2), **options)
        assert auricle.Corpus(tmp_path / "corpus").finished == (index == 0)
    assert rows_of(tmp_path / "corpus") == rows_of(episodes[0] / "corpus")


def test_silence_gives_no_clips_and_no_error_and_is_not_heard_twice(tmp_path, shared, sabotage):
    Audio(np.zeros(40 * 16_000), 16_000).save(tmp_path / "silence.flac")
    for _ in range(2):
        summary = auricle.encode(tmp_path / "silence.flac", tmp_path / "corpus", diarize=str(CAMPPLUS), threads=1)
        assert (summary.rows, [skip.reason for skip in summary.skips]) == (0, ["no speech"])
        sabotage("from auricle.steps.diarize import Diarizer; Diarizer.diarize = None")


def test_with_a_recogniser_each_speaker_has_their_own_words(speech, tmp_path):
    names = "2033-164914-0004", "6930-75918-0000", "2033-164914-0001", "6930-75918-0001"
    turns = talk(speech, tmp_path / "talk.flac", *names)
    options = f"--diarize={CAMPPLUS}", "--language", "en", "--threads", 1
    done = run("transcribe", tmp_path / "talk.flac", "--model", TINY, "--format", "json", *options)
    segments = json.loads(done.stdout)["segments"]
    alone = auricle.transcribe(tmp_path / "talk.flac", TINY, language="en", threads=1)
    assert [word["word"] for each in segments for word in each["words"]] == [word.word for word in alone.words]
    heard = {
        (each["speaker"], who) for each in segments for a, b, who in turns if a < (each["start"] + each["end"]) / 2 < b
    }
    assert heard == {("speaker_1", "2033"), ("speaker_2", "6930")}
    run(
        "encode",
        tmp_path / "talk.flac",
        "-o",
        tmp_path / "corpus",
        f"--transcribe={TINY}",
        "--max-seconds",
        10,
        *options,
    )
    rows = list(auricle.Corpus(tmp_path / "corpus"))
    assert len({row["speaker"] for row in rows}) == 2
    for row in rows:
        (name,) = [n for n, (a, b, _) in zip(names, turns, strict=True) if a < row["start"] + row["duration"] / 2 < b]
        said, words = (
            (speech / f"{name}.txt").read_text().lower(),
            [w["word"].lower().strip(".,?") for w in row["words"]],
        )
        assert sum(word in said for word in words) >= 0.7 * len(words) > 0


@pytest.fixture(scope="module")
def ungrouped(episodes, tmp_path_factory):
    """A folder with a corpus of two shards, whose run ended just before it grouped the voices."""
    folder, options = tmp_path_factory.mktemp("ungrouped"), {"speaker_from": "folder", "to": "levels", "threads": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_MIN_SHARD_BYTES", 1)
        patch.setattr(voices, "group_corpus", lambda *_: None)
        auricle.encode(episodes[0] / "show", folder / "corpus", diarize=CAMPPLUS, **options)
    return folder


def check_resumed(corpus, episodes):
    """Gives whether the corpus had labels in only some of its shards."""
    speakers = {row["speaker"] for row in auricle.Corpus(corpus)}
    assert auricle.Corpus(corpus).finished == (None not in speakers)
    with pytest.MonkeyPatch.context() as patch:
        if speakers != {None}:  # grouping the rest alone would go by other evidence
            patch.setattr(voices, "group_voices", None)
        assert auricle.encode(episodes[0] / "show", corpus).encoded == 0
    assert rows_of(corpus) == rows_of(episodes[0] / "corpus")
    return speakers > {None}


def test_a_run_that_is_killed_while_it_groups_is_finished_by_the_next(episodes, ungrouped, tmp_path, sabotage):
    corpus = shutil.copytree(ungrouped / "corpus", tmp_path / "corpus")
    is_second_shard = "event == 'os.rename' and str(values[1]).endswith('00001.parquet')"
    sabotage(f"import os, sys; sys.addaudithook(lambda event, values: {is_second_shard} and os.kill(os.getpid(), 9))")
    run("encode", episodes[0] / "show", "-o", corpus, status=-9)
    assert check_resumed(corpus, episodes)


@pytest.mark.large
def test_a_run_that_is_killed_at_any_step_of_grouping_is_finished_by_the_next(episodes, ungrouped, tmp_path):
    stopped, _ = stopped_copies("SIGKILL", ungrouped, tmp_path / "runs", "encode", episodes[0] / "show", "-o", "corpus")
    assert {check_resumed(folder / "corpus", episodes) for folder in stopped} == {True, False}
