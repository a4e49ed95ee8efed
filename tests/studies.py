"""One small study that compiles quickly, and ways to run it in this process and in others."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import ftpl_jax as fj
from ftpl_jax.cli import main

SLOPES = np.random.default_rng(0).uniform(-1, 1, (12, 2))
STUDY = """
seeds = 1000
audit = false
comparator = "linear"

[problem]
loss = "tests.helpers:linear"
domain = { low = -1, high = 1, dim = 2 }
data = { file = "slopes.csv", columns = ["x", "y"] }
lipschitz = 1

[learners.perturbed]
kind = "ftpl"
eta = [2, 0.5]
oracle = "linear"
"""
# Every file is renamed into place, so the process can signal itself just before its n-th file is whole.
_SIGNALLED = """
import itertools, os, sys
from ftpl_jax.cli import main

count, (signal, at, *arguments) = itertools.count(1), sys.argv[1:]

def watch(event, details):
    if event == "os.rename" and str(details[0]).endswith(".unfinished") and next(count) == int(at):
        os.kill(os.getpid(), int(signal))

sys.addaudithook(watch)
sys.exit(main(arguments))
"""


class Workplace:
    def __init__(self, folder, study=STUDY):
        folder.mkdir(exist_ok=True)
        self.folder, self.file, self.out = folder, folder / "study.toml", folder / "out"
        self.file.write_text(study, encoding="utf-8")
        self.write_data(SLOPES)

    def write_data(self, slopes):
        np.savetxt(self.folder / "slopes.csv", slopes, delimiter=",", header="x,y", comments="")

    def edit(self, old, new):
        text = self.file.read_text(encoding="utf-8")
        assert old in text
        self.file.write_text(text.replace(old, new), encoding="utf-8")

    def arguments(self, *flags):
        return ["run", str(self.file), "--out", str(self.out), "--quiet", *map(str, flags)]

    def run(self, *flags):
        return main(self.arguments(*flags))

    def start(self, *flags, signal=0, at=0, prelude="", **environment):
        """The command in a process of its own, which sends itself `signal` at its `at`-th file."""
        cache = {"JAX_COMPILATION_CACHE_DIR": str(self.folder.parent / "compiled")}
        cache["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        return subprocess.Popen(
            [sys.executable, "-c", prelude + _SIGNALLED, str(int(signal)), str(at), *self.arguments(*flags)],
            cwd=Path(__file__).parent.parent,
            env=os.environ | cache | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def rows(self, name="summary.csv"):
        with (self.out / name).open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def chunks(self):
        """Each stored chunk, with marks that change if it is written again."""
        return {
            path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in self.out.glob("chunks/*/*.npz")
        }

    def numbers(self):
        return {name: (result.regret, result.losses.tobytes()) for name, result in fj.load(self.out).items()}


def finish(process):
    """The exit status, and what was printed to standard error."""
    try:
        error = process.communicate(timeout=600)[1]
    finally:
        process.kill()
    return process.returncode, error
