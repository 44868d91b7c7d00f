import compileall
import os
import textwrap
from pathlib import Path

import pytest

from auricle.runtime.telemetry import opt_out

opt_out()
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # torch's threads would spin for a core that another test has

import small_parakeet  # noqa: E402
import support  # noqa: E402


def pytest_sessionstart():
    """Where PYTHONDONTWRITEBYTECODE is set, each of the hundreds of processes that tests start would compile anew."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        compileall.compile_dir(support.ROOT / "src" / "auricle", quiet=2)


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """An empty home for each run, so that tests never touch the user's. AURICLE_TEST_HOME keeps one between runs."""
    run_folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # all workers share the run's, so that each network is compiled once
        run_folder = run_folder.parent
    folder = Path(os.environ.get("AURICLE_TEST_HOME") or run_folder / "home")
    folder.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AURICLE_HOME", str(folder))
        patch.setenv("XDG_DATA_HOME", str(run_folder / "data"))  # where voices from outside the home are found
        patch.delenv("AURICLE_CACHE", raising=False)
        yield folder


@pytest.fixture(scope="session", autouse=True)
def one_converter():
    """Keep the process that converts networks from one test to the next, as starting it takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("auricle.runtime.parallel.reused_process.IDLE_SECONDS", 3600)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real recordings and reference outputs that lies beside the checkout."""
    if not support.SHARED.is_dir():
        message = f"needs the recordings and references in {support.SHARED}"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)
    return support.SHARED


@pytest.fixture(scope="session")
def speech(shared):
    return shared / "audio" / "speech"


@pytest.fixture(scope="session")
def stand_in(shared, home):
    """Gives the folder of a reference pack's stand-in checkpoint, written on first use."""
    return lambda pack: support.stand_in(pack, home / "stand-ins")


@pytest.fixture(scope="session")
def parakeet(home):
    """`NAME=CHECKPOINT` for a small seeded Parakeet."""
    return f"parakeet={small_parakeet.write(home / 'stand-ins')}"


@pytest.fixture(scope="session")
def mel(tmp_path_factory):
    """`--to` for a quick output that needs no download: Whisper's mel, from a folder with only a config."""
    folder = tmp_path_factory.mktemp("whisper-config")
    (folder / "config.json").write_text('{"model_type": "whisper", "num_mel_bins": 80}')
    return f"mel:whisper-mel={folder}"


@pytest.fixture
def sabotage(tmp_path, monkeypatch):
    """Gives a function that makes every Python process started from now on run some code first."""

    def install(code):
        folder = tmp_path / "site"
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(textwrap.dedent(code))
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder))
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    return install
