"""Time and memory as the seeds or the rounds grow tenfold: `python -m bench.growth [CASE ...]`.

Each size runs in a process of its own, with default settings. The time is a second call's, but for the
runs of a million. The memory is the process's peak, compiler included.
"""

import argparse
import multiprocessing
import resource
from functools import partial

import jax.numpy as jnp
import numpy as np

import ftpl_jax as fj
from bench import workloads
from bench.timing import machine, print_header, print_row, timed

_WAVES = fj.Features(
    lambda z: jnp.hstack([jnp.cos(3 * z), jnp.sin(3 * z)]),
    lambda x: -jnp.hstack([jnp.cos(3 * x), jnp.sin(3 * x)]),
)

# The loss, the dimension, and the sizes as (seeds, rounds).
CASES = {
    "history": (workloads.well, 5, [(2048, 128), (20480, 128)]),
    "table": (workloads.well, 2, [(1024, 1000), (10240, 1000), (1024, 10000)]),
    "features": (_WAVES, 2, [(1024, 1000), (10240, 1000), (1024, 10000), (10**6, 100)]),
    "features on a line": (_WAVES, 1, [(10**6, 1000)]),
    "line": (workloads.well, 1, [(1024, 10**4), (1024, 10**5), (1024, 10**6)]),
}


def measure(case, seeds, rounds):
    loss, dim, _ = CASES[case]
    work = workloads.wells(dim, rounds)
    run = partial(fj.simulate, work.problem().replace(loss=loss), fj.FTPL(work.eta), seeds, progress=False)
    for _ in range(1 if max(seeds, rounds) >= 10**6 else 2):
        result, seconds = timed(run)
    assert np.isfinite(result.regret).all()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print_row(case, result.settings["method"], f"{seeds:,}", f"{rounds:,}", f"{seconds:.3g}", f"{peak:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    print(machine(), end="\n\n")
    print_header("case", "method", "seeds", "rounds", "s", "peak GB")
    for case in parser.parse_args().cases:
        for size in CASES[case][2]:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(measure, (case, *size))


if __name__ == "__main__":
    main()
