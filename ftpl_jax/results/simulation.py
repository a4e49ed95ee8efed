"""`simulate`, `compare` and `prepare`: from a problem and learners to results."""

from collections.abc import Mapping, Sequence

from jax import Array

from ftpl_jax import checks
from ftpl_jax.learners import Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.problem import Problem
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.experiment import Experiment
from ftpl_jax.results.result import Result
from ftpl_jax.setting import Setting


def simulate(
    problem: Problem,
    learner: Learner,
    seeds: int = 1024,
    *,
    key: int | Array = 0,
    comparator: Oracle | None = None,
    audit: bool = True,
    record_actions: bool = False,
    progress: bool = True,
) -> Result:
    """Estimate a learner's expected regret over independent seeds.

    Args:
        problem: What is played.
        learner: Who plays it.
        seeds: How many independent runs.
        key: A number or a JAX key. The same key gives the same result.
        comparator: The search for the best action in hindsight, in place of the default.
        audit: Check the learner's oracle against a stronger search. Without this the default oracle stays
            at its least effort, and its errors are not counted in the interval.
        record_actions: Keep every action of every seed, which takes memory in seeds times rounds.
        progress: Show a bar on standard error once a run has taken two seconds.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1), data=[[1.0], [1.0], [1.0]])
        >>> fj.simulate(problem, fj.FTL(), seeds=2).regret.mean
        0.5
    """
    checks.whole("seeds", seeds)
    experiment = Experiment(problem, [learner], key, comparator, audit)
    return experiment.run(type(learner).__name__, learner, seeds, record_actions, progress)


def compare(
    problem: Problem,
    learners: Mapping[str, Learner] | Sequence[Learner],
    seeds: int = 1024,
    *,
    key: int | Array = 0,
    comparator: Oracle | None = None,
    audit: bool = True,
    record_actions: bool = False,
    progress: bool = True,
) -> Comparison:
    """Run several learners, in a list or a dict by name, on common random numbers.

    The other arguments are those of `simulate`.
    """
    checks.whole("seeds", seeds)
    named = _by_name(learners)
    experiment = Experiment(problem, named.values(), key, comparator, audit)
    return Comparison(
        {name: experiment.run(name, named[name], seeds, record_actions, progress) for name in named}
    )


def prepare(problem: Problem, learner: Learner, key: int | Array = 0) -> tuple[Learner, Setting]:
    """The learner and setting as `simulate` fixes them before play, for stepping by hand.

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
