"""Kills, crashes and company: the rows always end up as those of one undisturbed run."""

import os
import random
import signal
import subprocess
import time

import psutil
import pytest
from support import AURICLE, rows_of, run, write_clips

import auricle
from auricle.corpus import pool

# Runs ACTION when the decoder reaches the file 7.wav.
IN_THE_DECODER = """
    import os, signal, time, ctypes, soundfile
    real = soundfile.SoundFile.read
    def read(self, *arguments, **options):
        if os.readlink(f"/proc/self/fd/{self.name}").endswith("/7.wav"):
            ACTION
        return real(self, *arguments, **options)
    soundfile.SoundFile.read = read
"""


@pytest.fixture(scope="module")
def job(mel, tmp_path_factory):
    """A source of several shards, and the rows that it should give."""
    folder = tmp_path_factory.mktemp("job")
    source = write_clips(folder / "in", 60, seconds=3, rate=48_000)
    auricle.encode(source, folder / "corpus", to=mel, max_seconds=2, threads=1)
    assert len(os.listdir(folder / "corpus/data")) > 5
    return [source, "--to", mel, "--max-seconds", "2"], rows_of(folder / "corpus")


def start(arguments, corpus, *more):
    command = [*AURICLE, "encode", *map(str, [*arguments, "-o", corpus, *more])]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_killed_at_any_moment_and_run_again(job, tmp_path):
    arguments, expected = job
    rng = random.Random(0)
    for attempt in range(3):
        corpus = tmp_path / str(attempt)
        for _ in range(3):
            kill_soon(arguments, corpus, rng)
        run("encode", *arguments, "-o", corpus)
        assert rows_of(corpus) == expected
        assert not list(corpus.rglob("*.partial")) and not list(corpus.rglob("journal"))


def kill_soon(arguments, corpus, rng):
    """Start a run and SIGKILL it while it plans, encodes or commits. Its workers must end by themselves."""
    sign = rng.choice([".auricle", ".auricle/work/*/journal", "data/*"])
    before = len(list(corpus.glob(sign))) if sign == "data/*" else 0
    with start(arguments, corpus) as process:
        wait_for(lambda: len(list(corpus.glob(sign))) > before or process.poll() is not None)
        time.sleep(rng.uniform(0, 0.05))
        if process.poll() is None:
            family = process.children(recursive=True)
            process.kill()
            wait_for(lambda: all(map(gone, family)))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_kill_inside_one_long_recording_loses_only_the_last_batch(mel, sabotage, tmp_path):
    source = write_clips(tmp_path / "in", 1, seconds=400)
    sabotage(f"""
        import os, signal, time, numpy
        real = numpy.log
        def log(*arguments, **options):
            if "out" not in options:  # not a clip's mel
                return real(*arguments, **options)
            with open({str(tmp_path / "count")!r}, "a") as count:
                count.write("x")
                time.sleep(0.3 * (count.tell() < 12))
                if count.tell() == 12:
                    os.kill(os.getppid(), signal.SIGKILL)
                    os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)
        numpy.log = log
    """)
    arguments = "encode", source, "-o", tmp_path / "corpus", "--to", mel, "--max-seconds", 30
    run(*arguments, status=-signal.SIGKILL)
    with next(tmp_path.glob("corpus/.auricle/work/*/journal")).open("ab") as journal:
        journal.write(b"half a record" * 9)
    run(*arguments)
    assert len(rows_of(tmp_path / "corpus")) == 14
    assert len((tmp_path / "count").read_text()) <= 14 + 4  # a batch is at most 120 s


@pytest.mark.parametrize(
    "shares", [[[], []], [["--shard", f"{index}/3"] for index in range(3)]], ids=["twins", "shards"]
)
def test_runs_started_together_end_well(job, shares, tmp_path):
    arguments, expected = job
    for process in [start(arguments, tmp_path, *share) for share in shares]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert rows_of(tmp_path) == expected


def test_a_share_does_only_its_part_and_any_run_finishes_the_rest(job, tmp_path):
    arguments, expected = job
    run("encode", *arguments, "-o", tmp_path, "--shard", "1/2")
    assert 0.3 < len(rows_of(tmp_path)) / len(expected) < 0.7
    run("encode", *arguments, "-o", tmp_path)
    assert rows_of(tmp_path) == expected


@pytest.fixture
def one_worker_with_threads(monkeypatch):
    """As when there are weights to share. Otherwise these tests have a process for each core."""
    monkeypatch.setattr(pool.Pool, "use_a_process_for_each_core", lambda pool: None)


