"""`simulate` and `compare`: from a problem and learners to results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from ftpl_jax import checks
from ftpl_jax.compiler import tuned_jit
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.engine.chunks import over_seeds
from ftpl_jax.engine.pilot import lipschitz_source, setting_for
from ftpl_jax.engine.rounds import checkpoints, draw_sequence, play
from ftpl_jax.engine.streams import pilot_key, root_key
from ftpl_jax.learners import Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.problem import Problem
from ftpl_jax.results.comparator import Hindsight, Search, hindsight
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.faults import raise_first_fault
from ftpl_jax.results.result import Result
from ftpl_jax.setting import Setting


def simulate(
    problem: Problem,
    learner: Learner,
    seeds: int = 1024,
    *,
    key: int | Array = 0,
    comparator: Oracle | None = None,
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
        record_actions: Keep every action of every seed, which takes memory in seeds times rounds.
        progress: Show a bar on standard error once a run has taken two seconds.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1), data=[[1.0], [1.0], [1.0]])
        >>> fj.simulate(problem, fj.FTL(), seeds=2).regret.mean
        0.5
    """
    (result,) = each_result(problem, [learner], seeds, key, comparator, record_actions, progress)
    return result


def compare(
    problem: Problem,
    learners: Mapping[str, Learner] | Sequence[Learner],
    seeds: int = 1024,
    *,
    key: int | Array = 0,
    comparator: Oracle | None = None,
    record_actions: bool = False,
    progress: bool = True,
) -> Comparison:
    """Run several learners, in a list or a dict by name, on common random numbers.

    The other arguments are those of `simulate`.
    """
    results = each_result(problem, learners, seeds, key, comparator, record_actions, progress)
    return Comparison({result.name: result for result in results})


def each_result(
    problem: Problem,
    learners: Mapping[str, Learner] | Sequence[Learner],
    seeds: int,
    key: int | Array,
    comparator: Oracle | None = None,
    record_actions: bool = False,
    progress: bool = True,
) -> Iterator[Result]:
    """Each learner's result as soon as it is ready."""
    checks.instance("problem", problem, Problem, "fj.Problem(loss, domain, data)")
    named, seeds = _by_name(learners), checks.whole("seeds", seeds)
    if comparator is not None:
        checks.instance("comparator", comparator, Oracle, "fj.oracles.MultiStart(starts=256)")
    problem, root = problem.checked(), root_key(key)
    search = Search.against(problem, named.values(), comparator)
    shared = _shared_hindsight(problem, search, root) if problem.adversary.one_sequence else None
    settings = {name: setting_for(problem, learner, root) for name, learner in named.items()}
    for name, learner in named.items():
        arguments = (
            search if shared is None else None,
            problem,
            learner,
            settings[name],
            History.empty(problem),
            root,
        )
        with tqdm(desc=name, total=seeds, unit="seed", delay=2, leave=False, disable=not progress) as bar:
            run = _gather(
                _one_seed_recorded if record_actions else _one_seed, arguments, seeds, problem.rounds, bar
            )
        best = shared or run.hindsight
        assert best is not None
        yield Result(
            name=name,
            checkpoints=checkpoints(problem.rounds),
            losses=run.losses.on_host(),
            best_losses=best.losses.on_host(),
            best_action=problem.domain.unflatten(np.asarray(best.points)[..., -1, :]),
            settings=_described(problem, learner, settings[name], search, root),
            actions=problem.domain.unflatten(run.actions) if record_actions else None,
        )


class _Run(NamedTuple):
    losses: RunningSum
    bad_loss: Array
    bad_action: Array
    hindsight: Hindsight | None
    actions: Array | None


def _one_seed(
    search: Search | None,
    problem: Problem,
    learner: Learner,
    setting: Setting,
    past: History,
    key: Array,
    seed: Array,
    record: bool = False,
) -> _Run:
    run = play(problem, learner, setting, past, key, seed)
    best = None if search is None else hindsight(search, run.sequence, pilot_key(key))
    best = best and best._replace(points=best.points[-1:])
    return _Run(run.losses, run.bad_loss, run.bad_action, best, run.actions if record else None)


_one_seed_recorded = partial(_one_seed, record=True)


def _gather(function: object, arguments: tuple[object, ...], seeds: int, rounds: int, bar: tqdm) -> _Run:
    chunks, done = [], 0
    with closing(over_seeds(function, arguments, seeds)) as stream:
        for chunk in stream:
            in_domain = chunk.hindsight.bad_loss if chunk.hindsight else rounds
            raise_first_fault(rounds, done, in_domain, chunk.bad_loss, chunk.bad_action)
            chunks.append(chunk)
            done += len(chunk.bad_loss)
            bar.update(len(chunk.bad_loss))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)


def _on_shared_sequence(problem: Problem, search: Search, key: Array) -> Hindsight:
    return hindsight(search, draw_sequence(problem, key, 0), pilot_key(key))


def _shared_hindsight(problem: Problem, search: Search, key: Array) -> Hindsight:
    best = tuned_jit(_on_shared_sequence, jax.default_backend())(problem, search, key)
    raise_first_fault(problem.rounds, 0, np.array([best.bad_loss]), problem.rounds, problem.rounds)
    return best


def _by_name(learners: Mapping[str, Learner] | Sequence[Learner]) -> dict[str, Learner]:
    if not isinstance(learners, Mapping | Sequence) or not learners:
        raise ValueError("learners must be a list of learners, or a dict of them by name, with at least one")
    for learner in learners.values() if isinstance(learners, Mapping) else learners:
        checks.instance("learner", learner, Learner, "fj.FTPL(eta=0.1)")
    if isinstance(learners, Mapping):
        return {str(name): learner for name, learner in learners.items()}
    kinds = [type(learner).__name__ for learner in learners]
    names = [
        kind if kinds.count(kind) == 1 else f"{kind} {kinds[: i + 1].count(kind)}"
        for i, kind in enumerate(kinds)
    ]
    return dict(zip(names, learners, strict=True))


def _described(
    problem: Problem, learner: Learner, setting: Setting, search: Search, key: Array
) -> dict[str, float | str]:
    described = {"learner": type(learner).__name__, **learner.describe(setting)}
    if learner.needs_lipschitz and setting.lipschitz is not None:
        described |= {"lipschitz": setting.lipschitz, "lipschitz_source": lipschitz_source(problem)}
    high, low = jax.random.key_data(key).tolist()
    return described | {
        "comparator": str(search.final),
        "key": high << 32 | low,
        "precision": str(checks.float_type()),
        "device": jax.local_devices()[0].device_kind,
        "jax": jax.__version__,
    }
