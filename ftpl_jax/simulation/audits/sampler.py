"""Checks Hedge's sampler on sequences that no seed's draws affect, and chooses its effort by that."""

from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import chdtrc, ndtri, stdtr, stdtrit

from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.sequence import SharedSequence
from ftpl_jax.learners import Hedge, Learner
from ftpl_jax.learners.base import innermost, with_innermost
from ftpl_jax.problems.faults import raise_first_fault
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.runtime.chunk_store import ChunkStore, Rows, Work
from ftpl_jax.runtime.streams import numpy_generator
from ftpl_jax.runtime.workers import Batched
from ftpl_jax.simulation.audits import population
from ftpl_jax.simulation.comparators.comparator import Comparator
from ftpl_jax.simulation.play import Play, play
from ftpl_jax.simulation.quadrature import Quadrature, first_points, fixed_points, rates
from ftpl_jax.simulation.run import Outcome, Run

_FIRST_SEED = 2**31  # far above the seeds of any run
_GRID_REPLICATES = 8
_CHAIN_REPLICATES = 16
_MOST_EFFORT = 2
_CHANCE = 0.005  # that each test finds a lag where there is none
_SLIGHT = 2e-3  # of the regret


def with_enough_sampling(run: Run) -> Learner:
    """The learner, with the least sampler that passes the audit if Hedge draws for it on a continuum."""
    if (hedge := _audited_hedge(run)) is None:
        return run.learner
    return with_innermost(run.learner, _SamplerAudit.of(run).with_enough_effort(hedge))


def with_sampler_audit(run: Run, outcome: Outcome) -> Outcome:
    hedge = _audited_hedge(run)
    return outcome if hedge is None else _SamplerAudit.of(run).counted(hedge, outcome)


def _audited_hedge(run: Run) -> Hedge | None:
    learner = innermost(run.learner)
    if run.options.audit and isinstance(learner, Hedge) and learner.keeps_density:
        return None if learner.is_discrete(run.problem.domain) else learner
    return None


class _SamplerAudit(NamedTuple):
    problem: Problem
    setting: Setting
    comparator: Comparator
    key: Array
    store: ChunkStore

    @classmethod
    def of(cls, run: Run) -> _SamplerAudit:
        return cls(run.problem, run.setting, run.comparator, run.key, run.store)

    def with_enough_effort(self, learner: Hedge) -> Hedge:
        """Keep a grid whose shift is slight. Otherwise take the cheapest chain that shows no clear lag."""
        if learner.has_grid(self.problem.domain):
            shifts, regret = self._measured(learner, _GRID_REPLICATES)
            shift = Estimate.of(shifts[:, -1])
            if max(-shift.low, shift.high) <= _SLIGHT * regret:
                return learner
        for effort in range(_MOST_EFFORT):
            shifts, regret = self._measured(learner._with(_effort=effort), _CHAIN_REPLICATES)
            if lag(shifts)[-1] <= _SLIGHT * regret:
                return learner._with(_effort=effort)
        return learner._with(_effort=_MOST_EFFORT)

    def counted(self, learner: Hedge, outcome: Outcome) -> Outcome:
        """`outcome` with the sampler's shifts.

        A chain's audit takes as many draws as the run, so that its own noise does not dominate the interval.
        """
        replicates = max(_CHAIN_REPLICATES, len(outcome.losses) // population.SIZE)
        if learner.has_grid(self.problem.domain):
            return outcome._replace(sampler_shifts=self._measured(learner, _GRID_REPLICATES)[0])
        shifts = self._measured(learner, replicates)[0]
        # Where the chain clearly lags, the population may lag as much again.
        return outcome._replace(sampler_shifts=shifts, margins=outcome.margins + lag(shifts))

    def _measured(self, learner: Hedge, replicates: int) -> tuple[np.ndarray, float]:
        """The shifts as `[replicates, checkpoints]`, and the size of the regret."""
        problem = self.problem
        on_grid = learner.has_grid(self.problem.domain)
        player = learner if on_grid else population.Population(learner)
        arguments = problem, player, self.setting, History.empty(problem, candidates=2), self.key
        # A population fills a CPU's vectors by itself.
        width = _GRID_REPLICATES if on_grid or jax.default_backend() != "cpu" else 1
        batched = cache(partial(Batched, _played, arguments, width))

        def compute(first: int, count: int, device: Any) -> Rows:
            seeds = _FIRST_SEED + np.arange(first, first + count, dtype=np.uint32)
            played = batched()(seeds, device)
            raise_first_fault(problem.rounds, 0, problem.rounds, played.bad_loss, played.bad_action)
            if on_grid:
                sequences = (jax.tree.map(itemgetter(i), played.sequence) for i in range(count))
                shifts = np.stack(
                    list(map(partial(self._grid_shifts, learner), sequences, seeds, strict=True))
                )
            else:
                shifts = played.learner_state.on_host()
            return {
                "shifts": shifts,
                "regrets": played.losses.on_host()[:, -1] - self.comparator.least_losses(played.sequence),
            }

        stream = "sampler-grid" if on_grid else f"sampler-{learner.chain.effort}"
        (rows,) = self.store.gather([Work(stream, replicates, width, compute)])
        return rows["shifts"], abs(float(rows["regrets"].mean()))

    def _grid_shifts(self, learner: Hedge, rows: PyTree, seed: int) -> np.ndarray:
        quadrature = Quadrature(
            SharedSequence(self.problem.setting, rows), np.asarray(rates(learner, self.setting))
        )
        on_grid = quadrature.over_points(np.asarray(fixed_points(learner, self.problem.domain)))
        exact = quadrature.over_domain(
            first_points(self.comparator.difficulty), numpy_generator(self.key, int(seed))
        )
        return np.cumsum(on_grid.losses - exact.losses)


def lag(shifts: np.ndarray) -> np.ndarray:
    """At each checkpoint, how far two samplers clearly disagree; 0 if chance could explain their shifts.

    Shifts of both signs can cancel in the total by luck, so each span's is tested and counted too.
    """
    freedom = len(shifts) - 1
    spans = Estimate.of(np.diff(shifts, prepend=0))
    total = Estimate.of(shifts)
    scale = np.where(spans.stderr > 0, spans.stderr, np.inf)
    scores = ndtri(stdtr(freedom, -np.abs(spans.mean) / scale))
    has_drifted = abs(total.mean[-1]) > stdtrit(freedom, 1 - _CHANCE / 2) * total.stderr[-1]
    if not has_drifted and chdtrc(len(scores), np.sum(scores**2)) > _CHANCE:
        return np.zeros(len(scores))
    return np.abs(total.mean) + 2 * np.sqrt(np.cumsum(spans.mean**2 - spans.stderr**2).clip(min=0))


def _played(problem: Problem, player: Learner, *arguments: Any) -> Play:
    played = play(problem, player, *arguments)
    shifts = played.learner_state.shifts if isinstance(player, population.Population) else None
    return Play(
        played.losses, played.bad_loss, played.bad_action, played.sequence, None, learner_state=shifts
    )
