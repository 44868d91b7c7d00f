"""A disk that is full, read-only or gone: one message, and the next run completes."""

import os
import resource
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import support
from jobs import differences, litter, on_jobs, one_message
from support import noise, rows_of, run

from auricle import Audio
from auricle.speech.voice import Voice, VoiceStore

ALL_JOBS = on_jobs("encode", "clean", "export", large=["steps", "transcribe", "hf", "kaldi"])


class Disk:
    """A real, small file system at `path`, which only the commands of one test see."""

    def __init__(self, path, holder):
        self.path = path
        self.enter = ["nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials"]
        self._seen_from_here = Path(f"/proc/{holder}/root{path}")

    def remount(self, options):
        subprocess.run(
            [*self.enter, "mount", "-t", "tmpfs", "-o", f"remount,{options}", "tmpfs", self.path], check=True
        )

    def copy_out(self):
        """Put its files at the same path for this process."""
        shutil.copytree(self._seen_from_here, self.path, dirs_exist_ok=True)


@pytest.fixture
def disk(tmp_path):
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && read -r _'
    (tmp_path / "disk").mkdir()
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "disk"]
    if not shutil.which("unshare"):
        pytest.skip("needs Linux's mount namespaces")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs the right to make a mount namespace")
        disk = Disk(tmp_path / "disk", holder.pid)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(support, "AURICLE", [*disk.enter, *support.AURICLE])
            yield disk


@ALL_JOBS
def test_a_disk_that_fills_up_and_then_turns_read_only(job, expected, disk):
    out = disk.path / "out"
    disk.remount("size=28k" if job.name == "transcribe" or "--language" in job.options else "size=300k")
    message = one_message(job.run(out, status=1))
    assert str(out) in message and "No space left on device. Make room" in message
    disk.remount("size=64m,ro")
    message = one_message(job.run(out, status=1))
    assert str(out) in message and "Read-only file system" in message
    disk.remount("rw")
    job.run(out)
    disk.copy_out()
    assert not differences(job.rows(out), expected) and not litter(out)


@pytest.mark.large
def test_remove_on_a_disk_that_is_full_or_read_only_reports_no_success(uncut, disk):
    corpus, where = disk.path / "corpus", "id like 'in/1%'"
    subprocess.run([*disk.enter, "cp", "-r", uncut, corpus], check=True)
    disk.remount("size=1m")
    subprocess.run([*disk.enter, "dd", "if=/dev/zero", f"of={disk.path}/filler", "bs=4k"], capture_output=True)
    for options, cause in [("size=1m", "No space left on device. Make room"), ("size=64m,ro", "Read-only file system")]:
        disk.remount(options)
        message = one_message(run("remove", corpus, "--where", where, status=1))
        assert str(corpus) in message and cause in message
    disk.remount("rw")
    assert "removed 5 rows" in run("remove", corpus, "--where", where).stdout
    disk.copy_out()
    assert rows_of(corpus) == rows_of(uncut, where=f"not {where}") and not litter(corpus)


def test_a_corpus_is_read_from_a_read_only_disk_with_a_read_only_home(export, finished, disk, out):
    subprocess.run([*disk.enter, "cp", "-r", export.source, disk.path / "corpus"], check=True)
    disk.remount("ro")
    run(
        "export", disk.path / "corpus", "-o", out / "train.jsonl", *export.options, env={"AURICLE_HOME": str(disk.path)}
    )
    assert not differences(export.rows(out), export.rows(finished(export)))


def test_a_home_that_cannot_take_a_compiled_network_is_named(clean, disk, out):
    disk.remount("ro")
    message = one_message(clean.run(out, status=1, env={"AURICLE_HOME": str(disk.path)}))
    assert "compile cache" in message and "Read-only file system" in message and "AURICLE_HOME" in message


@pytest.mark.large
def test_a_home_that_fills_up_while_a_network_is_compiled(clean, finished, disk, out):
    home = {"AURICLE_HOME": str(disk.path)}
    disk.remount("size=1m")
    message = one_message(clean.run(out, status=1, env=home))
    assert "compile cache" in message and "AURICLE_HOME" in message
    disk.remount("size=64m")
    clean.run(out, env=home)
    assert not differences(clean.rows(out), clean.rows(finished(clean)))


def test_a_voice_that_does_not_fit_leaves_the_old_one(tmp_path):
    store, old = VoiceStore(tmp_path), Voice(np.ones((25, 16), int), "codec")
    store.add("ann", old)
    with pytest.raises(OSError, match=r"ann\.safetensors"), room_for(500):
        store.add("ann", Voice(old.codes + 1, "codec"), replace=True)
    assert store.load("ann") == old and os.listdir(tmp_path) == ["ann.safetensors"]


@ALL_JOBS
def test_an_output_folder_that_vanishes_in_mid_run(job, out, in_the_decoder, next_run_completes):
    in_the_decoder(f"os.path.exists('{out}.moved') or os.rename('{out}', '{out}.moved')")
    message = one_message(job.run(out, "--threads", 1, status=1))
    assert str(out) in message and "removed, moved or unmounted during the run" in message
    next_run_completes(out)


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.opus"])
def test_audio_that_does_not_fit_is_never_left_cut(name, tmp_path):
    audio = Audio(noise(1, 48_000), 48_000)
    audio.save(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for size in (0, len(whole) // 2, len(whole) - 1000, len(whole) - 1):
        with pytest.raises(OSError, match=f"too large.*{name}"), room_for(size):
            audio.save(tmp_path / name)
    assert (os.listdir(tmp_path), (tmp_path / name).read_bytes()) == ([name], whole)
