"""Gap against time beside other optimizers: `python -m bench.oracle_peers [FUNCTION ...] [--all-rows]`.

Each solves fn(x) - <sigma, x> for the same 1,000 sigmas. JAX solvers are compiled beforehand, and all run
through the same chunks on all cores. SciPy gets a compiled function and gradient, solves the first 12, and is
credited with perfect use of all cores. A gap is measured from the least value that anyone found.

For each peer setting, the ratio is its time over that of our fastest setting with no larger a mean gap on
the same objectives. The table has each family's least ratio; 0 means that no setting of ours matched its gap.

On JAX 0.12.2 jaxopt's compiled solver does not return on eggholder-2d, so name the other functions.
"""

import argparse
import os
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import jaxopt
import numpy as np
from evosax.algorithms import CMA_ES
from scipy import optimize

import ftpl_jax as fj
from bench.timing import machine, print_header, print_row, timed
from ftpl_jax.oracles import MultiStart
from ftpl_jax.runtime.workers import Batched, in_chunks, joined

OBJECTIVES, SCIPY_OBJECTIVES = 1000, 12
FUNCTIONS = [
    "eggholder-2d",
    "shubert-2d",
    "hartmann-3d",
    "shekel-4d",
    "rastrigin-5d",
    "styblinski-tang-10d",
    "levy-20d",
]
OURS = [
    MultiStart(2, 10, polish=0, screen=False),
    MultiStart(2, 4, polish=0),
    MultiStart(2, 12, polish=0),
    MultiStart(8, 12, polish=20),
    MultiStart(8, 12, polish=20, passes=4),
    MultiStart(8, 18, polish=40, passes=16),
    MultiStart(8, 24, polish=60, passes=64),
    MultiStart(8, 24, polish=60, passes=256),
]


def on_all_cores(solve, arguments, sigmas):
    """The points, and the seconds per solve."""
    batched = Batched(solve, arguments, 250, (sigmas[0], np.uint32(0)))

    def run():
        return joined(
            list(in_chunks(lambda i, device: batched((sigmas[i], i), device), len(sigmas), batched.width))
        )

    points, seconds = timed(run)
    repeats = min(int(0.5 / seconds), 20)  # short runs are noisy
    return points, min([seconds] + [timed(run)[1] for _ in range(repeats)]) / len(sigmas)


def our_solve(oracle, objective, row):
    return oracle.solve(objective, row[0], jax.random.key(row[1])).point


def ours(fn, box, sigmas):
    """Evaluating the pool of candidates, which all the objectives share, is counted."""
    problem = fj.Problem(lambda x, _: fn(x), box, np.zeros((1, 0)))

    def pooled():
        return jax.block_until_ready(fj.History.empty(problem).add(np.zeros(0)))

    pooled()
    objective, pooling = timed(pooled)
    for oracle in OURS:
        points, seconds = on_all_cores(our_solve, (oracle, objective), sigmas)
        yield str(oracle), points, seconds + oracle.screen * pooling / len(sigmas)


def jax_peers(fn, box, sigmas):
    """Both work on the unit cube, and on the function over its spread, as their default step sizes expect."""
    low, widths, spread = jnp.asarray(box.low), box.widths, spread_of(fn, box)

    def scaled(unit, sigma):
        return (fn(low + unit * widths) - sigma @ (low + unit * widths)) / spread

    def projected_gradient(starts, steps, row):
        solver = jaxopt.ProjectedGradient(scaled, jaxopt.projection.projection_box, maxiter=steps, tol=1e-4)
        units = jax.random.uniform(jax.random.key(row[1]), (starts, box.dim))
        ends = jax.vmap(lambda unit: solver.run(unit, (0.0, 1.0), row[0]).params)(units)
        return low + ends[jnp.nanargmin(jax.vmap(scaled, (0, None))(ends, row[0]))] * widths

    def cma_es(population, generations, row):
        strategy = CMA_ES(population, jnp.zeros(box.dim))
        params, keys = (
            strategy.default_params.replace(std_init=0.3),
            jax.random.split(jax.random.key(row[1]), generations),
        )

        def generation(state, key):
            trials, state = strategy.ask(key, state, params)
            inside = trials.clip(0, 1)
            fitness = jax.vmap(scaled, (0, None))(inside, row[0]) + jnp.sum((trials - inside) ** 2, 1)
            return strategy.tell(key, trials, fitness, state, params)[0], None

        state = jax.lax.scan(generation, strategy.init(keys[0], jnp.full(box.dim, 0.5), params), keys)[0]
        return low + state.best_solution.clip(0, 1) * widths

    for starts, steps in ((2, 10), (8, 20), (64, 30)):
        yield (
            f"jaxopt, {starts} starts of {steps}",
            *on_all_cores(partial(projected_gradient, starts, steps), (), sigmas),
        )
    for size, generations in ((12, 30), (64, 80)):
        yield (
            f"CMA-ES, {size} for {generations}",
            *on_all_cores(partial(cma_es, size, generations), (), sigmas),
        )


