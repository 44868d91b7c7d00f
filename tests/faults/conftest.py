import shutil
from dataclasses import replace

import pytest
from conversations import CAMPPLUS, write_talks
from jobs import Clean, Encode, Export, ExportFolder, Transcribe, differences, litter
from support import write_clips


@pytest.fixture(scope="package")
def source(tmp_path_factory):
    """Enough for several shards."""
    return write_clips(tmp_path_factory.mktemp("faults") / "in", 14, seconds=1.1, rate=192_000)


@pytest.fixture(scope="package")
def finished(tmp_path_factory):
    """Gives the output of a job that nothing disturbed."""
    outputs = {}

    def output_of(job):
        if job not in outputs:
            outputs[job] = tmp_path_factory.mktemp(job.name) / "out"
            job.run(outputs[job])
        return outputs[job]

    return output_of


@pytest.fixture(scope="package")
def encode(source, mel):
    return Encode(source, ("--to", mel, "--max-seconds", 1))


@pytest.fixture(scope="package")
def clean(source, stand_in):
    return Clean(source, ("--model", f"metricgan-plus={stand_in('metricgan-plus')}", "--precision", "f32"))


@pytest.fixture(scope="package")
def export(encode, finished):
    return Export(finished(encode), ("--format", "nemo"))


@pytest.fixture(scope="package")
def hf(export):
    return ExportFolder(export.source, ("--format", "hf", "--sample-rate", 192_000))


@pytest.fixture(scope="package")
def kaldi(uncut):
    return ExportFolder(uncut, ("--format", "kaldi"))


@pytest.fixture(scope="package")
def uncut(source, finished):
    return finished(Encode(source, ("--to", "levels")))


@pytest.fixture(scope="package")
def talks(speech, tmp_path_factory):
    return write_talks(speech, tmp_path_factory.mktemp("talks") / "in", 10)


@pytest.fixture(scope="package")
def steps(talks, parakeet):
    """`encode --diarize --transcribe`."""
    return Encode(talks, (f"--diarize={CAMPPLUS}", f"--transcribe={parakeet}", "--language", "en", "--to", "levels"))


@pytest.fixture(scope="package")
def transcribe(talks, parakeet):
    return Transcribe(talks, ("--model", parakeet, "--language", "en", "--format", "srt"))


@pytest.fixture(params=["encode", "clean"])
def job(request):
    """A test that parametrizes it indirectly may ask for any of the jobs above."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def expected(job, finished):
    return job.rows(finished(job))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def done(job, finished, out):
    """A copy of the finished output, to damage."""
    return shutil.copytree(finished(job), out)


@pytest.fixture
def own_job(job, tmp_path):
    """The job on a copy of its source, to change."""
    return replace(job, source=shutil.copytree(job.source, tmp_path / "in"))


@pytest.fixture
def next_run_completes(job, expected, sabotage):
    def check(out):
        sabotage("")
        done = job.run(out)
        assert not differences(job.rows(out), expected) and not litter(out)
        return done

    return check


@pytest.fixture
def in_the_decoder(job, expected, sabotage):
    """Gives a function that makes every later process run a statement whenever it decodes such a file."""

    def install(statement, name="7.wav", timeout=None):
        sabotage(f"""
            import os, pathlib, signal, sys, time
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            from auricle.audio.read import Reader
            real = Reader.read
            def read(self, *arguments):
                if pathlib.Path(self.file.name).match({name!r}):
                    {statement}
                return real(self, *arguments)
            Reader.read = read
            if {timeout} and "auricle.runtime.parallel.process" not in sys.orig_argv:
                from auricle.workers import pool
                pool.DECODER_TIMEOUT = {timeout}
        """)

    return install
