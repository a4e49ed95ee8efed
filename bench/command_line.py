"""What the command line costs beside the Python API: `python -m bench.command_line [WORKLOAD ...]`.

Both sides run in this process once their programs are compiled, which leaves start-up out. The API's side
is `fj.sweep` and its table, in memory. The command also stores every chunk and result, and draws its plot.
"""

import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import ftpl_jax as fj
from bench.timing import machine, print_header, print_row, timed
from ftpl_jax.cli import main

RATES = np.geomspace(0.03, 3, 100).round(4).tolist()
WORKLOADS = ("facility", "drifting")  # by Sobol points, and by the exact law, whose cells are the cheapest


def by_command(name, rates):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        study, out = Path(folder, "study.toml"), Path(folder, "out")
        study.write_text(f'problem.name = "{name}"\nlearners.p = {{ kind = "ftpl", eta = {rates} }}')
        status, seconds = timed(partial(main, ["run", str(study), "--out", str(out), "--quiet"]))
        assert status == 0
        return fj.load(out).to_pandas(), seconds


def by_api(name, rates):
    return timed(
        lambda: fj.sweep(fj.catalog.PROBLEMS[name](), fj.FTPL(), eta=rates, progress=False).to_pandas()
    )


def seconds_for_help():
    command = [sys.executable, "-m", "ftpl_jax.cli", "--help"]
    run = partial(subprocess.run, command, check=True, capture_output=True)
    return statistics.median(timed(run)[1] for _ in range(5))


if __name__ == "__main__":
    print(machine())
    print(f"ftpl-jax --help: {seconds_for_help():.2f} s")
    print_header("100 rates on", "Python API", "command", "ratio")
    for name in sys.argv[1:] or WORKLOADS:
        by_api(name, RATES)  # all of them, since a rate can need a stronger search, which is another program
        by_command(name, RATES[:2])
        (ours, api), (theirs, command) = by_api(name, RATES), by_command(name, RATES)
        np.testing.assert_array_equal(ours["regret"], theirs["regret"])
        print_row(f"`{name}`", f"{api:.1f} s", f"{command:.1f} s", f"{command / api:.2f}")
