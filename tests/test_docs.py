"""The README and the guides run as they are written, and the docs' links lead somewhere."""

import base64
import io
import json
import math
import re
import shutil
import subprocess
import sys
import zlib
from collections import defaultdict
from contextlib import suppress

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
import small_same
import soundfile
import soxr
import srt
import webvtt
from conversations import ANN, BO, CAMPPLUS, talk
from reader import Reader
from support import ROOT, noise, write_manifest

import auricle
from auricle import Audio
from auricle.models.moss_tts.model import PUBLISHED
from auricle.models.table import MODELS

GUIDES = ROOT / "docs/guides"
CLIPS = ROOT / "examples/clips"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("examples/**/*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FRAMES = 5
WHISPER = "whisper=openai/whisper-tiny"


@pytest.fixture
def reader(tmp_path):
    with Reader(tmp_path / "work", tmp_path / "hub") as reader:
        yield reader


@pytest.fixture
def small_models(reader, shared):
    """Parakeet is too large for a quick test, and the default CAM++ is another export of `CAMPPLUS`'s tensors."""
    reader.give_published("openai/whisper-tiny", "onnx-community/pyannote-segmentation-3.0", "kyutai/mimi")
    return {"--diarize --transcribe": f"--diarize={CAMPPLUS} --transcribe={WHISPER} --language en"}


@pytest.fixture
def moss(reader, stand_in, sabotage, home, monkeypatch, tmp_path):
    """The stand-in never stops speaking, so the usual cap on frames is lowered. Voices are the test's own."""
    reader.give(MODELS["moss"].default_checkpoint, stand_in("moss-audio-tokenizer-nano"))
    reader.give(PUBLISHED, stand_in("moss-tts-nano"))
    sabotage(f"from auricle.speech import options; options.DEFAULT_MAX_TOKENS = {FRAMES}")
    (home / "cache").mkdir(exist_ok=True)
    (tmp_path / "cache").symlink_to(home / "cache")
    monkeypatch.setenv("AURICLE_HOME", str(tmp_path))


def say(path, *names, hiss=()):
    """The example clips with a pause after each, and their text if there is one clip. Some may be drowned in noise."""
    parts = []
    for name in names:
        clip = Audio.read(CLIPS / f"synthetic-{name}.flac")
        parts += [clip.samples + (name in hiss) * noise(clip.duration, clip.rate) / 3, np.zeros((clip.rate, 1))]
    Audio(np.concatenate(parts[:-1]).astype(np.float32), clip.rate).save(path)
    if len(names) == 1:
        shutil.copy(CLIPS / f"synthetic-{name}.txt", path.with_suffix(".txt"))


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_readme(reader, moss):
    reader.give_published(*(MODELS[name].default_checkpoint for name in ("mimi", "whisper-mel")))
    here = reader.folder
    say(here / "me.wav", "storm")
    say(here / "recordings/a.flac", "ferry")
    say(here / "recordings/b.flac", "storm", hiss=["storm"])
    _, printed = reader.follow(ROOT / "README.md", after="## Use")
    assert re.fullmatch(r"\(\d+, 32\) The last ferry leaves the harbour at noon. \(\d+, 32\)\n", printed)
    assert [line["id"] for line in lines_of(here / "train.json")] == ["recordings/a.flac"]
    assert "recordings/b.flac" in (here / "report.html").read_text()
    assert Audio.read(here / "hello.wav").frames == FRAMES * 3840


def test_the_readme_has_every_model_with_its_licence_and_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    for name, model in MODELS.items():
        assert re.search(rf"^\|[^|]*`{name}`.*\| {re.escape(model.licence)} \|", readme, re.MULTILINE), name
    for page in ROOT.glob("docs/**/*.md"):
        assert f"({page.relative_to(ROOT)})" in readme


def readers_in(turns, start, end):
    return {who for a, b, who in turns if min(b, end) - max(a, start) > 0.1}


def test_podcasts_become_one_persons_corrected_dataset(reader, small_models, speech, shared):
    here, page = reader.folder, GUIDES / "podcasts-to-tts.md"
    turns = talk(speech, here / "talk.wav", ANN[0], BO[0], ANN[2], ANN[3])
    intro = Audio.read(shared / "audio/music/trumpet.flac")
    intro = soxr.resample(intro.samples.mean(axis=1, keepdims=True), intro.rate, 16_000)[:48_000] / 3
    Audio(np.concatenate([intro, Audio.read(here / "talk.wav").samples]), 16_000).save(here / "podcasts/001.mp3")
    talk(speech, here / "podcasts/002.mp3", BO[1])
    talk(speech, here / "ann.wav", ANN[1])
    reader.follow(page, until="## 3.", changes=small_models)
    hers = list(auricle.Corpus(here / "corpus", where="speaker = 'ann' and dnsmos.overall >= 3"))
    assert 2 <= len(hers) == len(pq.read_table(here / "ann/data")) < len(auricle.Corpus(here / "corpus"))
    for row in hers:
        assert row["start"] > 2.9 and readers_in(turns, row["start"] - 3, row["start"] - 3 + row["duration"]) == {
            "3331"
        }
        assert row["id"] in (here / "report.html").read_text()
    edits = [{"id": hers[0]["id"], "text": "Corrected."}, {"id": hers[1]["id"], "remove": True}]  # as the page has them
    write_manifest(here / "edits.jsonl", edits)
    reader.follow(page, after="## 3.")
    exported = pq.read_table(here / "ann/data").to_pylist()
    assert [row["text"] for row in exported] == ["Corrected.", *(row["text"] for row in hers[2:] if row["text"])]
    samples, rate = soundfile.read(io.BytesIO(exported[0]["audio"]["bytes"]))
    assert rate == 24_000 and len(samples) / rate == pytest.approx(hers[0]["duration"], abs=0.001)
    assert exported[0]["mimi"] == hers[0]["mimi"].tolist()


def test_an_audiobook_becomes_ljspeech_clips(reader):
    reader.give_published("openai/whisper-tiny")
    here, page = reader.folder, GUIDES / "audiobook-to-ljspeech.md"
    read = "storm", "kettle", "letter"
    say(here / "book/01.mp3", "storm", "kettle", "bicycle", "letter")
    said = [(CLIPS / f"synthetic-{name}.txt").read_text().strip() for name in read]
    (here / "book.txt").write_text(
        "\n".join([*["Nobody read this preface aloud."] * 400, *said, "Nor was the index read."])
    )
    _, info, _, _ = reader.follow(page, changes={"--transcribe --max": f"--transcribe={WHISPER} --language en --max"})
    assert "aligned (3), recognised (1)" in info
    auricle.edit(here / "corpus", [{"id": "book/01.mp3@0", "language": "de"}])  # which writes the rows again
    assert [row["caption"] for row in auricle.Corpus(here / "corpus")] == [(here / "book.txt").read_text(), *[None] * 3]
    lines = [line.split("|") for line in (here / "ljspeech/metadata.csv").read_text().splitlines()]
    assert [texts for _, *texts in lines] == [[text, text] for text in said]  # Whisper writes "arrived" for "arrive"
    for (name, *_), clip in zip(lines, read, strict=True):
        cut, whole = Audio.read(here / f"ljspeech/wavs/{name}.wav"), Audio.read(CLIPS / f"synthetic-{clip}.flac")
        assert cut.rate == 22_050 and np.sum(cut.samples**2) == pytest.approx(np.sum(whole.samples**2), rel=0.05)


def test_a_parquet_dataset_becomes_codes_without_its_bad_transcript(reader, small_models, shared):
    here = reader.folder
    (here / "dataset/data").mkdir(parents=True)
    published = {path.name: pq.read_table(path) for path in sorted(shared.glob("datasets/hf-parquet/data/*"))}
    train, validation = (table["text"].to_pylist() for table in published.values())
    for (name, table), texts in zip(published.items(), [[train[0], validation[0]], validation], strict=True):
        pq.write_table(table.set_column(1, "text", [texts]), here / "dataset/data" / name)
    changes = {"mimi --transcribe": f"mimi --transcribe={WHISPER} --language en"}
    estimate, *_, printed = reader.follow(GUIDES / "parquet-to-mimi.md", changes=changes)
    assert "parquet; 4 of 4 rows with text" in estimate
    assert printed == f"{train[0]} {math.ceil(2.835 * 12.5)} 32\n"
    assert [pq.read_table(path)["text"].to_pylist() for path in sorted(here.glob("codes/data/*"))] == [
        train[:1],
        validation,
    ]


def test_a_video_becomes_subtitles_with_speakers(reader, small_models, speech):
    here = reader.folder
    turns = talk(speech, here / "talk.wav", ANN[3], BO[1])
    write_video(here / "interview.mp4", Audio.read(here / "talk.wav"))
    (here / "videos").mkdir()
    shutil.copy(here / "interview.mp4", here / "videos")
    changes = {" --diarize": f" --diarize={CAMPPLUS} --model {WHISPER} --language en"}
    reader.follow(GUIDES / "video-to-subtitles.md", changes=changes)
    cues, said = list(srt.parse((here / "interview.srt").read_text())), defaultdict(str)
    for cue in cues:
        middle, (speaker, text) = (cue.start + cue.end).total_seconds() / 2, cue.content.split(": ", 1)
        said[speaker, *readers_in(turns, middle - 0.1, middle + 0.1)] += " " + " ".join(text.lower().split())
    assert list(said) == [("speaker_1", "3331"), ("speaker_2", "2033")]
    assert "liked it" in said["speaker_1", "3331"] and "she said" in said["speaker_2", "2033"]
    assert {cue.voice for cue in webvtt.read(here / "subtitles/interview.vtt")} == {"speaker_1", "speaker_2"}


def write_video(path, sound):
    with av.open(path, "w") as video:
        picture, track = video.add_stream("mpeg4", 1, width=16, height=16), video.add_stream("aac", sound.rate)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(sound.samples.T), "fltp", "mono")
        frame.sample_rate = sound.rate
        video.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode()])
        video.mux([*track.encode(frame), *track.encode()])


