import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import httpx
import pytest

import auricle
from auricle.speech.server.access import Access
from auricle.speech.server.app import create_app
from auricle.speech.server.listening import bind, create_server, url_of
from auricle.speech.stream import Stream
from auricle.speech.voice import VoiceStore


class Client(httpx.Client):
    """For one running server."""

    def speak(self, **fields):
        return self.post("/v1/audio/speech", json=self.body(**fields))

    def listen(self, **fields):
        """A speech that lasts until the client leaves."""
        body = self.body(**{"max_tokens": 1500, "response_format": "wav"} | fields)
        return self.stream("POST", "/v1/audio/speech", json=body)

    def body(self, **fields):
        return {"model": "tts-1", "input": "Hello.", "voice": "ann", "seed": 1, "max_tokens": 3} | fields

    def add_voice(self, name, recording, **fields):
        return self.post("/v1/audio/voices", data={"name": name, **fields}, files={"audio_sample": recording})

    def metric(self, name):
        lines = self.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"auricle_{name}"))

    def wait_for(self, name, value):
        deadline = time.monotonic() + 60
        while self.metric(name) != value:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def wait_until_idle(self):
        self.wait_for("requests_under_way", 0)
        self.wait_for("active_chunks", 0)


@contextmanager
def running(tts, access, **options):
    server = create_server(create_app(tts, access, **options))
    with bind("127.0.0.1", 0, access) as listener:
        listener.listen()
        with Client(base_url=url_of(listener), timeout=120, trust_env=False) as client:
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield client
            finally:
                server.should_exit = True
        thread.join(60)
        assert not thread.is_alive()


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
def server(tts):
    with running(tts, Access()) as client:
        yield client


@pytest.fixture
def client(server, tts):
    """The server as it starts by default. No test may leave work behind in it."""
    yield server
    server.wait_until_idle()
    for name in set(tts.voices.names()) - {"ann"}:
        tts.voices.path(name).unlink()


@pytest.fixture
def start(tts):
    """Gives a function that starts a server with other settings, on the same model."""
    with ExitStack() as stack:
        yield lambda key=None, origins=(), **options: stack.enter_context(running(tts, Access(key, origins), **options))


@pytest.fixture
def refusal():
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
