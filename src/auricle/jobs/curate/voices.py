"""Group the voices of a whole corpus into people. This follows the shards, and encodes nothing."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc

from auricle.audio.arrays import Array
from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.digests import text_digest
from auricle.files import write_text
from auricle.jobs.curate.rewrite import rewriting
from auricle.steps.diarize import NO_GROUP, Thresholds, group_voices
from auricle.steps.speech_steps import VOICE, DiarizeStep

_KEY_VALUES = 6  # of an embedding, which tell it from all others


@dataclass
class Voices:
    """The distinct embeddings of a corpus. The clips of one voice in one recording share theirs."""

    embeddings: Array  # float16 [voices, width]
    seconds: Array
    is_centroid: Array
    groups: Array  # indices into `labels`, or NO_GROUP
    labels: list[str]
    positions: dict[str, int]  # by the start of each embedding
    seeds: list[str]  # the label that each would give to a new group, from its first clip
    shards: dict[int, Array]  # the positions of each shard's voices

    @classmethod
    def of(cls, store: Store) -> "Voices":
        positions: dict[str, int] = {}
        numbers: dict[str, int] = {}
        facts: list[tuple[float, bool, int]] = []
        parts, seeds, shards = [], [], {}
        for number in store.shard_numbers():
            table = ShardFile(store.shard_path(number)).table(["sha256", "start", "channel", VOICE]).flatten()
            if f"{VOICE}.embedding" not in table.column_names:
                continue
            table = table.filter(table[f"{VOICE}.embedding"].is_valid())
            if not len(table):
                continue
            embeddings = pc.list_flatten(table[f"{VOICE}.embedding"]).to_numpy().reshape(len(table), -1)
            new, own = [], []
            for index, row in enumerate(table.drop_columns(f"{VOICE}.embedding").to_pylist()):
                own.append(position := positions.setdefault(_key(embeddings[index]), len(positions)))
                if position == len(facts):
                    label = row[f"{VOICE}.label"]
                    group = numbers.setdefault(label, len(numbers)) if label else NO_GROUP
                    facts.append((row[f"{VOICE}.seconds"], row[f"{VOICE}.is_centroid"], group))
                    seeds.append("spk-" + text_digest(row["sha256"], row["start"], row["channel"])[:10])
                    new.append(index)
            parts.append(embeddings[new].astype(np.float16))
            shards[number] = np.array(own)
        seconds, is_centroid, groups = np.array(facts, np.float64).reshape(-1, 3).T
        stacked = np.concatenate(parts) if parts else np.empty((0, 1), np.float16)
        return cls(stacked, seconds, is_centroid > 0, groups.astype(np.int64), list(numbers), positions, seeds, shards)


def group_corpus(store: Store, step: DiarizeStep) -> None:
    """Label the voices that have no label yet. Those that have one keep it, so names last as the corpus grows.

    The labels are noted before any shard is written, as grouping the rest of a half-labelled corpus could differ.
    """
    with store.lock("speakers"):
        _write_noted_labels(store)
        due = {number for number in store.shard_numbers() if ShardFile(store.shard_path(number)).footer.is_ungrouped}
        if not due:
            return
        voices = Voices.of(store)
        facts = voices.embeddings, voices.seconds, voices.is_centroid, voices.groups
        groups = group_voices(*facts, Thresholds(**step.thresholds), len(voices.labels))
        labels = {NO_GROUP: ""} | dict(enumerate(voices.labels))
        for position, group in enumerate(groups.tolist()):
            labels.setdefault(group, voices.seeds[position])
        due |= {number for number, own in voices.shards.items() if (groups[own] != voices.groups[own]).any()}
        keys = list(voices.positions)
        noted = {number: {keys[at]: labels[groups[at]] for at in voices.shards.get(number, ())} for number in due}
        with store.lock():
            write_text(store.grouping_path, json.dumps(noted))
        _write_noted_labels(store)


def _write_noted_labels(store: Store) -> None:
    try:
        noted = msgspec.json.decode(store.grouping_path.read_bytes(), type=dict[int, dict[str, str]])
    except (FileNotFoundError, msgspec.DecodeError):  # without it, the voices that are left are grouped anew
        noted = {}
    for number in sorted(noted.keys() & store.shard_numbers()):
        with rewriting(store, number) as results:
            for voice in (clip.values.get(VOICE) for result in results.values() for clip in result.clips):
                if voice and voice["embedding"]:
                    voice["label"] = noted[number].get(_key(voice["embedding"]), voice["label"])
    store.grouping_path.unlink(missing_ok=True)


def _key(embedding: Any) -> str:
    return np.asarray(embedding[:_KEY_VALUES], np.float32).tobytes().hex()
