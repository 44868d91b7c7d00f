"""The folder that Stable Audio 3's `train_lora.py --encoded_dir` reads: NAME.npy and NAME.json for each clip.

The trainer takes any .npy file as a sample, so a pair's .json is written first and its .npy last. The .json also says
its name, where it came from and what it was made of: that is how a later export knows its own, and what is done.
"""

import hashlib
import json
import logging
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from auricle.audio import Audio
from auricle.audio.arrays import Array, peak_of
from auricle.audio.convert import AudioFormat, Converter
from auricle.corpus.columns import Row
from auricle.corpus.removals import Removal
from auricle.digests import text_digest
from auricle.errors import UsageError
from auricle.files import replacing, write_text
from auricle.formatting import count
from auricle.jobs.export.base import ExportOptions
from auricle.jobs.file_names import Stems
from auricle.models.base import Model
from auricle.models.same.model import Same
from auricle.models.same.sizes import LATENT, RATE
from auricle.ownership import claim_folder, require_folder

log = logging.getLogger(__name__)

_EDITS = ".edited-prompts"  # of pairs that were removed
_QUIETEST_PEAK = 0.001  # -60 dB
_FEWEST_SAMPLES = 4  # in the trainer's preview batch


def folder_purpose(model: Model, options: ExportOptions) -> str:
    """Nothing in the trainer's files tells one autoencoder's latents from another's, so the folder's mark does."""
    assert model.weights
    return f"float{16 if options.half else 32} latents of {model.name} (weights {model.weights.digest[:12]})"


def row_name(row: Row) -> str:
    return row["path"] if row["whole"] else row["id"]


@dataclass(frozen=True)
class Pair:
    """One clip's .npy and .json files, as they should be."""

    row: Row
    latents: Array
    notes: Path  # the .json
    metadata: dict[str, Any]
    done: bool


