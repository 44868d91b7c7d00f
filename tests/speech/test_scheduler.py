import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from auricle.models.moss_tts.sampling import GREEDY, SamplingState
from auricle.speech import decoder, scheduler
from auricle.speech.cores import Cores

LONG = "Say it again. " * 40


def wait_until_idle(tts):
    deadline = time.monotonic() + 60
    while tts.scheduler.active:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_no_page_leaks(tts):
    wait_until_idle(tts)
    kept = sum(len(prefix.page_table.pages) for prefix in tts.scheduler._prefixes.values())
    assert tts.scheduler._kv_cache.in_use == kept


@pytest.fixture
def batches(tts, monkeypatch):
    """The size of each step's batch."""
    wait_until_idle(tts)
    model, sizes = tts.scheduler._model, []
    step = model.sample_frames
    monkeypatch.setattr(
        model, "sample_frames", lambda hidden, choosers: (sizes.append(len(hidden)), step(hidden, choosers))[1]
    )
    return sizes


def test_codes_are_the_same_alone_in_a_batch_and_joining_one(tts, voice, batches):
    requests = [
        ("The ferry leaves at noon.", voice, {"seed": 1}),
        ("今天的天气很好。", None, {"seed": 2, "top_k": 0, "temperature": 1.5}),
        ("Bring a coat.", voice, {"do_sample": False, "active_codebooks": 4}),
        ("Wait here.", voice, {"seed": 3, "reference_text": "This is how I sound."}),
    ]

    def codes(request):
        return tts.speak(*request[:2], max_tokens=6, **request[2]).codes

    alone = list(map(codes, requests))
    assert max(batches) == 1
    with tts.stream("On and on.", voice, max_tokens=7500) as running, ThreadPoolExecutor(4) as pool:
        next(running)
        np.testing.assert_array_equal(list(pool.map(codes, requests)), alone)
        assert tts.scheduler.active  # so the short ones did not wait for it
    assert max(batches) >= 3
    assert_no_page_leaks(tts)


@pytest.mark.parametrize("how", ["close", "drop"])
def test_a_closed_stream_frees_its_slots_within_a_frame(tts, voice, batches, how):
    stream = tts.stream(LONG, voice, max_tokens=7500, text_chunk_size=6)
    next(stream)
    if how == "close":
        stream.close()
        assert list(stream) == []
    del stream
    steps = len(batches)
    assert_no_page_leaks(tts)
    assert len(batches) <= steps + 1


@pytest.mark.parametrize("way", ["stream", "recite"])
def test_another_thread_can_close_a_stream_that_is_being_read(tts, voice, batches, way):
    stream = getattr(tts, way)(LONG, voice, max_tokens=7500, text_chunk_size=6)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(list, stream)
        while len(batches) < 2:
            time.sleep(0.01)
        stream.close()
        reading.result(timeout=60)
    assert stream.chunks == []
    assert_no_page_leaks(tts)


def test_a_reader_that_stops_holds_no_slot_and_can_go_on_later(tts, voice, batches):
    stream = tts.stream("Say it again. " * 15, voice, max_tokens=2, text_chunk_size=6)
    next(stream)
    assert len(tts.speak("Hello.", voice, max_tokens=2).codes) == 2
    assert_no_page_leaks(tts)
    assert sum(batches) == 2 * scheduler.BATCH_SIZE + 2
    list(stream)
    assert len(stream.chunks) == 15


def test_a_voices_prefix_is_prefilled_once_and_the_oldest_are_evicted(tts, voice, monkeypatch):
    tts.speak("Hello.", voice, max_tokens=1)
    model, rows = tts.scheduler._model, []
    read = model.forward
    monkeypatch.setattr(model, "forward", lambda *given: (rows.extend(map(len, given[2])), read(*given))[1])
    monkeypatch.setattr(scheduler, "_PREFIX_CACHE_ROWS", 100)
    tts.speak("Hello.", voice, max_tokens=1)
    assert rows == [len(model.prompter.plain("Hello.").rest)]
    assert_no_page_leaks(tts)
    assert len(tts.scheduler._prefixes) == 1


