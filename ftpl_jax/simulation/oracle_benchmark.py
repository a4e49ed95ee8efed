"""Accuracy against speed: several oracles on the same perturbed objectives."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.interrupts import interruptible
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.sequence import extended
from ftpl_jax.learners import FTPL
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.descent import tilt
from ftpl_jax.oracles.difficulty import oracle_fingerprint, stronger_multistart
from ftpl_jax.oracles.exhaustive import Exact
from ftpl_jax.problems.drawing import draw_sequence
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results import plots
from ftpl_jax.results.display import as_html, as_table
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.runtime.workers import Batched, chunk_width, in_chunks
from ftpl_jax.simulation.experiment import Experiment
from ftpl_jax.simulation.lipschitz import setting_for
from ftpl_jax.simulation.options import Options

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STAGES = 4  # the objectives are the cumulative loss after each quarter of the rounds


class OracleScore(NamedTuple):
    """An oracle's time per solve on all cores, its gaps, and FTPL's regret with it."""

    seconds_per_solve: float
    mean_gap: float
    worst_gap: float
    regret: Estimate


@dataclass(frozen=True, repr=False)
class OracleBenchmark:
    """`scores` by the oracles' names. A gap is measured from the least value that any search found."""

    scores: dict[str, OracleScore]

    @property
    def front(self) -> list[str]:
        """The Pareto front, fastest first: each oracle whose mean gap is below that of every faster one."""
        front: list[str] = []
        for name in sorted(self.scores, key=lambda name: self.scores[name].seconds_per_solve):
            if not front or self.scores[name].mean_gap < self.scores[front[-1]].mean_gap:
                front.append(name)
        return front

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw mean gap against time per solve, with the Pareto front and each oracle's regret."""
        points = {
            f"{name}: regret {s.regret}": (s.seconds_per_solve, s.mean_gap) for name, s in self.scores.items()
        }
        return plots.pareto(points, [self.scores[name][:2] for name in self.front], ax)

    def __repr__(self) -> str:
        return as_table(self._table())

    def _repr_html_(self) -> str:
        return as_html(self._table(), header=True)

    def _table(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [("oracle", "µs per solve", "mean gap", "worst gap", "regret", "")]
        for name, (seconds, mean, worst, regret) in self.scores.items():
            mark = "on the front" if name in self.front else ""
            rows.append((name, f"{seconds * 1e6:.1f}", f"{mean:.2g}", f"{worst:.2g}", str(regret), mark))
        return rows


@interruptible()
def benchmark_oracles(
    problem: Problem,
    oracles: Mapping[str, Oracle],
    eta: float | None = None,
    *,
    solves: int = 1024,
    seeds: int = 256,
    key: int | Array = 0,
    progress: bool = True,
) -> OracleBenchmark:
    """Time oracles on the objectives that FTPL meets, and measure what their errors do to its regret.

    Args:
        problem: Gives the objectives: its cumulative loss after each quarter of seed 0's rounds, perturbed.
        oracles: The oracles by name.
        eta: FTPL's rate; None takes it from theory.
        solves: How many objectives. Every oracle gets the same ones, and compiling is not timed.
        seeds: How many seeds for each regret, on common random numbers.
        key: A number or a JAX key.
        progress: Show a bar during the regret runs.
    """
    if not isinstance(oracles, Mapping) or not oracles:
        raise ValueError("oracles must be a dict of oracles by name, with at least one")
    each = -(-checks.whole("solves", solves) // _STAGES)
    seeds = checks.whole("seeds", seeds)
    learners = {name: FTPL(eta, oracle=oracle) for name, oracle in oracles.items()}
    options = Options(seeds, key=key, audit=False)
    experiment = Experiment(problem, learners.values(), options)
    codes = [oracle_fingerprint(experiment.problem, oracle) for oracle in oracles.values()]
    problem = experiment.problem._with_code("".join(codes))
    root = experiment.key
    setting = setting_for(problem, FTPL(eta), root)
    pasts = _stages(problem, History.empty(problem), root)
    reference: Oracle = Exact()
    if not problem.domain.is_solved_exactly:
        stronger = [stronger_multistart(learner.search) for learner in learners.values()]
        reference = max(stronger, key=lambda oracle: oracle.evaluations)

    def solve_all(learner: FTPL) -> tuple[np.ndarray, float]:
        solvers = [Batched(_solve, (learner, setting, past, root), chunk_width(each)) for past in pasts]
        seconds = np.inf
        for _ in range(2):
            start = time.perf_counter()
            solved = [in_chunks(solver, each, solver.width) for solver in solvers]
            seconds = min(seconds, time.perf_counter() - start)
        values = np.concatenate(list(map(_values, pasts, solved, strict=True)))
        return values.astype(np.float64), seconds / (each * _STAGES)

    measured = {name: solve_all(learner) for name, learner in learners.items()}
    least = np.min(
        [solve_all(FTPL(eta, oracle=reference))[0], *(values for values, _ in measured.values())], 0
    )
    scores = {}
    for name, (values, seconds) in measured.items():
        regret = experiment.run(name, learners[name], options, progress).regret
        scores[name] = OracleScore(
            seconds, float(np.mean(values - least)), float(np.max(values - least)), regret
        )
    return OracleBenchmark(scores)


@jit
def _stages(problem: Problem, past: History, key: Array) -> list[History]:
    sequence = draw_sequence(problem, key, 0)
    pasts: list[Any] = [past]
    for stage in range(1, _STAGES + 1):
        pasts.append(extended(pasts[-1], sequence, jnp.int32(-(-problem.rounds * stage // _STAGES))))
    return pasts[1:]


def _solve(learner: FTPL, setting: Setting, past: History, key: Array, number: Array) -> tuple[Array, Array]:
    key = jax.random.fold_in(jax.random.fold_in(key, past.rounds), number)
    action, info = learner.act(learner.init(setting, key), past, key)
    return past.domain.flatten(action), info.sigma


@jit
def _values(past: History, solved: tuple[Array, Array]) -> Array:
    """Every oracle's points are valued by the same code, whatever it reported."""
    points, sigmas = solved
    return tilt(past, None)._replace(sigmas=sigmas.T).probe(points.T, "values").values
