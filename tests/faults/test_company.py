"""Several runs on one corpus, and several threads in one worker: the rows are those of one undisturbed run."""

import pytest
from jobs import differences, on_jobs, one_message, wait_for

import auricle
from auricle.workers import pool


@on_jobs("encode", large=["steps"])
@pytest.mark.parametrize(
    "shares", [[[], []], [["--shard", f"{index}/3"] for index in range(3)]], ids=["twins", "shards"]
)
def test_runs_started_together_end_well(job, expected, out, shares):
    for process in [job.start(out, *share) for share in shares]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert not differences(job.rows(out), expected)


@on_jobs("encode")
def test_a_share_does_only_its_part_and_any_run_finishes_the_rest(job, expected, out, next_run_completes):
    job.run(out, "--shard", "1/2")
    assert 0.2 < len(job.rows(out)) / len(expected) < 0.8
    next_run_completes(out)


@on_jobs(large=["transcribe", "hf", "kaldi"])
def test_of_two_runs_into_one_folder_the_second_is_refused(job, out, tmp_path, in_the_decoder, expected):
    waiting = f"[time.sleep(0.01) for _ in iter(pathlib.Path('{tmp_path}/go').exists, True)]"
    in_the_decoder(f"open('{tmp_path}/reached', 'w'); {waiting}")
    with job.start(out) as first:
        try:
            wait_for((tmp_path / "reached").exists)
            assert "wait for it to end" in one_message(job.run(out, status=1 if job.name == "transcribe" else 2))
        finally:
            (tmp_path / "go").touch()
        assert first.wait() == 0
    assert not differences(job.rows(out), expected)


@on_jobs("encode")
def test_a_worker_with_several_threads_gives_the_same_rows(job, expected, out, mel, monkeypatch):
    """As when there are weights to share. Otherwise a job without weights has a process for each core."""
    monkeypatch.setattr(pool.Pool, "use_a_process_for_each_core", lambda pool: None)
    auricle.encode(job.source, out, to=mel, max_seconds=1)
    assert not differences(job.rows(out), expected)
