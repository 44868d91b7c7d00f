import pytest
from reading import find, lay_out, read, reasons

from auricle import UsageError

SRT = "1\n00:00:01,000 --> 00:00:02,000\nOne\n"
VTT = "WEBVTT\n\n00:01.000 --> 00:02.000\nOne\n"


def talk(folder, **files):
    return lay_out(folder / "in", {"a.wav": "x"} | {f"a.{key.replace('_', '.')}": text for key, text in files.items()})


def grid(**tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 9, "<exists>", len(tiers)]
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name.replace("_", " - ")}"', 0, 9, len(intervals)]
        lines += [x for start, end, text in intervals for x in (start, end, f'"{text}"')]
    return "\n".join(map(str, lines))


def test_only_what_is_spoken_is_text(tmp_path):
    cues = ["[music]", "<i>ANN: Hello</i>\nthere (LAUGHS)", "- ♪ La la ♪", "ANN: Yes\nBOB: No", "2 < 3 [door\nslams]"]
    text = "My film\n\n" + "".join(f"00:0{n} --> 00:0{n},500\r\n{cue}\r\n\r\n" for n, cue in enumerate(cues))
    rows = read(talk(tmp_path, SRT=text), "start", "text", "speaker")
    assert rows == [(1, "Hello there", "in/a/ANN"), (2, "La la", None), (3, "Yes No", None), (4, "2 < 3", None)]


@pytest.mark.parametrize(
    "files", [{"srt": ""}, {"srt": SRT.replace("One", "[music]")}, {"vtt": "WEBVTT\n"}, {"txt": "1.0\t1.0\tA point"}]
)
def test_a_file_that_labels_no_span_makes_its_recording_a_skip(files, tmp_path):
    ((reason, detail),) = read(talk(tmp_path, **files), "fault")
    assert reason == "bad text" and f"a.{next(iter(files))} labels no span" in detail


def test_empty_subtitles_give_way_to_a_caption(tmp_path):
    assert read(talk(tmp_path, srt="", txt="All of it"), "text", "fault") == [("All of it", None)]


def test_voices_hold_within_a_recording_and_a_language_comes_from_the_name(tmp_path):
    text = "WEBVTT\n\n00:01.000 --> 00:02.000\n<v.loud Ann>One\n\n00:01.000 --> 00:03.000\n<v Ann>Two <v Bob>three"
    rows = read(talk(tmp_path, en_vtt=text), "id", "text", "speaker", "language")
    assert rows == [("in/a.wav", "One", "in/a/Ann", "en"), ("in/a.wav#2", "Two three", None, "en")]


@pytest.mark.parametrize(
    ("cues", "texts", "speakers"),
    [
        (["speaker_1: One", "Speaker 2:\nTwo"], ["One", "Two"], ["speaker_1", "Speaker 2"]),
        (["<v Ann>Ann: One", "<v Bo>Remember: two"], ["One", "Remember: two"], ["Ann", "Bo"]),
        (["Åsa Ek: One", "bo: It is\nso: two"] * 2, ["One", "It is so: two"] * 2, ["Åsa Ek", "bo"] * 2),
        (["Step one: mix", "Step two: bake"], ["Step one: mix", "Step two: bake"], [None] * 2),
        (["Note: one", "Note: two", "Three"], ["Note: one", "Note: two", "Three"], [None] * 3),
    ],
)
def test_a_name_before_a_colon_is_the_speaker_and_no_text(cues, texts, speakers, tmp_path):
    text = "WEBVTT\n\n" + "".join(f"00:0{n}.000 --> 00:0{n}.500\n{cue}\n\n" for n, cue in enumerate(cues))
    rows = read(talk(tmp_path, vtt=text), "text", "speaker")
    assert rows == list(zip(texts, [name and f"in/a/{name}" for name in speakers], strict=True))


def test_a_line_is_dropped_only_where_captions_roll(tmp_path):
    def srt(*cues):
        return "".join(f"1\n00:00:{start} --> 00:00:{end}\n{text}\n\n" for start, end, text in cues)

    rolled = srt(("01,000", "02,000", " \nno"), ("02,000", "02,010", "no\n "), ("02,010", "03,000", "no\nnever"))
    assert read(talk(tmp_path, srt=rolled), "text") == ["no", "never"]
    assert read(talk(tmp_path, srt=srt(("01,000", "02,000", "no"), ("02,000", "03,000", "no"))), "text") == ["no"] * 2


