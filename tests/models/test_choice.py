"""Every flag, key and argument that names weights, in every form. No network is run, and nothing is downloaded."""

import json
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import click
import pytest
from click.testing import CliRunner
from scripted import install_vad
from support import ROOT, noise, write_clips

import auricle
from auricle import AuricleError, UsageError
from auricle.cli import commands
from auricle.models.choice import choose_model, choose_recognizer
from auricle.models.recognizer import create_recognizer
from auricle.models.table import COMPONENTS, MODELS, RECOGNIZERS
from auricle.runtime.checkpoints import hub
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.parallel import memory
from auricle.runtime.settings import Settings
from auricle.speechllm.config import Config

STORED = ROOT / "tests/fixtures/format-1"
ROWS = MODELS | COMPONENTS | {"recognizer": RECOGNIZERS["whisper"]}


class Place(NamedTuple):
    """A way to name weights: a command line with {} for them, or a function of them."""

    row: str
    use: object

    @property
    def name(self):
        return "whisper" if self.row == "recognizer" else self.row


PLACES = {
    "encode --to": Place("mimi", "encode in -o out --to {}"),
    "encode --to COLUMN:": Place("mimi", "encode in -o out --to codes:{}"),
    "encode --clean": Place("metricgan-plus", "encode in -o out --to levels --clean={}"),
    "encode --transcribe": Place("recognizer", "encode in -o out --transcribe={}"),
    "encode --fallback": Place("recognizer", "encode in -o out --transcribe=PARAKEET --language zh --fallback {}"),
    "encode --diarize": Place("campplus", "encode in -o out --diarize={}"),
    "clean --model": Place("metricgan-plus", "clean in -o out --model {}"),
    "transcribe --model": Place("recognizer", "transcribe in -o out --model {}"),
    "transcribe --fallback": Place("recognizer", "transcribe in -o out --model PARAKEET --language zh --fallback {}"),
    "transcribe --diarize": Place("campplus", "transcribe in -o out --model PARAKEET --diarize={}"),
    "decode --checkpoint": Place("mimi", "decode corpus -o out --from mimi --checkpoint {}"),
    "export --checkpoint": Place("same-s", "export latents -o out --format stable-audio --checkpoint {}"),
    "pre-encode --checkpoint": Place("same-l", "pre-encode --data_dir in --output_path out --checkpoint {}"),
    "models check target": Place("mimi", "models check {}"),
    "models check --transcribe": Place("recognizer", "models check {} --transcribe"),
    "speak --model": Place("moss-tts", "speak Hi -o out.wav --model {}"),
    "speak --codec": Place("moss", "speak Hi -o out.wav --model TTS --codec {}"),
    "voice add --codec": Place("moss", "voice add unsaved in/0.wav --codec {}"),
    "serve --model": Place("moss-tts", "serve --port 0 --only speech --model {}"),
    "serve --codec": Place("moss", "serve --port 0 --only speech --model TTS --codec {}"),
    "serve --transcribe": Place("recognizer", "serve --port 0 --transcribe {}"),
    "serve --diarize": Place("campplus", "serve --port 0 --diarize {}"),
    "encoder_id": Place("whisper", lambda given: Config(encoder_id=given).checkpoint("encoder_id").weights()),
    "load(name)": Place("mimi", auricle.load),
    "load(checkpoint)": Place("mimi", lambda given: auricle.load("mimi", given)),
    "Corpus.load": Place("mimi", lambda given: auricle.Corpus("corpus").load("mimi", given)),
    "clean(model)": Place("metricgan-plus", lambda given: auricle.clean("in/0.wav", given)),
    "transcribe(model)": Place("recognizer", lambda given: auricle.transcribe("in/0.wav", given)),
    "diarize(checkpoint)": Place("campplus", lambda given: auricle.diarize("in/0.wav", given)),
    "TTS(checkpoint)": Place("moss-tts", lambda given: auricle.TTS(given)),
    "encode(to)": Place("mimi", lambda given: auricle.encode("in", "out", to=given)),
    "encode(clean)": Place("metricgan-plus", lambda given: auricle.encode("in", "out", to="levels", clean=given)),
    "encode(transcribe)": Place("recognizer", lambda given: auricle.encode("in", "out", transcribe=given)),
    "encode(diarize)": Place("campplus", lambda given: auricle.encode("in", "out", diarize=given)),
}


