"""The latent folder, read as Stable Audio 3's trainer reads it. Each fault of upstream's script has a test."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import av
import numpy as np
import pytest
import small_same
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from support import AURICLE, noise, run

import auricle
from auricle import Audio, AuricleError, UsageError
from auricle.jobs.export.base import ExportOptions
from auricle.jobs.export.job import export
from auricle.jobs.pre_encode import pre_encode
from auricle.sources import source_file

RATE, FRAME = 44_100, 4096
SAMPLE_SIZE = 20 * FRAME


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    return {name: small_same.write(name, tmp_path_factory.mktemp(name)) for name in ("same-s", "same-l")}


@pytest.fixture(scope="module")
def plain(checkpoints):
    return small_same.Plain("same-s", checkpoints["same-s"])


@pytest.fixture
def again(checkpoints, tmp_path):
    """Pre-encodes tmp_path/data into tmp_path/out."""

    def call(model="same-s", data="data", **options):
        chosen = ExportOptions(**{"checkpoint": checkpoints[model], "sample_size": SAMPLE_SIZE} | options)
        return pre_encode(tmp_path / data, tmp_path / "out", model, chosen)

    return call


def write(path, samples=None, caption=True, rate=RATE, seed=0):
    samples = noise(0.5, rate, 2, seed) if samples is None else samples
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, "FLOAT" if path.suffix.lower() == ".wav" else None)
    if caption:
        path.with_suffix(".txt").write_text(f"the sound of {path.stem}\n" if caption is True else caption, "utf-8")
    return samples


def as_trainer(folder):
    """Each sample's latents and metadata, by the recording's path from the data folder."""
    samples = {}
    for root, _, names in os.walk(folder):
        for name in names:
            if name.endswith(".npy") and not name.startswith(".") and name != "silence.npy":
                path = os.path.join(root, name)
                metadata = json.loads(Path(path.replace(".npy", ".json")).read_text(encoding="ascii"))
                latents = np.load(path)
                assert latents.shape == (256, len(metadata["padding_mask"]))
                assert metadata["relpath"] not in samples
                samples[metadata["relpath"]] = latents, metadata
    return samples


def check_is(latents, samples, plain):
    frames = -(-len(samples) // FRAME)
    assert_allclose(latents, plain.encode(samples, frames + frames % 2 + 4)[:frames].T, atol=1e-4, rtol=0)


def flags(checkpoints, data, out):
    folders = ["--data_dir", data, "--output_path", out]
    return ["pre-encode", "--model", "same-s", "--checkpoint", checkpoints["same-s"], *folders]


@pytest.fixture(scope="module")
def awkward(checkpoints, tmp_path_factory):
    """One run of the command over a folder of awkward files: the audio written, the samples, the run, the folder."""
    root = tmp_path_factory.mktemp("awkward")
    data, sounds = root / "data", {}
    good = ["plain.wav", "LOUD.WAV", "deep/er/plain.wav", "silence.wav", "a.npy/b.npy.wav", "apple.aiff", "twin.wav"]
    for seed, name in enumerate([*good, "twin.flac", "upper.wav", "marked.wav", "wordless.wav"]):
        write(data / name, seed=seed)
        sounds[name] = Audio.read(data / name).samples
    (data / "upper.txt").rename(data / "upper.TXT")
    (data / "marked.txt").write_bytes("\ufeff café ♪\r\n".encode())
    (data / "wordless.txt").write_text(" \n")
    sounds["long.wav"] = write(data / "long.wav", noise(3.1, RATE, 2, 20))
    sounds["tiny.wav"] = write(data / "tiny.wav", noise(0.05, RATE, 2, 21))
    sounds["hot.wav"] = write(data / "hot.wav", 8 * noise(0.5, RATE, 2, 22))
    write(data / "phone.wav", noise(0.5, 8000), rate=8000)
    write(data / "centre.wav", noise(0.5, RATE) * np.eye(6, dtype=np.float32)[2])
    write(data / "rumble.wav", noise(0.5, RATE) * np.eye(6, dtype=np.float32)[3])
    with av.open(data / "phone_memo.m4a", "w") as memo:
        stream, frame = memo.add_stream("aac", RATE), av.AudioFrame.from_ndarray(noise(0.5, RATE).T, "fltp", "mono")
        frame.rate = RATE
        memo.mux(stream.encode(frame) + stream.encode(None))
    (data / "phone_memo.txt").write_text("a memo")
    write(data / "unnamed.wav", caption=None)
    write(data / "faint.wav", noise(0.5, RATE, 2) / 400)
    write(data / "nan.wav", np.where(np.arange(9000)[:, None] == 77, np.nan, noise(1)[:9000]))
    write(data / "wide.wav")
    (data / "wide.txt").write_text("café", "cp1252")
    for name in ("empty.wav", "cut_flac.flac", "cut_wav.wav", "cut_mp3.mp3"):
        write(data / name, noise(2, RATE, 2))
        os.truncate(data / name, 0 if name == "empty.wav" else (data / name).stat().st_size // 2)
    done = run(*flags(checkpoints, data, root / "out"), "--sample_size", SAMPLE_SIZE, "--batch_size", 4)
    return sounds, as_trainer(root / "out"), done, root / "out"


def test_each_clip_is_itself_with_its_own_polarity_and_all_of_its_length(awkward, plain):
    sounds, samples, _, _ = awkward
    assert samples.keys() == sounds.keys() | {"phone.wav", "centre.wav", "phone_memo.m4a"}
    for name, sound in sounds.items():
        latents, metadata = samples[name]
        assert latents.dtype == np.float32
        check_is(latents, sound, plain)
        assert set(metadata["padding_mask"]) == {1}
    assert samples["long.wav"][0].shape[1] == 34 > SAMPLE_SIZE // FRAME
    assert [samples[name][1]["seconds_total"] for name in ("tiny.wav", "long.wav")] == [1, 4]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("unnamed.wav", "no caption"),
        ("faint.wav", "silent"),
        ("rumble.wav", "silent"),
        ("empty.wav", "empty"),
        ("cut_flac.flac", "cut short"),
        ("cut_wav.wav", "cut short"),
        ("cut_mp3.mp3", "cut short"),
        ("wide.wav", "not UTF-8"),
        ("nan.wav", "NaN"),
    ],
)
def test_an_unusable_file_is_a_named_skip(awkward, name, reason):
    _, _, done, out = awkward
    (line,) = [line for line in (out / "skipped.txt").read_text().splitlines() if f"/{name}: " in line]
    assert reason in line.partition(": ")[2]
    assert name in done.stdout
    assert "Left out 9" in done.stdout


def test_captions(awkward):
    _, samples, done, _ = awkward
    prompts = [samples[f"{stem}.wav"][1]["prompt"] for stem in ("plain", "upper", "marked", "wordless")]
    assert prompts == ["the sound of plain", "the sound of upper", "café ♪", ""]
    assert "1 clip with an empty caption" in done.stderr
    assert "wordless.wav" in done.stderr


def test_a_centre_channel_is_mixed_into_both_sides(awkward, plain):
    share = 0.5**0.5 / (1 + 2 * 0.5**0.5)
    check_is(awkward[1]["centre.wav"][0], noise(0.5, RATE).repeat(2, axis=1) * share, plain)


def test_silence_is_the_encoding_of_the_sample_size(awkward, plain):
    silence = np.load(awkward[3] / "silence.npy")
    assert_allclose(silence, plain.encode(np.zeros((0, 2)), 20).T[None], atol=1e-4, rtol=0)


def test_a_short_clip_is_padded_only_as_far_as_its_latents_reach(checkpoints, monkeypatch):
    model, read = auricle.load("same-s", checkpoints["same-s"], device="cpu"), []
    encoder = model._encoder
    monkeypatch.setattr(model, "_encoder", lambda *inputs: read.append(len(inputs[0]) // FRAME) or encoder(*inputs))
    for frames in (5, 6):
        model.encode(Audio(noise(1, RATE)[: frames * FRAME], RATE))
    assert read == [6, 8]


def test_a_mistyped_or_useless_folder_is_an_error_and_leaves_no_sample(checkpoints, tmp_path):
    command = flags(checkpoints, tmp_path / "data", tmp_path / "out")
    assert "is not a folder" in run(*command, status=2).stderr
    (tmp_path / "data").mkdir()
    assert "found no recordings" in run(*command, status=1).stderr
    assert not (tmp_path / "out").exists()
    write(tmp_path / "data" / "a.wav", caption=None)
    assert "there is no a.txt" in run(*command, status=1).stderr
    write(tmp_path / "data" / "a.wav", np.zeros((9000, 2)))
    assert "under -60 dB" in run(*command, status=1).stderr
    assert not list((tmp_path / "out").rglob("*.npy"))


@pytest.mark.parametrize("model", ["same-s", "same-l"])
def test_pad_gives_upstreams_frames_and_half_stores_float16(checkpoints, again, tmp_path, model):
    lengths = {"odd": 5 * FRAME - 9, "even": 6 * FRAME, "nearly": 19 * FRAME, "over": 23 * FRAME}
    sounds = {stem: write(tmp_path / "data" / f"{stem}.wav", noise(n / RATE, RATE, 2)) for stem, n in lengths.items()}
    again(model, pad=True, half=True)
    samples, plain = as_trainer(tmp_path / "out"), small_same.Plain(model, checkpoints[model])
    assert np.load(tmp_path / "out" / "silence.npy").dtype == np.float16
    for stem, frames in [("odd", 5), ("even", 6), ("nearly", 19), ("over", 23)]:
        latents, metadata = samples[f"{stem}.wav"]
        assert latents.dtype == np.float16
        assert metadata["padding_mask"] == [1] * frames + [0] * (20 - frames)
        if frames < 19:
            assert_allclose(latents, plain.encode(sounds[stem], 20).T, atol=1e-4, rtol=2**-11)


def test_a_second_run_changes_only_what_changed(again, plain, tmp_path, caplog):
    data, out = tmp_path / "data", tmp_path / "out"
    for seed, stem in enumerate(["same", "edited", "replaced", "removed", "spoilt", "unnamed"]):
        write(data / f"{stem}.wav", seed=seed)
    again()
    stamp = (out / "data" / "same.npy").stat().st_mtime_ns
    (out / "data" / "mine.json").write_text("[]")
    (data / "edited.txt").write_text("new words")
    sounds = {name: write(data / name, noise(0.7, RATE, 2, len(name))) for name in ("replaced.wav", "added.wav")}
    (data / "removed.wav").unlink()
    (data / "unnamed.txt").unlink()
    os.truncate(data / "spoilt.wav", 5000)
    assert again().encoded.encoded == 2
    samples = as_trainer(out)
    assert samples.keys() == {"same.wav", "edited.wav", "replaced.wav", "added.wav"}
    assert samples["edited.wav"][1]["prompt"] == "new words"
    for name, sound in sounds.items():
        check_is(samples[name][0], sound, plain)
    assert (out / "data" / "same.npy").stat().st_mtime_ns == stamp
    assert (out / "data" / "mine.json").exists()
    assert "Removed 3 pairs" in caplog.text

    write(tmp_path / "more" / "other.wav")
    again(data="more", sample_size=10 * FRAME)
    assert as_trainer(out).keys() == samples.keys() | {"other.wav"}
    assert np.load(out / "silence.npy").shape == (1, 256, 10)


def test_the_users_copies_and_edited_prompts_stay(again, tmp_path, caplog):
    write(tmp_path / "data" / "a.wav")
    again()
    pairs = tmp_path / "out" / "data"
    for end in ("npy", "json"):
        shutil.copy(pairs / f"a.{end}", pairs / f"twice.{end}")
    (pairs / "a.json").write_text(json.dumps(json.loads((pairs / "a.json").read_text()) | {"prompt": "mine"}))
    again(pad=True)
    assert "was edited" not in caplog.text
    (tmp_path / "data" / "a.txt").write_text("new words")
    again(pad=True)
    assert "a.json was edited" in caplog.text
    assert sorted(os.listdir(pairs)) == ["a.json", "a.npy", "twice.json", "twice.npy"]
    metadata = json.loads((pairs / "a.json").read_text())
    assert (metadata["prompt"], len(metadata["padding_mask"])) == ("mine", 20)


def test_an_edited_prompt_goes_when_its_row_is_removed(checkpoints, tmp_path):
    for seed, name in enumerate("ab"):
        write(tmp_path / f"data/{name}.wav", seed=seed)
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    auricle.encode(tmp_path / "data", corpus, to=f"same-s={checkpoints['same-s']}")
    export(corpus, out, "stable-audio", sample_size=SAMPLE_SIZE)
    notes = out / "data/a.json"
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"prompt": "Annabel sings"}))
    auricle.remove(corpus, "id = 'data/a.wav'")
    export(corpus, out, "stable-audio", sample_size=SAMPLE_SIZE)
    assert not [path for path in out.rglob("*") if path.is_file() and b"Annabel" in path.read_bytes()]


def test_a_renamed_data_folder_does_not_double_the_samples(again, tmp_path):
    for seed, name in enumerate(["data/a.wav", "gone/b.wav"]):
        write(tmp_path / name, seed=seed)
        again(data=name.partition("/")[0])
    shutil.rmtree(tmp_path / "gone")
    (tmp_path / "data").rename(tmp_path / "music")
    again(data="music")
    assert as_trainer(tmp_path / "out").keys() == {"a.wav", "b.wav"}


def test_a_recording_is_read_once_for_all_its_clips_and_not_at_all_when_they_are_done(
    checkpoints, tmp_path, monkeypatch
):
    write(tmp_path / "song.wav", noise(2.5, RATE, 2))
    auricle.encode(tmp_path / "song.wav", tmp_path / "corpus", to=f"same-s={checkpoints['same-s']}", max_seconds=0.5)
    opened, open_audio = [], source_file.open_audio
    monkeypatch.setattr(source_file, "open_audio", lambda *given: opened.append(given) or open_audio(*given))
    for _ in range(2):
        exported = export(tmp_path / "corpus", tmp_path / "out", "stable-audio")
        assert (exported.rows, exported.hours * 3600, len(opened)) == (5, pytest.approx(2.5), 1)


def test_models_weights_and_types_are_never_mixed(again, tmp_path, caplog):
    write(tmp_path / "data" / "a.wav")
    again()
    assert "fewer than 4 samples" in caplog.text
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.npy")}
    tuned = small_same.write("same-s", tmp_path / "tuned", seed=1)
    for options in [{"model": "same-l"}, {"checkpoint": tuned}, {"half": True}]:
        with pytest.raises(UsageError, match="holds float32 latents of same-s"):
            again(**options)
    assert {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.npy")} == before


def test_a_run_that_wrote_no_sample_does_not_bind_the_folder_to_its_model(again, tmp_path):
    write(tmp_path / "data" / "a.wav", np.zeros((9000, 2)))
    with pytest.raises(AuricleError, match="no clip to export"):
        again("same-l")
    write(tmp_path / "data" / "a.wav")
    assert again("same-s").exported.rows == 1


def test_a_users_folder_is_refused_before_any_work(again, tmp_path):
    write(tmp_path / "data" / "a.wav")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "0000000000.npy").write_bytes(b"mine")
    with pytest.raises(UsageError, match="choose an empty folder"):
        again()
    assert os.listdir(tmp_path / "out") == ["0000000000.npy"]


@pytest.mark.parametrize("file_name", ["filelist.txt", "filelist.TXT"])
def test_a_file_list_replaces_the_search(again, tmp_path, file_name):
    for name in ("a.wav", "sub/b é.wav", "unlisted.wav"):
        write(tmp_path / "data" / name)
    listing = tmp_path / "data" / file_name
    listing.write_bytes("\ufeffa.wav\r\n\r\n ./sub/b é.wav \r\nlost.wav\r\na.wav".encode())
    (skip,) = again().exported.skips
    assert (Path(skip.where).name, skip.reason) == ("lost.wav", "missing")
    assert as_trainer(tmp_path / "out").keys() == {"a.wav", "sub/b é.wav"}
    listing.write_text("é.wav", "cp1252")
    with pytest.raises(UsageError, match=f"{file_name} is not UTF-8"):
        again()


def test_a_killed_run_resumes(checkpoints, tmp_path):
    for seed in range(12):
        write(tmp_path / "data" / f"{seed}.wav", noise(20, RATE, 2, seed))
    command = flags(checkpoints, tmp_path / "data", tmp_path / "out")
    with subprocess.Popen([*AURICLE, *map(str, command), "--threads", "1"]) as process:
        while process.poll() is None and not list((tmp_path / "out").rglob("*.parquet")):
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    assert len(as_trainer(tmp_path / "out")) < 12
    assert "Already done" in run(*command).stdout
    samples, model = as_trainer(tmp_path / "out"), auricle.load("same-s", checkpoints["same-s"], device="cpu")
    for seed in range(12):
        assert_allclose(samples[f"{seed}.wav"][0].T, model.encode(tmp_path / "data" / f"{seed}.wav"), atol=1e-5)


def test_export_keeps_the_caption_on_cut_clips_and_works_without_the_recordings(checkpoints, tmp_path, caplog):
    data, corpus, out = tmp_path / "data", tmp_path / "corpus", tmp_path / "out"
    write(data / "song.wav", noise(2.5, RATE, 2))
    write(data / "unnamed.wav", caption=None)
    write(data / "hush.wav", np.zeros((9000, 2)))
    auricle.encode(data, corpus, to=[f"{name}={folder}" for name, folder in checkpoints.items()], max_seconds=1)
    shutil.rmtree(data)
    with pytest.raises(UsageError, match="use --from"):
        export(corpus, out, "stable-audio")
    exported = export(corpus, out, "stable-audio", column="same-l")
    assert sorted(skip.reason for skip in exported.skips) == ["no caption", "silent"]
    assert "could not be read again" in caplog.text
    samples, rows = as_trainer(out), [row for row in auricle.Corpus(corpus) if row["caption"]]
    assert len(samples) == len(rows) == 3
    for second, row in enumerate(rows):
        latents, metadata = samples[f"song.wav@{second * RATE}"]
        assert_array_equal(latents.T, row["same_l"])
        assert (metadata["prompt"], metadata["seconds_start"]) == ("the sound of song", second)
    with pytest.raises(UsageError, match="latents of same-l"):
        export(corpus, out, "stable-audio", column="same-s")
    with pytest.raises(UsageError, match=r"\.npy in its path"):
        export(corpus, tmp_path / "x.npy", "stable-audio", column="same-s")
    with pytest.raises(AuricleError, match="no clip to export"):
        export(corpus, out, "stable-audio", column="same-l", where="id like '%hush%'")
    assert len(as_trainer(out)) == 3


def test_another_corpus_may_join_a_folder_but_not_take_a_pairs_name(checkpoints, tmp_path):
    for seed, (place, name) in enumerate([("one", "a.wav"), ("two", "b.wav"), ("three", "a.wav")]):
        write(tmp_path / place / "data" / name, seed=seed)
        auricle.encode(tmp_path / place / "data", tmp_path / place / "corpus", to=f"same-s={checkpoints['same-s']}")
    for place in ("one", "two"):
        export(tmp_path / place / "corpus", tmp_path / "out", "stable-audio")
    with pytest.raises(UsageError, match="taken by a pair from elsewhere"):
        export(tmp_path / "three" / "corpus", tmp_path / "out", "stable-audio")
    assert as_trainer(tmp_path / "out").keys() == {"a.wav", "b.wav"}


@pytest.mark.parametrize("change", ["rename", "rename, without the corpus", "disk away"])
def test_an_edited_prompt_survives(again, change, tmp_path):
    write(tmp_path / "disk/a.wav")
    write(tmp_path / "data/b.wav", seed=1)
    (tmp_path / "data/linked").symlink_to(tmp_path / "disk")
    again()
    notes = tmp_path / "out/data/linked/a.json"
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"prompt": "mine"}))
    if change == "disk away":
        (tmp_path / "disk").rename(tmp_path / "away")
        again()
        assert as_trainer(tmp_path / "out").keys() == {"b.wav"}
        (tmp_path / "away").rename(tmp_path / "disk")
    else:
        (tmp_path / "data").rename(tmp_path / "music")
        shutil.rmtree(tmp_path / "out/.corpus" / ("" if "without" in change else "none"), ignore_errors=True)
    for _ in range(2):
        again(data="data" if change == "disk away" else "music")
        prompts = {name: metadata["prompt"] for name, (_, metadata) in as_trainer(tmp_path / "out").items()}
        assert prompts == {"linked/a.wav": "mine", "b.wav": "the sound of b"}
