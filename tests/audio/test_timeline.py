"""Late starts, dropouts and splices. Each file is muxed here, with a beep at a known time."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from support import noise

from auricle import Audio, AudioError
from auricle.audio.decoders import ffmpeg
from auricle.audio.encoders import as_frame
from auricle.audio.read import was_misread

RATE = 48_000
CODECS = {
    "mp4": ("mpeg4", "aac"),
    "nut": ("mpeg4", "pcm_s16le"),
    "matroska": ("mpeg4", "libopus"),
    "mpegts": ("mpeg2video", "aac"),
    "mpeg": ("mpeg1video", "mp2"),
    "flv": ("flv", "aac"),
}


def video(container, lost=(0, 0), seconds=4, start=0, retime=lambda index, time: time, picture=True, layout="mono"):
    """A quiet hum with a beep in the last second. The audio packets of the `lost` seconds are left out."""
    time = np.arange(seconds * RATE) / RATE
    samples = (np.sin(2 * np.pi * 440 * time) * np.where(time >= seconds - 1, 0.5, 0.02)).astype(np.float32)
    file = io.BytesIO()
    with av.open(file, "w", format=container) as out:
        packets = []
        audio = out.add_stream(CODECS[container][1], RATE, layout=layout)
        if picture:
            frames = out.add_stream(CODECS[container][0], 25, width=16, height=16)
            for index in range(25 * seconds):
                frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
                frame.pts, frame.time_base = 25 * start + index, Fraction(1, 25)
                packets += frames.encode(frame)
            packets += frames.encode(None)
        blocks = [as_frame(samples[at : at + 960, None], RATE, start * RATE + at) for at in range(0, len(time), 960)]
        for index, packet in enumerate(packet for block in [*blocks, None] for packet in audio.encode(block)):
            at = float(packet.pts * packet.time_base) - start
            if not lost[0] <= at < lost[1]:
                packet.pts = packet.dts = round((start + retime(index, at)) / packet.time_base)
                packets.append(packet)
        out.mux(sorted(packets, key=lambda packet: float(packet.dts * packet.time_base)))
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return save


def beep_time(audio):
    return np.argmax(np.abs(audio.samples[:, 0]) > 0.2) / audio.rate


def assert_only_decoded(path, whole_frames=False):
    """The file gives its decoded frames, one after another. With `whole_frames`, the last keeps its padding."""
    with av.open(str(path)) as file:
        decoded = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    samples = Audio.read(path).samples
    np.testing.assert_array_equal(samples[: len(decoded)], Audio(decoded, RATE).samples)
    assert len(samples) == (-(-len(decoded) // 1024) * 1024 if whole_frames else len(decoded))
    assert not was_misread(path)


@pytest.mark.parametrize("container", CODECS)
@pytest.mark.parametrize("lost", [(-1, 1.5), (1, 2.5), (2, 2.2)])
def test_a_late_start_or_a_dropout_is_silence(container, lost, saved):
    path = saved(video(container, lost))
    audio = Audio.read(path)
    assert beep_time(audio) == pytest.approx(3, abs=0.05) and audio.duration == pytest.approx(4, abs=0.08)
    assert not audio.samples[round(max(0, lost[0] + 0.06) * RATE) : round((lost[1] - 0.03) * RATE)].any()
    assert was_misread(path)


@pytest.mark.parametrize("container", CODECS)
def test_an_ordinary_video_is_unchanged_and_is_judged_without_decoding(container, saved, monkeypatch):
    path = saved(video(container))
    assert_only_decoded(path, whole_frames=container == "mp4")
    monkeypatch.delattr(ffmpeg, "_frames")
    assert not was_misread(path)


@pytest.mark.parametrize(
    "retime",
    [
        lambda index, time: time + 0.009 * (index % 2),  # jitter
        lambda index, time: time * 1.05,  # a slow clock
        lambda index, time: max(time, 1.3 + index / 1000 - 0.05) if time >= 1 else time,  # a stall, then a burst
    ],
)
def test_uneven_timestamps_with_no_lost_sound_change_nothing(retime, saved):
    assert_only_decoded(saved(video("matroska", retime=retime)))


def test_many_short_dropouts_do_not_add_up(saved):
    path = saved(video("matroska", retime=lambda index, time: time + 0.02 * (index // 10)))
    assert beep_time(Audio.read(path)) == pytest.approx(3.3, abs=0.11)
    assert was_misread(path)


def test_audio_alone_starts_at_its_first_sample_and_keeps_its_pauses(saved):
    assert_only_decoded(saved(video("matroska", start=50, picture=False)))
    assert beep_time(Audio.read(saved(video("matroska", (1, 2), picture=False)))) == pytest.approx(3, abs=0.03)


def test_an_ogg_stream_that_was_joined_late_is_whole(saved):
    file = io.BytesIO()
    with av.open(file, "w", format="ogg") as out:
        stream = out.add_stream("vorbis", RATE, {"strict": "experimental"}, layout="stereo")
        out.mux([*stream.encode(as_frame(noise(4, RATE, 2), RATE, 50 * RATE)), *stream.encode(None)])
    assert Audio.read(saved(file.getvalue())).duration == pytest.approx(4, abs=0.05)


def test_a_dropout_in_surround_sound(saved):
    audio = Audio.read(saved(video("mp4", (1, 2), layout="7.1")))
    assert audio.channels == 8 and audio.duration == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize("starts", [(0, 0), (500, 0), (0, 5000), (95_441,)])  # 33-bit timestamps wrap at 95,443.7 s
def test_a_transport_stream_is_joined_across_a_splice_or_a_wrap(starts, saved):
    assert_only_decoded(saved(b"".join(video("mpegts", start=start) for start in starts)))


def test_a_dropout_after_a_splice_is_still_filled(saved):
    audio = Audio.read(saved(video("mpegts", start=500) + video("mpegts", (1, 2))))
    assert audio.duration == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize("lost", [(-1, 13), (1, 13)])
def test_a_long_dropout_is_no_splice_if_the_picture_runs_on(lost, saved):
    assert beep_time(Audio.read(saved(video("mpegts", lost, seconds=15)))) == pytest.approx(14, abs=0.05)


def test_a_transport_stream_that_lost_bytes_keeps_its_time(saved):
    data = video("mpegts")
    cut = len(data) // 188 // 3 * 188
    assert Audio.read(saved(data[:cut] + data[cut + 188 * 60 :])).duration == pytest.approx(4, abs=0.12)


@pytest.mark.parametrize("retime", [lambda index, time: time + 601 * (time > 1), lambda index, time: 590 * index])
def test_absurd_gaps_are_refused(retime, saved):
    path = saved(video("matroska", retime=retime))
    with pytest.raises(AudioError, match="too much to fill"):
        Audio.read(path)
    assert was_misread(path)


@pytest.mark.parametrize("name", ["dropout.mp4", "late-audio.mkv"])
def test_captured_videos_have_their_tone_at_six_seconds(shared, name):
    audio = Audio.read(shared / "audio" / "awkward" / name)
    loud = np.flatnonzero(np.abs(audio.samples[:, 0]) > np.abs(audio.samples).max() / 2) / audio.rate
    assert (loud[0], loud[-1], audio.duration) == pytest.approx((6, 7, 10), abs=0.03)


def test_ordinary_files_of_other_programs_were_not_misread(shared, monkeypatch):
    monkeypatch.delattr(ffmpeg, "_frames")
    assert [path.name for path in (shared / "audio" / "formats").iterdir() if was_misread(path)] == []