@pytest.mark.parametrize(
    ("files", "message", "options", "text"),
    [
        ({"srt": SRT, "txt": "All"}, "--layout srt or --layout files", {"layout": "srt"}, "One"),
        ({"srt": SRT, "vtt": VTT + "more"}, "--layout srt or --layout vtt", {"layout": "vtt"}, "One more"),
        ({"en_srt": SRT, "de_srt": SRT + "zwei"}, "--text-column de or", {"text_column": "de"}, "One zwei"),
        ({"TextGrid": grid(en=[(0, 1, "a")], de=[(0, 1, "b")])}, "--text-column 'de'", {"text_column": "de"}, "b"),
        ({"srt": SRT + "\n2\n00:0x --> 00:03\nTwo"}, "is not a line of times", {"layout": "files"}, None),
        ({"vtt": VTT + "\n00:0x --> 1\nTwo"}, "line 6 has no valid times", {"layout": "files"}, None),
        ({"srt": SRT.encode() + b"\xe9"}, "save it as UTF-8", {"takes_text": False}, None),
        ({"TextGrid": grid(a=[(0, 1, "a"), (1, 2, "b")])[:-4]}, "fewer intervals", {"layout": "files"}, None),
    ],
)
def test_what_is_unclear_or_broken_stops_the_run(files, message, options, text, tmp_path):
    with pytest.raises(UsageError, match=message):
        find(talk(tmp_path, **files))
    assert read(tmp_path / "in", "text", **options) == [text]


def test_files_that_agree_are_no_question(tmp_path):
    assert read(talk(tmp_path / "1", srt=SRT, vtt=VTT), "start", "text") == [(1, "One")]
    aligned = grid(words=[(0, 1, "one"), (1, 2, "[SIL]")], phones=[(0, 1, "w")])
    assert read(talk(tmp_path / "2", TextGrid=aligned, lab="One!", txt="1"), "duration", "text") == [(None, "One!")]


def test_the_words_of_several_speakers_become_turns(tmp_path):
    text = grid(ann_words=[(0, 1, "a"), (1, 2, "b"), (4, 5, "d")], ann_phones=[(0, 1, "x")], bob_words=[(2, 4, "c")])
    rows = read(talk(tmp_path, TextGrid=text), "start", "duration", "text", "speaker")
    assert rows == [(0, 2, "a b", "in/a/ann"), (2, 2, "c", "in/a/bob"), (4, 1, "d", "in/a/ann")]


def test_audacitys_points_and_frequencies_are_no_spans(tmp_path):
    source = talk(tmp_path, txt="1.5\t2.5\tOne\n\\\t100.0\t900.0\n3\t3\tA mark\n5\t4\tBackwards\n")
    assert read(source, "start", "duration", "text") == [(1.5, 1, "One")]
    assert (find(source).ignored, reasons(find(source))) == ({"labels of no length": 1}, ["bad manifest line"])


def test_one_rttm_covers_many_recordings(tmp_path):
    turns = [("a", 1, 0), ("b", 1, 0), ("b", 2, 0.5)]
    text = "".join(f"SPEAKER {name} {channel} {start} 2 <NA> <NA> s0 <NA> <NA>\n" for name, channel, start in turns)
    lay_out(tmp_path / "in", {"all.rttm": text, "a.wav": "x", "b.wav": "x", "c.wav": "x"})
    rows = read(tmp_path / "in", "speaker", "channel", "duration")
    assert rows == [("in/a/s0", None, 2), ("in/b/s0", 0, 2), ("in/b/s0", 1, 2), (None, None, None)]


def test_a_source_keeps_its_layout_when_it_moves_or_gains_labels(tmp_path, caplog):
    earlier = find(source := talk(tmp_path)).readings
    talk(tmp_path, srt=SRT)
    assert read(source, "text", earlier=earlier) == read(source / "a.wav", "text", earlier=earlier) == [None]
    assert "--layout srt reads them" in caplog.text
    (tmp_path / "new").mkdir()
    moved = source.rename(tmp_path / "new/in")
    assert read(moved, "text", earlier=earlier) == [None]
    assert read(moved, "text", earlier=earlier, layout="auto") == ["One"]
    other = talk(tmp_path / "x", srt=SRT).rename(tmp_path / "other")
    assert read(other, "text", earlier=earlier) == [None]  # the source that is gone may have been renamed
    assert read(other, "text", earlier=find(moved, layout="files").readings) == ["One"]
    assert read(lay_out(other, {"metadata.csv": "a|Listed"}), "text", earlier=earlier) == ["Listed"]
    earlier = find(lay_out(moved, {"metadata.csv": "a|Listed"})).readings
    (moved / "metadata.csv").unlink()
    with pytest.raises(UsageError, match="layout ljspeech, whose files are gone"):
        find(moved, earlier)
    for layout, message in ("kaldi", "is not in the layout kaldi"), ("typo", "there is no layout"):
        with pytest.raises(UsageError, match=message):
            find(moved, layout=layout)
