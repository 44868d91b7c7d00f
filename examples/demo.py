"""A first look at auricle, which prints each command as it runs it.

A folder of clips is encoded with Mimi and decoded again. A recording with no text becomes transcribed clips, a report
and an export.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

RECOGNISER = "whisper=openai/whisper-tiny"  # 150 MB. The default, Parakeet, is far more accurate and takes 2.5 GB.


def auricle(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ auricle {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "auricle", *words]).returncode:
        raise SystemExit(status)


def encode_and_decode(source: Path, out: Path) -> str:
    auricle("encode", source, "-o", out / "corpus", "--to", "mimi", "--to", "whisper-mel")
    auricle("decode", out / "corpus", "-o", out / "decoded", "--from", "mimi")
    return f"""
Listen to the files in {out / "decoded"}, beside the originals in {source}.
Load the corpus in {sys.executable}:

    import auricle
    corpus = auricle.Corpus({str(out / "corpus")!r})
    print(corpus[0]["text"], corpus[0]["mimi"].shape)"""


def cut_and_transcribe(recording: Path, out: Path) -> str:
    auricle("encode", recording, "-o", out / "corpus", "--segment", f"--transcribe={RECOGNISER}", "--to", "levels")
    auricle("report", out / "corpus", "-o", out / "report.html")
    auricle("export", out / "corpus", "-o", out / "ljspeech", "--format", "ljspeech")
    return f"""
Open {out / "report.html"} in a browser, to hear the clips that were cut from {recording.name}.
A trainer can read them, with their texts, from {out / "ljspeech"}.
This demo uses the smallest Whisper. For real work, give --transcribe with no value, and see docs/guides/."""


def path(given: str) -> Path:
    return Path(given).expanduser()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", type=path, help="a folder of clips")
parser.add_argument("out", type=path, nargs="?", default="demo", help="where the results go")
parser.add_argument("--recording", type=path, help="a recording of speech, of any length")
given = parser.parse_args()
advice = [encode_and_decode(given.source, given.out / given.source.resolve().name)]
if given.recording:
    advice.append(cut_and_transcribe(given.recording, given.out / given.recording.resolve().stem))
print(*advice, sep="\n")
