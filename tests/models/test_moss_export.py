import json
import shutil

import numpy as np
import pytest
from support import run, write_manifest

import auricle
from auricle import Audio
from auricle.jobs.export.job import export

PACK = "moss-audio-tokenizer-nano"


@pytest.fixture(scope="module")
def codes(shared):
    return dict(np.load(shared / "reference" / PACK / "expected" / "encode.npz"))


@pytest.fixture(scope="module")
def folder(shared, stand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moss")
    for name in "stereo.flac", "mono22k.flac":
        shutil.copy(shared / "reference" / PACK / "expected" / name, folder)
    for frames in range(1, 6):
        Audio(Audio.read(folder / "stereo.flac").samples[: frames * 3840], 48_000).save(folder / f"{frames}.flac")
    rows = [
        {"id": "named", "audio": "stereo.flac", "text": "你好。", "ref_audio": ["mono22k.flac"], "language": "zh"},
        {"id": "ann 1", "audio": "1.flac", "text": "One.", "speaker": "ann"},
        {"id": "ann 2", "audio": "2.flac", "text": "Two.", "speaker": "ann"},
        {"id": "bob", "audio": "3.flac", "text": "Three.", "speaker": "bob"},
        {"id": "mute", "audio": "4.flac", "text": " "},
        {"id": "lost", "audio": "5.flac", "text": "Five.", "ref_audio": "gone.flac"},
    ]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    auricle.encode(folder / "rows.jsonl", folder / "corpus", to=[f"moss={stand_in(PACK)}"], threads=1)
    return folder


def read(path):
    return {row["id"]: row for row in map(json.loads, path.read_text(encoding="utf-8").splitlines())}


def test_rows_are_the_trainers_and_what_is_left_out_is_named(folder, codes, tmp_path):
    done = run("export", folder / "corpus", "-o", tmp_path / "train.jsonl", "--format", "moss", "--max-length", 100)
    rows = read(tmp_path / "train.jsonl")
    assert set(rows) == {"named", "ann 1", "ann 2", "bob"}
    assert rows["named"] == {
        "id": "named",
        "audio": str(folder / "stereo.flac"),
        "text": "你好。",
        "language": "zh",
        "audio_codes": codes["stereo_codes"].tolist(),
        "ref_audio": str(folder / "mono22k.flac"),
        "ref_audio_codes": codes["mono22k_codes"].tolist(),
    }
    assert "ref_audio_codes" not in rows["ann 1"]
    assert all(part in done.stdout for part in ("Left out 2", "mute", "no transcript", "lost", "gone.flac"))
    assert "1 row too long" in done.stderr and "named" in done.stderr
    assert [path.name for path in tmp_path.glob("*.jsonl")] == ["train.jsonl"]


def test_a_reference_is_another_clip_of_the_same_speaker(folder, codes, tmp_path, caplog):
    export(folder / "corpus", tmp_path / "train.jsonl", "moss", ref_from_speaker=True)
    rows = read(tmp_path / "train.jsonl")
    for one, other in ("ann 1", "ann 2"), ("ann 2", "ann 1"):
        assert (rows[one]["ref_audio"], rows[one]["ref_audio_codes"]) == (
            rows[other]["audio"],
            rows[other]["audio_codes"],
        )
    assert rows["named"]["ref_audio_codes"] == codes["mono22k_codes"].tolist()
    assert "ref_audio_codes" not in rows["bob"] and "1 row with no reference" in caplog.text


def test_a_corpus_is_decoded(folder, tmp_path):
    run("decode", folder / "corpus", "-o", tmp_path / "decoded")
    assert Audio.read(tmp_path / "decoded" / "bob.wav").samples.shape == (3 * 3840, 2)


def test_only_exported_rows_are_references_and_an_empty_cell_names_none(folder, stand_in, tmp_path):
    labels = [
        {"text": "One.", "ref_audio": ""},
        {"text": ""},
        {"text": "Three.", "ref_audio": "gone.flac"},
        {"text": "Four."},
    ]
    rows = [{"id": f"{n}", "audio": f"{n}.flac", "speaker": "ann"} | row for n, row in enumerate(labels, 1)]
    manifest = write_manifest(tmp_path / "m.jsonl", rows)
    auricle.encode(manifest, tmp_path / "corpus", to=f"moss={stand_in(PACK)}", audio_root=folder, threads=1)
    export(tmp_path / "corpus", tmp_path / "train.jsonl", "moss", ref_from_speaker=True)
    assert {name: row["ref_id"] for name, row in read(tmp_path / "train.jsonl").items()} == {"1": "4", "4": "1"}
    export(tmp_path / "corpus", tmp_path / "train.jsonl", "moss")
    assert "ref_audio" not in read(tmp_path / "train.jsonl")["1"]


def test_removed_audio_is_no_rows_reference(folder, tmp_path):
    corpus = shutil.copytree(folder / "corpus", tmp_path / "corpus")
    rows = [{"id": "new", "audio": "mono22k.flac", "text": "New.", "ref_audio": "3.flac"}]
    auricle.encode(write_manifest(tmp_path / "m.jsonl", rows), corpus, audio_root=folder, threads=1)
    auricle.remove(corpus, "speaker = 'bob'")
    skips = {skip.where: skip.detail for skip in export(corpus, tmp_path / "train.jsonl", "moss").skips}
    assert "removed from the corpus" in skips["new"] and "new" not in read(tmp_path / "train.jsonl")


def test_decoding_fewer_rows_removes_the_files_of_the_others(folder, tmp_path):
    run("decode", folder / "corpus", "-o", tmp_path, "--where", "speaker is not null")
    (tmp_path / "mine.wav").touch()
    run("decode", folder / "corpus", "-o", tmp_path, "--where", "speaker = 'bob'")
    assert sorted(path.name for path in tmp_path.glob("*.wav")) == ["bob.wav", "mine.wav"]
