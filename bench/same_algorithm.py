"""FTPL with `textbook(8, 20, step)` beside the baselines: `python -m bench.same_algorithm [WORKLOAD ...]`.

Our time is the whole `simulate` call, checks and comparator included. Runs take turns, and each keeps
its fastest repeat. A ratio above 1 means that ftpl_jax is faster.
"""

import argparse
from functools import partial

import jax

import ftpl_jax as fj
from bench import baselines
from bench.timing import machine, print_header, print_row, timed
from bench.workloads import GROUPS, STARTS, STEPS, named, sigmoid, well


def ftpl_jax(work, seeds):
    learner = fj.FTPL(work.eta, oracle=fj.oracles.textbook(STARTS, STEPS, work.step))
    problem = work.problem()
    return lambda: fj.simulate(problem, learner, seeds, method="seeds", progress=False).losses[:, -1]


def entrants(work, other_algorithms):
    """Each runner with a number of seeds at which it is efficient."""
    more = max(1, 512 // work.rounds) ** 2
    seeds = {ftpl_jax: 256 * more, baselines.plain_jax: (4 if work.loss is well else 32) * more}
    if jax.default_backend() != "cpu":
        return {ftpl_jax: 8192, baselines.plain_jax: 2048}
    if work.loss not in (well, sigmoid) or work.ball or work.respond:
        return seeds
    seeds |= {baselines.numba_loops: 8 * more, baselines.numba_vectorised: 64 * more}
    if other_algorithms:
        seeds[baselines.scipy_loop] = 2
    if other_algorithms and work.loss is well and work.dim <= 2:
        seeds[baselines.numba_grid] = 512
    return seeds


def measure(name, work, repeats, other_algorithms, our_seeds):
    seeds, runs, totals, first, best = entrants(work, other_algorithms), {}, {}, {}, {}
    seeds[ftpl_jax] = our_seeds or seeds[ftpl_jax]
    for build, count in seeds.items():
        runs[build], building = timed(partial(build, work, count))
        totals[build], running = timed(runs[build])
        first[build], best[build] = building + running, running
    for _ in range(repeats - 1):
        for build, run in runs.items():
            best[build] = min(best[build], timed(run)[1])
    cost = {build: best[build] / count / work.rounds * 1e6 for build, count in seeds.items()}
    for build, count in seeds.items():
        print_row(
            name,
            build.__name__,
            count,
            f"{first[build] - best[build]:.1f}",
            f"{cost[build]:.2f}",
            f"{cost[build] / cost[ftpl_jax]:.2f}",
            str(fj.Estimate.of(totals[build])),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"names, or groups: {list(GROUPS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seeds", type=int, help="for ftpl_jax; by default 256, or more under 512 rounds")
    parser.add_argument("--other-algorithms", action="store_true", help="also time scipy_loop and numba_grid")
    options = parser.parse_args()
    print(machine(), end="\n\n")
    print_header("workload", "runner", "seeds", "compile s", "µs per seed-round", "ratio", "total loss")
    for name, work in named(options.workloads).items():
        measure(name, work, max(options.repeats, 2), options.other_algorithms, options.seeds)


if __name__ == "__main__":
    main()
