"""Time to an interval of ±0.05, beside the fastest baseline: `python -m bench.time_to_answer [WORKLOAD ...]`.

Our time is the whole `simulate` call with default settings. A baseline's time is its best measured cost per
seed, times the (1.96 sd / 0.05)^2 seeds that it needs.
"""

import argparse
from functools import partial

import numpy as np

import ftpl_jax as fj
from bench import baselines
from bench.same_algorithm import entrants, ftpl_jax
from bench.timing import machine, print_header, print_row, timed
from bench.workloads import GROUPS, named


def fastest_baseline(work):
    """Its name, and its seconds per seed. SciPy's loop is never the fastest, and is not run."""
    seeds = entrants(work, other_algorithms=True)
    costs = {}
    for build in reversed([build for build in seeds if build not in (ftpl_jax, baselines.scipy_loop)]):
        run = build(work, seeds[build])
        cost = timed(run)[1] / seeds[build]
        if cost < 2 * min(costs.values(), default=np.inf):
            cost = min(cost, *(timed(run)[1] / seeds[build] for _ in range(2)))
        costs[build.__name__] = cost
    return min(costs.items(), key=lambda item: item[1])


def measure(name, work, repeats, tolerance):
    answer = partial(fj.simulate, work.problem(), fj.FTPL(work.eta), tolerance=tolerance, progress=False)
    runs = [timed(partial(answer, key=key)) for key in range(repeats + 1)]
    seconds = np.median([seconds for _, seconds in runs[1:]])
    deviation = np.sqrt(np.mean([result.regrets.var(ddof=1) for result, _ in runs]))
    baseline, per_seed = fastest_baseline(work)
    needed, result = per_seed * (1.96 * deviation / tolerance) ** 2, runs[-1][0]
    first = runs[0][1]
    times = f"{first:.1f}", f"{seconds:.3g}", baseline, f"{needed:.3g}"
    ratios = f"{needed / first:.1f}x", f"{needed / seconds:.1f}x"
    print_row(name, result.settings["method"], result.total_loss, *times, *ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"names, or groups: {list(GROUPS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tolerance", type=float, default=0.05)
    options = parser.parse_args()
    print(machine(), end="\n\n")
    print_header("workload", "method", "total loss", "cold s", "warm s", "baseline", "its s", "cold", "warm")
    for name, work in named(options.workloads).items():
        measure(name, work, options.repeats, options.tolerance)


if __name__ == "__main__":
    main()
