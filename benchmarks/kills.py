"""SIGKILL every command that writes, in the middle of its writing, and count the rows lost or doubled.

python -m benchmarks.kills [--seed N] [--at-most KILLS] [WORD...]      a WORD keeps the trials whose name has it
"""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path

import small_parakeet
from containers import write_parquet, write_tar
from conversations import CAMPPLUS, write_talks
from jobs import Clean, Encode, Export, ExportFolder, ExportLatents, Transcribe
from killing import VICTIMS, Trial, add_column, add_options, change_files, curate
from support import SHARED, stand_in, write_clips, write_manifest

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

    clips = {path.stem: path.read_bytes() for path in sorted(source.glob("*.wav"))}
    members = [each for name, data in clips.items() for each in [(f"{name}.wav", data), (f"{name}.txt", name)]]
    records = [{"audio": {"bytes": data, "path": f"{name}.wav"}, "text": name} for name, data in clips.items()]
    tar = Encode(write_tar(folder / "in.tar", members), encode.options)
    parquet = Encode(write_parquet(folder / "in.parquet", records, row_group_size=4), encode.options)

    talks = write_talks(SHARED / "audio" / "speech", folder / "talks" / "in", 12)
    parakeet, diarize = f"parakeet={small_parakeet.write(data_folder() / 'stand-ins')}", f"--diarize={CAMPPLUS}"
    steps = diarize, f"--transcribe={parakeet}", "--language", "en"
    transcribe = Transcribe(talks, ("--model", parakeet, "--language", "en", "--format", "srt", diarize))

    lines = [{"id": name, "audio": f"in/{name}.wav", "text": name, "speaker": "ab"[int(name) % 2]} for name in clips]
    labelled = Encode(write_manifest(folder / "labelled.jsonl", lines), ("--to", "levels"))
    changes = [{"id": name, "text": f"edited {name}", "remove": int(name) % 5 == 0} for name in clips]
    edits = write_manifest(folder / "edits.jsonl", changes)

    def export(format):
        labelled.run(folder / "labelled")
        return ExportFolder(folder / "labelled", ("--format", format))

    return {
        "encode, first run": (45, lambda: encode, None),
        "encode, new column": (30, lambda: encode, add_column),
        "encode, changed files": (30, lambda: encode, change_files),
        "encode a tar file": (9, lambda: tar, None),
        "encode a Parquet file": (9, lambda: parquet, None),
        "encode with both speech steps": (15, lambda: Encode(talks, steps), None),
        "encode, speech steps added": (9, lambda: Encode(talks, ("--to", "levels")), add_options(*steps)),
        "transcribe with speakers": (9, lambda: transcribe, None),
        "speakers --name": (6, lambda: labelled, curate("speakers", "--name", "ann=a")),
        "edit": (6, lambda: labelled, curate("edit", edits)),
        "remove": (6, lambda: labelled, curate("remove", "--where", "speaker = 'a'")),
        "clean, first run": (30, clean, None),
        "clean, changed files": (21, clean, change_files),
        "export a manifest": (22, manifest, None),
        "export it again": (12, manifest, lambda job: job),
        "export latents": (10, latents, None),
        **{f"export as {format}": (5, partial(export, format), None) for format in ("hf", "ljspeech", "kaldi")},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--at-most", type=int, default=sys.maxsize, metavar="KILLS", help="in each trial")
    arguments, total = parser.parse_args(), Counter()

    logging.getLogger("auricle").setLevel(logging.ERROR)  # reading a killed run's corpus warns that it is unfinished

    def rows(folder):
        for name, (kills, make, change) in trials(folder).items():
            if not arguments.words or any(word in name for word in arguments.words):
                (own := folder / name.replace(" ", "-")).mkdir()  # Kaldi's paths can have no spaces
                trial = Trial(make(), own, change)
                victims = ["all"] if trial.job.name in ("export", "curate") else VICTIMS  # those are one process
                tally = trial.run(min(kills, arguments.at_most), f"{arguments.seed} {name}", victims)
                total.update(tally)
                yield name, *(tally[key] for key in (*VICTIMS, "rows", *FAULTS))
        yield "In all", *(total[key] for key in (*VICTIMS, "rows", *FAULTS))

    with tempfile.TemporaryDirectory() as folder:
        kills = ["Kills of every process", "Of the parent", "Of one worker"]
        print_table(["Job", *kills, "Rows compared", *map(str.capitalize, FAULTS)], rows(Path(folder)))
    raise SystemExit(any(total[fault] for fault in FAULTS))


if __name__ == "__main__":
    main()