class Reached(BaseException):
    """A model asked this checkpoint for its files."""


@pytest.fixture
def reach(tmp_path, monkeypatch, parakeet, request):
    """Gives the checkpoint that a place passes to its model, or the message with which it refuses."""
    write_clips(tmp_path / "in", 1)
    shutil.copytree(STORED / "corpus", tmp_path / "corpus")
    shutil.copytree(next((STORED / "latents/.corpus").iterdir()), tmp_path / "latents")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(memory, "return_large_blocks", lambda size: None)
    monkeypatch.setattr(hub, "cached", lambda repository, name, revision=None: tmp_path / "w" / name)
    monkeypatch.setattr(hub, "download", lambda *_, **__: None)
    for module in "models.check", "steps.transcribe.transcriber", "server.transcriptions":  # their sound for warming up
        monkeypatch.setattr(f"auricle.{module}.voice_like", lambda *_: auricle.Audio(noise(1), 16_000))
    install_vad(monkeypatch)
    helpers = [parakeet.partition("=")[2]]
    for method in "locate", "weights":

        def stop(checkpoint, *names, real=getattr(Checkpoint, method)):  # noqa: B008
            if checkpoint.source not in helpers:
                raise Reached(checkpoint)
            return real(checkpoint, *names)

        monkeypatch.setattr(Checkpoint, method, stop)

    def reach(use, given):
        try:
            if callable(use):
                use(given)
            else:
                if "TTS" in use:
                    helpers.append(str(request.getfixturevalue("stand_in")("moss-tts-nano")))
                line = use.replace("PARAKEET", parakeet).replace("TTS", helpers[-1]).format(shlex.quote(given))
                done = CliRunner().invoke(commands, line, catch_exceptions=False)
                assert done.exit_code == 2, done.output
                return done.stderr.splitlines()[-1].removeprefix("Error: ")
        except Reached as reached:
            return reached.args[0]
        except UsageError as error:
            return str(error)

    return reach


def write_checkpoint(folder, model_type):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    (folder / "tuned.safetensors").touch()
    return folder


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_every_place_takes_every_form_and_refuses_alike(reach, tmp_path, place):
    folder = write_checkpoint(tmp_path / "w", ROWS[place.row].model_type)
    odd = shutil.copytree(folder, tmp_path / "lr=0.1@a:b")
    forms = {
        **{given: given for given in ("owner/name", "owner/name@v1.0", "owner/name@refs/pr/3")},
        **{given: str(folder) for given in ("w", "./w", "w/", "~/w", str(folder))},
        **{f"{start}/tuned.safetensors": str(folder / "tuned.safetensors") for start in ("w", "~/w")},
        f"./{odd.name}": str(odd),
    }
    assert reach(place.use, place.name).repository == ROWS[place.row].default_checkpoint
    for given, source in forms.items():
        assert reach(place.use, given) == reach(place.use, f"{place.name}={given}") == Checkpoint(source), given
    if callable(place.use):
        assert reach(place.use, Path("~/w")) == Checkpoint(str(folder))

    for given in "./nowhere", "w/nowhere.onnx", "~nobody-at-all/w", "a/b/c", "a/b@../c", "x/" * 3000:
        for typed in given, f"{place.name}={given}":
            assert f"{given!r} is neither a folder nor a hub id" in reach(place.use, typed)
    assert "'' is neither" in reach(place.use, f"{place.name}=")
    for typo in place.name[:-1], f"{place.name[:-1]}=w":
        assert f"no model named {place.name[:-1]!r}, and no such file or folder. Did you mean" in reach(place.use, typo)
    assert not (tmp_path / "out").exists()


def test_every_option_that_names_weights_is_tried():
    def options(group, path):
        for name, command in group.commands.items():
            if isinstance(command, click.Group):
                yield from options(command, f"{path}{name} ")
            yield from (f"{path}{name} {each.opts[0]}" for each in command.params if "CHECK" in (each.metavar or ""))

    assert set(options(commands, "")) - PLACES.keys() == {"pre-encode --model", "serve --fallback"}  # which follow


