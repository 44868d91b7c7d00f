"""Stop a command at each of its steps in turn. A step is the renaming or the removal of a file or a folder.

python stepping.py FAULT BEFORE PARENT ARGUMENT...

For each step N, the folder BEFORE is copied to PARENT/N, and the command is run there until FAULT meets it just before
that step. In the last copy it finishes. The runs are forks of one process, which spares each of them the imports.
"""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

_STEPS = ("os.rename", "os.remove", "os.rmdir")  # as Python's audit events name them
_STATUS = {"SIGKILL": -signal.SIGKILL, "SIGINT": -signal.SIGINT, "full disk": 1}
_WORK = ("curate.edit", "export.job", "export.hf", "export.wav_folder", "export.manifest", "encode.job")


def stopped_copies(fault, before, parent, *arguments):
    """The folders in which the command was stopped, and the one in which it finished."""
    command = [sys.executable, __file__, fault, before, parent, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    if fault == "full disk":
        errors = [line for line in done.stderr.splitlines() if not line.startswith("Warning: ")]
        assert all(line.startswith("Error: ") and "No space left on device. Make room" in line for line in errors)
    *stopped, finished = sorted(Path(parent).iterdir(), key=lambda path: int(path.name))
    return stopped, finished


def _run(fault, step, arguments):
    from auricle import cli

    steps = itertools.count(1)

    def hook(event, values):
        takes_room = event == "os.rename"  # as it ends the writing of a file
        if event not in _STEPS or (fault == "full disk" and not takes_room):
            return
        if (number := next(steps)) >= step and fault == "full disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(values[0]))
        if number == step:
            signal.raise_signal(getattr(signal, fault))

    sys.argv[1:] = arguments
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(hook)
    try:
        cli.main()
    except SystemExit as end:
        os._exit(end.code)


def main(fault, before, parent, *arguments):
    for module in "auricle.cli", *(f"auricle.jobs.{name}" for name in _WORK):
        import_module(module)
    import_module("pyarrow").array([0])  # which imports more on first use
    for step in itertools.count(1):
        os.chdir(shutil.copytree(before, Path(parent, str(step))))
        if not (child := os.fork()):
            _run(fault, step, arguments)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == 0:
            return
        assert status == _STATUS[fault], status


if __name__ == "__main__":
    main(*sys.argv[1:])
