"""A reader of the docs, who types each block of a page as it is written."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from huggingface_hub import constants

_REVISION = "0" * 40


class Reader(ExitStack):
    """Works in `folder`, with a hub cache that holds only the models which the test puts there."""

    def __init__(self, folder, hub):
        super().__init__()
        self.folder, self.hub, self._terminal = folder, hub, None
        folder.mkdir()
        hub.mkdir()

    def give_published(self, *repositories):
        """The real files: what is missing is downloaded into the usual cache."""
        for entry in map(self._entry, repositories):
            usual = Path(constants.HF_HUB_CACHE, entry.name)
            usual.mkdir(parents=True, exist_ok=True)
            entry.symlink_to(usual)

    def give(self, repository, files):
        """Put a folder in the place of a published model."""
        entry = self._entry(repository)
        for part in "refs", "snapshots":
            (entry / part).mkdir(parents=True)
        (entry / "refs/main").write_text(_REVISION)
        (entry / "snapshots" / _REVISION).symlink_to(files)

    def follow(self, page, after="", until=None, changes=None):
        """Go through the page from the heading `after` to the heading `until`. Gives what each block printed.

        `changes` maps words of the page to what is typed in their place. A server runs until the end.
        """
        text = page.read_text()
        for written, typed in (changes or {}).items():
            assert written in text
            text = text.replace(written, typed)
        text, printed = text[text.index(after) : until and text.index(until)], []
        with ExitStack() as servers:
            port = _free_port()  # 8000 may be taken, and by something else
            for before, kind, code in re.findall(r"(.*?)```(\w*)\n(.*?)```", text, re.DOTALL):
                code = code.replace("127.0.0.1:8000", f"127.0.0.1:{port}")
                if kind == "yaml":
                    (self.folder / re.search(r"Save this as `(.*?)`", before)[1]).write_text(code)
                elif code.startswith("auricle serve"):
                    servers.enter_context(self._serving(code.strip(), port))
                elif kind in ("sh", "python"):
                    printed.append(self.run(code, kind))
        return printed

    def run(self, code, kind="sh"):
        """What a block prints. All blocks run in one process, which `terminal.py` describes."""
        log = self.hub.parent / "stderr.txt"
        if not self._terminal:
            program, pipe = [sys.executable, Path(__file__).with_name("terminal.py")], subprocess.PIPE
            with log.open("a") as errors:
                started = subprocess.Popen(program, stdin=pipe, stdout=pipe, stderr=errors, **self._place())
            self._terminal = self.enter_context(started)
        print(json.dumps([kind, code]), file=self._terminal.stdin, flush=True)
        reply = self._terminal.stdout.readline()
        assert reply and "Traceback" not in log.read_text(), code + log.read_text()
        return json.loads(reply)

    @contextmanager
    def _serving(self, line, port):
        with subprocess.Popen(
            ["bash", "-c", f"exec {line} --port {port}"], stdout=subprocess.PIPE, **self._place()
        ) as server:
            try:
                assert server.stdout.readline() == f"Serving on http://127.0.0.1:{port}\n"
                yield
                server.send_signal(signal.SIGINT)
                assert server.wait(60) == 0
            finally:
                server.kill()

    def _place(self):
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        changes = {"PATH": path, "HF_HUB_CACHE": str(self.hub), "no_proxy": "127.0.0.1", "PYTHONSAFEPATH": "1"}
        return {"cwd": self.folder, "env": os.environ | changes, "text": True}

    def _entry(self, repository):
        return self.hub / f"models--{repository.replace('/', '--')}"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
