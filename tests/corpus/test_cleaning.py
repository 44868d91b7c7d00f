"""`auricle clean`: what it writes, what it leaves alone, and how it goes on after a stop."""

import json
import os
import subprocess
import time
import tracemalloc

import numpy as np
import pytest
import soundfile
from support import AURICLE, noise, run, write_manifest

import auricle
from auricle import Audio, AuricleError, UsageError
from auricle.audio.write import write_audio
from auricle.files import PARTIAL
from auricle.jobs.clean.folder import CleanFolder
from auricle.jobs.clean.job import clean_recordings
from auricle.jobs.clean.task import CleanTask
from auricle.jobs.per_file.folder import Item
from auricle.models.denoiser import load_denoiser
from auricle.ownership import CLEANED
from auricle.runtime.settings import Settings
from auricle.sources.find import find_segments
from auricle.steps.denoise import DenoiseStep
from auricle.workers.monitor import Monitor

RATE, STEP = 16_000, 1 / 32768


@pytest.fixture(scope="module")
def model(stand_in):
    return f"metricgan-plus={stand_in('metricgan-plus')}"


@pytest.fixture
def clean(model):
    return lambda *sources, out, **options: clean_recordings(sources, out, model, precision="f32", **options)


@pytest.fixture
def assert_cleaned(model):
    def check(path, source, **options):
        truth = auricle.clean(source, model, precision="f32", **options).samples
        assert Audio.read(path).rate == RATE
        np.testing.assert_allclose(Audio.read(path).samples, truth, rtol=0, atol=1.1 * STEP)

    return check


def record(path, seconds=0.3, rate=RATE, channels=1, seed=0, text=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, noise(seconds, rate, channels, seed), rate)
    if text is not None:
        path.with_suffix(".txt").write_text(text, encoding="utf-8")
    return path


def visible(folder):
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in files if not name.startswith(".auricle"))


def test_one_file_gives_one_file_and_says_what_was_lost(tmp_path, model, assert_cleaned):
    source, out = record(tmp_path / "in.wav", rate=44_100, channels=2), tmp_path / "new" / "out.WAV"
    done = run("clean", source, "-o", out, "--model", model, "--normalize", "--precision", "f32")
    assert "Cleaned 1 recording (0.3 s)" in done.stdout
    assert "above 8 kHz was lost from 1 recording" in done.stderr
    assert "channels of 1 recording were mixed" in done.stderr
    assert_cleaned(out, source, normalize=True)
    assert os.listdir(out.parent) == ["out.WAV"]
    assert not run("clean", record(source), "-o", out, "--model", model).stderr.count("Warning")


def test_a_folder_gives_its_tree_and_a_second_run_does_only_what_changed(tmp_path, clean, assert_cleaned):
    raw, out = tmp_path / "raw", tmp_path / "raw" / "cleaned"
    for seed, name in enumerate(["a.wav", "b.flac", "c.wav", "d.wav", "deep/er/é 1.ogg"]):
        record(raw / name, 0.2 + seed / 7, seed=seed, text=f"text {seed}")
    assert clean(raw, out=out).done == 5
    assert visible(out) == [f"{stem}.{end}" for stem in [*"abcd", "deep/er/é 1"] for end in ("flac", "txt")]
    assert (out / "deep/er/é 1.txt").read_text(encoding="utf-8") == "text 4\n"
    assert_cleaned(out / "deep/er/é 1.flac", raw / "deep/er/é 1.ogg")

    record(raw / "a.wav", 0.2, seed=9)
    record(raw / "new.wav")
    os.utime(raw / "b.flac", (1, 1))
    (raw / "b.txt").write_text("edited")
    (raw / "c.txt").unlink()
    (out / "d.flac").unlink()
    again = clean(raw, out=out)
    assert (again.done, again.done_before) == (3, 3)
    assert_cleaned(out / "a.flac", raw / "a.wav")
    assert (out / "b.txt").read_text() == "edited\n"
    assert not (out / "c.txt").exists()

    moved = raw.rename(tmp_path / "moved")
    assert clean(moved, out=moved / "cleaned").done_before == 6