def test_a_failed_step_reaches_its_readers_and_the_next_request_works(tts, voice, monkeypatch):
    def fail(*_):
        raise MemoryError

    before = tts.speak("Hello.", voice, max_tokens=2, seed=0).codes
    with monkeypatch.context() as patch:
        patch.setattr(tts.scheduler._model, "sample_frames", fail)
        for speak in tts.stream, tts.recite:
            with pytest.raises(MemoryError):
                list(speak("Hello.", voice, max_tokens=2))
    np.testing.assert_array_equal(tts.speak("Hello.", voice, max_tokens=2, seed=0).codes, before)
    wait_until_idle(tts)
    for thread in threading.enumerate():
        if thread.name in ("auricle-speech", "auricle-decoder"):
            thread.join(30)
            assert not thread.is_alive()


def test_a_program_may_end_with_streams_open_and_never_imports_torch(tts, checkpoints):
    tts.load()
    program = """
import sys, threading, auricle
tts = auricle.TTS(sys.argv[1], codec=sys.argv[2], precision="f32", device="cpu")
threading.Thread(target=tts.speak, args=["Hello."], kwargs={"max_tokens": 7500}, daemon=True).start()
stream = tts.stream("Hello.", max_tokens=7500)
next(stream)
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program, *checkpoints.values()], capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr


def new_sequence(tts, text, frames, **fields):
    sampling = SamplingState(GREEDY, GREEDY, 1.0, np.random.default_rng(0))
    return scheduler.Sequence(tts.scheduler._model.prompter.plain(text), sampling, frames, 16, awaited=True, **fields)


def test_a_short_prompt_does_not_wait_for_all_of_a_long_one(tts, batches, monkeypatch):
    tts.speak("Hello.", max_tokens=1)  # reads the prefix that both share
    long, short = new_sequence(tts, LONG * 2, 1), new_sequence(tts, "Hello.", 1)
    order, add = [], tts.scheduler._add
    monkeypatch.setattr(tts.scheduler, "_add", lambda sequence, frame: (order.append(sequence), add(sequence, frame)))
    tts.scheduler.submit([long, short])
    assert_no_page_leaks(tts)
    assert order == [short, long]


@pytest.mark.parametrize(("cores", "wide"), [(3, True), (2, False)])
def test_only_prompts_borrow_cores_and_only_if_all_are_idle(tts, monkeypatch, cores, wide):
    model, asked, idle = tts.scheduler._model, [], threading.Semaphore(cores)
    read = model.forward
    monkeypatch.setattr(model, "forward", lambda *given: (asked.append((len(given[2][0]), given[3])), read(*given))[1])
    own, sequence = scheduler.Scheduler(model, idle, own_cores=1, other_cores=2), new_sequence(tts, "Hello.", 2)
    own.submit([sequence])
    own.wait(sequence)
    own._halt()
    assert {(rows > 1, borrowed) for rows, borrowed in asked} == {(True, wide), (False, False)}
    assert sum(idle.acquire(blocking=False) for _ in range(4)) == cores


def test_the_schedulers_cores_go_to_the_decoders_of_many_streams_and_come_back(tts, monkeypatch):
    cores, steps, go_on = threading.Semaphore(3), queue.Queue(), threading.Semaphore(0)
    own = scheduler.Scheduler(tts.scheduler._model, cores, own_cores=2)
    monkeypatch.setattr(own, "_step", lambda due: (steps.put(len(due)), go_on.acquire(timeout=60)))

    def free_cores():
        taken = sum(cores.acquire(blocking=False) for _ in range(4))
        cores.release(taken)
        return taken

    def next_step():
        go_on.release()
        return steps.get(timeout=60), free_cores()

    sequences = [new_sequence(tts, "Hello.", 1, playback_start=0.0) for _ in range(scheduler._MANY_STREAMS)]
    own.submit(sequences[:-1])
    thread = own._thread
    try:
        assert (steps.get(timeout=60), free_cores()) == (len(sequences) - 1, 1)
        own.submit(sequences[-1:])
        assert next_step() == (len(sequences), 3)
        with cores, cores, cores:  # decoders have them all
            go_on.release()
            assert steps.get(timeout=60) == len(sequences)
            own.cancel(sequences[-1:])
            go_on.release()
            while own.active == len(sequences):  # nobody is locked out while it waits for its cores
                time.sleep(0.01)
            assert steps.empty()
        assert (steps.get(timeout=60), free_cores()) == (len(sequences) - 1, 1)
    finally:
        own.cancel(sequences)
        go_on.release()
    thread.join(60)
    assert (thread.is_alive(), free_cores()) == (False, 3)


def test_many_live_streams_that_share_cores_all_get_their_speech(tts, voice, batches, monkeypatch):
    """The longer ones go on after the short ones have ended."""
    monkeypatch.setattr(tts.scheduler, "_own_cores", 1 if tts.codec.settings.threads > 1 else 0)
    lengths = [4, 4, 4, 6, 7]

    def listen(frames):
        return sum(audio.frames for audio in tts.stream("Hello.", voice, max_tokens=frames))

    with ThreadPoolExecutor(len(lengths)) as pool:
        assert list(pool.map(listen, lengths, timeout=60)) == [3840 * frames for frames in lengths]
    assert_no_page_leaks(tts)


def wait_for_decoders():
    for thread in threading.enumerate():
        if thread.name == "auricle-decoder":
            thread.join(60)


def test_streams_decode_a_bounded_amount_ahead_of_slow_readers_and_give_the_same_audio(tts, voice, monkeypatch):
    text, options = "Say it again. " * 3, {"max_tokens": 4, "text_chunk_size": 6, "seed": 0}
    whole = tts.speak(text, voice, **options).audio.samples
    engine = tts._get_engine()
    monkeypatch.setattr(engine, "read_ahead_slots", slots := [None] * 3)
    monkeypatch.setattr(engine.codec, "call_frames", 2)
    monkeypatch.setattr(decoder, "_MAX_READ_AHEAD_FRAMES", 2)
    streams = [tts.stream(text, voice, **options) for _ in range(2)]
    firsts = [next(stream) for stream in streams]
    wait_for_decoders()
    ahead = [[sum(map(len, chunk.decoder._blocks)) for chunk in each._synthesis._pending][1:] for each in streams]
    assert ahead == [[2 * 3840, 2 * 3840], [2 * 3840, 0]]
    streams[1].close()
    np.testing.assert_allclose(np.concatenate([audio.samples for audio in (firsts[0], *streams[0])]), whole, atol=2e-5)
    assert len(slots) == 3


def test_an_error_while_decoding_ahead_reaches_the_reader(tts, voice, monkeypatch):
    start = tts._get_engine().codec.start_decoding

    def fail_in_the_background():
        if threading.current_thread().name == "auricle-decoder":
            raise MemoryError
        return start()

    monkeypatch.setattr(tts._get_engine().codec, "start_decoding", fail_in_the_background)
    stream = tts.stream("Say it again. " * 2, voice, max_tokens=1, text_chunk_size=6)
    next(stream)
    wait_for_decoders()
    with pytest.raises(MemoryError):
        list(stream)


def test_a_spare_core_goes_first_to_a_thread_that_needs_it():
    cores, order = Cores(1), []

    def take(spare):
        with cores.one(spare):
            order.append(spare)

    with ThreadPoolExecutor(4) as pool, cores.one():
        assert not cores.acquire(blocking=False)
        pool.map(take, [True, True, True, False])
        while not cores._waiting:
            time.sleep(0.01)
    assert order == [False, True, True, True]
