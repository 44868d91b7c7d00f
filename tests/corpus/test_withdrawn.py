"""What a user has withdrawn stays out, what has moved is not doubled, and what is unfinished says so."""

import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from support import noise, rows_of, run, write_clips, write_manifest

import auricle
from auricle import UsageError
from auricle.audio.convert import AudioFormat
from auricle.jobs.decode import decode
from auricle.jobs.encode import job, plan, task
from auricle.runtime.settings import Settings
from auricle.workers.monitor import Monitor


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "corpus"


def exported(corpus, format="nemo", **options):
    out = auricle.export(corpus, corpus.parent / "train.jsonl", format, **options).path
    return [json.loads(line) for line in out.read_text().splitlines()]


@pytest.mark.parametrize("change", ["row", "file", "offset", "offset outside", "renamed manifest"])
def test_a_withdrawn_row_stays_stored_and_is_taken_only_when_asked(change, corpus, tmp_path):
    write_clips(tmp_path, 2, seconds=2)
    rows = [{"audio": "0.wav", "text": "stays"}, {"audio": "1.wav", "offset": 1, "text": "goes"}]
    rows[1] |= {"id": "own"} if change == "offset outside" else {}
    manifest = write_manifest(tmp_path / "m.jsonl", rows)
    auricle.encode(manifest, corpus, to="levels")
    before = rows_of(corpus)
    offset = {"offset": 0.5, "offset outside": 9, "file": 1}.get(change)
    write_manifest(manifest, [rows[0], *[rows[1] | {"offset": offset}] * bool(offset)])
    if change == "file":
        (tmp_path / "1.wav").rename(tmp_path / "away")
    if change == "renamed manifest":
        manifest = manifest.rename(tmp_path / "new.jsonl")
    assert "Marked as missing" in str(auricle.encode(manifest, corpus))
    for take in auricle.Corpus, exported:
        with pytest.raises(UsageError, match=r"1 row that the source no longer has.*--missing drop.*--missing keep"):
            take(corpus)
    assert [row["missing"] for row in auricle.Corpus(corpus, missing="keep")][:2] == [False, True]
    left = [0, 0.5] if change == "offset" else [0]
    for options in {"missing": "drop"}, {"where": "not missing"}, {"where": "start < 1"}:
        assert [row["start"] for row in auricle.Corpus(corpus, **options)] == left
    assert len(exported(corpus, missing="drop")) == len(left)
    if change == "file":
        (tmp_path / "away").rename(tmp_path / "1.wav")
    auricle.encode(write_manifest(manifest, rows), corpus)
    assert rows_of(corpus, missing="drop") == before


def test_the_commands_ask_about_missing_rows_and_the_report_says_so(corpus, tmp_path):
    source = write_clips(tmp_path / "in/deep", 2)
    auricle.encode(source, corpus, to="levels")
    (source / "1.wav").unlink()
    assert auricle.encode(source.parent, corpus).vanished == 1
    export = "export", corpus, "-o", tmp_path / "a.jsonl", "--format", "nemo"
    for command in export, ("decode", corpus, "-o", tmp_path / "heard"):
        assert "--missing drop" in run(*command, status=2).stderr
    assert "1 row" in run(*export, "--missing", "drop").stdout
    assert "no longer have 1 clip" in auricle.report(corpus, tmp_path / "r.html", audio=False).path.read_text()
    (source / "0.wav").unlink()
    with pytest.raises(auricle.AuricleError, match="found no recordings"):
        auricle.encode(source.parent, corpus)
    assert not len(auricle.Corpus(corpus, missing="drop"))


def test_a_renamed_folder_or_file_gives_the_same_rows_with_new_paths(corpus, tmp_path):
    auricle.encode(write_clips(tmp_path / "in", 4), corpus, to="levels")
    before, source = rows_of(corpus), (tmp_path / "in").rename(tmp_path / "renamed")
    for name in "0.txt", "1.wav":
        (source / name).unlink()
    for extension in "wav", "txt":
        (source / f"2.{extension}").rename(source / f"two.{extension}")
    for _ in range(2):
        assert auricle.encode(source, corpus).encoded == 0
        assert rows_of(corpus, missing="keep") == {
            "in/0.wav": before["in/0.wav"] | {"path": str(source / "0.wav"), "text": None, "text_source": None},
            "in/1.wav": before["in/1.wav"] | {"missing": True},
            "renamed/two.wav": before["in/2.wav"] | {"id": "renamed/two.wav", "path": str(source / "two.wav")},
            "in/3.wav": before["in/3.wav"] | {"path": str(source / "3.wav")},
        }
    shutil.copytree(source, tmp_path / "copy")
    assert auricle.encode(tmp_path / "copy", corpus).rows == 7  # a copy of what is still there is another recording


