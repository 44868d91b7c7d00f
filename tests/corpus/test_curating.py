"""`edit` and `remove`: what they change, and that it lasts through later runs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from filelock import Timeout
from support import noise, rows_of, run, write_clips, write_manifest
from synthetic_corpus import LEVELS, write_corpus

import auricle
from auricle import UsageError
from auricle.corpus.pending import note_pending
from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.jobs.curate import rewrite
from auricle.jobs.curate.speakers import speakers
from auricle.jobs.encode import job
from auricle.runtime.settings import Settings
from auricle.sources.fingerprint import Fingerprinter, is_same_sound
from auricle.workers.monitor import Monitor

TRANSCRIPT = " ".join(f"secret{number}" for number in range(40))


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    """The shards are done in this process, as starting workers would take most of these tests' time."""

    def run_tasks(self, pool, plan, contents, on_progress):
        for number in plan.work:
            task = job.ShardTask(self._store, number, contents, plan.assignment(number), self._options.stale_edits)
            task(Settings(), Monitor())

    monkeypatch.setattr(job.Job, "_run_tasks", run_tasks)


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def clips(tmp_path, corpus):
    auricle.encode(write_clips(tmp_path / "s"), corpus, to="levels")
    return tmp_path / "s"


def long_recording(tmp_path, corpus, text=TRANSCRIPT):
    """Four clips of 1 s, with the ids s/a.wav@0, @16000 and so on."""
    (folder := tmp_path / "s").mkdir()
    soundfile.write(folder / "a.wav", noise(4), 16_000)
    (folder / "a.txt").write_text(text)
    auricle.encode(folder, corpus, to="levels", max_seconds=1)
    return folder


def column(corpus, name):
    return {row["id"]: row[name] for row in auricle.Corpus(corpus, ["id", name])}


def stored(corpus):
    return {path: path.read_bytes() for path in corpus.rglob("*") if path.is_file() and "locks" not in path.parts}


def all_that_is_stored(corpus):
    """The files' bytes, and the shards' rows and footers once they are unpacked."""
    shards = [ShardFile(path) for path in corpus.glob("data/*")]
    return repr([stored(corpus).values(), [(each.outcomes(), each.table(each.columns).to_pylist()) for each in shards]])


def retag(path, new=None):
    samples, rate = soundfile.read(path, dtype="int16")
    path.unlink()
    with soundfile.SoundFile(new or path, "w", rate, 1) as file:
        file.title = "A new title"
        file.write(samples)


def test_a_fingerprint_ignores_blocks_and_rounding_and_nothing_else():
    def of(samples, block=10**7):
        fingerprinter = Fingerprinter(16_000)
        for start in range(0, len(samples), block):
            fingerprinter.add(samples[start : start + block])
        return fingerprinter.result()

    samples = noise(40, channels=2)
    assert is_same_sound(of(samples), of(samples + 1e-4 * noise(40, channels=2, seed=1), 7777))
    muted = samples.copy()
    muted[500_000:501_600] = 0
    for other in muted, samples * 0.99, np.roll(samples, 1, 0), samples[:, ::-1], samples[:-1]:
        assert not is_same_sound(of(samples), of(other))


