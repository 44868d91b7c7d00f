"""Encode a folder of recordings with Mimi and Whisper's mel, decode the codes again, and say what to try next."""

import shlex
import subprocess
import sys
from pathlib import Path


def auricle(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ auricle {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "auricle", *words]).returncode:
        raise SystemExit(status)


source = Path(sys.argv[1]).expanduser()
out = Path(sys.argv[2] if len(sys.argv) > 2 else "demo") / source.resolve().name
auricle("encode", source, "-o", out / "corpus", "--to", "mimi", "--to", "whisper-mel")
auricle("decode", out / "corpus", "-o", out / "decoded", "--from", "mimi")
print(f"""
Listen to the files in {out / "decoded"}, beside the originals in {source}.
Load the corpus in {sys.executable}:

    import auricle
    corpus = auricle.Corpus({str(out / "corpus")!r})
    print(corpus[0]["text"], corpus[0]["mimi"].shape)
""")
