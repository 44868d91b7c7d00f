"""Trees, Kaldi, Lhotse and containers."""

import gzip
import json

import pytest
from containers import sound, write_parquet, write_tar
from reading import find, lay_out, read, reasons

from auricle import UsageError
from auricle.sources.source_file import hash_of


def test_libritts(tmp_path):
    files = {"1_2.trans.tsv": '1_2_0\t"2 of them\t"Two of them\n1_2_9\tGone\tGone', "1_2.book.tsv": "1_2_7\ta\tb\t1"}
    files |= {f"1_2_{n}.wav": "x" for n in (0, 1)} | {"1_2_0.normalized.txt": "-", "1_2_1.normalized.txt": "One\n"}
    lay_out(tmp_path / "train-clean-100/1/2", files | {"._1_2_0.wav": "x"})
    assert read(tmp_path, "text") == ['"Two of them', "Gone", "One"]
    assert set(read(tmp_path, "speaker", "split", "language")) == {("1", "train-clean-100", "en")}
    assert read(tmp_path, "text", text_column="text_original", split="train")[0] == '"2 of them'


def test_aishell(tmp_path):
    lay_out(tmp_path / "1", {"transcript/aishell_transcript_v0.8.txt": "A1 你 好\nA9 没 有\n", "wav/S1.tar.gz": "x"})
    with pytest.raises(UsageError, match="unpack them"):
        find(tmp_path)
    lay_out(tmp_path / "1", {"wav/dev/S1/A1.wav": "x", "wav/dev/S1/A2.wav": "x"})
    lay_out(tmp_path / "3/test", {"content.txt": "SSB00050001.wav\t你 ni3 好 hao3", "wav/SSB0005/SSB00050001.wav": "x"})
    expected = [("你好", "S1", "dev"), (None, "S1", "dev"), ("你好", "SSB0005", "test")]
    assert (read(tmp_path, "text", "speaker", "split"), reasons(find(tmp_path))) == (expected, ["missing"])


def test_mls_in_opus_and_vctk_with_gaps(tmp_path):
    lay_out(tmp_path / "mls_german_opus/dev", {"transcripts.txt": "1_2_3\tja", "audio/1/2/1_2_3.opus": "x"})
    files = {
        "wav48/p1/p1_001.wav": "x",
        "wav48/p2/p2_001.wav": "x",
        "txt/p1/p1_001.txt": "Yes ",
        "txt/p1/p1_002.txt": "?",
    }
    lay_out(tmp_path / "vctk", files)
    assert read(tmp_path, "name", "text") == [("1_2_3.opus", "ja"), ("p1_001.wav", "Yes"), ("p2_001.wav", None)]
    assert reasons(find(tmp_path)) == ["missing"]


def test_kaldi_segments_and_what_is_never_run(tmp_path):
    scp = f"r audio/r.wav\nc touch {tmp_path}/ran |\nk feats.ark:12\n"
    segments = "u1 r 0.5 1.5\r\n\nu2\tr 2 -1\nu3 c 0 1\nu4 k 0 1\nu5 r 3 2\nu6 absent 0 1"
    files = {"wav.scp": scp, "segments": segments, "text": "u1 One  two\nu2\nu9 Lost", "utt2spk": "u1 ann\nu2 u2"}
    lay_out(tmp_path / "data/train_si84", files | {"split2/1/wav.scp": scp})
    lay_out(tmp_path, {"audio/r.wav": "x"})
    for source in tmp_path, tmp_path / "data/train_si84/wav.scp":
        rows = read(source, "id", "start", "duration", "text", "speaker", "split")
        assert rows == [("u1", 0.5, 1, "One  two", "ann", "train_si84"), ("u2", 2, None, None, None, "train_si84")]
        assert reasons(find(source)) == ["command", "unsupported", *["bad manifest line"] * 2, "missing"]
        assert find(source).segments[0].recording.stat and not (tmp_path / "ran").exists()
    with pytest.raises(UsageError, match="none of its ids"):
        find(lay_out(tmp_path / "data/train_si84", {"text": "other One"}))


@pytest.mark.parametrize(("name", "option"), [("text", "text_column"), ("utt2spk", "speaker_column")])
def test_an_empty_file_of_kaldi_labels_stops_the_run_unless_it_is_not_wanted(name, option, tmp_path):
    lay_out(tmp_path, {"wav.scp": "a a.wav", "text": "a One", "utt2spk": "a ann", name: "\n"})
    with pytest.raises(UsageError, match=f"{name}: it is empty"):
        find(tmp_path)
    assert read(tmp_path, "text", "speaker", **{option: "none"}) == [(None, "ann") if name == "text" else ("One", None)]


def test_options_take_lists_and_numbers(tmp_path):
    lay_out(tmp_path, {f"{split}.csv": f"{split}.wav|x|y|Said in {split}" for split in ("train", "dev", "test")})
    options = {"split": ["train", "dev"], "layout": ["ljspeech", "table"], "text_column": 4}
    assert read(tmp_path, "text", **options) == ["Said in dev", "Said in train"]
    with pytest.raises(UsageError, match="--split takes a name, or a list of names, not 1"):
        find(tmp_path, split=1, text_column=4)


