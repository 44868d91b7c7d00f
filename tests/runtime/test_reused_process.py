import os
import sys
from pathlib import Path

import psutil
import pytest
from jobs import gone, wait_for

from auricle.runtime.parallel import reused_process
from auricle.runtime.parallel.reused_process import run_in_reused_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no process is kept")


@pytest.fixture(autouse=True)
def own_processes(monkeypatch):
    monkeypatch.setattr(reused_process, "_idle", idle := {})
    yield
    for each in idle.values():
        each.proxy.stop()


def pid(code=os.__file__):
    return run_in_reused_process([Path(code)], "os:getpid")


def test_a_process_serves_the_next_call_until_it_fails_dies_or_has_old_code(tmp_path, monkeypatch):
    seen = [pid()]
    assert pid() == seen[0] != os.getpid()
    with pytest.raises(FileNotFoundError):
        run_in_reused_process([], "os:stat", tmp_path / "absent")
    seen.append(pid())
    (killed := psutil.Process(seen[-1])).kill()
    wait_for(lambda: gone(killed) and killed.num_threads() == 1)  # its parent can tell only once all have ended
    seen.append(pid())
    (tmp_path / "edited.py").touch()
    seen.append(pid(tmp_path / "edited.py"))
    monkeypatch.syspath_prepend(tmp_path)
    seen.append(pid())
    assert len(set(seen)) == 5 and not any(map(psutil.pid_exists, seen[:-1]))


def test_a_process_that_is_large_or_idle_ends(monkeypatch):
    monkeypatch.setattr(reused_process, "IDLE_SECONDS", 0.05)
    idle = pid()
    wait_for(lambda: not psutil.pid_exists(idle))
    monkeypatch.setattr(reused_process, "IDLE_SECONDS", 60)
    monkeypatch.setattr(reused_process, "_MAX_IDLE_BYTES", 1 << 20)
    assert not psutil.pid_exists(pid())


def test_a_working_folder_that_cannot_be_entered_is_no_obstacle(monkeypatch):
    stat = os.stat

    def refusing(path, **options):
        if path == ".":
            raise PermissionError
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", refusing)
    assert pid() == pid()
