"""A tar or Parquet file of recordings that goes, or is cut, while it is being read."""

import pytest
from containers import write_parquet, write_tar
from jobs import Encode, differences, litter


def container(kind, source, folder):
    clips = {path.name: path.read_bytes() for path in sorted(source.glob("*.wav"))}
    if kind == "tar":
        return write_tar(folder / "in.tar", clips.items())
    rows = [{"audio": {"bytes": data, "path": name}} for name, data in clips.items()]
    return write_parquet(folder / "in.parquet", rows, row_group_size=2)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("tar", "is cut"),
        *(
            pytest.param(*pair, marks=pytest.mark.large)
            for pair in [("tar", "goes"), ("parquet", "is cut"), ("parquet", "goes")]
        ),
    ],
)
def test_its_recordings_are_named_skips_and_are_taken_next_time(kind, fault, source, out, sabotage, tmp_path):
    path = container(kind, source, tmp_path)
    job, whole = Encode(path, ("--to", "levels", "--threads", 1)), path.read_bytes()
    job.run(tmp_path / "undisturbed")
    expected = job.rows(tmp_path / "undisturbed")
    action = f"os.remove('{path}')" if fault == "goes" else f"os.truncate('{path}', {len(whole) // 2})"
    sabotage(f"""
        import os, sys
        def hook(event, values):  # just after the first shard is written
            if event == "os.rename" and str(values[1]).endswith(".parquet") and not os.listdir("{out}/data"):
                {action}
        sys.addaudithook(hook)
    """)
    job.run(out)
    lost = differences(job.rows(out), expected)
    assert lost.keys() == {"lost"} and lost["lost"] == len((out / "skipped.jsonl").read_text().splitlines())
    sabotage("")
    path.write_bytes(whole)
    assert "Skipped" not in job.run(out).stdout
    assert not differences(job.rows(out), expected) and not litter(out)
