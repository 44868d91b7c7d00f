"""The transcription API: with whisper-tiny for what clients read, and with a scripted recogniser for long uploads."""

import base64
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from types import SimpleNamespace

import httpx
import numpy as np
import openai
import pytest
import scripted
import soundfile
from openai.types import audio as types
from server import faulty_decoders
from server.helpers import TINY, Client, events_of, flac, running_server, wav
from support import AURICLE, run

from auricle.server import decoding, limits, main
from auricle.server.access import Access
from auricle.server.transcriptions import TranscriptionModels, Transcriptions
from auricle.steps.transcribe import transcriber

PATH = "/v1/audio/transcriptions"
SAID = "comparatively modern"


@pytest.fixture(scope="module")
def clip(speech):
    return "clip.flac", (speech / "lj-001-0002.flac").read_bytes()


@pytest.fixture(scope="module")
def talk():
    """A script of 100 s, as a file, and a server with no speech API that has a scripted recogniser."""
    script = scripted.Script()
    for number in range(28):
        script.say(f"Sentence number{number} has a few more words.", pause=0.8)
    short, long = scripted.Scripted(script), scripted.Scripted(script)
    for each in short, long:
        each.for_language = lambda language, each=each: each
    service = Transcriptions(TranscriptionModels(short, None), TranscriptionModels(long, None))
    with running_server(None, Access(), transcriptions=service) as client:
        samples = script.samples()
        files = {"file": wav(samples, "FLOAT"), "opening": wav(samples[:56_000], "FLOAT")}
        yield SimpleNamespace(
            client=client, text=script.text, long=long.parakeet, service=service, samples=samples, **files
        )


@pytest.fixture
def held(talk, monkeypatch):
    """The scripted server, whose long uploads wait in the recogniser while `go` is clear."""
    scripted.install_vad(monkeypatch)
    talk.go, talk.reached, talk.priorities = threading.Event(), threading.Event(), set()
    recognize = talk.long.recognize

    def waiting(*arguments):
        talk.priorities.add(os.getpriority(os.PRIO_PROCESS, 0) if sys.platform == "linux" else None)
        talk.reached.set()
        assert talk.go.wait(60)
        return recognize(*arguments)

    monkeypatch.setattr(talk.long, "recognize", waiting)
    yield talk
    talk.go.set()
    talk.client.wait_until_idle()


