"""Audits of the scanned round step, and the pilot that chooses its default oracle's effort."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative import History, Past
from ftpl_jax.cumulative.pool import candidate_pool, spread_points
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.learners import Leader, Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.descent import rounding
from ftpl_jax.oracles.difficulty import Difficulty
from ftpl_jax.oracles.starts import cell_winners
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results.audit import Audit
from ftpl_jax.runtime.streams import numpy_generator
from ftpl_jax.runtime.workers import Batched, in_chunks
from ftpl_jax.simulation.play import play

NEGLIGIBLE = 0.01  # of the regret
_WIDTH = 4  # seeds in a batch
_LEAST_SEEDS = 8
_PILOT_SEEDS = range(2**31, 2**31 + _LEAST_SEEDS)  # no run reaches these numbers
_LEAST_ROUNDS, _COUNTED_ROUNDS, _ROUGH_ROUNDS = 32, 128, 512
_BUDGET = 0.1  # of the run's evaluations
_MOST_EFFORT = 2
_LARGE_GAP, _MOST_LARGE_GAPS = 0.05, 0.02  # of the spread of a round's loss; of the solves
_SCRAMBLE = 100  # unlike any learner's pool


class _Rechecked(NamedTuple):
    gaps: Array
    shifts: Array
    sigma_norms: Array
    played: Array
    losses: RunningSum
    sequence: PyTree


class Auditing(NamedTuple):
    """What every audit of one run needs."""

    problem: Problem
    setting: Setting
    difficulty: Difficulty
    key: Array

    def of_run(self, learner: Leader, seeds: int, counted: bool) -> Audit:
        """Recheck the first seeds of a run. The budget goes on more rounds first, and then on more seeds.

        An audit that is `counted` in the interval is never smaller than a pilot, lest its noise widen that.
        """
        oracle, horizon = learner.search, self.problem.rounds
        solves = int(
            _BUDGET * seeds * horizon * oracle.evaluations / self.difficulty.stronger_than(oracle).evaluations
        )
        audited = max(_LEAST_SEEDS, min(solves // horizon, seeds) // _WIDTH * _WIDTH)
        rounds = max(solves // audited, self._least_rounds(counted))
        play_all = self.problem.adversary.adaptive or oracle.warm
        return self._recheck(learner, range(audited), rounds, play_all, counted)[0]

    def enough_effort(self, learner: Leader, least_loss: Callable[[PyTree], np.ndarray]) -> int:
        """The least effort at which a pilot run has few gaps, and a negligible shift beside the regret.

        `least_loss` gives the comparator's loss for a batch of sequences.
        """
        for effort in range(_MOST_EFFORT):
            trial = learner._with(oracle=self.difficulty.oracle(effort))
            audit, run = self._recheck(trial, _PILOT_SEEDS, self._least_rounds(True), True, True)
            error = abs(audit.shift.mean) + audit.shift.stderr
            if not error > 0:  # also when a loss is NaN, which the run itself will report
                return effort
            regret = abs(np.mean(run.losses.on_host()[:, -1] - least_loss(run.sequence)))
            if error <= NEGLIGIBLE * regret and not has_frequent_gaps(audit, float(np.std(run.played))):
                return effort
        return _MOST_EFFORT

    def _least_rounds(self, counted: bool) -> int:
        """A miss can belong to a whole round where all seeds share its past, above all at a jump."""
        if self.difficulty.rough and self.difficulty.shared and self.difficulty.is_dense:
            return _ROUGH_ROUNDS
        return _COUNTED_ROUNDS if counted or self.difficulty.is_dense else _LEAST_ROUNDS

    def _recheck(
        self, learner: Leader, seeds: range, rounds: int, play_all: bool, counted: bool
    ) -> tuple[Audit, _Rechecked]:
        problem, domain = self.problem, self.problem.domain
        edges = np.linspace(0, problem.rounds, min(rounds, problem.rounds) + 1).round().astype(int)
        rng = numpy_generator(self.key, seeds.start)
        sampled = rng.integers(edges[:-1], edges[1:])
        solves = np.full(problem.rounds, play_all, np.int32)
        solves[sampled] = 2
        strong = self.difficulty.stronger_than(learner.search)
        pool = candidate_pool(
            domain, spread_points(domain.cube_dim, self.difficulty.checking_pool(strong), _SCRAMBLE)
        )
        auditor = Auditor(learner, strong, pool, jax.device_put(solves))
        past = learner.empty_past(problem.setting)
        batched = Batched(_one_seed, (problem, auditor, self.setting, past, self.key), _WIDTH)

        def job(numbers: np.ndarray, device: object) -> _Rechecked:
            run = batched(numbers + seeds.start, device)
            gaps, shifts, norms, played = (part[:, sampled].astype(np.float64) for part in run[:4])
            return _Rechecked(
                gaps, shifts, norms, played, run.losses, run.sequence if seeds == _PILOT_SEEDS else None
            )

        run = in_chunks(job, len(seeds), batched.width)
        return measured_audit(
            sampled, np.diff(edges), *run[:4], rough=self.difficulty.rough, counted=counted
        ), run


def measured_audit(
    rounds: np.ndarray,
    strides: np.ndarray,
    gaps: np.ndarray,
    shifts: np.ndarray,
    sigma_norms: np.ndarray,
    losses: np.ndarray,
    *,
    rough: bool,
    counted: bool,
) -> Audit:
    """An audit with a variance for the shifts that it has not seen. The arrays are `[seeds, rounds]`.

    If it is `counted` in the interval, that also stands for what the stronger search misses in turn.
    """
    seeds, strides_squared = len(gaps), strides.astype(float) ** 2
    unseen = np.zeros(len(rounds))
    if rough and (spread := losses.std()) > 0 and gaps.any():
        # Across a jump a gap shifts the loss by much or not at all. Count one more round in which it did.
        chances = np.minimum(gaps.mean(0) / spread, 1)
        weights = strides_squared - strides + strides_squared / seeds**2 + (1 if counted else 0)
        unseen += spread**2 * weights * chances / max(chances.sum(), 1)
    if counted:
        unseen += strides * np.maximum(shifts.mean(0) ** 2 - shifts.var(0, ddof=1) / seeds, 0)
    return Audit(rounds, strides, gaps, shifts, sigma_norms, unseen)


def has_frequent_gaps(audit: Audit, spread: float) -> bool:
    """Whether many solves missed by much, beside the `spread` of one round's loss."""
    return bool(spread > 0 and np.mean(audit.gaps > _LARGE_GAP * spread) > _MOST_LARGE_GAPS)


