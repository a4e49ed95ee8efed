"""`simulate`, `compare` and `prepare`: from a problem and learners to results."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps

from jax import Array

from ftpl_jax._core.interrupts import interruptible
from ftpl_jax.learners import Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.result import Result
from ftpl_jax.runtime.chunk_store import ChunkStore
from ftpl_jax.simulation.estimators.seeds import with_enough_effort
from ftpl_jax.simulation.experiment import Experiment
from ftpl_jax.simulation.measures import Measure
from ftpl_jax.simulation.options import Options


def _explains_seed[**Arguments, Value](call: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """For `seed=3` Python would suggest `seeds`, which means something else."""

    @wraps(call)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if "seed" in kwargs:
            raise TypeError(
                f"{call.__name__} has no seed: seeds= is how many to run, and key= picks the random numbers"
            )
        return call(*args, **kwargs)

    return checked


@_explains_seed
@interruptible()
def simulate(
    problem: Problem,
    learner: Learner,
    seeds: int | None = None,
    tolerance: float | None = None,
    key: int | Array = 0,
    *,
    method: str = "auto",
    comparator: Oracle | None = None,
    audit: bool = True,
    switches: int | None = None,
    measures: Mapping[str, Measure] | None = None,
    record_actions: bool = False,
    progress: bool = True,
) -> Result:
    """Estimate a learner's expected regret, with a 95% interval.

    Args:
        problem: What is played.
        learner: Who plays it.
        seeds: How many seeds to sample: by default 1,024, or with a tolerance at least 256.
        tolerance: Sample until the cumulative regret's Monte Carlo half-width is at most this.
        key: A number or a JAX key. The same key gives the same result.
        method: "seeds" for plain independent seeds, "sobol", "law", or "auto" for the fastest that is valid.
        comparator: The search for the best action in hindsight, in place of the default.
        audit: Check the learner's oracle against a stronger search. Without this the default oracle stays
            at its least effort, and its errors are not counted in the interval.
        switches: Also measure dynamic regret, and switching regret with up to so many changes of action.
        measures: What else to sum over the rounds, by name; see `fj.measures`.
        record_actions: Keep every action of every seed, which takes memory in seeds times rounds.
        progress: Show a bar on standard error once a run has taken two seconds.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1), data=[[1.0], [1.0], [1.0]])
        >>> fj.simulate(problem, fj.FTL(), seeds=2).regret.mean
        0.5
    """
    options = Options(seeds, tolerance, key, method, comparator, audit, switches, measures, record_actions)
    experiment = Experiment(problem, [learner], options)
    return experiment.run(type(learner).__name__, learner, options, progress)


@_explains_seed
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
    measures: Mapping[str, Measure] | None = None,
    record_actions: bool = False,
    progress: bool = True,
) -> Comparison:
    """Run several learners on common random numbers.

    `learners` is a list, or a dict by name. The other arguments are `simulate`'s, and hold for each learner.
    """
    options = Options(seeds, tolerance, key, method, comparator, audit, switches, measures, record_actions)
    named = _by_name(learners)
    experiment = Experiment(problem, named.values(), options)
    return Comparison(
        {name: experiment.run(name, learner, options, progress) for name, learner in named.items()}
    )


@interruptible()
def prepare(problem: Problem, learner: Learner, key: int | Array = 0) -> tuple[Learner, Setting]:
    """The learner and setting as plain seeds fix them before play, for stepping by hand.

    The learner's default oracle has its effort chosen, and the setting has L if the learner needs it.
    """
    options = Options(key=key)
    run = Experiment(problem, [learner], options).begin(learner, options, ChunkStore())
    return with_enough_effort(run), run.setting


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
