"""Runs audits, and the pilot that chooses the default oracle's effort."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.engine.auditor import Auditor
from ftpl_jax.engine.chunks import Batched, in_chunks
from ftpl_jax.engine.rounds import play
from ftpl_jax.learners import Leader
from ftpl_jax.oracles.multistart import default_oracle, stronger_than
from ftpl_jax.problem import Problem
from ftpl_jax.results.audit import Audit
from ftpl_jax.setting import Setting

_WIDTH = 4  # seeds in a batch
_LEAST_SEEDS = 8
_PILOT_SEEDS = range(2**31, 2**31 + _LEAST_SEEDS)  # no run reaches these numbers
_PILOT_ROUNDS = 128
_BUDGET = 0.1  # of the run's evaluations
_NEGLIGIBLE = 0.01  # of the regret
_MOST_EFFORT = 2


class _Rechecked(NamedTuple):
    gaps: Array
    shifts: Array
    sigma_norms: Array
    losses: RunningSum
    sequence: PyTree


def audit_run(
    problem: Problem, learner: Leader, setting: Setting, key: Array, seeds: int, counted: bool
) -> Audit:
    """Recheck the first seeds of a run. The budget goes on more rounds first, and then on more seeds.

    An audit that is `counted` in the interval is never smaller than a pilot, lest its noise widen that.
    """
    oracle, horizon = learner.search, problem.rounds
    solves = int(_BUDGET * seeds * horizon * oracle.evaluations / stronger_than(oracle).evaluations)
    audited = max(_LEAST_SEEDS, min(solves // horizon, seeds) // _WIDTH * _WIDTH)
    rounds = int(np.clip(solves // audited, min(_PILOT_ROUNDS if counted else 4, horizon), horizon))
    return _recheck(
        problem, learner, setting, key, range(audited), rounds, problem.adversary.adaptive or oracle.warm
    )[0]


def enough_effort(
    problem: Problem,
    learner: Leader,
    setting: Setting,
    key: Array,
    least_loss: Callable[[PyTree], np.ndarray],
) -> int:
    """The least effort of the default oracle whose shift in a pilot run is negligible beside the regret.

    `least_loss` gives the comparator's loss for a batch of sequences.
    """
    for effort in range(_MOST_EFFORT):
        trial = learner._with(oracle=default_oracle(effort))
        audit, run = _recheck(problem, trial, setting, key, _PILOT_SEEDS, _PILOT_ROUNDS, True)
        error = abs(audit.shift.mean) + audit.shift.stderr
        if not error > 0:  # also when a loss is NaN, which the run itself will report
            return effort
        if error <= _NEGLIGIBLE * abs(np.mean(run.losses.on_host()[:, -1] - least_loss(run.sequence))):
            return effort
    return _MOST_EFFORT


def _recheck(
    problem: Problem, learner: Leader, setting: Setting, key: Array, seeds: range, rounds: int, play_all: bool
) -> tuple[Audit, _Rechecked]:
    edges = np.linspace(0, problem.rounds, min(rounds, problem.rounds) + 1).round().astype(int)
    sampled = np.random.default_rng([*jax.random.key_data(key).tolist(), seeds.start]).integers(
        edges[:-1], edges[1:]
    )
    solves = np.full(problem.rounds, play_all, np.int32)
    solves[sampled] = 2
    auditor = Auditor(learner, stronger_than(learner.search), jax.device_put(solves))
    batched = Batched(_one_seed, (problem, auditor, setting, History.empty(problem), key), _WIDTH)

    def job(numbers: np.ndarray, device: object) -> _Rechecked:
        run = batched(numbers + seeds.start, device)
        gaps, shifts, norms = (part[:, sampled].astype(np.float64) for part in run[:3])
        return _Rechecked(gaps, shifts, norms, run.losses, run.sequence if seeds == _PILOT_SEEDS else None)

    run = in_chunks(job, len(seeds), batched.width)
    return Audit(sampled, np.diff(edges), *run[:3]), run


def _one_seed(
    problem: Problem, auditor: Auditor, setting: Setting, past: History, key: Array, seed: Array
) -> _Rechecked:
    run = play(problem, auditor, setting, past, key, seed)

    def shift(played: Array, better: Array, z: PyTree) -> Array:
        return problem.loss.at_vector(played, z) - problem.loss.at_vector(better, z)

    shifts = jax.lax.map(lambda inputs: shift(*inputs), (run.actions, run.infos.point, run.sequence))
    shifts = jnp.where(run.infos.gap > 0, shifts, 0)
    return _Rechecked(run.infos.gap, shifts, run.infos.sigma_norm, run.losses, run.sequence)