def scipy_peers(fn, box, sigmas):
    bounds, rng = list(zip(box.low, box.high, strict=True)), np.random.default_rng(0)
    value, both = jax.jit(lambda x, s: fn(x) - s @ x), jax.jit(jax.value_and_grad(lambda x, s: fn(x) - s @ x))
    value(box.low, sigmas[0]), both(box.low, sigmas[0])

    def restarted(starts, f, gradient, sigma):
        def pair(x):
            return tuple(np.asarray(part, float) for part in both(x, sigma))

        xs = rng.uniform(box.low, box.high, (starts, box.dim))
        return min((optimize.minimize(pair, x, jac=True, bounds=bounds) for x in xs), key=lambda fit: fit.fun)

    def local(gradient):
        return {"method": "L-BFGS-B", "jac": gradient, "bounds": bounds}

    solvers = {
        "L-BFGS-B, 1 start": partial(restarted, 1),
        "L-BFGS-B, 16 starts": partial(restarted, 16),
        "direct": lambda f, gradient, _: optimize.direct(f, bounds),
        "shgo": lambda f, gradient, _: optimize.shgo(
            f, bounds, n=64, sampling_method="sobol", minimizer_kwargs=local(gradient)
        ),
        "dual_annealing": lambda f, gradient, _: optimize.dual_annealing(
            f, bounds, maxiter=300, rng=0, minimizer_kwargs=local(gradient)
        ),
    }
    if box.dim > 5:
        del solvers["shgo"]  # its triangulation takes minutes there

    def solve(solver, sigma):
        return solver(
            lambda x: float(value(x, sigma)), lambda x: np.asarray(both(x, sigma)[1], float), sigma
        ).x

    for name, solver in solvers.items():
        points, seconds = timed(
            lambda solver=solver: [solve(solver, sigma) for sigma in sigmas[:SCIPY_OBJECTIVES]]
        )
        yield name, np.array(points), seconds / SCIPY_OBJECTIVES / os.cpu_count()


def spread_of(fn, box):
    return float(jax.vmap(fn, 1)(box.sample(jax.random.key(0), 4096)).std())


def measure(name, all_rows):
    fn, box, _ = fj.catalog.FUNCTIONS[name]
    spread = spread_of(fn, box)
    sigmas = (
        np.random.default_rng(0).exponential(size=(OBJECTIVES, box.dim))
        * spread
        / (box.high - box.low)
        / box.dim
    ).astype(np.float32)
    families, least = {}, np.full(OBJECTIVES, np.inf)
    for family in (ours, jax_peers, scipy_peers):
        families[family] = {}
        for label, points, seconds in family(fn, box, sigmas):
            values = np.asarray(jax.vmap(fn)(points), float) - (sigmas[: len(points)] * points).sum(1)
            least[: len(values)] = np.fmin(least[: len(values)], values)
            families[family][label] = values, seconds

    def gap(values):
        return np.mean(values - least[: len(values)]) / spread

    def ratio(theirs, their_seconds):
        allowed = max(
            gap(theirs), 1e-6 * (1 + np.abs(least).mean() / spread)
        )  # below this, float32 rounding decides
        return max(
            [0]
            + [
                their_seconds / s
                for values, s in families[ours].values()
                if gap(values[: len(theirs)]) <= allowed
            ]
        )

    cells = []
    for family in (jax_peers, scipy_peers):
        label = min(families[family], key=lambda label, family=family: ratio(*families[family][label]))
        cells += [f"{ratio(*families[family][label]):.3g}", label]
    print_row(name, *cells)
    for label, (values, seconds) in (row for rows in families.values() for row in rows.items() if all_rows):
        print(f"    {label:75}{seconds * 1e6:10.1f} µs, mean gap {gap(values):.1e} of the spread")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=FUNCTIONS)
    parser.add_argument("--all-rows", action="store_true", help="also print every setting's time and gap")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine(), end="\n\n")
    print_header("function", "ratio to JAX peers", "closest", "ratio to SciPy", "closest")
    for name in options.functions:
        measure(name, options.all_rows)


if __name__ == "__main__":
    main()
