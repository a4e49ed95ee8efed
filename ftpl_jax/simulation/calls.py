"""`simulate`, `compare` and `prepare`: from a problem and learners to results."""

from collections.abc import Mapping, Sequence
from typing import Any

from jax import Array

from ftpl_jax._core.interrupts import interruptible
from ftpl_jax.learners import Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.result import Result
from ftpl_jax.simulation.experiment import Experiment
from ftpl_jax.simulation.options import Options


def simulate(
    problem: Problem,
    learner: Learner,
    seeds: int | None = None,
    tolerance: float | None = None,
    key: int | Array = 0,
    **options: Any,
) -> Result:
    """Estimate a learner's expected regret, with a 95% interval.

    Args:
        problem: What is played.
        learner: Who plays it.
        seeds: How many seeds to sample: by default 1,024, or with a tolerance at least 256.
        tolerance: Sample until the cumulative regret's Monte Carlo half-width is at most this.
        key: A number or a JAX key. The same key gives the same result.
        **options: `compare`'s `method`, `comparator`, `audit`, `switches`, `record_actions` and `progress`.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1), data=[[1.0], [1.0], [1.0]])
        >>> fj.simulate(problem, fj.FTL(), seeds=2).regret.mean
        0.5
    """
    if "seed" in options:
        raise TypeError("simulate has no seed: seeds= is how many to run, and key= picks the random numbers")
    name = type(learner).__name__
    return compare(problem, {name: learner}, seeds, tolerance, key, **options)[name]


@interruptible()
def compare(
    problem: Problem,
    learners: Mapping[str, Learner] | Sequence[Learner],
    seeds: int | None = None,
    tolerance: float | None = None,
    key: int | Array = 0,
    *,
    method: str = "auto",
    comparator: Oracle | None = None,
    audit: bool = True,
    switches: int | None = None,
    record_actions: bool = False,
    progress: bool = True,
) -> Comparison:
    """Run several learners on common random numbers.

    Args:
        problem: What is played.
        learners: A list of learners, or a dict of them by name.
        seeds: As for `simulate`.
        tolerance: As for `simulate`; it holds for each learner.
        key: A number or a JAX key.
        method: "seeds" for plain independent seeds, "sobol", "law", or "auto" for the fastest that is valid.
        comparator: The search for the best action in hindsight, in place of the default.
        audit: Check the learner's oracle against a stronger search. Without this the default oracle stays
            at its least effort, and its errors are not counted in the interval.
        switches: Also measure dynamic regret, and switching regret with up to so many changes of action.
        record_actions: Keep every action of every seed, which takes memory in seeds times rounds.
        progress: Show a bar on standard error once a run has taken two seconds.
    """
    options, named = Options(seeds, tolerance, method, record_actions, progress), _by_name(learners)
    experiment = Experiment(problem, named.values(), key, comparator, audit, switches)
    return Comparison({name: experiment.run(name, learner, options) for name, learner in named.items()})


@interruptible()
def prepare(problem: Problem, learner: Learner, key: int | Array = 0) -> tuple[Learner, Setting]:
    """The learner and setting as plain seeds fix them before play, for stepping by hand.

    The learner's default oracle has its effort chosen, and the setting has L if the learner needs it.
    """
    return Experiment(problem, [learner], key).prepare(learner)


def _by_name(learners: Mapping[str, Learner] | Sequence[Learner]) -> dict[str, Learner]:
    if not isinstance(learners, Mapping | Sequence) or not learners:
        raise ValueError("learners must be a list of learners, or a dict of them by name, with at least one")
    if isinstance(learners, Mapping):
        return {str(name): learner for name, learner in learners.items()}
    kinds = [type(learner).__name__ for learner in learners]
    names = [
        kind if kinds.count(kind) == 1 else f"{kind} {kinds[: i + 1].count(kind)}"
        for i, kind in enumerate(kinds)
    ]
    return dict(zip(names, learners, strict=True))
