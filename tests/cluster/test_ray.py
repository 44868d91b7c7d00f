"""`--ray`, on a real head and real nodes."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from containers import sound, write_parquet, write_tar
from conversations import CAMPPLUS, write_talks
from island import ADDRESS, Island, NoNamespace
from support import AURICLE, ROOT, rows_of, run, write_clips

import auricle
from auricle.runtime.settings import gpu_count


@pytest.fixture(scope="module")
def island():
    try:
        with Island() as island:
            yield island
            assert island.attempts_to_leave() == 0
    except NoNamespace as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="module")
def unshared(tmp_path_factory):
    """A folder that the nodes have, but as a disk of their own."""
    return tmp_path_factory.mktemp("unshared")


@pytest.fixture(scope="module")
def node(island, unshared, staged):
    """A head, and this node with one core."""
    island.start_head()
    log = island.home / "ray" / "session_latest" / "logs" / "dashboard.log"
    until(lambda: "Usage reporting is disabled" in log.read_text())  # it is past where it would ask about the cloud
    return island.start_node(without=[unshared], env=staged)


@pytest.fixture(autouse=True)
def clear_stage(stage):
    for name in ("readers", "stuck", "tire", "wait"):
        (stage / name).unlink(missing_ok=True)


@contextmanager
def started(island, command, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(island.inside + command, env=island.environment | environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process, status=0):
    out, err = process.communicate(timeout=180)
    assert "Traceback" not in err, err
    assert process.returncode == status, out + err
    return out, err


def on_ray(island, words, status=0, address=ADDRESS, **environment):
    with started(island, [*AURICLE, *map(str, words), "--ray", address], **environment) as process:
        return ended(process, status)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def without_times(summary, folder):
    return sorted(re.sub(r" in .* real time", "", summary.replace(str(folder), "OUT")).splitlines())


def test_without_a_cluster_none_is_started(island, tmp_path):
    words = ["encode", write_clips(tmp_path / "raw"), "-o", tmp_path / "out", "--to", "levels"]
    assert "no Ray cluster answers at 127.0.0.1:9" in on_ray(island, words, 1, "127.0.0.1:9")[1]
    assert "HOST:PORT" in on_ray(island, words, 2, "auto", RAY_ADDRESS="local")[1]
    assert not (tmp_path / "out").exists()


def test_words_and_speakers_are_those_of_a_local_run(island, node, speech, tmp_path):
    sources = [speech / f"{name}.flac" for name in ("2033-164914-0004", "3331-159605-0001", "2033-164914-0005")]
    steps = f"--diarize={CAMPPLUS}", "--transcribe=whisper=openai/whisper-tiny", "--language", "en", "--threads", 1
    run("encode", *sources, "-o", tmp_path / "local", *steps)
    on_ray(island, ["encode", *sources, "-o", tmp_path / "ray", *steps])
    rows = rows_of(tmp_path / "ray")
    assert rows == rows_of(tmp_path / "local") and len({row["speaker"] for row in rows.values()}) == 2


def test_recordings_inside_a_tar_and_a_parquet_file_give_a_local_runs_rows(island, node, tmp_path):
    sources = [
        write_tar(tmp_path / "a.tar", [("1.flac", sound(1)), ("1.json", {"text": "one"})]),
        write_parquet(tmp_path / "b.parquet", [{"audio": {"bytes": sound(2), "path": "2.flac"}, "text": "two"}]),
    ]
    run("encode", *sources, "-o", tmp_path / "local", "--to", "levels")
    on_ray(island, ["encode", *sources, "-o", tmp_path / "ray", "--to", "levels"])
    rows = rows_of(tmp_path / "ray")
    assert rows == rows_of(tmp_path / "local") and [row["text"] for row in rows.values()] == ["one", "two"]


def test_a_port_that_is_open_but_is_not_the_heads_is_named(island, node, tmp_path):
    listen = "import socket, time; s = socket.create_server(('127.0.0.1', 99)); print(flush=True); time.sleep(600)"
    with started(island, [sys.executable, "-c", listen]) as server:
        server.stdout.readline()
        words = ["clean", write_clips(tmp_path / "raw"), "-o", tmp_path / "out"]
        assert f"this machine has joined {ADDRESS}." in on_ray(island, words, 1, "127.0.0.1:99")[1]


@contextmanager
def a_node_killed(island, stage, staged, words):
    """Gives the command's process, once a second node has joined, taken some work and been killed."""
    (stage / "wait").touch()
    with started(island, [*AURICLE, *words, "--ray", ADDRESS]) as process:
        until((stage / "readers").exists)
        doomed = island.start_node(env=staged | {"DOOMED": "1"})
        try:
            until((stage / "stuck").exists)
        finally:
            doomed.kill()
        (stage / "wait").unlink()
        yield process


def test_a_node_joins_and_is_killed_and_the_result_is_a_local_runs(island, node, job, stage, staged, tmp_path):
    with a_node_killed(island, stage, staged, job.command(tmp_path / "out")) as process:
        summary, _ = ended(process)
    job.assert_as_local(tmp_path / "out")
    assert without_times(summary, tmp_path / "out") == without_times(job.summary, job.truth)


