"""`auricle.transcribe`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast, overload

from auricle.audio import AudioLike
from auricle.files import PathLike
from auricle.models.table import DEFAULT_RECOGNIZER
from auricle.runtime.parallel.forks import fork_safe
from auricle.runtime.settings import Settings
from auricle.steps.blocks import speech_blocks
from auricle.steps.transcribe.transcriber import Transcriber
from auricle.steps.transcribe.transcript import Transcript


@overload
def transcribe(  # type: ignore[overload-overlap]  # a str is a sequence
    audio: AudioLike,
    model: PathLike = ...,
    *,
    language: str | None = ...,
    fallback: PathLike | None = ...,
    precision: str = ...,
    device: str = ...,
    threads: int | None = ...,
    backend: str = ...,
) -> Transcript: ...
@overload
def transcribe(
    audio: Sequence[AudioLike],
    model: PathLike = ...,
    *,
    language: str | None = ...,
    fallback: PathLike | None = ...,
    precision: str = ...,
    device: str = ...,
    threads: int | None = ...,
    backend: str = ...,
) -> list[Transcript]: ...
def transcribe(
    audio: AudioLike | Sequence[AudioLike],
    model: PathLike = DEFAULT_RECOGNIZER,
    *,
    language: str | None = None,
    fallback: PathLike | None = None,
    precision: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    backend: str = "auto",
) -> Transcript | list[Transcript]:
    """Transcribe a path or an `Audio` of any length. A list gives a list, and is faster than one call for each.

    `model` is `NAME[=CHECKPOINT]`, and `language` a code such as "de". `fallback` is the Whisper for the languages that
    `model` lacks, as `whisper=CHECKPOINT`. Any number of threads may call this at once.
    """
    settings = Settings.choose(precision, device, threads, backend)
    transcriber = Transcriber(model, language, settings, precision=precision, fallback=fallback)
    many = isinstance(audio, list | tuple)
    transcripts = _Call(transcriber, cast(Sequence[AudioLike], audio if many else [audio])).run()
    return transcripts if many else transcripts[0]


@dataclass(frozen=True)
class _Call:
    """One call as a value that pickles, so that a forked process can hand it to a fresh one."""

    transcriber: Transcriber
    sources: Sequence[AudioLike]

    @property
    def settings(self) -> Settings:
        return self.transcriber.settings

    @fork_safe
    def run(self) -> list[Transcript]:
        return list(self.transcriber.transcribe_many(map(speech_blocks, self.sources)))