def test_a_removed_person_leaves_no_trace_and_stays_out(reader, small_models, speech):
    here, page = reader.folder, GUIDES / "remove-a-person.md"
    turns = talk(speech, here / "podcasts/001.flac", ANN[0], BO[1], "2033-164914-0004")
    talk(speech, here / "podcasts/annabel-alone.mp3", ANN[2])
    Audio(np.zeros(16_000, np.float32), 16_000).save(here / "podcasts/annabel-silent.mp3")  # a skip
    talk(speech, here / "sample.wav", ANN[3])
    reader.run(f"auricle encode podcasts/ -o corpus/ {small_models['--diarize --transcribe']} --to mimi --codebooks 8")
    (here / "podcasts/annabel-silent.mp3").unlink()
    reader.follow(page, until="Then write a condition")
    hers = list(auricle.Corpus(here / "corpus", ["id", "text", "mimi", "_voice"], where="speaker = 'annabel'"))
    auricle.edit(here / "corpus", [{"id": hers[0]["id"], "text": "My secret."}])
    reader.run("""auricle export corpus/ -o annabel/ --format kaldi --where "speaker = 'annabel'" """)
    others = [f"auricle export corpus/ -o out/{each} --format {each}" for each in ("piper", "kaldi", "nemo")]
    others = "\n".join([*others, "auricle export corpus/ -o out/hf --format hf --columns mimi"])
    reader.run(others)
    reader.follow(page, after="## 4.")

    traces = {"name": [b"annabel"], "words": [b"My secret", b"proposals", b"perfect creature"]}
    traces["codes"] = [row["mimi"][:4].astype(np.int16).tobytes() for row in hers]
    traces["voice"] = [np.float32(row["_voice"]["embedding"]).tobytes() for row in hers]
    sounds = [path for path in here.glob("[dho]*/**/*.*") if path.suffix in (".wav", ".flac")]
    starts = "|".join(row["id"].partition("/")[2].replace(".flac@", ".").removesuffix(".mp3") + r"\b" for row in hers)
    traces["audio"] = [path.read_bytes()[10_000:10_064] for path in sounds if re.search(starts, path.name)]
    assert len(traces["audio"]) >= 4 * len(hers) >= 8

    def found():
        paths = (path for path in here.rglob("*") if not path.is_relative_to(here / "podcasts"))
        held = [content for path in paths for content in contents_of(path)]
        return {kind: [any(each in content for content in held) for each in own] for kind, own in traces.items()}

    assert all(map(all, found().values()))
    listed, *_ = reader.follow(page, after="Then write a condition")
    assert all(str(here / name) in listed for name in ("annabel", "dataset", "heard", "report.html", "out/hf"))
    reader.run(others)
    assert not any(map(any, found().values())), found()
    rows = list(auricle.Corpus(here / "corpus"))
    assert {who for row in rows for who in readers_in(turns, row["start"], row["start"] + row["duration"])} == {"2033"}
    assert (here / "report.html").read_text().count("data:audio") <= len(rows) + 1  # and one for the speaker
    assert len(list(here.glob("heard/**/*.wav"))) == len(list(here.glob("dataset/wavs/*"))) == len(rows)