def test_a_worker_with_several_threads_gives_the_same_rows(job, mel, tmp_path, one_worker_with_threads):
    auricle.encode(job[0][0], tmp_path, to=mel, max_seconds=2)
    assert rows_of(tmp_path) == job[1]


@pytest.mark.parametrize(
    ("action", "reason"),
    [("os.kill(os.getpid(), signal.SIGSEGV)", "decoder crashed"), ("time.sleep(600)", "decoder hung")],
)
@pytest.mark.usefixtures("one_worker_with_threads")
def test_a_decoder_that_crashes_or_hangs_costs_one_recording(job, mel, action, reason, sabotage, tmp_path, monkeypatch):
    (source, *_), expected = job
    monkeypatch.setattr(pool, "PATIENCE", 1.5)
    sabotage(IN_THE_DECODER.replace("ACTION", action))
    summary = auricle.encode(source, tmp_path / "corpus", to=mel, max_seconds=2)
    assert [skip[:2] for skip in summary.skips] == [(str(source / "7.wav"), reason)]
    assert rows_of(tmp_path / "corpus") == {name: row for name, row in expected.items() if "/7.wav" not in name}
    sabotage("")
    auricle.encode(source, tmp_path / "corpus")
    assert rows_of(tmp_path / "corpus") == expected


def test_a_worker_killed_once_costs_nothing_and_one_killed_always_ends_the_run(job, sabotage, tmp_path):
    arguments, expected = job
    sabotage("import os, numpy; numpy.log = lambda *_, **__: os.kill(os.getpid(), 9)")
    assert "SIGKILL" in run("encode", *arguments, "-o", tmp_path / "corpus", status=1).stderr
    once = (
        f"os.path.exists({str(tmp_path / 'once')!r}) or os.mkdir({str(tmp_path / 'once')!r}) or os.kill(os.getpid(), 9)"
    )
    sabotage(IN_THE_DECODER.replace("ACTION", once))
    run("encode", *arguments, "-o", tmp_path / "corpus")
    assert rows_of(tmp_path / "corpus") == expected


def test_ctrl_c_is_prompt_and_leaves_no_process(job, sabotage, tmp_path):
    sabotage(IN_THE_DECODER.replace("ACTION", "time.sleep(600)"))
    with start(job[0], tmp_path / "corpus") as process:
        wait_for(lambda: list(tmp_path.glob("corpus/data/*")))
        family = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=20)[1]
    assert family and all(map(gone, family))


def test_a_source_that_changes_while_it_is_read_is_not_trusted(mel, sabotage, tmp_path):
    source = write_clips(tmp_path / "in", 9)
    sabotage(IN_THE_DECODER.replace("ACTION", f"os.utime({str(source / '7.wav')!r}, (1, 1))"))
    assert [skip.reason for skip in auricle.encode(source, tmp_path / "corpus", to=mel).skips] == ["changed"]
    assert auricle.encode(source, tmp_path / "corpus").rows == 9


def test_a_full_disk_is_one_message_and_loses_nothing(job, sabotage, tmp_path):
    arguments, expected = job
    sabotage("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))")
    assert run("encode", *arguments, "-o", tmp_path / "corpus", status=1).stderr.count("\n") == 1
    sabotage("")
    run("encode", *arguments, "-o", tmp_path / "corpus")
    assert rows_of(tmp_path / "corpus") == expected


def test_a_damaged_shard_or_plan_is_made_again(job, tmp_path):
    arguments, expected = job
    run("encode", *arguments, "-o", tmp_path)
    os.truncate(tmp_path / "data/00001.parquet", 1000)
    (tmp_path / "data/00002.parquet").unlink()
    (tmp_path / ".auricle/plan.json").write_text('[[0, "')
    with pytest.raises(auricle.AuricleError, match=r"00001\.parquet is damaged"):
        auricle.Corpus(tmp_path)
    assert "damaged" in run("encode", *arguments, "-o", tmp_path).stderr
    assert rows_of(tmp_path) == expected


def test_a_flipped_bit_is_never_read_as_data(job, tmp_path):
    run("encode", *job[0], "-o", tmp_path)
    with (tmp_path / "data/00001.parquet").open("r+b") as shard:
        shard.seek(100_000)
        shard.write(b"\x01\x02")
    with pytest.raises(auricle.AuricleError, match="is damaged"):
        rows_of(tmp_path)


def test_a_newer_format_is_left_alone(job, tmp_path):
    (tmp_path / "auricle.json").write_text('{"format": 2}')
    assert "upgrade auricle" in run("encode", *job[0], "-o", tmp_path, status=1).stderr
    assert os.listdir(tmp_path) == ["auricle.json"]
