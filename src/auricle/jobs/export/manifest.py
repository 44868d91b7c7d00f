"""Write a JSONL manifest whose lines point at audio. Rows that were cut or cleaned get files of their own."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from auricle.corpus.columns import Row
from auricle.corpus.originals import MISREAD
from auricle.corpus.reader import Corpus
from auricle.errors import AudioError, UsageError
from auricle.formatting import printable
from auricle.jobs.export.base import Exported, ExportOptions
from auricle.jobs.export.clips import COLUMNS, Clips
from auricle.jobs.export.owned import OwnedFolder
from auricle.jobs.export.tally import Tally, skips_beside
from auricle.jobs.export_names import clips_beside
from auricle.jobs.file_names import Stems
from auricle.ownership import check_file, claim_file, is_own_file, remove_file
from auricle.sources.columns import TEXTS, plain
from auricle.sources.manifest import names_a_reference
from auricle.sources.segment import Skip
from auricle.sources.spans import time_key
from auricle.sources.speakers_file import base_name, speakers_beside

Line = dict[str, Any]

_to_json = json.JSONEncoder(ensure_ascii=False).encode  # json.dumps would build an encoder for every line


def write_manifest(
    corpus: Corpus,
    out: Path,
    options: ExportOptions,
    columns: Sequence[str],
    line_for: Callable[[Row], Line | Skip],
    add_audio: Callable[[Line, str], Line],
    needs_source: bool = True,
    mono: bool = False,
    wav: bool = False,
) -> Exported:
    """`line_for` gets each row, with `columns`, and `add_audio` then puts an absolute path into its line.

    Clips go to a folder beside `out`, and what is left out is listed there too, in a file that is not .jsonl.
    Without `needs_source`, a row whose recording is gone is still written, with the path that it had.
    With `mono`, every file has one channel. With `wav`, every row gets a WAV file of its own.
    """
    check_destination(out)
    tally, stems, rate = Tally(corpus, options), Stems(), options.sample_rate

    def audio_of(row: Row) -> Row:
        suits = not wav and rate in (None, row["sample_rate"]) and not (mono and row["channels"] > 1)
        try:
            if suits and (path := clips.originals.whole_file(row)):
                return {"file": path}
        except AudioError as error:
            return {"error": error}
        folder.open()
        name = stems(row["id"]) + clips.format_of(row).suffix
        return {"clip": name, "file": str(folder.path / name)}

    def wanted() -> Iterator[Row]:
        for row in corpus.rows(list(dict.fromkeys([*COLUMNS, "whole", *columns]))):
            if isinstance(line := line_for(row), Skip):
                tally.leave_out(row, line)
            else:
                row.update(audio_of(row), line=line)
                yield row

    with (
        _clip_folder(out, corpus) as folder,
        Clips(corpus, options, folder, rate, mono, ".wav" if wav else None) as clips,
    ):
        with claim_file(out) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
            for row in clips.written(wanted()):
                if "error" in row and (needs_source or row["error"].reason == MISREAD):
                    tally.leave_out(row, row["error"])
                    continue
                line = add_audio(row["line"], row["path" if "error" in row else "file"])
                text = _to_json(line)
                file.write((text if text == printable(text) else json.dumps(line)) + "\n")
                tally.add(row)
            tally.check_has_rows()
        folder.finish()
    for path in filter(is_own_file, _unused(out, options)):
        remove_file(path)
    return tally.finish(out, rate)


def check_destination(out: Path) -> None:
    if out.is_dir():
        raise UsageError(f"{out} is a folder, and this format is one file: give a name such as train.jsonl")
    check_file(out)


def remove(corpus: Corpus, out: Path) -> None:
    """Remove a manifest and all that was written beside it."""
    remove_file(out)
    _clip_folder(out, corpus).remove()
    for path in filter(is_own_file, [skips_beside(out), speakers_beside(out), reference_beside(out)]):
        remove_file(path)


def reference_beside(out: Path) -> Path:
    return out.with_name(f"{base_name(out)}.reference.wav")


def _unused(out: Path, options: ExportOptions) -> list[Path]:
    """The files beside `out` that only an export with other options would have written."""
    return [speakers_beside(out)] * (not options.speaker_numbers) + [reference_beside(out)] * (not options.reference)


def _clip_folder(out: Path, corpus: Corpus) -> OwnedFolder:
    """All audio in it is auricle's: earlier releases kept no record of their clips."""
    path, purpose = clips_beside(out), f"the clips of {printable(out.name)}"
    return OwnedFolder(path, purpose, corpus, lambda name: name.endswith((".flac", ".wav")))


def other_keys(row: Row) -> Line:
    """The keys of a row's source manifest that still hold for the audio that is exported."""
    if not row["extra"]:
        return {}
    keys = json.loads(row["extra"])
    spent = {"offset", *(("channel", "channel_selector") if row["channel"] is not None else ())}
    spent |= set() if row["whole"] else set(filter(time_key, keys))
    spent |= set() if row["text_source"] == "source" else {key for key in keys if plain(key) in TEXTS}
    spent |= set() if names_a_reference(keys) else {"ref_audio"}
    return {key: value for key, value in keys.items() if key not in spent}