def contents_of(path):
    """A path's name and bytes, and whatever those bytes hold in a compressed or encoded form."""
    data = path.read_bytes() if path.is_file() else b""
    yield from (path.name.encode(), data)
    for packed in re.findall(rb"eA[A-Za-z0-9+/]{30,}=*", data):  # zlib in base64, as in footers and the plan
        with suppress(ValueError, zlib.error):
            yield zlib.decompressobj().decompress(base64.b64decode(packed + b"=="))
    for column in pq.read_table(path).combine_chunks().columns if path.suffix == ".parquet" else ():
        yield from (buffer.to_pybytes() for chunk in column.chunks for buffer in chunk.buffers() if buffer)


def test_podcasts_become_a_moss_set(reader, moss, small_models, speech):
    here = reader.folder
    turns = talk(speech, here / "podcasts/001.mp3", ANN[0], BO[0], ANN[1])
    talk(speech, here / "podcasts/002.mp3", BO[1])
    talk(speech, here / "ann.wav", ANN[3])
    reader.follow(GUIDES / "podcasts-to-moss.md", changes=small_models)
    lines, rows = lines_of(here / "train.jsonl"), {row["id"]: row for row in auricle.Corpus(here / "corpus")}
    assert 2 <= len(lines) < len(rows)
    for line in lines:
        start, end = rows[line["id"]]["start"], rows[line["id"]]["start"] + rows[line["id"]]["duration"]
        assert readers_in(turns, start, end) == {"3331"}
        assert line["text"] and line["ref_audio_codes"] in [other["audio_codes"] for other in lines if other != line]
        assert np.shape(line["audio_codes"]) == (int(Audio.read(line["audio"]).duration * 12.5), 16)
    assert len(list(here.glob("heard/**/*.wav"))) == sum(row["speaker"] == "ann" for row in rows.values())