def test_an_export_leaves_no_clip_of_a_row_that_it_left_out(corpus, tmp_path):
    for name in "ann", "x":
        write_clips(tmp_path / "in" / name, 1, seconds=2)
    auricle.encode(tmp_path / "in", corpus, to="levels", max_seconds=1, speaker_from="folder")
    assert len(exported(corpus)) == 4
    lines = exported(corpus, where="speaker != 'x'")
    clips = tmp_path / "train.clips"
    assert sorted(map(str, clips.rglob("*.flac"))) == sorted(line["audio_filepath"] for line in lines)
    assert os.listdir(clips / "in") == ["ann"]


def test_exported_clips_are_not_clipped_and_any_number_of_channels_is_written(corpus, tmp_path):
    loud, wide = noise(1) * 10, noise(1, channels=16)
    for name, samples in {"loud": loud, "con": wide}.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16_000, "FLOAT")
    rows = [{"audio": f"{name}.wav", "offset": 0.5, "text": "a", "id": name} for name in ("loud", "con")]
    auricle.encode(write_manifest(tmp_path / "m.jsonl", rows), corpus, to="levels")
    paths = [line["audios"][0]["audio_filepath"] for line in exported(corpus, "speechllm")]
    assert [os.path.basename(path) for path in paths] == ["loud.flac", "_con.wav"]
    for path, expected in zip(paths, [loud[8000:] / np.abs(loud[8000:]).max(), wide[8000:]], strict=True):
        np.testing.assert_allclose(auricle.Audio.read(path).samples, expected, rtol=0, atol=2 / 32768)
    assert {soundfile.info(line["audio_filepath"]).channels for line in exported(corpus)} == {1}


@pytest.mark.parametrize(("files", "seconds"), [(30, 0.1), (1, 9)], ids=["recordings", "one recording"])
def test_validation_works_with_a_single_speaker(files, seconds, corpus, tmp_path):
    source = write_clips(tmp_path / "ann", files, seconds, rate=8000)
    auricle.encode(source, corpus, to="levels", speaker_from="folder", max_seconds=1)
    done = auricle.export(corpus, tmp_path / "train.jsonl", "nemo", validation=0.1)
    assert done.rows + done.validation.rows == len(auricle.Corpus(corpus))
    assert 0 < done.validation.rows < done.rows / 2


def assert_unfinished(corpus, caplog):
    caplog.clear()
    assert not auricle.Corpus(corpus).finished and "is unfinished" in caplog.text
    with pytest.raises(UsageError, match=r"run encode on .*--partial"):
        exported(corpus)
    assert exported(corpus, partial=True)
    assert 'id="unfinished"' in auricle.report(corpus, corpus.parent / "r.html", audio=False).path.read_text()


