"""`AudioTextDataset`: manifests, mixed by ratio, and drawn anew for each epoch."""

import logging
import math
import operator
import os
import random
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from auricle.audio.arrays import Array
from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.speechllm.manifests import Manifest, ManifestEntry, checked_ratio, split_manifest_entries
from auricle.speechllm.rows import Note, Row, Tally, blaming, parts_of, resolve_audio_filepath

logger = logging.getLogger(__name__)


class Share:
    """One manifest's part of an epoch: all its rows some number of times, and then a draw of them."""

    def __init__(self, manifest: Manifest, ratio: float) -> None:
        self.manifest = manifest
        self.ratio = ratio
        self.passes = math.floor(ratio)
        self._drawn = torch.empty(round((ratio - self.passes) * len(manifest)), dtype=torch.int64)
        self._drawn.share_memory_()  # so that workers that are already running see the next epoch's draw

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        self._drawn.share_memory_()  # a plain copy has memory of its own

    def __len__(self) -> int:
        return self.passes * len(self.manifest) + len(self._drawn)

    def draw(self, seed: str) -> None:
        self._drawn.numpy()[:] = random.Random(seed).sample(range(len(self.manifest)), len(self._drawn))

    def row_at(self, place: int) -> int:
        whole = self.passes * len(self.manifest)
        return place % len(self.manifest) if place < whole else int(self._drawn[place - whole])

    def rows(self) -> Array:
        return np.concatenate([np.tile(np.arange(len(self.manifest)), self.passes), self._drawn.numpy()])


class AudioTextDataset(Dataset[Row]):
    """Each row is `{messages, target, audios}`, parsed when it is asked for.

    A ratio is how many times a manifest is seen in an epoch. Relative audio paths start at `audio_root`: "" is the
    working directory, and None is each manifest's own folder. `require_audio=False` lets the files be absent, for a
    collator that reads a corpus.
    """

    def __init__(
        self,
        manifest_filepaths: ManifestEntry | Iterable[ManifestEntry],
        audio_root: PathLike | None,
        ratios: Sequence[float] | None = None,
        seed: int = 0,
        *,
        wav_fallback: bool = False,
        require_audio: bool = True,
    ) -> None:
        paths, own_ratios = split_manifest_entries(manifest_filepaths)
        if ratios is not None and (len(ratios) != len(paths) or set(own_ratios) - {1}):
            raise UsageError(f"give one ratio for each of the {len(paths)} manifests, in `ratios` or in its entry")
        self.ratios = own_ratios if ratios is None else list(map(checked_ratio, ratios, paths))
        self.audio_root = None if audio_root is None else os.path.expanduser(audio_root)
        self.seed = seed
        self.wav_fallback = wav_fallback
        self.require_audio = require_audio
        self.notes = Tally()
        self.shares = [Share(Manifest(path), ratio) for path, ratio in zip(paths, self.ratios, strict=True)]
        self._starts = [0, *accumulate(map(len, self.shares))]  # in an epoch
        # Among the rows of all manifests, one after another: each one's first, and then the number of all.
        self.firsts = [0, *accumulate(len(share.manifest) for share in self.shares)]
        for share in self.shares:
            if share.ratio and not len(share):
                rows = len(share.manifest)
                logger.warning("%s adds no rows: it has %d, at a ratio of %g", share.manifest.source, rows, share.ratio)
        self.resample(0)

    @property
    def needs_resampling(self) -> bool:
        return any(share.ratio != share.passes for share in self.shares)

    def resample(self, epoch: int, log: bool = False) -> None:
        """Draw the rows of `epoch`, for this process and its loader's workers."""
        for number, share in enumerate(self.shares):
            share.draw(f"{self.seed}-{epoch}-{number}")
            if log:
                logger.info("Epoch %d has %d rows of %s", epoch, len(share), share.manifest.source)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Row:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no row {index} among {len(self)}")
        index %= len(self)
        number = bisect_right(self._starts, index) - 1
        share = self.shares[number]
        row = self.read(share.manifest, share.row_at(index - self._starts[number]))
        self.notes.report(row.notes)
        return row

    def sources(self) -> Array:
        """For each index of this epoch, its row's number among the rows of all manifests."""
        parts = [first + share.rows() for first, share in zip(self.firsts, self.shares, strict=False)]
        return np.concatenate([np.empty(0, np.int64), *parts])

    def read(self, manifest: Manifest, number: int) -> Row:
        """A manifest's row, whether or not this epoch has it."""
        row = Row()
        row.where = manifest.where(number)
        root = os.path.dirname(manifest.path) if self.audio_root is None else self.audio_root
        with blaming(row.where):
            messages, answer, clips = parts_of(manifest.read(number), root)
            row.update(messages=messages, target=answer, audios=[clip.as_item() for clip in clips])
            for item in row["audios"]:
                named = item["audio_filepath"]
                if self.require_audio or self.wav_fallback:
                    item["audio_filepath"] = resolve_audio_filepath(named, self.wav_fallback)
                if item["audio_filepath"] != named:
                    row.notes += (Note(row.where, "took a .wav file", f"{item['audio_filepath']} for {named}"),)
        return row
