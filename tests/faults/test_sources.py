"""Sources that change, vanish, loop, lie about themselves or have awkward names, and outputs in the wrong place."""

import os
import struct
import subprocess
import sys

from jobs import differences, on_jobs, one_message
from support import rows_of, write_clips, write_manifest

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@on_jobs("encode", "clean", large=["steps", "transcribe"])
def test_sources_that_change_or_go_during_the_run_are_skipped_and_taken_next_time(
    own_job, expected, out, in_the_decoder, sabotage
):
    job, source = own_job, own_job.source
    remove = "os.path.exists('9.gone') or os.rename('9.wav', '9.gone')"  # after the plan, and before its turn
    in_the_decoder(f"os.chdir('{source}'); os.utime('7.wav'); {remove}", name="*.wav")
    job.run(out, "--threads", 1)
    assert job.skips(out) == {"7.wav": "changed", "9.wav": "missing"}
    assert differences(job.rows(out), expected).keys() == {"lost"}
    sabotage("")
    (source / "9.gone").rename(source / "9.wav")
    assert "Skipped" not in job.run(out).stdout
    assert not differences(job.rows(out), expected)


def test_links_that_loop_and_an_output_inside_the_source(own_job, expected):
    job, source = own_job, own_job.source
    (source / "deep").mkdir()
    for name, target in {"deep/up": "..", "a": "b", "b": "a", "self.wav": "self.wav", "here": "."}.items():
        (source / name).symlink_to(target)
    for _ in range(2):  # the second run finds the first one's files
        assert "self.wav: Too many levels of symbolic links" in job.run(source / "deep/out").stdout
        assert not differences(job.rows(source / "deep/out"), expected)
    assert "symbolic links" in one_message(job.run(source / "a/out", status=1))


def test_a_folder_with_someone_elses_files_is_left_alone(job, out):
    out.mkdir()
    (out / "README.md").write_text("mine")
    assert "'README.md': choose an empty folder" in one_message(job.run(out, status=2))
    assert os.listdir(out) == ["README.md"] and (out / "README.md").read_text() == "mine"


NAMES = [b"a b", b"two\nlines", b"caf\xe9", "café".encode(), b"-o", b"x" * 251, "語".encode() * 83]


def test_any_name_that_a_file_can_have_in_any_locale(job, tmp_path):
    source, out = tmp_path / os.fsdecode(b"in \xff\n"), tmp_path / os.fsdecode("öut\n".encode() + b"\xfe")
    write_clips(tmp_path / "in", len(NAMES)).rename(source)
    for index, name in enumerate(NAMES):
        for extension in (".wav", ".txt"):
            (source / f"{index}{extension}").rename(source / (os.fsdecode(name) + extension))
    job = type(job)(source, job.options)
    assert "Skipped" not in job.run(out, env=ASCII_LOCALE).stdout
    first = job.rows(out)
    assert len(first) >= len(dict(first)) >= len(NAMES)
    assert "Already done: 7 recordings" in job.run(out).stdout
    assert not differences(job.rows(out), first)


def test_python_in_an_ascii_locale_finds_what_a_manifest_names(mel, out, tmp_path):
    write_clips(tmp_path, 1)
    (tmp_path / "0.wav").rename(tmp_path / "café.wav")
    manifest = write_manifest(tmp_path / "m.jsonl", [{"audio": "café.wav", "text": "é"}])
    script = "import auricle, sys; auricle.encode(*sys.argv[1:3], to=sys.argv[3])"
    subprocess.run([sys.executable, "-c", script, manifest, out, mel], env=os.environ | ASCII_LOCALE, check=True)
    assert [(name, row["text"]) for name, row in rows_of(out).items()] == [("m/café.wav", "é")]


def test_absurd_headers_are_skips(job, out, tmp_path):
    source = write_clips(tmp_path / "in", 1)
    claims = {
        "rate": (24, "<I", 2**31 - 1),
        "slow": (24, "<I", 1),
        "wide": (22, "<H", 1000),
        "long": (40, "<I", 2**31 + 9),
    }
    for name, (offset, layout, value) in claims.items():
        data = bytearray((source / "0.wav").read_bytes())
        struct.pack_into(layout, data, offset, value)
        (source / f"{name}.wav").write_bytes(data)
    job = type(job)(source, job.options)
    job.run(out)
    assert job.skips(out) == {f"{name}.wav": "cut short" if name == "long" else "unsupported" for name in claims}
    assert len(job.rows(out)) == 1
