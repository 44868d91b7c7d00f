"""MP3 and Ogg files are decoded by a filter graph, which must never differ from decoding a packet at a time."""

import io
import os
import re

import av
import numpy as np
import pytest
from support import noise

from auricle import Audio, AudioError
from auricle.audio.decoders import ffmpeg, filter_graph
from auricle.audio.read import open_audio

KINDS = [".mp3", ".opus", ".ogg"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """For each kind, the bytes of a stereo file of several blocks, and of a short mono one."""
    folder = tmp_path_factory.mktemp("lossy")

    def encoded(kind, samples, rate):
        Audio(samples, rate).save(folder / f"clip{kind}")
        return (folder / f"clip{kind}").read_bytes()

    long, short = np.random.default_rng(0).normal(0, 0.1, (5 * 48_000, 2)), noise(0.5)
    return {kind: (encoded(kind, long, 48_000), encoded(kind, short, 16_000)) for kind in KINDS}


def outcome(source, frames=None):
    try:
        with open_audio(source) as reader:
            return reader.read(frames).tobytes(), reader.rate, reader.channels, reader.is_irregular()
    except AudioError as error:
        return error.reason, error.detail


def by_packets(data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(filter_graph, "can_decode", lambda *_: False)
        return outcome(data)


def with_hole(data, share):
    """An Ogg file without a page, or an MP3 file with a stretch overwritten, from this share of its bytes on."""
    start = int(share * len(data))
    if not data.startswith(b"OggS"):
        return data[:start] + b"\1" * 2000 + data[start + 2000 :]
    pages = [found.start() for found in re.finditer(b"OggS\0", data)]
    end = min(page for page in pages if page > start)
    return data[: pages[pages.index(end) - 2]] + data[end:]


@pytest.mark.parametrize("kind", KINDS)
def test_an_ordinary_file_needs_no_loop_over_packets_and_leaves_nothing_open(kind, files, tmp_path, monkeypatch):
    (path := tmp_path / "clip").write_bytes(files[kind][0])
    expected, descriptors = by_packets(files[kind][0]), len(os.listdir("/dev/fd"))
    monkeypatch.setattr(ffmpeg, "_blocks", lambda *_: (pytest.fail("decoded by packets") for _ in "1"))
    assert outcome(path) == expected
    if hasattr(os, "memfd_create"):
        assert outcome(files[kind][0]) == expected
    assert outcome(path, 100)[0] == expected[0][:800]
    assert len(os.listdir("/dev/fd")) <= descriptors


@pytest.mark.parametrize("kind", KINDS)
def test_a_hole_is_found_before_any_shifted_sample_is_given(kind, files, tmp_path):
    (path := tmp_path / "clip").write_bytes(data := with_hole(files[kind][0], 0.7))
    assert outcome(path) == outcome(data) == by_packets(data)
    assert outcome(path)[0] == outcome(path, 170_000)[0] == "damaged"


@pytest.mark.parametrize("kind", KINDS)
def test_joined_files_are_read_on_from_where_the_graph_stopped(kind, files, tmp_path):
    long, short = files[kind]
    other = files[{".opus": ".ogg", ".ogg": ".opus"}.get(kind, kind)][1]
    for data in long + long, long + short, short + other:
        (path := tmp_path / "clip").write_bytes(data)
        assert outcome(path) == outcome(data) == by_packets(data)


@pytest.mark.parametrize("tag", [b"", b"TAG" + bytes(125)])
def test_a_last_frame_at_another_rate_is_resampled(tag, files, tmp_path):
    def frames(data):
        with av.open(io.BytesIO(data)) as container:
            return [bytes(packet) for packet in container.demux()]

    Audio(noise(0.5), 44_100).save(path := tmp_path / "first.mp3")
    data = b"".join(frames(path.read_bytes())) + frames(files[".mp3"][1])[0] + tag
    assert outcome(data) == by_packets(data) and outcome(data)[3]