def test_the_commands(clips, corpus, tmp_path):
    auricle.export(corpus, tmp_path / "out.json", "nemo")
    before, table = stored(corpus), tmp_path / "e.csv"
    said = run("remove", corpus, "--where", "text = 'text 1'", "--dry-run").stdout
    assert "would remove 1 row" in said and "s/1.wav" in said and str(tmp_path / "out.json") in said
    assert stored(corpus) == before
    table.write_text("id,text,speaker,language,remove\ns/0.wav,New.,ann,de,\ns/1.wav,,,,TRUE\ns/2.wav,text 2,,,false\n")
    said = run("edit", corpus, table).stdout
    assert "edited 1 row: 1 text, 1 speaker, 1 language" in said and "removed 1 row" in said
    labels = [[row[key] for key in ("text", "text_source", "speaker", "language")] for row in auricle.Corpus(corpus)]
    assert labels == [["New.", "edited", "ann", "de"], ["text 2", "source", None, None]]
    assert (corpus / "README.md").read_bytes() != before[corpus / "README.md"]
    after, again = stored(corpus), auricle.edit(corpus, table)
    assert (again.edited, again.unchanged, again.removed_before, stored(corpus)) == (0, 2, 1, after)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.csv", '\ufeffCorrections;;\r\n\r\nID;Text;Notes\r\ns/0.wav;"Oh, é";\r\n;;\r\ns/1.wav;;look\r\n'),
        ("e.tsv", "text\tid\nOh, é\ts/0.wav\n"),
        ("e.jsonl", '{"id": "s/0.wav", "text": "Oh, é", "speaker": null, "remove": false}\n\n{"id": "s/1.wav"}\n'),
        ("e.json", '[{"id": "s/0.wav", "text": "Oh, é"},\n {"id": "s/1.wav", "text": " text  1"}]'),
    ],
)
def test_forms_of_a_table(name, text, clips, corpus, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    assert auricle.edit(corpus, tmp_path / name).labels == {"text": 1}
    assert list(column(corpus, "text").values()) == ["Oh, é", "text 1", "text 2"]


def test_a_bad_line_changes_nothing(clips, corpus, tmp_path):
    before, table = stored(corpus), tmp_path / "e.csv"
    for line, cause in {
        "s/9.wav,a,": "e.csv:4: the corpus has no row with the id s/9.wav",
        ",a,": "e.csv:4 has no id",
        "s/2.wav,a,perhaps": "must be true, false or empty",
        "s/2.wav,a, b, c": "more cells",
        's/2.wav,"a,': "not valid CSV",
        "s/0.wav,other,": "another text than an earlier line",
    }.items():
        table.write_text(f"id,text,remove\ns/0.wav,new,\ns/1.wav,,1\n{line}\n")
        with pytest.raises(UsageError, match=cause):
            auricle.edit(corpus, table)
    with pytest.raises(UsageError, match="none of the columns"):
        auricle.edit(corpus, [{"id": "s/0.wav", "txet": "a"}])
    with pytest.raises(UsageError, match="say which rows"):
        auricle.remove(corpus, None)
    assert stored(corpus) == before


@pytest.mark.parametrize(
    ("format", "table"),
    [("ljspeech", "metadata.csv"), ("piper", "metadata.csv"), ("f5", "metadata.csv"), ("kaldi", "text"), ("nemo", "")],
)
def test_a_corrected_export_is_edited_in_and_never_encoded(format, table, corpus, tmp_path):
    long_recording(tmp_path, corpus)
    texts = {name: f'Say "{at}",\nplease' for at, name in enumerate(column(corpus, "id"))}
    auricle.edit(
        corpus, [{"id": name, "text": text, "speaker": f"Bo {name[-2]}{len(name)}"} for name, text in texts.items()]
    )
    out = tmp_path / ("out" if table else "out.json")
    auricle.export(corpus, out, format)
    path = out / table
    assert auricle.edit(corpus, path).unchanged == 4
    path.write_text(path.read_text().replace("please", "thanks", 1))
    assert [auricle.edit(corpus, path).labels for _ in range(2)] == [{"text": 1}, {}]
    ((name, text),) = column(corpus, "text").items() - texts.items()
    assert text.split() == texts[name].replace("please", "thanks").split()
    for source in out, None:
        source = source or out.rename(tmp_path / f"moved{out.suffix}")
        if source == out or format not in ("f5", "kaldi"):  # whose tables have absolute paths
            with pytest.raises(UsageError, match="auricle edit"):
                auricle.encode(source, corpus)


def test_a_table_that_is_older_than_an_edit_undoes_it_only_when_told_to(clips, corpus, tmp_path):
    auricle.export(corpus, tmp_path / "out", format="ljspeech")
    table, before = tmp_path / "out/metadata.csv", column(corpus, "text")
    first, second = sorted(before)[:2]
    for text in "Once.", "Twice.":
        auricle.edit(corpus, [{"id": first, "text": text}])
    table.write_text(table.read_text().replace(before[second], "Corrected."))
    for older in table, [{"id": first, "text": "Once."}]:
        with pytest.raises(UsageError, match=r"has been edited.*--no-undo.*--undo"):
            auricle.edit(corpus, older)
    run("edit", corpus, table, "--no-undo")
    assert column(corpus, "text") == before | {first: "Twice.", second: "Corrected."}
    auricle.edit(corpus, table, undo=True)
    assert column(corpus, "text") == before | {second: "Corrected."}


def test_an_exports_speaker_numbers_stand_for_its_speakers(clips, corpus, tmp_path):
    auricle.edit(corpus, [{"id": f"s/{at}.wav", "speaker": name} for at, name in enumerate(["1", "ann", "bo"])])
    out = auricle.export(corpus, tmp_path / "out.json", "nemo", speaker_numbers=True).path
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    lines[0]["speaker"], lines[1]["speaker_name"] = 1, "cy"
    with pytest.raises(UsageError, match="--speakers"):
        auricle.edit(corpus, write_manifest(tmp_path / "copy.json", lines))
    assert (
        auricle.edit(corpus, tmp_path / "copy.json", speakers=tmp_path / "out.speakers.json", dry_run=True).edited == 2
    )
    assert [auricle.edit(corpus, write_manifest(out, lines)).edited for _ in range(2)] == [2, 0]
    assert list(column(corpus, "speaker").values()) == ["ann", "cy", "bo"]
    with pytest.raises(UsageError, match="no speaker 7"):
        auricle.edit(corpus, write_manifest(out, [lines[2] | {"speaker": 7}]))


@pytest.mark.parametrize("change", ["nothing", "caption", "rename", "tags", "tags and name", "private folder"])
def test_edits_and_removals_last(change, corpus, tmp_path):
    folder = long_recording(tmp_path, corpus)
    auricle.edit(corpus, [{"id": "s/a.wav@0", "text": "mine"}, {"id": "s/a.wav@16000", "remove": True}])
    if change == "caption":
        (folder / "a.txt").write_text(TRANSCRIPT + " more")
    elif change == "rename":
        (folder / "a.wav").rename(folder / "b.wav")
    elif change == "private folder":
        shutil.rmtree(corpus / ".auricle")
    elif change != "nothing":
        retag(folder / "a.wav", folder / "b.flac" if "name" in change else None)
    summary = auricle.encode(folder, corpus, to="again:levels")
    assert (summary.skips, summary.removed) == ((), 1)
    rows = [(row["start"], row["text"], row["again"] == row["levels"]) for row in auricle.Corpus(corpus)]
    assert rows == [(0, "mine", True), (2, None, True), (3, None, True)]
    assert "secret" not in all_that_is_stored(corpus)
    before = stored(corpus)
    assert not auricle.encode(folder, corpus).encoded and stored(corpus) == before


def test_no_copy_or_other_source_brings_a_row_back(clips, corpus, tmp_path):
    auricle.remove(corpus, "id = 's/1.wav'")
    (other := tmp_path / "other").mkdir()
    shutil.copy(clips / "1.wav", other / "copy.wav")
    retag(Path(shutil.copy(clips / "1.wav", other / "x.wav")), other / "tagged.flac")
    retag(clips / "1.wav")
    spans = [{"audio": "s/1.wav", "offset": 0.1}, {"audio": "s/1.wav", "id": "own", "text": "text 1"}]
    for source in other, write_manifest(tmp_path / "m.jsonl", spans):
        summary = auricle.encode(source, corpus)
        assert (summary.removed, summary.skips) == (2, ())
    for path in corpus.glob("data/*"):
        path.unlink()
    auricle.encode(clips, corpus)
    assert list(column(corpus, "id")) == ["s/0.wav", "s/2.wav"] and "text 1" not in all_that_is_stored(corpus)


def test_of_two_rows_with_one_sound_only_the_chosen_one_goes(clips, corpus):
    shutil.copy(clips / "1.wav", clips / "copy.wav")
    auricle.encode(clips, corpus)
    assert auricle.remove(corpus, "id = 's/1.wav'").same_audio == ["s/copy.wav"]
    retag(clips / "copy.wav")
    auricle.encode(clips, corpus)
    assert list(column(corpus, "id")) == ["s/0.wav", "s/2.wav", "s/copy.wav"]


@pytest.mark.parametrize("decision", ["keep", "drop"])
def test_other_samples_are_a_skip_until_the_user_decides(decision, corpus, tmp_path):
    folder = long_recording(tmp_path, corpus)
    soundfile.write(folder / "gone.wav", noise(1, seed=1), 16_000)
    auricle.encode(folder, corpus)
    auricle.edit(corpus, [{"id": "s/a.wav@0", "text": "mine"}])
    auricle.remove(corpus, "start = 1 or id = 's/gone.wav'")
    before = rows_of(corpus)
    soundfile.write(folder / "a.wav", noise(4) / 2, 16_000)
    soundfile.write(folder / "gone.wav", noise(1, seed=2), 16_000)
    for _ in range(2):
        skips = auricle.encode(folder, corpus).skips
        assert [skip.reason for skip in skips] == ["changed after edits"] * 2 and "--stale-edits" in skips[0].detail
        assert rows_of(corpus) == before
    assert not auricle.encode(folder, corpus, stale_edits=decision).skips
    retag(folder / "a.wav")
    assert not auricle.encode(folder, corpus).skips
    after = rows_of(corpus)
    assert after["s/a.wav@0"]["levels"]["loudness"] == pytest.approx(
        before["s/a.wav@0"]["levels"]["loudness"] - 6, abs=0.1
    )
    assert (len(after), after["s/a.wav@0"]["text"]) == ((3, "mine") if decision == "keep" else (5, None))


def test_edits_are_not_kept_on_a_recording_of_another_length(clips, corpus):
    auricle.edit(corpus, [{"id": "s/0.wav", "text": "mine"}])
    soundfile.write(clips / "0.wav", noise(2), 16_000)
    (skip,) = auricle.encode(clips, corpus, stale_edits="keep").skips
    assert "its length has changed" in skip.detail and column(corpus, "duration")["s/0.wav"] == 0.5


def test_a_prompt_stays_and_never_becomes_the_last_rows_text(corpus, tmp_path):
    folder = long_recording(tmp_path, corpus, "A calm piano piece")
    assert auricle.remove(corpus, "start > 0").captions == 0
    os.utime(folder / "a.txt", ns=(1, 1))
    auricle.encode(folder, corpus)
    assert [(row["text"], row["caption"]) for row in auricle.Corpus(corpus)] == [(None, "A calm piano piece")]


def test_a_short_caption_goes_if_it_repeats_the_rows_text(corpus, tmp_path):
    long_recording(tmp_path, corpus, "Hello. My number is 555, you know.")
    auricle.edit(corpus, [{"id": "s/a.wav@16000", "text": "my number is 555"}])
    assert auricle.remove(corpus, "text like '%555%'").captions == 3
    assert "number is" not in all_that_is_stored(corpus)


def test_a_removed_speaker_leaves_no_trace(corpus, tmp_path):
    write_clips(tmp_path, 2)
    lines = [{"audio": f"{at}.wav", "speaker": f"{name}-label", "note": name} for at, name in enumerate(["ann", "bob"])]
    manifest = write_manifest(tmp_path / "m.jsonl", lines)
    auricle.encode(manifest, corpus, to="levels")
    speakers(corpus, ["Annabel=ann-label", "Robert=bob-label"])
    auricle.edit(corpus, [{"id": "m/0.wav", "text": "Annabel's words"}])
    store = Store.at(corpus)
    store.keep_copy(0)
    store.work_folder(0).mkdir()
    (store.work_folder(0) / "journal").write_text("Annabel's words")
    assert auricle.remove(corpus, "speaker = 'Annabel'").copies == 1
    for _ in range(2):
        assert not any(word in all_that_is_stored(corpus) for word in ("Annabel", "ann-label", '"ann"'))
        auricle.encode(write_manifest(manifest, [line | {"more": 1} for line in lines]), corpus)
    assert not store.copies() and column(corpus, "speaker") == {"m/1.wav": "Robert"}


@pytest.mark.parametrize("returns_as", ["itself", "retagged", "another sound"])
def test_a_deleted_recordings_name_is_forgotten_and_it_still_stays_out(returns_as, clips, corpus, tmp_path):
    path = (clips / "0.wav").rename(clips / "Annabel.wav")
    auricle.encode(clips, corpus)
    auricle.encode(path, corpus)  # so that it is the name of a source too
    before = column(corpus, "id")
    auricle.remove(corpus, "id = 's/Annabel.wav'")
    assert "Annabel" in all_that_is_stored(corpus)
    away = path.rename(tmp_path / "away.wav")
    assert [auricle.remove(corpus, "false").forgotten for _ in range(2)] == [1, 0]
    auricle.encode(clips, corpus)
    assert "Annabel" not in all_that_is_stored(corpus)
    assert auricle.edit(corpus, [{"id": "s/Annabel.wav", "text": "late"}]).removed_before == 1
    away.rename(path)
    if returns_as == "retagged":
        retag(path)
    elif returns_as == "another sound":
        soundfile.write(path, noise(0.5, seed=9), 16_000)
    skips = auricle.encode(clips, corpus).skips
    assert [skip.reason for skip in skips] == ["changed after edits"] * (returns_as == "another sound")
    assert column(corpus, "id").keys() == before.keys() - {"s/Annabel.wav"}


def test_remove_reads_only_the_outcomes_of_the_shard_that_it_changes(corpus, monkeypatch):
    write_corpus(corpus, [{"text": "a"}] * 9, {"levels": LEVELS}, shard_rows=3)
    read, outcomes = set(), ShardFile.outcomes
    monkeypatch.setattr(ShardFile, "outcomes", lambda shard: read.add(shard.path.name) or outcomes(shard))
    assert auricle.remove(corpus, "id = 'clip-4'").rows == 1
    assert read == {"00001.parquet"}


def test_a_source_that_is_away_keeps_its_name_while_it_has_rows(clips, corpus, tmp_path):
    auricle.encode(clips, corpus)
    clips.rename(tmp_path / "away")
    auricle.remove(corpus, "id = 's/0.wav'")
    assert list(Store.at(corpus).contents().sources) == [str(clips)]


def test_an_export_is_listed_although_a_remove_ran_before_it_appeared(clips, corpus, tmp_path):
    out, ran = tmp_path / "a.jsonl", []

    def remove_nothing(progress):
        ran.append(out.exists())
        auricle.remove(corpus, "false")

    auricle.export(corpus, out, "nemo", on_progress=remove_nothing)
    assert not ran[0] and auricle.remove(corpus, "true").exports == [str(out)]


def test_a_shard_reaches_the_disk_before_the_corpus_is_locked(clips, corpus, monkeypatch):
    store, fsync, was_free = Store.at(corpus), os.fsync, {}

    def watched(descriptor):
        try:
            with store.lock().acquire(blocking=False):
                was_free.setdefault(os.fstat(descriptor).st_ino, True)
        except Timeout:
            was_free.setdefault(os.fstat(descriptor).st_ino, False)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    auricle.edit(corpus, [{"id": "s/0.wav", "text": "new"}])
    assert was_free[store.shard_path(0).stat().st_ino]


def test_a_corpus_with_no_rows_says_that_it_has_no_speakers(clips, corpus):
    auricle.remove(corpus, "true")
    assert "no speakers" in str(speakers(corpus))


@pytest.mark.parametrize("commits", range(4))
def test_a_stopped_command_is_finished_by_the_next(commits, corpus, monkeypatch):
    write_corpus(corpus, [{"text": "old"}] * 6, {"levels": LEVELS}, shard_rows=3)
    edits = [{"id": f"clip-{at}", "text": "new", "remove": at % 3 == 1} for at in range(6)]
    commit, left = rewrite.commit_shard, iter(range(commits))

    def stopping(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        commit(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rewrite, "commit_shard", stopping)
        auricle.edit(corpus, edits)
    assert auricle.Corpus(corpus).finished == (commits < 2)
    with (corpus / "removed.jsonl").open("a") as file:
        file.write('{"path": "half a li')
    auricle.edit(corpus, edits)
    assert column(corpus, "text") == {f"clip-{at}": "new" for at in (0, 2, 3, 5)} and auricle.Corpus(corpus).finished
    assert auricle.remove(corpus, "true").rows == 4 and not len(auricle.Corpus(corpus))


def test_an_edit_does_not_make_an_unfinished_corpus_look_finished(clips, corpus):
    store = Store.at(corpus)
    note_pending(store, [str(clips)], {0: ShardFile(store.shard_path(0)).packed_outcomes})
    auricle.edit(corpus, [{"id": "s/0.wav", "text": "mine"}])
    assert not auricle.Corpus(corpus).finished
