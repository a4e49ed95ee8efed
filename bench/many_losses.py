"""Memory and mappings in a process that simulates many different losses. Linux only.

python -m bench.many_losses [COUNT]
"""

import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import psutil

import ftpl_jax as fj


def usages(count, small=False):
    """After each loss: its number, the bytes held and the mappings. `small` has less to compile."""
    data = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    for number in range(1, count + 1):
        sharpness = 4 + number / 100
        problem = fj.Problem(
            lambda x, z, sharpness=sharpness: -jnp.exp(-sharpness * jnp.sum((x - z) ** 2)),
            fj.Box(-1, 1, dim=2),
            data,
        )
        if small:
            fj.simulate(problem, fj.OGD(0.1), 2, comparator=fj.oracles.Grid(5), progress=False)
        else:
            fj.simulate(problem, fj.FTPL(1.0), 16, progress=False)
        yield number, psutil.Process().memory_info().rss, Path("/proc/self/maps").read_text().count("\n")


if __name__ == "__main__":
    for number, held, mappings in usages(int(sys.argv[1]) if sys.argv[1:] else 200):
        if number == 1 or number % 10 == 0:
            print(f"{number:4} losses  {held / 1e9:.2f} GB  {mappings:,} mappings", flush=True)
