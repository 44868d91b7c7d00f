"""Kill jobs while they write, run them again, and compare with a run that nothing disturbed."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import psutil
import soundfile
from jobs import Curate, differences, gone, litter, wait_for
from support import noise

from auricle import UsageError

VICTIMS = ("all", "parent", "worker")
_KILLS_IN_A_ROW = 3
_POLL_SECONDS = 0.003


def add_options(*options):
    return lambda job: replace(job, options=(*job.options, *options))


add_column = add_options("--to", "levels")


def curate(*arguments):
    return lambda job: Curate(job.source, arguments)


def change_files(job):
    """A third get other sound of the same length, a third another text, and some are new."""
    for index, path in enumerate(sorted(job.source.glob("*.wav"))):
        header = soundfile.info(path)
        if index % 3 == 1:
            path.with_suffix(".txt").write_text(f"edited {index}\n")
        elif index % 3 == 0:
            for name in [path.name, f"new-{path.name}"][: 1 + index % 2]:
                sound = noise(header.duration, header.samplerate, seed=[index, len(name)])
                soundfile.write(path.with_name(name), sound, header.samplerate)
    return job


class Trial:
    """One job, on an empty output or, given a `change`, on the finished output of the job as it was before that."""

    def __init__(self, job, folder, change=None):
        self.out, self._before = folder / "out", folder / "before"
        if change:
            if change is change_files:
                job = replace(job, source=shutil.copytree(job.source, folder / job.source.name))
            job.run(self.out)
            self.out.rename(self._before)
            job = change(job)
        self.job = job
        self._begin()
        held = self._rows()
        with job.start(self.out) as process:
            self._changes = sum(1 for _ in self._watch(process))
            assert process.wait() == 0, process.stderr.read()
        self.expected = job.rows(self.out)
        self._lasting = dict(held).keys() & dict(self.expected).keys()

    def run(self, kills, seed, victims=VICTIMS):
        """Counts the kills that hit, by victim, and what was then "lost", "doubled", "wrong" or left as "litter".

        Each killed run is resumed by the next, until one finishes. Then the output is compared and cleared.
        """
        rng, tally = random.Random(seed), Counter()
        while (hits := sum(tally[victim] for victim in victims)) < kills:
            self._begin()
            finished, last = False, min(kills, hits + _KILLS_IN_A_ROW)
            while not finished:
                with self.job.start(self.out) as process:
                    victim = victims[hits % len(victims)]
                    hit = hits < last and self._kill(process, victim, rng)
                    errors = process.communicate()[1]
                finished = process.returncode == 0
                assert finished or (hit and victim != "worker"), errors
                hits, tally[victim] = hits + hit, tally[victim] + hit
                if not finished:
                    tally += self._faults_meanwhile()
            tally += differences(self.job.rows(self.out), self.expected)
            tally += Counter(litter=len(litter(self.out)), rows=len(self.expected))
        return tally

    def _kill(self, process, victim, rng):
        """SIGKILL just after one of the run's writes. False if the run had nothing left to do by then."""
        changes, wanted = self._watch(process), rng.randint(1, max(2, self._changes * 2 // 3))
        pause, choice = rng.uniform(0, 0.005), rng.random()
        if not any(seen == wanted for seen, _ in enumerate(changes, 1)):
            return False
        family = [each for each in process.children(recursive=True) if not gone(each)]
        time.sleep(pause)
        if victim == "worker":
            return bool(family) and _killed(family[int(choice * len(family))]) and any(True for _ in changes)
        for each in [process, *family] if victim == "all" else [process]:  # workers have process groups of their own
            _killed(each)
        wait_for(lambda: all(map(gone, family)))
        return process.wait() == -signal.SIGKILL

    def _watch(self, process):
        """Yields whenever the output has changed, until the process ends."""
        last = _state(self.out)
        while not gone(process):
            time.sleep(_POLL_SECONDS)
            if (now := _state(self.out)) != last:
                last = now
                yield

    def _faults_meanwhile(self):
        """Even between a kill and the next run, all that is there can be read, and no earlier row is missing."""
        names = Counter(name for name, _ in self._rows())
        return Counter(lost=len(self._lasting - names.keys()), doubled=names.total() - len(names))

    def _rows(self):
        with suppress(FileNotFoundError, UsageError):  # nothing is finished yet
            return self.job.rows(self.out)
        return []

    def _begin(self):
        shutil.rmtree(self.out, ignore_errors=True)
        if self._before.exists():
            shutil.copytree(self._before, self.out)


def _killed(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()
        return True
    return False


def _state(folder):
    state = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = os.stat(f"{parent}/{name}")
                state[parent, name] = status.st_size, status.st_mtime_ns
    return state
