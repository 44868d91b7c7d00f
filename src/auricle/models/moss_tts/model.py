"""The MOSS-TTS-Nano model: prefill, decode and sampling, each for a batch of sequences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.models.moss_codec.sizes import CODEBOOK_SIZE, CODEBOOKS
from auricle.models.moss_tts.prompt import PromptBuilder
from auricle.models.moss_tts.sampling import SamplingState, sampling_arrays
from auricle.models.moss_tts.sizes import HEAD_SIZE, HEADS, LAYERS, WIDTH
from auricle.models.table import COMPONENTS
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.device_arrays import DeviceArray, to_host
from auricle.runtime.kv_cache import PagedKVCache, PageTable
from auricle.runtime.network import Network
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

PUBLISHED = COMPONENTS["moss-tts"].default_checkpoint

_ONE_GLOBAL_ROW = {0: [1, 1 + CODEBOOKS], 1: [1], 2: [1], 3: [1], 4: [2], 6: [2]}
_ONE_FRAME = [[1, WIDTH], [1 + CODEBOOKS, 1, 1], [CODEBOOKS, 1, CODEBOOK_SIZE], [CODEBOOKS, 1, 1]]
_ONE_RULE = [[1, 1], [1, 1], [1, -1]]
_ONE_LOCAL_ROW = dict(enumerate(_ONE_FRAME + 2 * _ONE_RULE))


@dataclass(frozen=True)
class Frames:
    """One sampled frame for each sequence. The logits leave the device only if they are read."""

    stops: Array  # [rows]: the gate chose to stop, so the codes mean nothing
    codes: Array  # [rows, 16]
    _gate_logits: DeviceArray
    _code_logits: DeviceArray

    @property
    def gate_logits(self) -> Floats:
        """[rows, 2]: go on, stop."""
        return to_host(self._gate_logits)

    @property
    def code_logits(self) -> Floats:
        """[rows, 16, 1024], before the penalty."""
        return to_host(self._code_logits).reshape(-1, CODEBOOKS, CODEBOOK_SIZE)


class MossTts:
    """The global transformer, which steps once a frame, and the local one, which samples a frame's codes."""

    def __init__(self, checkpoint: Checkpoint, global_settings: Settings, local_settings: Settings) -> None:
        config = checkpoint.config("config.json")
        checkpoint.check_config({"model_type": None} | config, {"model_type": "moss_tts_nano"}, "MOSS-TTS-Nano")
        self.prompter = PromptBuilder(checkpoint.file("tokenizer.model"))
        weights = checkpoint.weights("pytorch_model.bin", "model.safetensors")
        self.global_network = Network(Recipe(f"{__package__}.network:global_network", weights), global_settings)
        self.local_network = Network(Recipe(f"{__package__}.network:local_network", weights), local_settings)
        self._for_one_row: dict[Network, Network] = {}
        self._prefill_network = self.global_network

    def specialize(self, network: Network, cores: int = 1) -> None:
        """Compile either network again with static shapes for one row. In int8 it gives the same a third sooner.

        One row is bound by how fast a core reads the weights, and leaves its decoder mostly idle. So it takes two
        threads if there are so many `cores`, even where a batch has one.
        """
        threads = max(network.settings.threads, min(cores, 2))
        shapes = _ONE_GLOBAL_ROW if network is self.global_network else _ONE_LOCAL_ROW
        static = Network(network.recipe, replace(network.settings, threads=threads), shapes)
        static.prepare()
        self._for_one_row[network] = static

    def load_prefill_network(self, threads: int) -> None:
        """Compile the global network again with more threads. A prompt, unlike a frame, is enough work for them."""
        prefill = Network(self.global_network.recipe, replace(self.global_network.settings, threads=threads))
        prefill.prepare()
        self._prefill_network = prefill

    def _variant(self, network: Network, rows: int) -> Network:
        return self._for_one_row.get(network, network) if rows == 1 else network

    def new_kv_cache(self, room: int = 0) -> PagedKVCache:
        return PagedKVCache(self.global_network, LAYERS, HEADS, HEAD_SIZE, room=room)

    def forward(
        self, cache: PagedKVCache, tables: Sequence[PageTable], rows: Sequence[Array], prefill: bool = False
    ) -> DeviceArray:
        """Append each sequence's rows for a prefill or a decode step. Returns the last outputs [sequences, 768]."""
        counts = [len(own) for own in rows]
        network = self._prefill_network if prefill else self._variant(self.global_network, sum(counts))
        return network.on_device(np.concatenate(rows), np.cumsum(counts) - 1, *cache.extend(tables, counts))[0]

    def select(self, hidden: DeviceArray, rows: list[int]) -> DeviceArray:
        """Some of `forward`'s outputs, in rising order."""
        return hidden if len(rows) == len(hidden) else hidden[self.global_network.to_device(np.array(rows))]

    def sample_frames(
        self, hidden: DeviceArray, states: Sequence[SamplingState], forced: Array | None = None
    ) -> Frames:
        """Sample the frames that follow `forward`'s outputs. `forced` codes [rows, 16] overrule the samples."""
        choices, gate, logits = self._variant(self.local_network, len(hidden)).on_device(
            hidden,
            np.stack([state.random.random((1 + CODEBOOKS, 1), np.float32) for state in states], axis=1),
            np.stack([state.penalties for state in states], axis=1),
            np.full((CODEBOOKS, len(hidden), 1), -1) if forced is None else forced.T[..., None].astype(np.int64),
            *sampling_arrays([state.gate for state in states], 2),
            *sampling_arrays([state.codes for state in states], CODEBOOK_SIZE),
        )
        choices = to_host(choices)  # a frame's only sync
        return Frames(choices[:, 0] == 1, choices[:, 1:], gate, logits)