def test_music_becomes_a_latent_folder(reader, tmp_path):
    small_same.write("same-s", tmp_path / "same")
    reader.give(MODELS["same-s"].default_checkpoint, tmp_path / "same")
    here, rates = reader.folder, {"intro": 44_100, "live/encore": 48_000, "muffled": 16_000, "b": 44_100, "c": 44_100}
    for seed, (name, rate) in enumerate(rates.items()):
        Audio(noise(0.5, rate, 2, seed), rate).save(here / f"songs/{name}.flac")
        (here / f"songs/{name}.txt").write_text(f"About {name}")
    reader.follow(GUIDES / "music-to-stable-audio.md")
    for folder, names in {"latents": set(rates), "chosen": set(rates) - {"muffled"}}.items():
        prompts = {json.loads(path.read_text())["prompt"] for path in here.glob(f"{folder}/songs/**/*.json")}
        assert prompts == {f"About {name}" for name in names}
        assert np.load(here / folder / "songs/live/encore.npy").shape == (256, 6)
    assert len(list(here.glob("heard/**/*.wav"))) == 2


def test_transcribed_speech_becomes_an_adapter(reader, tmp_path, monkeypatch):
    from speechllm import helpers

    reader.give(helpers.LLM, helpers.tiny_llm(tmp_path / "llm"))
    reader.give(helpers.WHISPER, helpers.tiny_whisper(tmp_path / "whisper"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # or transformers would look for a newer revision
    here = reader.folder
    for speaker, clip in {"ann": "ferry", "bob": "storm", "cy": "kettle", "di": "letter", "ed": "orchard"}.items():
        say(here / f"speech/{speaker}-001.flac", clip)
    _, checked, trained, asked, asked_in_python = reader.follow(GUIDES / "speech-to-speechllm.md")
    assert checked.count("No row would fail") == 2
    assert trained.startswith("run/adapter.safetensors: 2 steps")
    assert all("val/loss" in line for line in lines_of(here / "run/metrics.jsonl"))
    assert asked.strip() and asked == asked_in_python


def test_a_recording_becomes_a_served_voice(reader, moss):
    here = reader.folder
    say(here / "interview.mp3", "ferry", "storm")
    *_, sizes = reader.follow(GUIDES / "serve-a-voice.md")
    assert auricle.Voice.load(here.parent / "voices/ann.safetensors").duration > 3
    assert Audio.read(here / "trial.wav").duration >= FRAMES * 0.08
    assert Audio.read(here / "hello.mp3").duration == pytest.approx(FRAMES * 0.08, abs=0.06)
    assert sum(map(int, sizes.split())) == FRAMES * 3840


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_demo_decodes_the_clips_and_takes_a_recording_to_an_export(tmp_path):
    recording = ROOT / re.search(r"RECORDING \?= (.*)", (ROOT / "Makefile").read_text())[1]
    said = python(ROOT / "examples/demo.py", CLIPS, "--recording", recording, cwd=tmp_path)
    lines = (tmp_path / "demo/synthetic-talk/ljspeech/metadata.csv").read_text().splitlines()
    assert len(lines) == len(list(tmp_path.glob("demo/synthetic-talk/ljspeech/wavs/*.wav"))) == 6
    assert lines[-1].endswith("|Could you lend me your bicycle on Friday?")
    assert "Seven crows" in (tmp_path / "demo/synthetic-talk/report.html").read_text()
    assert "Listen to the files in demo/clips/decoded" in said
    heard = {path.stem for path in tmp_path.glob("demo/clips/decoded/clips/*.wav")}
    assert heard == {path.stem for path in ROOT.glob("examples/clips/*.flac")} and heard


def test_the_python_page_runs_as_a_script(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    assert "torch.Size([4, " in python("page.py", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
