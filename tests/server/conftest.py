from collections import Counter
from contextlib import ExitStack

import openai
import pytest
from conversations import CAMPPLUS
from server.helpers import TINY, running_server

import auricle
from auricle.runtime.settings import Settings
from auricle.server.access import Access
from auricle.server.transcriptions import TranscriptionModels, Transcriptions
from auricle.speech.stream import Stream
from auricle.speech.voice import VoiceStore
from auricle.steps.diarize import Diarizer
from auricle.steps.transcribe import Transcriber


@pytest.fixture(scope="package")
def checkpoints(stand_in):
    return {"checkpoint": stand_in("moss-tts-nano"), "codec": stand_in("moss-audio-tokenizer-nano")}


@pytest.fixture(scope="package")
def recording(shared):
    return shared / "reference" / "moss-tts-nano" / "expected" / "voice.flac"


@pytest.fixture(scope="package")
def tts(checkpoints, recording, tmp_path_factory):
    """With one saved voice, ann. The stand-in never stops by itself, so each chunk has `max_tokens` frames."""
    tts = auricle.TTS(**checkpoints, precision="f32", device="cpu")
    tts.voices = VoiceStore(tmp_path_factory.mktemp("store") / "voices")
    tts.voices.add("ann", tts.clone(recording))
    return tts


@pytest.fixture(scope="package")
def transcriptions(shared):
    """With whisper-tiny, which loads when it is first needed. Short and long uploads share it."""
    settings = Settings(threads=1)
    models = TranscriptionModels(
        Transcriber(TINY, None, settings, precision="f32"), Diarizer(CAMPPLUS, settings=settings)
    )
    return Transcriptions(models, models)


@pytest.fixture(scope="package")
def server(tts, transcriptions):
    with running_server(tts, Access(), transcriptions=transcriptions) as client:
        yield client


@pytest.fixture
def client(server, tts):
    """The server as it starts by default. No test may leave work behind in it."""
    yield server
    server.wait_until_idle()
    for name in set(tts.voices.names()) - {"ann"}:
        tts.voices.path(name).unlink()


@pytest.fixture
def sdk(client):
    with openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="unused", max_retries=0) as sdk:
        yield sdk


@pytest.fixture
def start(tts):
    """Gives a function that starts a server with other settings, on the same model."""
    with ExitStack() as stack:
        yield lambda key=None, origins=(), **options: stack.enter_context(
            running_server(tts, Access(key, origins), **options)
        )


@pytest.fixture
def assert_error():
    """Gives a function that checks an error's status and shape, and gives its message."""

    def check(response, status, param=None):
        assert response.status_code == status, response.text
        error = response.json()["error"]
        assert set(error) == {"message", "type", "param", "code"}
        assert error["param"] == param
        return error["message"]

    return check


@pytest.fixture
def fail_after(monkeypatch):
    """Gives a function that makes every speech fail after so many blocks of sound."""

    def install(blocks):
        read, counts = Stream.__next__, Counter()

        def failing(stream):
            counts[stream] += 1
            if counts[stream] > blocks:
                raise RuntimeError(stream.texts[0])
            return read(stream)

        monkeypatch.setattr(Stream, "__next__", failing)

    return install