@pytest.mark.parametrize("listed", ['{"s1": 0, "s2": 1}', '{"s1": "female", "s2": "female"}', "["])
def test_another_programs_list_of_speakers_renames_nobody(listed, tmp_path):
    tables = {"wav.scp": "a a.wav\nb b.wav", "utt2spk": "a s1\nb s2", "speakers.json": listed}
    assert read(lay_out(tmp_path, tables), "speaker") == ["s1", "s2"]


def test_lhotse_cuts(tmp_path):
    def cut(name, sources, channel, **more):
        recording = {"id": "r", "sources": [{"type": t, "channels": c, "source": s} for t, c, s in sources], **more}
        supervision = {"id": name, "start": -0.5, "duration": 1, "channel": channel, "text": name}
        return {"id": name, "start": 2, "supervisions": [supervision], "recording": recording, "type": "MonoCut"}

    stereo, apart = [("file", [0, 1], "a.wav")], [("file", [0], "a.wav"), ("file", [1], "b.wav")]
    cuts = [cut("right", stereo, 1), cut("both", stereo, [0, 1]), cut("second", apart, 1), cut("two", apart, [0, 1])]
    cuts += [cut("far", [("url", [0], "s3://bucket/a.wav")], 0), cut("fast", stereo, 0, transforms=[{"name": "Speed"}])]
    cuts += [{"id": "mix", "type": "MixedCut", "tracks": []}]
    content = gzip.compress("\n".join(map(json.dumps, cuts)).encode())
    lay_out(tmp_path, {"x_cuts_dev.jsonl.gz": content, "a.wav": "x", "b.wav": "x"})
    assert read(tmp_path, "id", "name", "channel") == [
        ("right", "a.wav", 1),
        ("both", "a.wav", None),
        ("second", "b.wav", None),
    ]
    assert set(read(tmp_path, "start", "split")) == {(1.5, "dev")} and reasons(find(tmp_path)) == ["unsupported"] * 4
    with pytest.raises(UsageError, match="cannot read the labels"):
        find(lay_out(tmp_path, {"x_cuts_dev.jsonl.gz": content[:-9]}))


def test_a_webdataset_pairs_by_key(tmp_path):
    emilia = {"text": " Hello", "speaker": "S1", "language": "en", "duration": 9, "dnsmos": 3.5, "wav": "x/a.mp3"}
    members = [("./k/a.json", emilia), ("./k/._a.mp3", "x"), ("./k/a.mp3", "1"), ("b.flac", "2"), ("b.txt", "First")]
    members += [("b.flac", "3"), ("b.txt", "Second"), ("c.in.wav", "4"), ("c.out.wav", "5"), ("c.txt", "Either")]
    path = write_tar(tmp_path / "train-000000.tar", [*members, ("d.wav", "6"), ("d.txt", b"\xe9"), ("d.pth", "x")])
    segments = list(find(tmp_path).segments)
    assert [each.own_text for each in segments] == ["Hello", "First", "Second", None, None, None]
    assert len({hash_of(each.recording.path) for each in segments}) == 6 and segments[5].fault[0] == "bad text"
    assert read(path, "speaker", "language", "split", "duration")[0] == ("S1", "en", "train", None)
    assert json.loads(segments[0].extra) == {"language": "en", "source_duration": 9, "dnsmos": 3.5}


def test_a_tar_that_is_cut_short_or_is_no_webdataset_says_so(tmp_path):
    path = write_tar(tmp_path / "a.tar", [(f"{n}.{x}", "x" * 600) for n in range(3) for x in ("wav", "txt")])
    for size in 4 * 1536, 5 * 1536, 4 * 1536 + 700:
        (tmp_path / "cut.tar").write_bytes(path.read_bytes()[:size])
        assert (reasons(find(tmp_path / "cut.tar")), read(tmp_path / "cut.tar", "name")) == (
            ["cut short"],
            ["0.wav", "1.wav"],
        )
    packed = write_tar(tmp_path / "in/packed.tar", [("wavs/a.wav", "x"), ("metadata.csv", "a|One")])
    assert reasons(find(packed)) == ["archive"] and find(packed.parent).ignored == {"archives to unpack first": 1}


def test_packed_audio_beside_a_table_is_no_webdataset(tmp_path):
    write_tar(lay_out(tmp_path, {"metadata.csv": "a|One", "wavs/a.wav": "x"}) / "wavs.tar", [("a.wav", "x")])
    assert read(tmp_path, "text") == ["One"] and read(tmp_path / "wavs.tar", "id") == ["wavs/a.wav"]


def test_parquet_rows_hold_audio_or_point_at_it(tmp_path):
    rows = [
        {"audio": {"bytes": b, "path": "a.wav"}, "sentence": str(n), "score": float("nan")}
        for n, b in enumerate([sound(), None])
    ]
    path = write_parquet(lay_out(tmp_path, {"a.wav": "x"}) / "test.clean-00000-of-00001.parquet", rows)
    assert read(tmp_path, "name", "text", "split", "extra") == [
        ("0", "0", "test.clean", None),
        ("a.wav", "1", "test.clean", None),
    ]
    images = write_parquet(tmp_path / "i/images.parquet", [{"image": rows[0]["audio"]}], {"image": {"_type": "Image"}})
    assert find(images.parent).ignored == {".parquet": 1}
    write_parquet(path, [{"audio": rows[0]["audio"], "text_original": "1", "text_normalized": "One"}])
    with pytest.raises(UsageError, match="--text-column text_original or --text-column text_normalized"):
        find(tmp_path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UsageError, match="cut short or corrupt"):
        find(tmp_path)
