"""The recorded settings of the steps that transcribe and that tell speakers apart, and the values that they give.

Opening a corpus imports this, so the steps themselves are imported only when they are used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from auricle.errors import UsageError
from auricle.files import PathLike
from auricle.models.choice import choose_fallback
from auricle.models.table import DEFAULT_RECOGNIZER
from auricle.runtime.settings import Settings

if TYPE_CHECKING:
    from auricle.steps.diarize import Diarizer, Speaker
    from auricle.steps.transcribe import Clip, Transcriber, Transcript

ASR, WORDS, VOICE = "asr", "words", "_voice"  # their columns


@dataclass(frozen=True)
class TranscribeStep:
    """The recogniser that gives clips their text, or checks the text that they have."""

    model: str
    checkpoint: str
    weights_sha256: str
    precision: str  # "auto" stays so, and is each machine's fastest that is no worse
    language: str | None = None  # this and the next hold for one run
    fallback: str | None = None

    @classmethod
    def choose(cls, target: PathLike | bool, settings: Settings, precision: str) -> "TranscribeStep":
        """From a user's options. `target` is `NAME[=CHECKPOINT]`, or True for the default."""
        from auricle.steps.transcribe import Transcriber

        model = DEFAULT_RECOGNIZER if isinstance(target, bool) else target
        found = Transcriber(model, None, settings, precision=precision).describe()
        return cls(found["model"], found["checkpoint"], found["weights"], found["precision"])

    def for_run(self, language: str | None, fallback: PathLike | None, settings: Settings) -> "TranscribeStep":
        """This step with one run's options, which are checked."""
        step = replace(self, language=language, fallback=None if fallback is None else str(choose_fallback(fallback)))
        return replace(step, language=step.transcriber(settings).describe()["language"])

    @property
    def fingerprint(self) -> dict[str, Any]:
        return {"model": self.model, "weights": self.weights_sha256[:12], "precision": self.precision}

    def transcriber(self, settings: Settings) -> "Transcriber":
        from auricle.steps.transcribe import Transcriber

        target, settings = f"{self.model}={self.checkpoint}", settings.with_precision(self.precision)
        _check_weights(self, Transcriber(target, None, settings).describe()["weights"])
        return Transcriber(target, self.language, settings, precision=self.precision, fallback=self.fallback)


@dataclass(frozen=True)
class DiarizeStep:
    """The networks and thresholds that tell speakers apart."""

    checkpoint: str
    weights_sha256: str  # of CAM++, whose embeddings cannot be compared with another's
    segmentation_sha256: str
    precision: str
    thresholds: dict[str, float] = field(default_factory=dict)
    num_speakers: int | None = None  # for one run

    @classmethod
    def choose(cls, checkpoint: PathLike | bool, settings: Settings, precision: str) -> "DiarizeStep":
        """From a user's options. `checkpoint` is a CAM++, or True for the default."""
        from auricle.steps.diarize import Diarizer

        source = None if isinstance(checkpoint, bool) else checkpoint
        found = Diarizer(source, settings=settings, precision=precision).describe()
        return cls(
            *(found[key] for key in ("checkpoint", "weights", "segmentation_weights", "precision", "thresholds"))
        )

    def for_run(self, num_speakers: int | None, thresholds: dict[str, float], settings: Settings) -> "DiarizeStep":
        """This step with one run's options, which are checked."""
        if unknown := thresholds.keys() - self.thresholds.keys():
            raise UsageError(f"there is no threshold {min(unknown)!r}, only {', '.join(self.thresholds)}")
        step = replace(self, num_speakers=num_speakers, thresholds=self.thresholds | thresholds)
        step.diarizer(settings)
        return step

    @property
    def fingerprint(self) -> dict[str, Any]:
        return {"weights": self.weights_sha256[:12], "precision": self.precision}

    def diarizer(self, settings: Settings) -> "Diarizer":
        from auricle.steps.diarize import Diarizer, Thresholds

        thresholds, settings = Thresholds(**self.thresholds), settings.with_precision(self.precision)
        diarizer = Diarizer(self.checkpoint, self.num_speakers, thresholds, settings, precision=self.precision)
        _check_weights(self, diarizer.describe()["weights"])
        return diarizer


class SpeechOptions(NamedTuple):
    """A command's options for these two steps, under the same names."""

    transcribe: PathLike | bool | None = None  # True, or NAME[=CHECKPOINT]
    language: str | None = None
    fallback: PathLike | None = None
    diarize: PathLike | bool | None = None  # True, or a checkpoint
    num_speakers: int | None = None
    speaker_threshold: Sequence[str] = ()  # each NAME=VALUE

    def steps(
        self,
        settings: Settings,
        precision: str,
        transcribe: TranscribeStep | None = None,
        diarize: DiarizeStep | None = None,
    ) -> tuple[TranscribeStep | None, DiarizeStep | None]:
        """The steps for this run. Those that a corpus has already hold, unless the options name other weights."""
        if not (self.transcribe or transcribe) and (self.language or self.fallback):
            raise UsageError("--language and --fallback need --transcribe")
        if not (self.diarize or diarize) and (self.num_speakers or self.speaker_threshold):
            raise UsageError("--num-speakers and --speaker-threshold need --diarize")
        held = diarize.thresholds if diarize else {}
        if self.diarize and (not diarize or self.diarize is not True):
            diarize = DiarizeStep.choose(self.diarize, settings, precision)
        diarize = diarize and diarize.for_run(self.num_speakers, held | self._thresholds(), settings)
        if self.transcribe and (not transcribe or self.transcribe is not True):
            transcribe = TranscribeStep.choose(self.transcribe, settings, precision)
        return transcribe and transcribe.for_run(self.language, self.fallback, settings), diarize

    def _thresholds(self) -> dict[str, float]:
        try:
            return {name: float(value) for name, value in (each.split("=") for each in self.speaker_threshold)}
        except ValueError:
            raise UsageError("--speaker-threshold takes NAME=NUMBER, as in cluster=0.4") from None


def recognized_values(passage: "Transcript | Clip", recognized: str, has_holes: bool = False) -> dict[str, Any]:
    """A clip's `asr` and `words`. Text that leaves speech out is as doubtful as text that may be nonsense."""
    asr = {"text": recognized, "confidence": passage.confidence, "language": passage.language}
    words = [{"word": word.word, "start": word.start, "end": word.end} for word in passage.words]
    return {ASR: asr | {"doubtful": passage.doubtful or has_holes}, WORDS: words}


def voice_values(speaker: "Speaker | None", voices: int, is_centroid: bool = False) -> dict[str, Any]:
    """A clip's `_voice`. `voices` are those in the clip, or in the recording if `speaker` is one of its centroids."""
    embedding, seconds = (speaker.embedding.tolist(), speaker.seconds) if speaker else (None, 0.0)
    label = None if speaker else ""  # None until the corpus's voices are grouped, and "" for nobody
    return {VOICE: dict(embedding=embedding, seconds=seconds, is_centroid=is_centroid, voices=voices, label=label)}  # noqa: C408


def _check_weights(step: TranscribeStep | DiarizeStep, found: str) -> None:
    if found != step.weights_sha256:
        raise UsageError(
            f"{step.checkpoint} no longer holds the weights with SHA-256 {step.weights_sha256[:12]}, which the stored "
            "results were made with: name a checkpoint that does"
        )