class LatentFolder:
    """The latent folder. Nothing is written to it until a clip is worth keeping."""

    def __init__(self, path: Path, model: Same, options: ExportOptions, frames: int, origin: str) -> None:
        self.kept: set[Path] = set()  # the .json of each pair that this export stands for
        self.seconds = 0.0
        self._path = path
        self._model = model
        self._options = options
        self._type = np.float16 if options.half else np.float32
        self._frames = frames  # of a padded sample
        self._origin = origin
        self._stems = Stems()
        self._clips: dict[str, Path] = {}  # the .json that is kept for each span of audio
        self._wordless: list[str] = []
        self._unread = 0

    def pair(self, row: Row, latents: Array, prompt: str) -> Pair:
        """What a clip's pair should be. A prompt that the user has edited in it stays."""
        name = self._stem(row["id"])
        notes = self._path / os.fsdecode(f"{name}.json".encode())  # in any locale
        sample = notes.with_suffix(".npy")
        metadata = _metadata(row, prompt, len(latents), max(len(latents), self._frames if self._options.pad else 0))
        own = {
            "name": name,
            "origin": self._origin,
            "sha256": row["sha256"],
            "clip": _clip_key(
                row["sha256"], row["start"], row["duration"], row["channel"] if row["channels"] > 1 else None
            ),
            "caption": prompt,
            "digest": text_digest(metadata, hashlib.sha256(latents.tobytes()).hexdigest()),
        }
        before, held = self._read(notes)
        ours = before.get("origin") == self._origin or before.get("sha256") == row["sha256"]
        if not ours and (os.path.lexists(notes) or os.path.lexists(sample)):
            raise UsageError(f"{self._path / name} is taken by a pair from elsewhere: move it, or use another folder")
        if ours and held != before.get("caption"):
            metadata["prompt"] = held
            if prompt not in (held, before.get("caption")):
                log.warning("The prompt in %s was edited, so it stays although the caption has changed.", notes)
        return Pair(row, latents, notes, metadata | {"auricle": own}, before == own and sample.exists())

    def keep(self, pair: Pair) -> None:
        if not self.kept:
            self._begin()
        self.kept.add(pair.notes)
        self.seconds += pair.row["duration"]
        self._clips[pair.metadata["auricle"]["clip"]] = pair.notes
        if not pair.metadata["prompt"]:
            self._wordless.append(row_name(pair.row))

    def write(self, pair: Pair, audio: Audio | None) -> bool:
        """False, with nothing written, if the clip is silent."""
        self._unread += audio is None
        if self._is_silent(audio, pair.latents):
            return False
        self.keep(pair)
        stored = self._padded(pair.latents, len(pair.metadata["padding_mask"]), audio)
        sample = pair.notes.with_suffix(".npy")
        with require_folder(self._path):
            sample.parent.mkdir(parents=True, exist_ok=True)
            sample.unlink(missing_ok=True)
            write_text(pair.notes, json.dumps(pair.metadata))  # ASCII: the trainer reads it in the locale's encoding
            self._save(sample, stored.T)
        return True

    def finish(self, removals: Iterable[Removal]) -> None:
        """Remove the pairs that the origin no longer has, and warn of what would trouble the trainer."""
        others = [notes for notes in self._path.rglob("*.json") if notes not in self.kept]
        stale = [notes for notes in others if self._is_stale(notes)]
        self._carry_over_edits(stale, removals)
        for notes in stale:
            notes.with_suffix(".npy").unlink(missing_ok=True)
            notes.unlink()
        if stale:
            log.warning("Removed %s that an earlier run wrote, such as %s.", count(len(stale), "pair"), stale[0])
        if self._wordless:
            log.warning("%s with an empty caption, such as %s.", count(len(self._wordless), "clip"), self._wordless[0])
        if self._unread:
            log.warning(
                "%s could not be read again, so only total silence was looked for, and any padding is plain silence.",
                count(self._unread, "clip"),
            )
        samples = len(self.kept) + sum(notes.with_suffix(".npy").exists() for notes in others)
        if samples < _FEWEST_SAMPLES:
            log.warning(
                "The trainer stops with fewer than %d samples, and %s has %d.", _FEWEST_SAMPLES, self._path, samples
            )

    def _carry_over_edits(self, stale: list[Path], removals: Iterable[Removal]) -> None:
        """Keep the edited prompts of pairs that are about to go, and give them to the next pairs of the same audio.

        Those of audio that was removed from the corpus go with it.
        """
        path, edits = self._path / _EDITS, {}
        with suppress(FileNotFoundError):
            edits = dict(map(json.loads, path.read_bytes().splitlines()))
        edits |= {record["clip"]: prompt for record, prompt in map(self._read, stale) if prompt != record["caption"]}
        for clip in edits.keys() & self._clips.keys():
            metadata = json.loads(self._clips[clip].read_bytes())
            if metadata["prompt"] in (metadata["auricle"]["caption"], edits[clip]):
                write_text(self._clips[clip], json.dumps(metadata | {"prompt": edits.pop(clip)}))
        for each, gone in ((each, each.clip) for each in removals if edits and each.clip):
            for channel in None, each.span[2]:
                edits.pop(_clip_key(each.sha256, gone.start, gone.duration, channel), None)
        if edits:
            write_text(path, "".join(json.dumps(edit) + "\n" for edit in edits.items()))
        else:
            path.unlink(missing_ok=True)

    @cached_property
    def _silence(self) -> Array:
        return self._model.silence(self._frames)

    def _begin(self) -> None:
        claim_folder(self._path, folder_purpose(self._model, self._options))
        file = self._path / "silence.npy"
        with suppress(OSError, ValueError, EOFError):
            if np.load(file).shape == (1, LATENT, self._frames):
                return
        self._save(file, self._silence.T[None])

    def _stem(self, row_id: str) -> str:
        """The trainer passes over any silence.npy, and finds a sample's .json by replacing every .npy in its path."""
        name = row_id.replace(".npy", "_npy")
        stem = self._stems(name)
        return self._stems(name) if PurePosixPath(stem).name.lower() == "silence" else stem  # taken, it gets a suffix

    def _read(self, notes: Path) -> tuple[dict[str, str], str]:
        """What an export said of itself in a .json, and the prompt. Nothing for anyone else's file, or a copy."""
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            metadata = json.loads(notes.read_bytes())
            record, place = metadata["auricle"], os.fsencode(notes.relative_to(self._path).as_posix()).decode()
            if f"{record['name']}.json".casefold() == place.casefold():
                return record, metadata["prompt"]
        return {}, ""

    def _is_stale(self, notes: Path) -> bool:
        """Of a pair that is not kept. An origin that was renamed would otherwise have each of its clips twice."""
        record, _ = self._read(notes)
        origin = record.get("origin", "")
        return origin == self._origin or (record.get("clip") in self._clips and not os.path.exists(origin))

    def _is_silent(self, audio: Audio | None, latents: Array) -> bool:
        if audio is None:
            silence = self._silence[: len(latents)]
            return len(silence) == len(latents) and np.allclose(latents, silence, atol=1e-2)
        stereo = Converter(audio)(AudioFormat(audio.rate, 2, "sinc"))
        return peak_of(stereo) < _QUIETEST_PEAK

    def _padded(self, latents: Array, frames: int, audio: Audio | None) -> Array:
        """The first frames after a clip still depend on its end."""
        if len(latents) == frames:
            return latents
        if audio is not None:
            latents = np.concatenate(
                [latents, self._model.encode_after(self._model.preprocess(Converter(audio)), frames)]
            )
        return np.concatenate([latents, self._silence[len(latents) :]])

    def _save(self, path: Path, latents: Array) -> None:
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, np.ascontiguousarray(latents, self._type))


def _clip_key(sha256: str, start: float, duration: float, channel: int | None) -> str:
    return text_digest(sha256, start, duration, *([] if channel is None else [channel]))


def _metadata(row: Row, prompt: str, valid: int, frames: int) -> dict[str, Any]:
    return {
        "prompt": prompt,
        "seconds_total": math.ceil(row["duration"]),
        "seconds_start": math.floor(row["start"]),
        "sample_rate": RATE,
        "path": row["path"],
        "relpath": row["id"].partition("/")[2] or row["id"],
        "padding_mask": [1] * valid + [0] * (frames - valid),
    }
