"""Curating and exporting, stopped at every step or overtaken by another command."""

import shutil
from contextlib import chdir

import pytest
from click.testing import CliRunner
from jobs import files_of, litter
from stepping import stopped_copies
from support import rows_of, write_clips, write_manifest

import auricle
from auricle.cli import commands
from auricle.corpus.pending import note_pending
from auricle.corpus.shard_file import ShardFile
from auricle.corpus.store import Store
from auricle.jobs.curate.speakers import speakers
from auricle.jobs.encode import job as encode_job
from auricle.jobs.encode import rows
from auricle.workers.monitor import Monitor

EDITS = [
    {"id": "in/ann/0.wav", "text": "Corrected."},
    {"id": "in/bo/0.wav", "remove": True},
    {"id": "in/bo/1.wav", "speaker": "cy"},
    {"speaker": "ann", "name": "Ann"},
]
CURATING = {
    "remove": ("remove", "corpus", "--where", "speaker = 'ann'"),
    "edit": ("edit", "corpus", "edits.jsonl"),
    "exchange two names": ("speakers", "corpus", "--name", "ann=bo", "--name", "bo=ann"),
}
FORMATS = {"hf": "out", "ljspeech": "out", "piper": "out", "f5": "out", "kaldi": "out", "qwen3-tts": "out/a.jsonl"}


def cases(names, quick):
    """Each with each fault. Only the `quick` pairs run in every suite."""
    pairs = [(name, fault) for name in names for fault in ("SIGKILL", "SIGINT", "full disk")]
    return [pytest.param(*pair, marks=() if pair in quick else pytest.mark.large) for pair in pairs]


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    """A folder with a table of edits and a corpus, in which each of two speakers has a row in each of two shards."""
    root = tmp_path_factory.mktemp("stopped")
    write_clips(root / "in/ann", 2)
    write_clips(root / "in/bo", 2, seconds=0.7)
    for number in "01":
        named = [f"in/{name}/{number}.wav" for name in ("ann", "bo")]
        lines = [{"id": name, "audio": name, "speaker": name[3:-6], "text": f"said in {name}"} for name in named]
        auricle.encode(write_manifest(root / f"{number}.jsonl", lines), root / "before/corpus", to="levels", threads=1)
    assert Store.at(root / "before/corpus").shard_numbers() == [0, 1]
    write_manifest(root / "before/edits.jsonl", EDITS)
    return root / "before"


