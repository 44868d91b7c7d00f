"""Time `auricle report`, with the size of its page and its peak memory.

    python benchmarks/report.py [ROWS...] [--keep FOLDER]

The corpora are synthetic: text, speakers, both sets of scores and 8 codebooks, in shards of 500 rows. Every row is 10
to 15 s from one of 100 files of 48 kHz speech, so the page holds nearly all the audio that it has room for.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import measure
import numpy as np
import support
from synthetic_corpus import DNSMOS, LEVELS, codes, write_corpus

from auricle.audio import Audio
from auricle.audio.resample import resample
from auricle.files import sha256_of

FILES, FILE_SECONDS, RATE = 100, 30, 48_000
SPEECH = support.SHARED / "audio" / "speech"


def write_sources(folder):
    clips = map(Audio.read, sorted(SPEECH.glob("*.flac")))
    speech = np.concatenate([resample(clip.samples, clip.rate, RATE, "soxr") for clip in clips])
    paths = [folder / f"{number}.flac" for number in range(FILES)]
    for number, path in enumerate(paths):
        if not path.exists():
            Audio(speech[number * 4 * RATE :][: FILE_SECONDS * RATE], RATE).save(path)
    return [(str(path), sha256_of(path)) for path in paths]


def rows(count, sources):
    random = np.random.default_rng(0)
    words = " ".join(path.read_text() for path in sorted(SPEECH.glob("[0-9]*.txt"))).split()
    tokens = random.integers(2048, size=(10_000, 8), dtype=np.int16)
    for number in range(count):
        path, sha256 = sources[number % FILES]
        (start, length, place), noise = random.random(3).tolist(), random.standard_normal(7).tolist()
        duration = 10 + 5 * length
        yield {
            "id": f"recordings/{number // 1000:04}/{number:07}.flac",
            "path": path,
            "sha256": sha256,
            "start": 15 * start,
            "duration": duration,
            "sample_rate": RATE,
            "text": " ".join([*words[int(place * (len(words) - 30)) :][:30], str(number % (count - 100))]),
            "speaker": f"speaker-{number // 100}",
            "mimi": tokens[int(place * 9000) :][: round(duration * 12.5)],
            "dnsmos": {field: 3.2 + 0.3 * value for field, value in zip(DNSMOS.fields, noise, strict=False)},
            "levels": {
                "loudness": -24 + 4 * noise[3],
                "peak": -3 * abs(noise[4]),
                "clipped": max(noise[5] - 2, 0) / 100,
                "bandwidth": 14_000 + 1500 * noise[6],
            },
        }


def results(counts, folder):
    sources = write_sources(folder / "sources")
    for count in counts:
        corpus, page = folder / f"corpus-{count}", folder / f"report-{count}.html"
        if not (corpus / "auricle.json").exists():
            write_corpus(corpus, rows(count, sources), {"mimi": codes(8), "dnsmos": DNSMOS, "levels": LEVELS}, 500)
        runs = [measure.whole_process([*support.AURICLE, "report", corpus, "-o", page]) for _ in range(3)]
        seconds, memory = map(statistics.median, zip(*runs, strict=True))
        yield f"{count:,}", f"{seconds:.1f} s", f"{page.stat().st_size / 1e6:.1f} MB", f"{memory:.0f} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=int, nargs="*", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the corpora here, for the next run")
    arguments = parser.parse_args()
    measure.describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        measure.print_table(
            ["Rows", "Time", "Page", "Peak memory"], results(arguments.rows, arguments.keep or Path(scratch))
        )
