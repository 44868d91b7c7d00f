"""`Diarizer`: the one path from samples to speakers, for commands, Python and the server alike."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import numpy as np

from auricle.audio import AudioLike
from auricle.audio.arrays import Floats
from auricle.errors import AudioError, UsageError
from auricle.files import PathLike
from auricle.models.choice import checkpoint_for
from auricle.models.glm.speaker import cells
from auricle.models.pyannote import model as pyannote
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.parallel.cores import usable_cores
from auricle.runtime.parallel.forks import fork_safe
from auricle.runtime.settings import Settings
from auricle.steps.blocks import speech_blocks
from auricle.steps.diarize.diarization import Diarization, Speaker, Turn
from auricle.steps.diarize.grouping import MIN_SECONDS
from auricle.steps.diarize.networks import load_networks
from auricle.steps.diarize.scan import Scan, scan
from auricle.steps.diarize.thresholds import Thresholds
from auricle.steps.diarize.voices import lone_voice, neighbour_similarities

log = logging.getLogger(__name__)

Recording = Floats | Iterable[Floats]  # 16 kHz mono: [samples], or blocks of them in any sizes


class Diarizer:
    """Tells the speakers of recordings apart. Any number of threads may use one at once, and it pickles.

    Nothing is fetched or loaded until it is needed.
    """

    def __init__(
        self,
        checkpoint: PathLike | None = None,
        num_speakers: int | None = None,
        thresholds: Thresholds | None = None,
        settings: Settings | None = None,
        *,
        precision: str = "auto",
    ) -> None:
        """`checkpoint` is a CAM++: a hub id, a folder or an ONNX file.

        `precision` is the user's option, from which `settings` were chosen.
        """
        if num_speakers is not None and not (isinstance(num_speakers, int) and num_speakers >= 1):
            raise UsageError(f"the number of speakers must be a whole number, 1 or more, not {num_speakers!r}")
        if not isinstance(thresholds, Thresholds | None):
            raise UsageError(f"thresholds must be an auricle.Thresholds, not {type(thresholds).__name__}")
        self.checkpoint = checkpoint_for("campplus", checkpoint)
        self.num_speakers = num_speakers
        self.thresholds = thresholds or Thresholds()
        self.settings = settings or Settings.choose(precision)
        self.precision = "auto" if (precision, self.settings.precision) == ("auto", "f32") else self.settings.precision
        self._lock = threading.Lock()
        self._weights: tuple[Weights, Weights] | None = None
        self._untested = False  # the thresholds were not chosen for these weights, and the user has had no hint yet

    def __reduce__(self) -> tuple[Callable[..., "Diarizer"], tuple[Any, ...]]:
        return _restore, (self.checkpoint.source, self.num_speakers, self.thresholds, self.settings, self.precision)

    def describe(self) -> dict[str, Any]:
        """What decides its results, as plain values. It fetches the files, but loads no network."""
        segmentation, embedding = self._find_weights()
        return {
            "checkpoint": self.checkpoint.source,
            "weights": embedding.digest,
            "segmentation_weights": segmentation.digest,
            "precision": self.precision,
            "num_speakers": self.num_speakers,
            "thresholds": asdict(self.thresholds),
        }

    def diarize(
        self, recording: Recording, progress: Callable[[float], None] | None = None, for_sentences: bool = False
    ) -> Diarization:
        """Diarize a recording of any length in one pass.

        `progress` is called in the caller's thread, with the seconds of the recording that are done. `for_sentences`
        gives regions that are broken less often, for clips that must hold whole sentences.
        """
        (found,) = self._scan([recording], progress)
        return self._decide(found, for_sentences)

    def diarize_many(self, recordings: Iterable[Recording]) -> Iterator[Diarization]:
        """Diarize recordings in order, each as `diarize` would alone. Only a few are taken ahead of the results."""
        return map(self._decide, self._scan(recordings))

    @fork_safe
    def turns_of(self, sources: Sequence[AudioLike]) -> list[list[Turn]]:
        """The turns of each path or `Audio`."""
        return [found.turns for found in self.diarize_many(map(speech_blocks, sources))]

    def embed_clips(self, clips: Iterable[Recording]) -> Iterator[Speaker | None]:
        """The voice of each ready-cut clip, in order; None for a clip that holds two speakers or none."""
        for found in self._scan(clips):
            voice = lone_voice(found, self.thresholds)
            yield voice and Speaker(*voice)

    def main_voice(self, sample: Recording) -> Speaker:
        """The voice that speaks most in a sample of a person. Raises `AudioError` if that is too little to go by."""
        (found,) = self._scan([sample])
        voice = max(Diarization.of(found, self.thresholds).speakers.values(), key=lambda own: own.seconds, default=None)
        if voice is None or voice.seconds < MIN_SECONDS:
            heard = f"{voice.seconds:.1f} s of one person's speech" if voice else "no speech"
            raise AudioError("too short", f"it holds {heard}. A sample needs {MIN_SECONDS:g} s, and 8 s are better")
        return voice

    def _scan(self, recordings: Iterable[Recording], progress: Callable[[float], None] | None = None) -> Iterator[Scan]:
        weights = self._find_weights()
        with self._lock:
            networks = load_networks(*weights, self.settings, fastest=self.precision == "auto")
        blocks = ([own] if isinstance(own, np.ndarray) else own for own in recordings)
        return scan(blocks, networks, self.settings.threads, progress)

    def _decide(self, found: Scan, for_sentences: bool = False) -> Diarization:
        if self._untested and (medians := neighbour_similarities(found)):
            self._untested = False
            log.warning(
                "With these weights, neighbouring pieces of speech have a median similarity of %.2f within a turn, and "
                "of %.2f across turns. The threshold 'cluster' is %g, and should lie between.",
                *medians,
                self.thresholds.cluster,
            )
        return Diarization.of(found, self.thresholds, self.num_speakers, for_sentences)

    def _find_weights(self) -> tuple[Weights, Weights]:
        """Those of the segmentation network, and of CAM++."""
        with self._lock:
            if not self._weights:
                embedding = cells.find_weights(self.checkpoint)
                self._weights = pyannote.PUBLISHED.weights(), embedding
                if self.thresholds == Thresholds() and not cells.has_published_tensors(embedding):
                    self._untested = True
                    _warn_of_untested(self.checkpoint.source)
            return self._weights


@cache  # a job makes several diarizers, and one warning is enough
def _warn_of_untested(checkpoint: str) -> None:
    log.warning(
        "The thresholds that tell speakers apart are untested with the CAM++ of %s, so voices may be joined or split. "
        "Listen to the result, and set the thresholds if they are.",
        checkpoint,
    )


def _restore(
    checkpoint: str, num_speakers: int | None, thresholds: Thresholds, settings: Settings, precision: str
) -> Diarizer:
    """Unpickle a diarizer, perhaps on a machine with fewer cores."""
    settings = replace(settings, threads=min(settings.threads, usable_cores()))
    return Diarizer(checkpoint, num_speakers, thresholds, settings, precision=precision)