def _one_seed(
    problem: Problem, auditor: Auditor, setting: Setting, past: History, key: Array, seed: Array
) -> _Rechecked:
    run = play(problem, auditor, setting, past, key, seed)

    def both(played: Array, better: Array, z: PyTree) -> tuple[Array, Array]:
        return problem.loss.at_vector(played, z), problem.loss.at_vector(better, z)

    played, better = jax.lax.map(lambda inputs: both(*inputs), (run.actions, run.infos.point, run.sequence))
    shifts = jnp.where(run.infos.gap > 0, played - better, 0)
    return _Rechecked(run.infos.gap, shifts, run.infos.sigma_norm, played, run.losses, run.sequence)


class Recheck(NamedTuple):
    """One round's second opinion."""

    gap: Array  # how much lower a perturbed value the stronger search found
    sigma_norm: Array  # l1
    point: Array  # the stronger search's; it counts only where the gap is positive


class _State(NamedTuple):
    learner: PyTree
    sums: RunningSum  # at the auditor's own pool


class Auditor(Learner):
    """Plays as `learner` does, and reports a `Recheck` for each round.

    Attributes:
        learner: The learner, with its oracle fixed.
        strong: The stronger search.
        pool: Points that owe nothing to the learner's. The best of them are the stronger search's candidates.
        solves: For each round: 2 to recheck it, 1 only to play it, and 0 to skip even that.
    """

    learner: Leader
    strong: Oracle
    pool: Array
    solves: Array

    def init(self, setting: Setting, key: Array) -> _State:
        return _State(self.learner.init(setting, key), RunningSum.zeros(self.pool.shape[1:]))

    def act(self, state: _State, past: Past, key: Array) -> tuple[PyTree, Recheck]:
        assert isinstance(past, History)
        domain, oracles = past.domain, (self.learner.search, self.strong)

        def solve(oracle: Oracle, past: History) -> tuple[Array, Array, Array]:
            # The same key, so the same sigma.
            action, info = self.learner._with(oracle=oracle).act(state.learner, past, key)
            return domain.flatten(action), info.value, jnp.abs(info.sigma).sum()

        def screened() -> History:
            cells = min(self.strong.pool_size, self.pool.shape[1])
            return past.with_spread(*cell_winners(self.pool, state.sums.total, None, cells))

        def fill(which: Array, found: PyTree) -> PyTree:
            if len(set(map(jax.tree.structure, oracles))) == 1:  # then one compiled search serves both
                oracle = jax.tree.map(lambda *pair: jnp.stack(pair)[which], *oracles)
                result = solve(oracle, lax.cond(which == 0, lambda: past, screened))
            else:
                result = lax.cond(
                    which == 0, lambda: solve(oracles[0], past), lambda: solve(oracles[1], screened())
                )
            return jax.tree.map(lambda both, one: both.at[which].set(one), found, result)

        blank = jnp.stack([domain.middle] * 2), jnp.full(2, jnp.inf, float), jnp.zeros(2)
        points, (value, stronger), norms = lax.fori_loop(0, self.solves[past.rounds], fill, blank)
        # Two searches that end in one basin differ by rounding, and so do two that break a tie differently.
        gap = jnp.where(stronger < value - 4 * rounding(value), value - stronger, 0)
        return domain.unflatten(points[0]), Recheck(gap, norms[0], points[1])

    def update(self, state: _State, action: PyTree, round_loss: RoundLoss) -> _State:
        sums = state.sums.add(one_round(round_loss.loss, self.pool, round_loss.z))
        return _State(self.learner.update(state.learner, action, round_loss), sums)

    @property
    def definition(self) -> Learner:
        return self.learner
