"""Independent seeds, each played from the first round to the last. It suits every learner and adversary."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from ftpl_jax.cumulative import History
from ftpl_jax.learners import Leader, Learner
from ftpl_jax.learners.base import innermost
from ftpl_jax.problems.faults import raise_first_fault
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.runtime.chunk_store import Rows, Work
from ftpl_jax.runtime.workers import Batched, chunk_width
from ftpl_jax.simulation.audits.oracle import with_enough_search, with_oracle_audit
from ftpl_jax.simulation.audits.sampler import with_enough_sampling, with_sampler_audit
from ftpl_jax.simulation.estimators.base import Estimator
from ftpl_jax.simulation.estimators.paths import by_paths, is_deterministic
from ftpl_jax.simulation.measuring import MeasureSet
from ftpl_jax.simulation.play import Play, play
from ftpl_jax.simulation.run import Outcome, Run

# A variance from fewer seeds is too often low by chance for a run to stop on it.
_LEAST_TO_STOP = 256
_MOST_GROWTH = 16
_FEW_DEPARTURES = 10


class Seeds(Estimator):
    name = "seeds"

    def why_not(self, run: Run) -> str | None:
        return None

    def estimate(self, run: Run) -> Outcome:
        given = innermost(run.learner)
        has_default_oracle = isinstance(given, Leader) and given.oracle is None
        learner = with_enough_effort(run)
        run = run._replace(learner=learner, comparator=run.comparator.ahead_of(learner))
        has_one_path = run.store.decided("deterministic", partial(is_deterministic, run))
        outcome = by_paths(run) if has_one_path else by_seeds(run)
        outcome = with_sampler_audit(run, outcome)
        outcome = with_oracle_audit(run, outcome, counted=has_default_oracle)
        settings = learner.describe(run.setting) | {"comparator": run.comparator.search}
        return outcome._replace(settings=settings | outcome.settings)


def with_enough_effort(run: Run) -> Learner:
    """The learner, with its default oracle or Hedge's sampler chosen by a pilot."""
    return with_enough_sampling(run._replace(learner=with_enough_search(run)))


def by_seeds(run: Run, stream: str = "seeds") -> Outcome:
    problem = run.problem
    options = run.options
    comparator = run.comparator
    seeds = options.least_seeds if options.tolerance is None else max(options.least_seeds, _LEAST_TO_STOP)
    past = run.learner.empty_past(problem.setting)
    rereads_own_past = isinstance(innermost(run.learner), Leader) and not problem.adversary.one_sequence
    own_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(past.terms.data)) if rereads_own_past else 0
    width = run.store.decided(f"width-for-{seeds}", partial(chunk_width, seeds, own_bytes))
    arguments = (problem, run.learner, run.setting, past, run.key, run.measures)
    batched = cache(partial(Batched, _recorded if options.record_actions else _unrecorded, arguments, width))

    def compute(first: int, count: int, device: Any) -> Rows:
        played = batched()(np.arange(first, first + count, dtype=np.uint32), device)
        rows = {} if comparator.shared else comparator.of_seeds(played.sequence, device)
        bad_in_domain = rows.pop("bad_loss", problem.rounds)
        raise_first_fault(problem.rounds, first, bad_in_domain, played.bad_loss, played.bad_action)
        rows["losses"] = played.losses.on_host()
        if options.record_actions:
            rows["actions"] = played.actions
        if run.measures:
            rows["measured"] = played.measured.on_host()
            run.measures.check_finite(rows["measured"], first, problem.rounds)
        return rows

    while True:
        (rows,) = run.gather(Work(stream, seeds, width, compute))
        regrets = rows["losses"][:, -1] - (0 if comparator.shared else rows["best_losses"][:, -1])
        unseen = _unseen_outcomes(regrets, lambda: comparator.sampled_range)
        excess = 0 if options.tolerance is None else _shortfall(regrets, unseen, options.tolerance)
        if excess <= 1:
            break
        options.check_reachable(seeds * excess)
        seeds = math.ceil(seeds * min(1.02 * excess, _MOST_GROWTH) / width) * width
    measured = rows.pop("measured", None)
    return Outcome(
        rows.pop("losses"),
        {"method_detail": "independent seeds"},
        actions=rows.pop("actions", None),
        own_comparators=rows or None,
        margins=unseen,
        measured=measured,
        measure_margins=0.0 if measured is None else _unseen_in_measures(run, measured),
    )


def _unseen_outcomes(samples: np.ndarray, one_rounds_range: Callable[[], float]) -> float:
    """Where nearly all seeds agree, room for an outcome so rare that none met it: the rule of three."""
    departures = np.abs(samples - np.median(samples))
    if np.count_nonzero(departures) >= min(_FEW_DEPARTURES, len(samples) / 2):
        return 0.0
    return 3 / len(samples) * max(one_rounds_range(), departures.max())


def _unseen_in_measures(run: Run, measured: np.ndarray) -> np.ndarray:
    """`_unseen_outcomes` as `[curves, checkpoints]`."""
    assert run.measures
    ranges = cache(partial(run.measures.sampled_ranges, run.learner, run.setting, run.comparator.sequence))

    def of_curve(curve: int) -> list[float]:
        return [_unseen_outcomes(samples, lambda: ranges()[curve]) for samples in measured[:, curve].T]

    return np.array([of_curve(curve) for curve in range(measured.shape[1])])


def _shortfall(regrets: np.ndarray, unseen: float, tolerance: float) -> float:
    """How many times as many seeds the tolerance takes. `unseen` falls as their number, not as its root."""
    half_width = Estimate.of(regrets).half_width
    return ((half_width + math.sqrt(half_width**2 + 4 * unseen * tolerance)) / (2 * tolerance)) ** 2


def _reduced(
    record_actions: bool,
    problem: Problem,
    learner: Learner,
    setting: Setting,
    past: History,
    key: Array,
    measures: MeasureSet | None,
    seed: Array,
) -> Play:
    """`play`, less the parts that grow with the rounds and are not needed."""
    played = play(problem, learner, setting, past, key, seed, measures)
    sequence = None if problem.adversary.one_sequence else played.sequence
    actions = played.actions if record_actions else None
    return Play(
        played.losses, played.bad_loss, played.bad_action, sequence, actions, measured=played.measured
    )


_recorded = partial(_reduced, True)
_unrecorded = partial(_reduced, False)
