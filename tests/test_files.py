"""The one atomic write, and what a kill leaves of it."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from auricle import files
from auricle.files import PARTIAL, replacing, sweep, write_text

WRITER = """
import pathlib, sys
from auricle.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as temporary:
    temporary.write_text("theirs")
    print(flush=True)
    sys.stdin.read()
"""


def writing(path):
    """A process that is in the middle of writing `path`, until its input is closed."""
    process = subprocess.Popen([sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def test_the_next_write_removes_what_a_kill_left_and_nothing_else(tmp_path):
    theirs = [".notes.partial", f".{'0' * 32}.partial", "auricle-1.partial"]
    for name in theirs:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    with writing(tmp_path / "a") as killed:
        killed.kill()
    assert len(list(tmp_path.glob(PARTIAL))) == 1
    write_text(tmp_path / "b", "ours")
    assert sorted(os.listdir(tmp_path)) == sorted([*theirs, "b"])


def test_a_living_writer_keeps_its_file_however_long_it_takes(tmp_path):
    with writing(tmp_path / "a") as living:
        os.utime(next(tmp_path.glob(PARTIAL)), (0, 0))
        write_text(tmp_path / "a", "ours")
    assert (living.returncode, (tmp_path / "a").read_text()) == (0, "theirs")
    with replacing(tmp_path / "b") as temporary:
        temporary.write_text("in this process")
        sweep(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


def test_another_machines_file_goes_only_after_a_day(tmp_path, monkeypatch):
    with writing(tmp_path / "a") as killed:
        killed.kill()
    monkeypatch.setattr(files, "_this_machine", lambda: "another")
    sweep(tmp_path)
    (left,) = tmp_path.glob(PARTIAL)
    os.utime(left, (0, left.stat().st_mtime - 25 * 3600))
    sweep(tmp_path)
    assert not os.listdir(tmp_path)


def test_the_users_own_lock_on_the_folder_neither_blocks_nor_exposes_a_write(tmp_path):
    held = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    with replacing(tmp_path / "a") as temporary:
        temporary.write_text("whole")
        os.close(held)
        sweep(tmp_path)
    assert (tmp_path / "a").read_text() == "whole"


def test_a_failed_write_names_the_target_and_leaves_it_as_it_was(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(OSError) as caught, replacing(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.filename == str(tmp_path / "a")
    assert (os.listdir(tmp_path), (tmp_path / "a").read_text()) == (["a"], "old")