def test_recordings_of_one_name_never_share_a_file(tmp_path, clean, assert_cleaned):
    names = ["one/x.wav", "two/x.flac", "three/X.wav", "four/x.wav"]
    *three, fourth = (record(tmp_path / name, seed=seed) for seed, name in enumerate(names))
    out = tmp_path / "out"
    clean(*three, out=out)
    assert clean(fourth, three[1], out=out).done_before == 1
    for name, source in zip(["x", "x-2", "X-3", "x-4"], [*three, fourth], strict=True):
        assert_cleaned(out / f"{name}.flac", source)


def test_a_name_that_is_not_utf_8_is_spelled_out(tmp_path, clean):
    source = record(tmp_path / "raw" / "a.wav")
    source.rename(source.with_name(os.fsdecode(b"caf\xe9.wav")))
    assert [clean(source.parent, out=tmp_path / "out").done for _ in range(2)] == [1, 0]
    assert visible(tmp_path / "out") == ["caf_xe9.flac"]


def test_one_file_may_be_given_a_name_that_is_not_utf_8(tmp_path, clean):
    record(tmp_path / "a.wav")
    clean(tmp_path / "a.wav", out=tmp_path / os.fsdecode(b"caf\xe9.wav"))
    assert b"caf\xe9.wav" in os.listdir(bytes(tmp_path))


def test_a_text_is_written_once_the_users_own_is_out_of_its_way(tmp_path, clean):
    record(tmp_path / "in/a.wav")
    clean(tmp_path / "in", out=tmp_path / "out")
    (tmp_path / "in/a.txt").write_text("the caption")
    (tmp_path / "out/a.txt").write_text("the user's")
    clean(tmp_path / "in", out=tmp_path / "out")
    (tmp_path / "out/a.txt").unlink()
    clean(tmp_path / "in", out=tmp_path / "out")
    assert (tmp_path / "out/a.txt").read_text() == "the caption\n"


def test_a_refused_run_does_not_relabel_the_folder_of_one_under_way(tmp_path, clean):
    folder = CleanFolder(tmp_path / "out")
    with folder.claimed("the first run's audio"), pytest.raises(AuricleError, match="another run"):
        clean(record(tmp_path / "a.wav"), out=folder.root, normalize=True)
    assert (folder.root / ".auricle-output").read_text() == "the first run's audio\n"


def test_folders_among_several_sources_keep_their_names_and_a_manifest_gives_its_spans(tmp_path, clean, assert_cleaned):
    talk = record(tmp_path / "talk.wav", 2)
    rows = [{"offset": 1.25, "duration": 0.5, "text": "late"}, {"duration": 1, "id": "../start"}, {"offset": 5}]
    (tmp_path / "m.jsonl").write_text("".join(json.dumps({"audio_filepath": "talk.wav"} | row) + "\n" for row in rows))
    out = tmp_path / "out"
    cleaned = clean(tmp_path / "m.jsonl", record(tmp_path / "day/a.wav").parent, out=out)
    assert visible(out) == ["_./start.flac", "day/a.flac", "m/talk@1.250s.flac", "m/talk@1.250s.txt"]
    assert [skip.reason for skip in cleaned.skips] == ["span outside"]
    assert_cleaned(out / "m/talk@1.250s.flac", Audio(Audio.read(talk).samples[20_000:28_000], RATE))