def test_a_corpus_says_that_it_is_unfinished_until_every_share_has_run(mel, corpus, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(plan, "_MAX_SHARD_FILES", 2)
    source = write_clips(tmp_path / "in", 3)
    (source / "00.wav").write_text("not audio")  # which every run tries again
    for options in {"to": "levels"}, {"to": mel}, {}:
        auricle.encode(source, corpus, shard=(0, 2), **options)
        assert_unfinished(corpus, caplog)
        auricle.encode(source, corpus, shard=(1, 2))
        assert auricle.Corpus(corpus).finished and len(exported(corpus)) == 3
        (source / "2.txt").write_text(f"edited after {options}")


def test_a_stopped_run_leaves_the_corpus_unfinished_whatever_other_sources_do(corpus, tmp_path, monkeypatch, caplog):
    first, second = (write_clips(tmp_path / name, 1) for name in "ab")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(job.Job, "_run_tasks", lambda *_: 1 / 0)
        auricle.encode(first, corpus, to="levels")
    auricle.encode(second, corpus, to="levels")
    assert_unfinished(corpus, caplog)
    auricle.encode([first, second], corpus)
    assert auricle.Corpus(corpus).finished


def test_a_shard_is_closed_before_it_is_replaced_as_windows_needs(corpus, tmp_path, monkeypatch):
    source, real, replaced = write_clips(tmp_path / "in", 1), os.replace, []
    auricle.encode(source, corpus, to="levels")
    (source / "0.txt").write_text("edited")

    def replace(old, new):
        assert str(new) not in {os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")}
        replaced.append(new.name)
        real(old, new)

    def run_here(self, pool, planned, contents, on_progress):
        task.ShardTask(self._store, 0, contents, planned.assignment(0))(Settings(), Monitor())

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(job.Job, "_run_tasks", run_here)
    auricle.encode(source, corpus)
    assert "00000.parquet" in replaced


def test_an_export_keeps_the_clips_that_are_the_corpus_s_own_recordings(corpus, tmp_path):
    auricle.encode(write_clips(tmp_path / "in", 1, seconds=2), corpus, to="levels", max_seconds=1)
    lines = [line | {"text": "filled in"} for line in exported(corpus)]
    clips = {path: path.read_bytes() for path in tmp_path.glob("train.clips/in/*.flac")}
    filled = write_manifest(tmp_path / "filled.jsonl", lines)
    auricle.encode(filled, tmp_path / "second", to="levels")
    assert exported(tmp_path / "second") == lines
    auricle.encode(filled, tmp_path / "cut", to="levels", max_seconds=0.5)
    with pytest.raises(UsageError, match="holds recordings that this corpus needs"):
        exported(tmp_path / "cut")
    assert len(clips) == 2 and {path: path.read_bytes() for path in clips} == clips


def codec_that_gives(samples):
    return SimpleNamespace(
        input_format=AudioFormat(16_000, 2, "sinc"),
        check_frames=lambda frames: frames,
        decode_blocks=lambda frames: np.split(samples, 4),
        calls_at_once=lambda: 1,
    )


def test_decode_turns_a_loud_clip_down_by_one_gain_and_removes_only_audio(corpus, tmp_path):
    auricle.encode(write_clips(tmp_path / "in", 2, seconds=1), corpus, to="levels")
    loud = noise(1, channels=2) * np.linspace(1, 30, 16_000, dtype=np.float32)[:, None]
    codec = codec_that_gives(loud)
    folder = decode(auricle.Corpus(corpus), "levels", codec, tmp_path / "out").folder / "in"
    samples = auricle.Audio.read(folder / "0.wav").samples
    np.testing.assert_allclose(samples, loud / np.abs(loud).max(), rtol=0, atol=2 / 32768)
    (folder / "1.txt").write_text("my notes")
    decode(auricle.Corpus(corpus, where="id = 'in/0.wav'"), "levels", codec, tmp_path / "out")
    assert sorted(os.listdir(folder)) == ["0.wav", "1.txt"]


def test_decode_removes_the_files_of_removed_and_renamed_rows_and_no_others(corpus, tmp_path):
    source, folder = write_clips(tmp_path / "in", 4, seconds=1), tmp_path / "out/in"

    def decoded(path, extension="wav", limit=None):
        return decode(
            auricle.Corpus(path), "levels", codec_that_gives(noise(1, channels=2)), folder.parent, extension, limit
        )

    auricle.encode(source, corpus, to="levels")
    for extension in "wav", "flac", "mp3", "ogg":
        decoded(corpus, extension)
    shutil.copy(folder / "2.wav", folder / "my copy.wav")
    soundfile.write(folder / "1.wav", noise(1), 16_000)  # with no comment, as the first release wrote it
    other = shutil.copytree(corpus, tmp_path / "other")
    auricle.remove(corpus, "id = 'in/1.wav'")
    (source / "2.wav").rename(source / "new.wav")
    auricle.encode(source, corpus)
    assert decoded(other, limit=1).removed == 0
    assert "gone or left out: 8 files" in str(decoded(corpus, limit=1))
    assert sorted(path.stem for path in folder.iterdir()) == [*"00003333", "my copy"]


def test_a_dry_run_counts_no_removed_audio_and_a_removal_outlasts_an_editor(corpus, tmp_path):
    source = write_clips(tmp_path / "in", 3, seconds=2)
    auricle.encode(source, corpus, to="levels", max_seconds=1)
    auricle.remove(corpus, "id like 'in/0.wav%' or id = 'in/1.wav@0'")
    estimate = auricle.encode(source, corpus, to="again:levels", dry_run=True)
    assert (estimate.recordings, estimate.hours * 3600) == (2, pytest.approx(1.1 + 2.2))
    listed = corpus / "removed.jsonl"
    listed.write_text(listed.read_text().rstrip())
    auricle.remove(corpus, "id = 'in/2.wav@0'")
    ids = [json.loads(line)["id"] for line in listed.read_text().splitlines()]
    assert sorted(ids) == ["in/0.wav@0", "in/0.wav@16000", "in/1.wav@0", "in/2.wav@0"]


def test_a_stopped_run_is_finished_under_its_source_s_new_name(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_MAX_SHARD_FILES", 2)
    source = write_clips(tmp_path / "in", 3)
    auricle.encode(source, corpus, to="levels", shard=(0, 2))
    source = source.rename(tmp_path / "renamed")
    auricle.encode(write_clips(tmp_path / "other", 1, seconds=0.25), corpus)
    assert not auricle.Corpus(corpus).finished  # to that run, the first source was only away
    assert auricle.encode(source, corpus).encoded == 1
    assert len(exported(corpus)) == 4