@pytest.mark.large
def test_a_node_is_killed_while_it_diarizes_and_transcribes(island, node, speech, parakeet, stage, staged, tmp_path):
    talks = write_talks(speech, tmp_path / "in", 10)
    words = "encode", talks, f"--diarize={CAMPPLUS}", f"--transcribe={parakeet}", "--language", "en", "-o"
    run(*words, tmp_path / "local")
    with a_node_killed(island, stage, staged, [*map(str, words), str(tmp_path / "ray")]) as process:
        ended(process)
    rows = rows_of(tmp_path / "ray")
    assert rows == rows_of(tmp_path / "local") and len({row["speaker"] for row in rows.values()}) == 3


def test_a_job_begun_as_a_share_is_finished_on_ray(island, node, job, staged, tmp_path):
    run(*job.command(tmp_path / "out", "--shard", "1/3"), env=staged)
    assert "Already done" in on_ray(island, job.command(tmp_path / "out"))[0]
    job.assert_as_local(tmp_path / "out")


def test_ctrl_c_stops_the_nodes_and_a_local_run_finishes(island, node, encode, stage, staged, tmp_path):
    def workers():
        processes = psutil.process_iter(["cmdline", "environ"])
        return [each for each in processes if "worker:serve" in str(each.info) and str(island.home) in str(each.info)]

    (stage / "tire").touch()
    with started(island, AURICLE + encode.command(tmp_path / "out", "--ray", "auto")) as process:
        until((stage / "stuck").exists)
        assert workers()
        process.send_signal(signal.SIGINT)
        ended(process, -signal.SIGINT)
    until(lambda: not workers())
    assert not list(tmp_path.rglob(".auricle-ray-*"))
    (stage / "tire").unlink()
    assert "Already done" in run(*encode.command(tmp_path / "out"), env=staged).stdout
    encode.assert_as_local(tmp_path / "out")


PROGRAM = """
import json, sys, ray, auricle

raw, unshared, out = sys.argv[1:]
ray.init("auto")
fractions, errors = [], []
auricle.encode(raw, f"{out}/good", to="levels", ray="auto", on_progress=lambda now: fractions.append(now.fraction))
for source, corpus in (f"{unshared}/raw", f"{out}/blind"), (raw, f"{unshared}/out"):
    try:
        auricle.encode(source, corpus, to="levels", ray="auto")
    except auricle.AuricleError as error:
        errors.append(str(error))
print(json.dumps([fractions, errors, ray.is_initialized()]))
"""


def test_from_python_one_worker_does_every_task_and_unshared_storage_is_refused(
    island, node, unshared, stage, tmp_path
):
    raw = write_clips(tmp_path / "raw", 8, seconds=40)
    write_clips(unshared / "raw")
    with started(island, [sys.executable, "-c", PROGRAM, raw, unshared, tmp_path]) as process:
        fractions, (blind, astray), still_connected = json.loads(ended(process)[0].splitlines()[-1])
    assert len(list(tmp_path.glob("good/data/*.parquet"))) > 3
    assert len(set((stage / "readers").read_text().split())) == 1
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)
    assert re.fullmatch(
        r"on the node .*/raw/0\.(wav|txt) cannot be read, though it can here: mount the sources .*", blind
    )
    assert re.fullmatch(r"on the node .*/out/\.auricle is not the folder that the job made: mount .*", astray)
    assert not list(tmp_path.glob("blind/data/*"))
    assert not os.listdir(f"/proc/{psutil.Process(node.pid).children()[0].pid}/root{unshared}")
    assert still_connected


@pytest.mark.large
@pytest.mark.skipif(gpu_count(), reason="the node's GPU must be one that Ray was only told of")
def test_work_for_a_gpu_waits_for_a_node_that_has_one(island, node, clean, staged, tmp_path):
    with started(island, AURICLE + clean.command(tmp_path / "out", "--ray", ADDRESS, "--device", "cuda")) as process:
        assert "Waiting for a node with a GPU" in process.stderr.readline()
        pretender = island.start_node(gpus=1, env=staged)
        try:
            assert re.search("on the node .*: no CUDA GPU can be used", ended(process, 1)[1])
            on_ray(island, clean.command(tmp_path / "out", "--precision", "auto"))
        finally:
            pretender.kill()
    assert len(list(tmp_path.glob("out/*/*.flac"))) == 24


def run_example(island, heading, folder, ending, mel):
    """With a model that needs no download, and `ending` to show the result."""
    code = re.search(rf"### {heading}\n.*?```python\n(.*?)```", (ROOT / "docs" / "cluster.md").read_text(), re.DOTALL)[
        1
    ]
    checkpoint = mel.partition("=")[2]
    code = code.replace('"mimi"', f'"whisper-mel", {checkpoint!r}').replace("/shared/", f"{folder}/")
    (folder / "example.py").write_text(code + ending)
    paths = sorted(write_clips(folder / "recordings", extension="flac").glob("*.flac"))
    with started(island, [sys.executable, folder / "example.py"], HF_HOME=str(folder / "hub")) as process:
        found = json.loads(ended(process)[0].splitlines()[-1])
    assert sorted(found) == list(map(str, paths))
    for path, truth in zip(paths, auricle.load("whisper-mel", checkpoint).encode(paths), strict=True):
        np.testing.assert_allclose(found[str(path)], truth, rtol=0, atol=1e-6)


def test_the_ray_data_example_runs(island, node, tmp_path, mel):
    ending = "import json; print(json.dumps({row['path']: row['codes'].tolist() for row in encoded.take_all()}))"
    run_example(island, "Ray Data", tmp_path, ending, mel)


def test_the_datasets_example_runs(island, tmp_path, mel):
    ending = "import json; print(json.dumps({row['path']: row['codes'] for row in encoded}))"
    run_example(island, "datasets", tmp_path, ending, mel)
