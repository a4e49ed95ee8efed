"""Independent seeds, each played from the first round to the last. It suits every learner and adversary."""

import math
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from ftpl_jax.learners import Leader
from ftpl_jax.problems.faults import raise_first_fault
from ftpl_jax.problems.problem import Problem
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.runtime.chunk_store import Rows, Work
from ftpl_jax.runtime.workers import Batched, chunk_width
from ftpl_jax.simulation.play import Play, play
from ftpl_jax.simulation.run import Outcome, Run

# A variance from fewer seeds is too often low by chance for a run to stop on it.
_LEAST_TO_STOP = 256
_MOST_GROWTH = 16
_FEW_DEPARTURES = 10


def by_seeds(run: Run, stream: str = "seeds") -> Outcome:
    problem, options, comparator = run.problem, run.options, run.comparator
    seeds = options.least_seeds if options.tolerance is None else max(options.least_seeds, _LEAST_TO_STOP)
    past = run.learner.empty_past(problem.setting)
    rereads = isinstance(run.learner, Leader) and not problem.adversary.one_sequence
    own_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(past.terms.data)) * rereads
    width = run.store.decided(f"width-for-{seeds}", partial(chunk_width, seeds, own_bytes))
    arguments = (problem, run.learner, run.setting, past, run.key)
    batched = cache(partial(Batched, _recorded if options.record_actions else _unrecorded, arguments, width))

    def compute(first: int, count: int, device: Any) -> Rows:
        played = batched()(np.arange(first, first + count, dtype=np.uint32), device)
        best = {} if comparator.shared else comparator.of_seeds(played.sequence, device)
        in_domain = best.pop("bad_loss", problem.rounds)
        raise_first_fault(problem.rounds, first, in_domain, played.bad_loss, played.bad_action)
        recorded = {"actions": played.actions} if options.record_actions else {}
        return {"losses": played.losses.on_host()} | recorded | best

    while True:
        (rows,) = run.gather(Work(stream, seeds, width, compute))
        regrets = rows["losses"][:, -1] - (0 if comparator.shared else rows["best_losses"][:, -1])
        unseen = _unseen_outcomes(run, regrets)
        excess = 0 if options.tolerance is None else _shortfall(regrets, unseen, options.tolerance)
        if excess <= 1:
            break
        options.check_reachable(seeds * excess)
        seeds = math.ceil(seeds * min(1.02 * excess, _MOST_GROWTH) / width) * width
    return Outcome(
        rows.pop("losses"),
        {"method_detail": "independent seeds"},
        actions=rows.pop("actions", None),
        own_comparators=rows or None,
        margins=unseen,
    )


def _unseen_outcomes(run: Run, regrets: np.ndarray) -> float:
    """Where nearly all seeds agree, room for an outcome so rare that none met it: the rule of three."""
    departures = np.abs(regrets - np.median(regrets))
    if np.count_nonzero(departures) >= min(_FEW_DEPARTURES, len(regrets) / 2):
        return 0.0
    return 3 / len(regrets) * max(run.comparator.sampled_range, departures.max())


def _shortfall(regrets: np.ndarray, unseen: float, tolerance: float) -> float:
    """How many times as many seeds the tolerance takes. `unseen` falls as their number, not as its root."""
    half_width = Estimate.of(regrets).half_width
    return ((half_width + math.sqrt(half_width**2 + 4 * unseen * tolerance)) / (2 * tolerance)) ** 2


def _reduced(record_actions: bool, problem: Problem, *arguments: Any) -> Play:
    """`play`, less the parts that grow with the rounds and are not needed."""
    run = play(problem, *arguments)
    sequence = None if problem.adversary.one_sequence else run.sequence
    actions = run.actions if record_actions else None
    return Play(run.losses, run.bad_loss, run.bad_action, sequence, actions)


_recorded, _unrecorded = partial(_reduced, True), partial(_reduced, False)
