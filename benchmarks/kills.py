"""SIGKILL `encode`, `clean` and `export` 200 times while they write, and count the rows lost or doubled.

python -m benchmarks.kills [--seed N] [WORD...]      a WORD keeps only the trials whose name has it
"""

import argparse
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

from jobs import Clean, Encode, Export, ExportLatents
from killing import VICTIMS, Trial, add_column, change_files
from support import stand_in, write_clips

from auricle.files import data_folder
from benchmarks.measure import print_table

FAULTS = ("lost", "doubled", "wrong", "litter")


def trials(folder):
    """By name: the kills, a function that gives the job, and what changes after a first, finished run."""
    source = write_clips(folder / "in", 36, seconds=1.1, rate=192_000)  # a high rate, as shards are sized by bytes
    (folder / "config.json").write_text('{"model_type": "whisper", "num_mel_bins": 80}')
    encode = Encode(source, ("--to", f"whisper-mel={folder}", "--max-seconds", 1))

    def model(name):
        return f"{name}={stand_in(name, data_folder() / 'stand-ins')}"

    def clean():
        return Clean(source, ("--model", model("metricgan-plus"), "--precision", "f32"))

    @cache
    def manifest():
        encode.run(folder / "corpus")
        return Export(folder / "corpus", ("--format", "nemo"))

    def latents():
        Encode(write_clips(folder / "few", 16), ("--to", model("same-s"))).run(folder / "latents")
        return ExportLatents(folder / "latents", ("--format", "stable-audio", "--sample-size", 88_200))

    return {
        "encode, first run": (45, lambda: encode, None),
        "encode, new column": (30, lambda: encode, add_column),
        "encode, changed files": (30, lambda: encode, change_files),
        "clean, first run": (30, clean, None),
        "clean, changed files": (21, clean, change_files),
        "export a manifest": (22, manifest, None),
        "export it again": (12, manifest, lambda job: job),
        "export latents": (10, latents, None),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--seed", type=int, default=0)
    arguments, total = parser.parse_args(), Counter()

    def rows(folder):
        for name, (kills, make, change) in trials(folder).items():
            if not arguments.words or any(word in name for word in arguments.words):
                (folder / name).mkdir()
                job = make()
                victims = ["all"] if job.name == "export" else VICTIMS  # an export is one process
                tally = Trial(job, folder / name, change).run(kills, f"{arguments.seed} {name}", victims)
                total.update(tally)
                yield name, *(tally[key] for key in (*VICTIMS, "rows", *FAULTS))
        yield "In all", *(total[key] for key in (*VICTIMS, "rows", *FAULTS))

    with tempfile.TemporaryDirectory() as folder:
        kills = ["Kills of every process", "Of the parent", "Of one worker"]
        print_table(["Job", *kills, "Rows compared", *map(str.capitalize, FAULTS)], rows(Path(folder)))
    raise SystemExit(any(total[fault] for fault in FAULTS))


if __name__ == "__main__":
    main()