def test_the_openai_package_reads_every_format(sdk, clip):
    def create(**options):
        return sdk.audio.transcriptions.create(file=clip, model="whisper-1", language="en", **options)

    plain = create(prompt="A hint.", temperature=0.2, chunking_strategy={"type": "server_vad"})
    assert SAID in plain.text
    assert (plain.usage.type, plain.usage.seconds) == ("duration", 2)
    assert create(response_format="text") == plain.text + "\n"
    number, times, line = create(response_format="srt").strip().splitlines()
    assert (number, times[:9], line) == ("1", "00:00:00,", plain.text)
    assert create(response_format="vtt") == f"WEBVTT\n\n{times.replace(',', '.')}\n{line}\n\n"
    verbose = create(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    types.TranscriptionVerbose.model_validate(verbose.to_dict())
    assert (verbose.language, verbose.duration) == ("en", pytest.approx(1.9, abs=0.01))
    assert [word.word for word in verbose.words] == plain.text.split()
    assert all(0 <= word.start <= word.end <= verbose.duration for word in verbose.words)
    (segment,) = verbose.segments
    assert -1 < segment.avg_logprob < 0 <= segment.no_speech_prob < 0.1
    *deltas, done = create(stream=True)
    assert "".join(event.delta for event in deltas) == done.text == plain.text
    with pytest.raises(openai.BadRequestError, match="not audio"):
        sdk.audio.transcriptions.create(file=b"Dear Ann,", model="whisper-1", stream=True)


def test_speakers_are_told_apart_and_known_ones_named(sdk, speech):
    def read(name, seconds):
        return soundfile.read(speech / f"{name}.flac", seconds * 16_000)[0]

    file = wav(np.concatenate([read("2033-164914-0004", 5), np.zeros(12_000), read("6930-75918-0000", 5)]))
    sample = "data:audio/wav;base64," + base64.b64encode(wav(read("6930-75918-0001", 6))).decode()
    request = {"file": file, "model": "gpt-4o-transcribe-diarize", "response_format": "diarized_json", "language": "en"}
    found = sdk.audio.transcriptions.create(**request, chunking_strategy="auto")
    types.TranscriptionDiarized.model_validate(found.to_dict())
    assert {(each.speaker, each.end > 6) for each in found.segments} == {("speaker_1", False), ("speaker_2", True)}
    known = {"known_speaker_names": ["bo"], "known_speaker_references": [sample]}
    *segments, done = sdk.audio.transcriptions.create(**request, **known, stream=True)
    assert {(each.speaker, each.end > 6) for each in segments} == {("speaker_1", False), ("bo", True)}
    assert " ".join(each.text for each in segments) == done.text == found.text


def test_open_webui(client, clip):
    form = httpx.Request("POST", client.base_url, data={"model": "whisper-1", "language": ""}, files={"file": clip})
    unsized = client.post(PATH, content=iter([form.read()]), headers={"Content-Type": form.headers["content-type"]})
    assert "content-length" not in unsized.request.headers
    assert SAID in unsized.json()["text"]
    audio = {"data": base64.b64encode(clip[1]).decode(), "format": "flac"}
    assert SAID in client.post(PATH, json={"model": "whisper-1", "input_audio": audio}).json()["text"]


def test_pipecat_and_livekit(sdk, speech):
    request = {
        "file": ("audio.wav", wav(soundfile.read(speech / "lj-001-0002.flac")[0]), "audio/wav"),
        "language": "en",
    }
    scored = sdk.audio.transcriptions.create(**request, model="gpt-transcribe", include=["logprobs"])
    assert "".join(each.token for each in scored.logprobs).strip() == scored.text
    assert all(each.logprob < 0 for each in scored.logprobs)
    found = sdk.audio.transcriptions.create(**request, model="whisper-1", prompt="", response_format="verbose_json")
    assert (found.text, found.language, found.words) == (scored.text, "en", None)
    assert found.segments[0].avg_logprob < 0


def test_no_speech_is_an_empty_text(client):
    for format in "json", "verbose_json", "diarized_json":
        assert client.transcribe(flac(1), response_format=format).json()["text"] == ""
    assert events_of(client.transcribe(flac(1), stream="true")) == [{"type": "transcript.text.done", "text": ""}]


def test_a_wrong_request_is_told_what_is_wrong(client, clip, assert_error):
    wrong = {
        "response_format": {"response_format": "xml"},
        "timestamp_granularities": {"timestamp_granularities[]": "word"},
        "stream": {"stream": "true", "response_format": "srt"},
        "language": {"languages[]": "xx"},
        "known_speaker_names": {"known_speaker_names[]": "ann"},
        "known_speaker_references": {
            "response_format": "diarized_json",
            "known_speaker_names[]": "ann",
            "known_speaker_references[]": "ann.wav",
        },
    }
    for param, fields in wrong.items():
        assert_error(client.transcribe(clip, **fields), 400, param)
    assert "required" in assert_error(client.post(PATH, data={"model": "whisper-1"}), 400, "file")
    assert "no path" in assert_error(client.post(PATH, data={"file": "clip.flac"}), 400, "file")
    for body in [], {}, {"input_audio": {"data": 1}}, {"input_audio": {"data": "é"}}:
        assert_error(client.post(PATH, json=body), 400, "input_audio")
    causes = {"empty": b"", "not audio": b"Dear Ann,", "damaged": clip[1][:-9000], "too large": flac(0.1, 192_000, 8)}
    for cause, content in causes.items():
        assert f"({cause})" in assert_error(client.transcribe(content), 400, "file")
    assert_error(client.transcribe(bytes(limits.MAX_UPLOAD_BYTES)), 413)


def test_a_small_file_of_many_hours_is_refused_before_any_recognition(held, assert_error):
    hours = flac(limits.MAX_UPLOAD_SECONDS + 1, rate=1000)
    assert len(hours) < 100_000
    assert "120 minutes at most" in assert_error(held.client.transcribe(hours), 400, "file")
    assert not held.reached.is_set()


def test_a_decoder_that_hangs_or_crashes_fails_its_request_alone(held, assert_error, monkeypatch):
    for fault, seconds in (faulty_decoders.hang, 0.3), (faulty_decoders.crash, 60):
        with monkeypatch.context() as patch:
            patch.setattr(decoding, "speech_if_short", fault)
            patch.setattr(limits, "DECODE_TIMEOUT_SECONDS", seconds)
            assert "crashed or hung" in assert_error(held.client.transcribe(held.opening), 400, "file")
    assert held.client.transcribe(held.opening).json()["text"] == "Sentence number0 has a few more words."


def test_a_long_upload_holds_up_no_short_one_and_leaves_nothing(held, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    caplog.set_level("DEBUG", "auricle")
    with ThreadPoolExecutor() as pool:
        long = pool.submit(held.client.transcribe, held.file, stream="true", include="subtitles")
        assert held.reached.wait(60)
        assert held.client.transcribe(held.opening).json()["text"].startswith("Sentence")
        assert not list(tmp_path.iterdir())
        held.go.set()
        *deltas, done = events_of(long.result())
    assert len(deltas) > 3
    assert "".join(event["delta"] for event in deltas) == done["text"] == held.text
    assert done["subtitles"]["txt"].count("\n") == 28
    assert "Sentence" not in caplog.text
    if sys.platform == "linux":
        assert held.priorities == {min(19, os.getpriority(os.PRIO_PROCESS, 0) + 10)}


def test_long_uploads_are_limited_and_one_whose_client_leaves_is_stopped(held, assert_error, monkeypatch):
    slots = threading.Semaphore(1)
    monkeypatch.setattr(held.service, "_long_slots", slots)
    held.long.recognized.clear()
    longer = wav(np.tile(held.samples, 4), "FLOAT")
    form = held.client.build_request("POST", PATH, files={"file": longer})
    connection = HTTPConnection("127.0.0.1", held.client.base_url.port)
    connection.request("POST", PATH, form.read(), dict(form.headers))
    assert held.reached.wait(60)
    assert "long recordings" in assert_error(held.client.transcribe(held.file), 429)
    connection.close()
    held.client.wait_for('transcriptions_total{outcome="abandoned"}', 1)
    held.go.set()
    assert slots.acquire(timeout=60)
    assert sum(held.long.recognized) < 200  # of 400 s


def test_a_failure_within_a_stream_is_an_error_event(held, monkeypatch):
    held.go.set()
    join = transcriber.join_windows
    monkeypatch.setattr(transcriber, "join_windows", lambda *arguments: (join(*arguments), 1 / 0))
    with openai.OpenAI(base_url=f"{held.client.base_url}/v1", api_key="unused", max_retries=0) as sdk:
        stream = sdk.audio.transcriptions.create(file=held.file, model="whisper-1", stream=True)
        assert next(stream).delta.startswith("Sentence")
        with pytest.raises(openai.APIError, match="server failed"):
            list(stream)


def test_the_recogniser_is_not_fetched_at_the_start_unless_it_is_asked_for(monkeypatch):
    loaded = []
    monkeypatch.setattr(transcriber, "load_recognizer", lambda target, *_, **__: loaded.append(target) or 1 / 0)
    main._transcriptions(main.ServeOptions(), "auto")
    assert not loaded
    for options in {"transcribe": True}, {"only": "transcription"}:
        with pytest.raises(ZeroDivisionError):
            main._transcriptions(main.ServeOptions(**options), "auto")
    assert loaded == ["parakeet", "parakeet"]


def test_the_command_serves_transcription_alone(clip, assert_error):
    options = "--port", "0", "--only", "transcription", f"--transcribe={TINY}", "--precision", "f32", "--threads", "1"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*AURICLE, "serve", *options, "--api-key", "sesame"], **pipes) as process:
        try:
            with Client(base_url=process.stdout.readline().split()[-1], timeout=120, trust_env=False) as server:
                assert_error(server.transcribe(clip), 401)
                server.headers["Authorization"] = "Bearer sesame"
                assert SAID in server.transcribe(clip).json()["text"]
                assert_error(server.speak(), 404)
            process.send_signal(signal.SIGTERM)
            log = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, "Transcribed 1.9 s" in log, SAID in log, "Traceback" in log) == (0, True, False, False)
    assert "cannot have" in run("serve", "--only", "speech", "--transcribe", status=2).stderr