def test_bad_recordings_are_skipped_with_their_reasons(tmp_path, model, clean):
    raw, out = tmp_path / "raw", tmp_path / "out"
    record(raw / "good.wav")
    (raw / "junk.wav").write_text("not audio")
    (raw / "cut.wav").write_bytes((raw / "good.wav").read_bytes()[:2000])
    record(raw / "wide.wav").with_suffix(".txt").write_text("café", encoding="cp1252")
    done = run("clean", raw, "-o", out, "--model", model, "--max-skipped", 2, status=3)
    assert "Skipped 3" in done.stdout
    listed = [json.loads(line) for line in (out / ".auricle-cleaning/skipped.jsonl").read_text().splitlines()]
    assert sorted(os.path.basename(skip["where"]) for skip in listed) == ["cut.wav", "junk.wav", "wide.wav"]
    assert visible(out) == ["good.flac"]
    with pytest.raises(AuricleError, match=r"cut\.wav: cut short"):
        clean(raw / "cut.wav", out=tmp_path / "one.flac")
    assert not (tmp_path / "one.flac").exists()


def test_a_decoder_that_crashes_costs_one_recording(tmp_path, clean, sabotage):
    for name in ("a", "bad", "c"):
        record(tmp_path / "raw" / f"{name}.wav")
    sabotage("""
        import os, signal, soundfile
        real = soundfile.SoundFile.read
        def read(self, *arguments, **options):
            if os.readlink(f"/proc/self/fd/{self.name}").endswith("/bad.wav"):
                signal.raise_signal(signal.SIGSEGV)
            return real(self, *arguments, **options)
        soundfile.SoundFile.read = read
    """)
    cleaned = clean(tmp_path / "raw", out=tmp_path / "out", threads=1)
    assert [skip[:2] for skip in cleaned.skips] == [(str(tmp_path / "raw" / "bad.wav"), "decoder crashed")]
    assert visible(tmp_path / "out") == ["a.flac", "c.flac"]


def test_wrong_calls_write_nothing(tmp_path, clean):
    source, theirs = record(tmp_path / "raw" / "a.flac"), record(tmp_path / "theirs" / "b.flac")
    (tmp_path / "link.flac").symlink_to(source)
    before = {name: (tmp_path / name).read_bytes() for name in visible(tmp_path)}
    for sources, out, message in [
        ([source], source, "is or holds the source"),
        ([source], tmp_path / "link.flac", "is or holds the source"),
        ([source.parent], source.parent, "is or holds the source"),
        ([source], theirs, "auricle did not write it"),
        ([source.parent], theirs.parent, "choose an empty folder"),
        ([source, theirs], tmp_path / "both.flac", "name a folder"),
        ([source], tmp_path / "out.m4a", "cannot tell a format"),
        ([tmp_path / "absent"], tmp_path / "out", "there is no file or folder"),
    ]:
        with pytest.raises(UsageError, match=message):
            clean(*sources, out=out)
    assert {name: (tmp_path / name).read_bytes() for name in visible(tmp_path)} == before


def test_what_the_user_put_in_the_folder_stays(tmp_path, clean, caplog):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for name in "ab":
        record(raw / f"{name}.wav", text="first")
    clean(raw, out=out)
    (out / "a.txt").write_text("corrected here")
    theirs = {path: record(path, seed=5).read_bytes() for path in (out / "b.flac", out / "c.flac")}
    for name in "abc":
        record(raw / f"{name}.wav", seed=1, text="second")
    assert [skip.reason for skip in clean(raw, out=out).skips] == ["in the way"]
    assert (out / "a.txt").read_text() == "corrected here"
    assert "a.txt was not written by auricle" in caplog.text
    assert {path: path.read_bytes() for path in theirs} == theirs
    assert (out / "c-2.flac").exists()
    with pytest.raises(UsageError, match=r"at its own level, not .* normalized"):
        clean(raw, out=out, normalize=True)