def test_pre_encode_takes_its_checkpoint_with_the_name_or_apart(reach, tmp_path):
    folder, line = write_checkpoint(tmp_path / "w", None), "pre-encode --data_dir in --output_path out --model {}"
    assert reach(line, "same-s=w") == reach(f"{line} --checkpoint w", "same-s") == Checkpoint(str(folder))
    assert reach(line, "stabilityai/SAME-S@v1") == Checkpoint("stabilityai/SAME-S@v1")
    assert "where NAME is same-s or same-l" in reach(line, "w")
    assert "given twice" in reach(f"{line} --checkpoint w", "same-s=w")
    assert "mimi does not give Stable Audio's latents: use same-s or same-l" in reach(line, "mimi")


@pytest.mark.parametrize("command", ["serve --port 0", "transcribe in --model PARAKEET"])
def test_a_wrong_fallback_is_refused_before_it_is_needed(reach, command):
    assert "'./nowhere' is neither" in reach(command + " --fallback {}", "./nowhere")
    assert "parakeet does not serve as the fallback: use whisper" in reach(command + " --fallback {}", "parakeet")


def test_a_checkpoint_that_suits_several_models_needs_a_name(reach, tmp_path):
    folder = write_checkpoint(tmp_path / "w", "whisper")
    with pytest.raises(UsageError, match=re.escape(f"NAME={folder}, where NAME is whisper-mel or whisper")):
        choose_model("w")
    (folder / "config.json").unlink()
    with pytest.raises(UsageError, match="where NAME is parakeet or whisper"):
        choose_recognizer("w")
    assert choose_recognizer("nvidia/parakeet-tdt-0.6b-v3@main").name == "parakeet"
    assert "not one file" in reach("encode in -o out --to {}", "glm=w/tuned.safetensors")
    assert "takes no checkpoint" in reach("encode in -o out --to {}", "levels=w")
    assert "not by int" in reach(auricle.load, 3)


def test_a_folder_with_a_models_name_counts_only_where_no_name_is_needed(reach, tmp_path):
    own = Checkpoint(str(write_checkpoint(tmp_path / "mimi", "mimi")))
    assert reach(auricle.load, "mimi") == Checkpoint("kyutai/mimi")
    assert reach(auricle.load, "./mimi") == reach(PLACES["decode --checkpoint"].use, "mimi") == own


def test_a_value_after_a_space_is_taken_only_if_it_is_no_source(reach, tmp_path):
    assert reach("encode in -o out --transcribe {}", "whisper=owner/name") == Checkpoint("owner/name")
    (tmp_path / "cam.onnx").touch()
    assert reach("encode --diarize {} in -o out", "cam.onnx") == Checkpoint(str(tmp_path / "cam.onnx"))
    write_clips(tmp_path / "whisper", 1)
    assert reach("encode --transcribe {} -o out", "whisper").source == RECOGNIZERS["parakeet"].default_checkpoint


@pytest.mark.parametrize(
    ("name", "pack", "file"),
    [
        ("metricgan-plus", "metricgan-plus", "enhance_model.ckpt"),
        ("moss", "moss-audio-tokenizer-nano", "model.safetensors.index.json"),
        ("moss", "moss-audio-tokenizer-nano", "config.json"),
        ("glm-tokens", "glm-tts", "speech_tokenizer/model.safetensors"),
        ("glm-speaker", "glm-tts", "frontend/campplus.onnx"),
    ],
)
def test_a_file_gives_the_weights_of_its_folder(stand_in, name, pack, file):
    assert auricle.load(name, stand_in(pack) / file).weights == auricle.load(name, stand_in(pack)).weights


def test_a_named_file_wins_over_the_usual_one_beside_it(parakeet, tmp_path):
    folder = shutil.copytree(parakeet.partition("=")[2], tmp_path / "run")
    tuned = shutil.copy(folder / "model.safetensors", folder / "tuned.safetensors")
    assert create_recognizer(str(tuned), Settings()).weights.files == (tuned,)
    alone = shutil.copy(tuned, tmp_path)
    with pytest.raises(AuricleError, match=r"has no config\.json beside it"):
        create_recognizer(f"parakeet={alone}", Settings())
