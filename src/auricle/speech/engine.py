"""The loaded networks, and how they share the cores."""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from operator import call

from auricle.models.moss_codec import MossCodec
from auricle.models.moss_tts.model import MossTts
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.settings import Settings
from auricle.speech.cores import Cores
from auricle.speech.scheduler import Scheduler

_CPU_DECODE_FRAMES, _GPU_DECODE_FRAMES = 16, 128  # worth waiting for before a call of the codec


class Engine:
    """The speech model, the codec's decoder and the scheduler, with a semaphore that counts their free cores.

    With 8-bit weights, generating a frame costs about as much as decoding it and a batch gains little from more cores,
    so the scheduler holds half of them and each decoder one of the rest. With wider weights, generation uses them all.
    """

    def __init__(
        self, checkpoint: Checkpoint, for_global: Settings, for_local: Settings, codec: Checkpoint, decoding: Settings
    ) -> None:
        threads = decoding.threads
        own_cores = threads // 2 if for_global.stored_as == for_local.stored_as == "q8_0" else 0
        generation = [replace(settings, threads=own_cores or threads) for settings in (for_global, for_local)]
        self.model = MossTts(checkpoint, *generation)
        self.codec = MossCodec("moss", codec, replace(decoding, one_core_per_call=True))
        self.cores = Cores(threads)
        self.scheduler = Scheduler(self.model, self.cores, own_cores, threads - own_cores if own_cores else 0)
        self.decode_frames = _GPU_DECODE_FRAMES if decoding.on_gpu else _CPU_DECODE_FRAMES
        # A token for each chunk, of all live streams together. A semaphore could deadlock in a stream's finalizer.
        self.read_ahead_slots = [None] * self.scheduler.batch_size
        self._loading = threading.Lock()
        self._loaded: set[str] = set()
        atexit.register(_wait_for_decoders, self.cores, threads)

    def load(self, *, alone: bool, batches: bool) -> None:
        """Compile the networks for one sequence `alone` in the scheduler, for `batches`, or (fastest) for both."""
        model, cores = self.model, self.codec.settings.threads
        is_int8 = model.local_network.settings.precision == "int8"
        wanted: dict[str, Callable[[], None]] = {}
        if batches or not is_int8:
            wanted["local"] = model.local_network.prepare
        if alone and is_int8:
            wanted["one local row"] = partial(model.specialize, model.local_network, cores)
        if alone and is_int8 and batches:
            wanted["one global row"] = partial(model.specialize, model.global_network, cores)
        if alone and batches and model.global_network.settings.threads < cores:
            wanted["prompts"] = partial(model.load_prefill_network, cores)
        wanted |= {"global": model.global_network.prepare, "codec": self.codec.decoder.prepare}
        if not self._loaded.issuperset(wanted):
            with self._loading, ThreadPoolExecutor(cores) as pool:
                list(pool.map(call, [load for name, load in wanted.items() if name not in self._loaded]))
                self._loaded.update(wanted)


def _wait_for_decoders(cores: Cores, count: int) -> None:
    """Acquire every core at exit: a decoder that is still inside OpenVINO would crash the interpreter."""
    for _ in range(count):
        cores.acquire(timeout=5)