def test_a_cut_file_is_made_again_and_one_that_the_user_trimmed_stays(tmp_path, clean, assert_cleaned):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for name in "abc":
        record(raw / f"{name}.wav", 1, text="first")
    clean(raw, out=out)
    os.truncate(out / "a.flac", (out / "a.flac").stat().st_size // 2)
    write_audio(out / "b.flac", [noise(0.1)], RATE, 1, CLEANED)  # an editor keeps the tags
    (raw / "c.txt").write_text("no longer Unicode: café", encoding="cp1252")
    again = clean(raw, out=out)
    assert (again.done, again.done_before, [skip.reason for skip in again.skips]) == (1, 1, ["bad text"])
    assert_cleaned(out / "a.flac", raw / "a.wav")
    assert soundfile.info(out / "b.flac").frames == RATE // 10
    assert (out / "c.txt").read_text() == "first\n"


def test_a_run_that_wrote_nothing_does_not_bind_the_folder(tmp_path, clean):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw" / "a.wav").write_text("not audio")
    with pytest.raises(AuricleError, match="nothing could be read"):
        clean(tmp_path / "raw", out=tmp_path / "out")
    assert clean(record(tmp_path / "raw" / "a.wav").parent, out=tmp_path / "out", normalize=True).done == 1


def test_a_killed_run_is_finished_by_the_next(tmp_path, model, clean, assert_cleaned):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for seed in range(30):
        record(raw / f"{seed}.wav", 10, seed=seed)
    command = [*AURICLE, "clean", raw, "-o", out, "--model", model, "--precision", "f32", "--threads", "1"]
    with subprocess.Popen(command) as process:
        while len(list(out.glob("*.flac"))) < 3 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    with next((out / ".auricle-cleaning").glob("done*.jsonl")).open("a") as notes:
        notes.write('\n{"stem": "29", "real')
    (out / PARTIAL.replace("*", "elsewhere")).touch()
    resumed = clean(raw, out=out)
    assert resumed.done_before >= 2
    assert not list(out.glob(PARTIAL))
    assert resumed.done == 30 - resumed.done_before > 0
    assert visible(out) == sorted(f"{seed}.flac" for seed in range(30))
    assert {soundfile.info(path).frames for path in out.glob("*.flac")} == {10 * RATE}
    assert_cleaned(out / "29.flac", raw / "29.wav")


def test_a_long_recording_streams_with_one_gain(tmp_path, clean, assert_cleaned):
    samples = noise(70, 8000)
    samples[: 62 * 8000] /= 10
    soundfile.write(tmp_path / "long.wav", samples, 8000)
    clean(tmp_path / "long.wav", out=tmp_path / "out.flac", normalize=True)
    assert_cleaned(tmp_path / "out.flac", tmp_path / "long.wav", normalize=True)


def test_what_would_clip_is_turned_down_and_silence_stays(tmp_path, clean, assert_cleaned, caplog):
    soundfile.write(tmp_path / "loud.wav", noise(0.5) * 100, RATE, "FLOAT")
    soundfile.write(tmp_path / "silent.wav", noise(0.5) * 0, RATE)
    clean(tmp_path / "loud.wav", tmp_path / "silent.wav", out=tmp_path / "out")
    assert "1 recording came out above full scale" in caplog.text
    assert_cleaned(tmp_path / "out/loud.flac", tmp_path / "loud.wav", normalize=True)
    assert not Audio.read(tmp_path / "out/silent.flac").samples.any()


@pytest.mark.large
def test_an_hour_takes_no_more_memory_than_ten_minutes(tmp_path, model):
    peaks, step = [], DenoiseStep.of(load_denoiser(model, Settings()))
    for minutes in (10, 60):
        with soundfile.SoundFile(tmp_path / "long.wav", "w", RATE, 1) as file:
            for _ in range(minutes):
                file.write(noise(60))
        files = [[Item(find_segments([tmp_path / "long.wav"]).segments[0], "")]]
        tracemalloc.start()
        CleanTask(files, tmp_path / "out.flac", step, True)(Settings(), Monitor())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert soundfile.info(tmp_path / "out.flac").frames == 3600 * RATE
    assert peaks[1] < 1.1 * peaks[0]


def test_a_renamed_folder_or_file_is_not_cleaned_twice_and_swapped_files_are(tmp_path, clean, assert_cleaned):
    out, other = tmp_path / "out", record(tmp_path / "other/x.wav", seed=5).parent
    for seed, name in enumerate("abc"):
        os.utime(record(tmp_path / f"raw/{name}.wav", seed=seed), (1, 1))
    clean(tmp_path / "raw", other, out=out)
    raw = (tmp_path / "raw").rename(tmp_path / "renamed")
    (raw / "c.wav").rename(raw / "d.wav")
    assert clean(raw, other, out=out).done == 0
    for old, new in ("a", "c"), ("b", "a"), ("c", "b"):
        (raw / f"{old}.wav").rename(raw / f"{new}.wav")
    assert clean(raw, other, out=out).done == 2
    assert visible(out) == ["other/x.flac", "raw/a.flac", "raw/b.flac", "raw/c.flac"]
    assert_cleaned(out / "raw/a.flac", raw / "a.wav")


def test_channels_are_cleaned_apart_if_asked_and_opposite_ones_keep_their_sound(tmp_path, clean, assert_cleaned):
    samples = Audio.read(record(tmp_path / "raw/call.wav", channels=2, text="both")).samples
    clean(tmp_path / "raw", out=tmp_path / "out", channel="each")
    assert visible(tmp_path / "out") == ["call#ch0.flac", "call#ch1.flac"]
    assert_cleaned(tmp_path / "out/call#ch1.flac", Audio(samples[:, 1], RATE))
    soundfile.write(tmp_path / "wired.wav", samples[:, :1] * [1, -1], RATE, "FLOAT")
    clean(tmp_path / "wired.wav", out=tmp_path / "wired.flac")
    assert_cleaned(tmp_path / "wired.flac", Audio(samples[:, 0], RATE))
    assert "another auricle command" in run("speak", "Hello.", "-o", tmp_path / "wired.flac", status=2).stderr


def test_the_files_of_deleted_rows_go_unless_they_are_edited_or_the_only_copy(clean, tmp_path, caplog):
    for name in "abcde":
        soundfile.write(tmp_path / f"{name}.wav", noise(0.3, seed=ord(name)), RATE)
    rows, out = [{"audio": f"{name}.wav", "text": name} for name in "abcd"], tmp_path / "out"
    clean(write_manifest(tmp_path / "m.jsonl", rows), out=out)
    clean(tmp_path / "e.wav", out=out)
    (out / "c.txt").write_text("edited")
    (tmp_path / "d.wav").unlink()
    manifest = write_manifest(tmp_path / "m.jsonl", rows[:1])
    clean(manifest, out=out)
    assert visible(out) == ["a.flac", "a.txt", "c.flac", "c.txt", "d.flac", "d.txt", "e.flac"]
    assert "Removed 1 file" in caplog.text and "Left 2 files" in caplog.text
    clean(manifest, out=out, missing="drop")
    assert visible(out) == ["a.flac", "a.txt", "c.flac", "c.txt", "e.flac"]


def test_a_corrected_span_takes_its_text_away_from_the_earlier_file(clean, tmp_path):
    for name in "abc":
        soundfile.write(tmp_path / f"{name}.wav", noise(1, seed=ord(name)), RATE)
    rows, out = [{"audio": f"{name}.wav", "text": name} for name in "abc"], tmp_path / "out"
    clean(write_manifest(tmp_path / "m.jsonl", rows), out=out)
    (out / "b.txt").write_text("edited")
    corrected = [row | {"start": 0.5} for row in rows]
    clean(write_manifest(tmp_path / "other.jsonl", corrected[2:]), out=out)
    clean(write_manifest(tmp_path / "m.jsonl", corrected[:2]), out=out, missing="keep")
    texts = {path.stem: path.with_suffix(".txt").read_text().strip() for path in out.glob("*.flac")}
    assert texts == {"a@0.500s": "a", "b": "edited", "b@0.500s": "b", "c": "c", "c@0.500s": "c"}
    clean(write_manifest(tmp_path / "m.jsonl", rows), out=out)
    assert [path.name for path in out.glob("a*.txt")] == ["a.txt"] and Audio.read(out / "a.flac").duration == 1
