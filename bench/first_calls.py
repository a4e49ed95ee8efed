"""What a first call costs, compiling included: `python -m bench.first_calls [CALL ...]`.

Each call runs in a fresh process, after its imports. The unit is the processor time that `plain_jax` takes to
compile the same loss and play two seeds.
"""

import argparse
import contextlib
import io
import multiprocessing
import tempfile
import time
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np

import ftpl_jax as fj
from bench import baselines, workloads
from bench.timing import machine, print_header, print_row, timed
from ftpl_jax.cli import main as command

CUSTOMERS = np.random.default_rng(0).uniform(-1, 1, (100, 2)).astype(np.float32)
README = workloads.Workload(workloads.well, CUSTOMERS, dim=2, eta=0.1, step=0.2)


def simulate(work, **options):
    return fj.simulate(work.problem(), fj.FTPL(work.eta), progress=False, **options)


def compare():
    learners = [fj.FTPL(README.eta), fj.OFTPL(README.eta), fj.OGD(0.05)]
    return fj.compare(README.problem(), learners, progress=False)


def sweep():
    return fj.sweep(README.problem(), fj.FTPL(), eta=[0.03, 0.1, 0.3, 1, 3], progress=False)


def minimize():
    return fj.minimize(
        lambda x: jnp.sum(-jnp.exp(-12.5 * jnp.sum((x - CUSTOMERS) ** 2, 1))), fj.Box(-1, 1, 2)
    )


def solve_game():
    return fj.games.solve(workloads.well, fj.Box(-1, 1, dim=2), fj.Box(-1, 1, dim=2), rounds=100)


def run_study():
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        assert command(["run", "facility", "--out", folder, "--quiet"]) == 0


readme = partial(simulate, README, tolerance=0.05)

# The last call of each list is timed.
CALLS = {
    "plain_jax": [lambda: baselines.plain_jax(README, 2)()],
    "shared": [readme],
    "again": [readme, readme],
    "new horizon": [readme, partial(simulate, replace(README, data=CUSTOMERS[:90]), tolerance=0.05)],
    "IID": [partial(simulate, replace(README, respond=workloads.resampled))],
    "compare": [compare],
    "sweep": [sweep],
    "minimize": [minimize],
    "games.solve": [solve_game],
    "ftpl-jax run": [run_study],
}


def measure(name):
    """Seconds on the clock, and of processor time."""
    fj.simulate, fj.sweep, fj.games  # noqa: B018, since the package imports its parts on first use
    *earlier, last = CALLS[name]
    for call in earlier:
        call()
    before = time.process_time()
    return timed(last)[1], time.process_time() - before


def in_fresh_processes(name, repeats):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return np.median(pool.map(measure, [name] * repeats, chunksize=1), 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", default=list(CALLS)[1:])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(machine(), end="\n\n")
    print_header("call", "s", "processor s", "in units of `plain_jax`")
    unit = None
    for name in ["plain_jax", *options.calls]:
        seconds, processor = in_fresh_processes(name, options.repeats)
        unit = unit or processor
        print_row(name, f"{seconds:.2f}", f"{processor:.2f}", f"{processor / unit:.2f}")


if __name__ == "__main__":
    main()