def call(folder, *arguments, status=0):
    with chdir(folder):
        done = CliRunner().invoke(commands, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def state(corpus):
    """The rows, the user's decisions, and the names of all files."""
    names = {path.relative_to(corpus) for path in corpus.rglob("*") if path.is_file() and path.parent.name != "locks"}
    store = Store.at(corpus)
    return rows_of(corpus), store.speaker_names(), store.read("removed.jsonl"), names


@pytest.mark.parametrize(("name", "fault"), cases(CURATING, [(name, "SIGKILL") for name in CURATING]))
def test_curating_that_is_stopped_at_any_step_is_finished_by_the_same_command(before, name, fault, tmp_path):
    stopped, finished = stopped_copies(fault, before, tmp_path / "runs", *CURATING[name])
    was, expected = rows_of(before / "corpus"), state(finished / "corpus")
    assert len(stopped) >= 3 and expected[0] != was
    for folder in stopped:
        now = rows_of(corpus := folder / "corpus")
        assert was.keys() >= now.keys() >= expected[0].keys()
        if name != "edit" and now not in (was, expected[0]):
            assert "is unfinished" in call(folder, "export", "corpus", "-o", "out", "--format", "f5", status=2)
        assert (name, now) != ("remove", was) or not (corpus / "removed.jsonl").exists() or not is_finished(corpus)
        call(folder, *CURATING[name])
        assert state(corpus) == expected and is_finished(corpus), folder.name


def is_finished(corpus):
    return auricle.Corpus(corpus).finished


def test_remove_takes_all_rows_of_a_name_that_a_killed_command_gave_to_some(before, tmp_path):
    stopped, _ = stopped_copies("SIGKILL", before, tmp_path / "runs", "speakers", "corpus", "--name", "Ann=ann")
    begun = [folder / "corpus" for folder in stopped if Store.at(folder / "corpus").speaker_names()]
    assert any({"ann", "Ann"} <= {row["speaker"] for row in auricle.Corpus(corpus)} for corpus in begun)
    for corpus in begun:
        assert auricle.remove(corpus, "speaker = 'Ann'").rows == 2
        assert not any(b"Ann" in path.read_bytes() for path in corpus.rglob("*") if path.is_file())


def test_a_killed_edit_does_not_make_an_unfinished_corpus_look_finished(before, tmp_path):
    store = Store.at(shutil.copytree(before, tmp_path / "before") / "corpus")
    note_pending(store, ["more"], {0: ShardFile(store.shard_path(0)).packed_outcomes})
    write_manifest(tmp_path / "before/edits.jsonl", EDITS[:1])
    stopped, finished = stopped_copies("SIGKILL", tmp_path / "before", tmp_path / "runs", *CURATING["edit"])
    assert not any(is_finished(folder / "corpus") for folder in [*stopped, finished])


@pytest.mark.parametrize(("format", "fault"), cases(FORMATS, [("hf", "SIGKILL"), ("kaldi", "full disk")]))
def test_an_export_after_a_removal_that_is_stopped_at_any_step_is_finished(before, format, fault, tmp_path):
    export = "export", "corpus", "-o", FORMATS[format], "--format", format, "--where", "speaker = 'bo'"
    folder = shutil.copytree(before, tmp_path / "before")
    call(folder, *export)
    auricle.remove(folder / "corpus", "id = 'in/bo/1.wav'")
    stopped, finished = stopped_copies(fault, folder, tmp_path / "runs", *export, "--sample-rate", 8000)
    assert stopped and b"bo/1.wav" not in b"".join(files_of(finished / "out").values())
    for folder in stopped:
        call(folder, *export, "--sample-rate", "8000")
        assert files_of(folder / "out") == files_of(finished / "out") and not litter(folder), folder.name


@pytest.fixture
def meanwhile(monkeypatch):
    """Gives a function that has `encode` work in this process, and call something just as it writes its first shard."""

    class InProcess:
        def __init__(self, settings, *_):
            self.settings = settings

        def run(self, tasks, listen):
            return [task(self.settings, Monitor()) for task in tasks]

        def __enter__(self):
            return self

        use_a_process_for_each_core = stop = __exit__ = lambda *_: None

    def install(action):
        real = rows.write_shard

        def write_shard(*arguments):
            real(*arguments)
            monkeypatch.setattr(rows, "write_shard", real)
            action()

        monkeypatch.setattr(encode_job, "open_workers", InProcess)
        monkeypatch.setattr(rows, "write_shard", write_shard)

    return install


def test_a_copy_that_is_being_encoded_while_its_original_is_removed_stays_out(before, meanwhile, tmp_path):
    corpus = shutil.copytree(before / "corpus", tmp_path / "corpus")
    shutil.copy(before.parent / "in/ann/0.wav", write_clips(tmp_path / "more", 1, seconds=0.9) / "copy.wav")
    meanwhile(lambda: auricle.remove(corpus, "speaker = 'ann'"))
    auricle.encode(tmp_path / "more", corpus)
    assert sorted(rows_of(corpus)) == ["in/bo/0.wav", "in/bo/1.wav", "more/0.wav"]


def test_a_row_that_is_being_encoded_while_its_speaker_is_named_gets_the_name(before, meanwhile, tmp_path):
    corpus = shutil.copytree(before / "corpus", tmp_path / "corpus")
    meanwhile(lambda: speakers(corpus, ["Ann=ann"]))
    auricle.encode(write_clips(tmp_path / "ann", 1, seconds=0.9), corpus, speaker_from="folder")
    assert sorted(row["speaker"] for row in auricle.Corpus(corpus)) == ["Ann", "Ann", "Ann", "bo", "bo"]


def test_an_export_during_which_rows_are_removed_does_not_report_success(before, tmp_path):
    corpus = shutil.copytree(before / "corpus", tmp_path / "corpus")

    def remove(progress):
        if progress.fraction == 1:
            auricle.remove(corpus, "speaker = 'ann'")

    with pytest.raises(auricle.AuricleError, match=r"removed from .* meanwhile, and .*a\.jsonl may hold them"):
        auricle.export(corpus, tmp_path / "a.jsonl", "nemo", on_progress=remove)
    assert auricle.export(corpus, tmp_path / "a.jsonl", "nemo").rows == 2
