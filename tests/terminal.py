"""Runs the blocks of a page for `reader.py`: one JSON line in for each, and one out with what it printed.

auricle's commands and Python blocks run in this process, so that a page pays for its imports once. bash runs the
other lines. The first failure ends the process.
"""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout

from auricle.cli import commands


def type_line(line):
    is_plain = not re.search(r"[|&;<>*$]", re.sub(r'"[^"$]*"|\'[^\']*\'|#.*', "", line))
    if line.startswith("auricle ") and is_plain:
        try:
            commands.main(shlex.split(line, comments=True)[1:], "auricle")
        except SystemExit as ended:
            if ended.code:
                raise
    else:
        print(subprocess.check_output(["bash", "-e", "-c", line], stdin=subprocess.DEVNULL, text=True), end="")


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for whatever a library prints by itself
    for kind, code in map(json.loads, sys.stdin):
        with redirect_stdout(io.StringIO()) as printed:
            if kind == "python":
                exec(code, {})
            for line in code.replace("\\\n", " ").splitlines() if kind == "sh" else ():
                type_line(line)
        print(json.dumps(printed.getvalue()), file=replies, flush=True)
