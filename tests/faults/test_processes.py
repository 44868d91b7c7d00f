"""Ctrl-C, workers that are killed, and decoders that crash or hang."""

import os
import signal

import pytest
from jobs import differences, gone, on_jobs, one_message, wait_for


def without_7(rows):
    return [(name, row) for name, row in rows if not name.startswith(("in/7.wav", "text 7"))]


@on_jobs("encode", "clean", "export", large=["steps", "transcribe", "hf", "kaldi"])
def test_ctrl_c_is_prompt_and_leaves_no_process(job, out, tmp_path, in_the_decoder, next_run_completes):
    in_the_decoder(f"open('{tmp_path}/reached', 'w'); time.sleep(600)")
    with job.start(out) as process:
        wait_for((tmp_path / "reached").exists)
        family = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=20)[1].strip() == "Interrupted."
    assert process.returncode == -signal.SIGINT and all(map(gone, family))
    next_run_completes(out)


@on_jobs("encode", "clean", large=["steps", "transcribe"])
def test_a_worker_killed_once_costs_nothing(job, expected, out, tmp_path, in_the_decoder):
    in_the_decoder(f"os.path.exists('{tmp_path}/once') or os.mkdir('{tmp_path}/once') or os.kill(os.getpid(), 9)")
    job.run(out)
    assert (tmp_path / "once").exists() and not differences(job.rows(out), expected)


def test_workers_that_are_always_killed_for_memory_end_the_run(job, expected, out, sabotage, next_run_completes):
    sabotage("import os, auricle.audio.convert as feed; feed.Converter.__call__ = lambda *_: os.kill(os.getpid(), 9)")
    message = one_message(job.run(out, "--threads", 1, status=1))
    assert "SIGKILL" in message and "memory" in message
    next_run_completes(out)


def test_an_allocation_that_is_refused_is_one_message(job, out, in_the_decoder):
    in_the_decoder("bytearray(1 << 60)")
    assert "not enough memory" in one_message(job.run(out, status=1))


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("signal.raise_signal(signal.SIGSEGV)", "decoder crashed"),
        ("time.sleep(600)", "decoder hung"),
        pytest.param("__import__('ctypes').PyDLL(None).sleep(600)", "decoder hung", marks=pytest.mark.large),
    ],
    ids=["crashes", "hangs", "hangs with Python's lock"],
)
def test_a_bad_decoder_costs_one_recording(job, expected, out, action, reason, in_the_decoder, next_run_completes):
    in_the_decoder(action, timeout=1.5)
    job.run(out)
    assert job.skips(out) == {"7.wav": reason}
    assert not differences(job.rows(out), without_7(expected))
    next_run_completes(out)


@on_jobs("transcribe", large=["steps"])
def test_a_decoder_that_crashes_under_the_speech_models_costs_one_recording(
    job, expected, out, in_the_decoder, next_run_completes
):
    in_the_decoder("signal.raise_signal(signal.SIGSEGV)")
    job.run(out)
    assert job.skips(out) == {"7.wav": "decoder crashed"}
    assert not differences(job.rows(out), without_7(expected))
    next_run_completes(out)
