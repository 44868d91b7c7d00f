"""The quick version of benchmarks/kills.py."""

import signal

import pytest
from killing import Trial, add_column, change_files
from support import rows_of, run, write_clips


@pytest.mark.parametrize(
    ("job", "change", "victims"),
    [
        ("encode", None, ["all", "parent", "worker"]),
        ("encode", add_column, ["parent"]),
        ("clean", change_files, ["all", "parent"]),
        ("export", None, ["all"]),
    ],
    indirect=["job"],
)
def test_sigkills_lose_and_double_no_row_and_leave_no_litter(job, change, victims, tmp_path):
    trial = Trial(job, tmp_path, change)
    tally = trial.run(len(victims), seed=0, victims=victims)
    assert tally.pop("rows") >= 14 and tally == dict.fromkeys(victims, 1)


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
