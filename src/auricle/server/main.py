"""The server's entry point: bind the port, load the models, and serve until a signal arrives."""

import logging
import signal
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from auricle.errors import UsageError
from auricle.models.langid import load_classifier
from auricle.models.table import DEFAULT_RECOGNIZER
from auricle.runtime.parallel import memory
from auricle.runtime.settings import Settings
from auricle.server.access import Access
from auricle.server.app import create_app
from auricle.server.formats import FORMATS, Encoding
from auricle.server.limits import DEFAULT_MAX_REQUESTS
from auricle.server.transcriptions import TranscriptionModels, Transcriptions
from auricle.server.transport import bind, create_server, url_of
from auricle.speech.language import CANDIDATES
from auricle.speech.stream import NoSpeech
from auricle.speech.tts import TTS
from auricle.speech.voice import Voice, VoiceStore
from auricle.steps.diarize import Diarizer
from auricle.steps.transcribe import Transcriber

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServeOptions:
    """What the server offers, under the names of the command's options."""

    only: str | None = None  # "speech" or "transcription"
    default_voice: str | None = None
    max_requests: int = DEFAULT_MAX_REQUESTS
    transcribe: str | bool | None = None  # True, or NAME[=CHECKPOINT]
    fallback: str | None = None
    diarize: str | bool | None = None  # True, or a checkpoint

    def __post_init__(self) -> None:
        if self.only == "speech" and (self.transcribe or self.fallback or self.diarize):
            raise UsageError("--only speech cannot have --transcribe, --fallback or --diarize")


def serve(host: str, port: int, access: Access, options: ServeOptions, **model_options: Any) -> None:
    """Run the server, changing the process's allocator and signal handlers. `model_options` are those of `TTS`."""
    runtime = {name: model_options[name] for name in ("precision", "device", "threads", "backend")}
    for_speech = [value for name, value in model_options.items() if name not in runtime]
    if options.only == "transcription" and any([options.default_voice, *for_speech]):
        raise UsageError("--only transcription takes no option of speech: name its model with --transcribe=NAME")
    with bind(host, port, access) as listener:
        memory.return_large_blocks(1 << 20)  # or finished decoders' state is kept: 400 MB after 1,000 requests
        log.info("Loading the models")
        transcriptions = None if options.only == "speech" else _transcriptions(options, **runtime)
        tts = None if options.only == "transcription" else TTS(**model_options)
        voice = _warm_up(tts, options.default_voice) if tts else None
        server = create_server(create_app(tts, access, voice, options.max_requests, transcriptions))
        memory.freeze_gc()
        # uvicorn finishes what is under way, then raises the signal again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            listener.listen()
            print(f"Serving on {url_of(listener)}", flush=True)
            server.run([listener])


def _transcriptions(options: ServeOptions, precision: str, **runtime: Any) -> Transcriptions:
    """The transcription service, with only those models loaded that the options ask for.

    An utterance is answered soonest if each call has every core, and a long upload if each core has its own window. A
    network is compiled for one or the other, so the first long upload loads a second copy.
    """
    model = options.transcribe if isinstance(options.transcribe, str) else DEFAULT_RECOGNIZER
    checkpoint = options.diarize if isinstance(options.diarize, str) else None

    def models(settings: Settings) -> TranscriptionModels:
        transcriber = Transcriber(model, None, settings, precision=precision, fallback=options.fallback)
        return TranscriptionModels(transcriber, Diarizer(checkpoint, settings=settings, precision=precision))

    chosen = Settings.choose(precision, **runtime)
    transcriptions = Transcriptions(models(chosen), models(replace(chosen, one_core_per_call=True, background=True)))
    if options.transcribe or options.only == "transcription":
        transcriptions.load_recognizer()
    if options.diarize:
        transcriptions.load_diarizer()
    return transcriptions


def _warm_up(tts: TTS, default_voice: str | None) -> Voice | str | None:
    """Load the networks, what spells numbers out, and the encoders. Give the default voice, by name if it is saved."""
    voice = None if default_voice is None else tts.voice(default_voice)
    tts.load()
    load_classifier(CANDIDATES)
    with suppress(NoSpeech), tts.stream("It is 9 o'clock.", voice) as stream:
        samples = next(stream).samples
        stream.close()
        for name in FORMATS:
            list(Encoding(name).stream([samples]))
    return default_voice if default_voice and default_voice in VoiceStore(tts.voices.folder) else voice
