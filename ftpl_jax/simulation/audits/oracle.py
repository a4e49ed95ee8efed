"""Audits of the scanned round step, and the pilot that chooses its default oracle's effort."""

from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative import History, Past
from ftpl_jax.cumulative.pool import candidate_pool, spread_points
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.learners import Leader, LeaderInfo, Learner, Wrapper
from ftpl_jax.learners.base import innermost, with_innermost
from ftpl_jax.learners.rounds import move_shapes
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.descent import rounding
from ftpl_jax.oracles.exhaustive import NOT_EXACT, Exact
from ftpl_jax.oracles.starts import cell_winners
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.runtime.chunk_store import Rows, Work
from ftpl_jax.runtime.streams import numpy_generator
from ftpl_jax.runtime.workers import Batched, in_chunks
from ftpl_jax.simulation.measures import Round
from ftpl_jax.simulation.measuring import MeasureSet
from ftpl_jax.simulation.play import play
from ftpl_jax.simulation.run import Outcome, Run

NEGLIGIBLE = 0.01  # of the regret
_WIDTH = 4  # seeds in a batch
_LEAST_SEEDS = 8
_PILOT_SEEDS = range(2**31, 2**31 + _LEAST_SEEDS)  # no run reaches these numbers
_LEAST_ROUNDS = 32
_COUNTED_ROUNDS = 128
_ROUGH_ROUNDS = 512
_BUDGET = 0.1  # of the run's evaluations
_MOST_EFFORT = 2
_LARGE_GAP, _MOST_LARGE_GAPS = 0.05, 0.02  # of the spread of a round's loss; of the solves
_SCRAMBLE = 100  # unlike any learner's pool
_SKIP, _PLAY, _RECHECK = range(3)  # solves in a round
_MEASURE_ALLOWANCE = 2  # a changed action can also move the next round's number, as it does a distance moved


def with_enough_search(run: Run) -> Learner:
    """The learner, with an oracle that suits the problem in place of a default one."""
    leader = innermost(run.learner)
    if not isinstance(leader, Leader) or leader.oracle is not None:
        return run.learner
    effort = 0
    if run.options.audit and not run.problem.domain.is_solved_exactly:
        effort = run.store.decided("effort", lambda: _OracleAudit(run).enough_effort())
    return _with_oracle(run.learner, run.comparator.difficulty.oracle(effort))


def with_oracle_audit(run: Run, outcome: Outcome, counted: bool) -> Outcome:
    """`outcome` with an audit of its first seeds. That of a default oracle is `counted` in the intervals."""
    if not (run.options.audit and isinstance(innermost(run.learner), Leader)):
        return outcome
    seeds = len(outcome.losses)
    auditing = _OracleAudit(run)

    def compute(first: int, count: int, device: Any) -> Rows:
        audit, rechecked = auditing.of_seeds(seeds, counted)
        is_on_trust = isinstance(auditing.oracle, Exact) and run.problem.domain.exact_oracle is not None
        if is_on_trust and audit.worst_gap > 0:
            raise ValueError(NOT_EXACT)
        rows = vars(audit).copy()
        if counted and rechecked.measure_shifts is not None:
            rows["measure_margins"] = _MEASURE_ALLOWANCE * Estimate.of(rechecked.measure_shifts).high
        return {name: values[None] for name, values in rows.items()}

    (rows,) = run.gather(Work(f"audit-of-{seeds}", 1, 1, compute))
    found = {name: values[0] for name, values in rows.items()}
    source = "effort chosen by a pilot" if counted else "given"
    if counted and run.problem.domain.is_solved_exactly:
        source = "the default"
    settings = outcome.settings | {"oracle_source": source}
    if auditing.is_unwrapped:
        settings["audited"] = "without the wrapper, whose act does not pass on the leader's info"
    measure_margins = outcome.measure_margins + found.pop("measure_margins", 0.0)
    return outcome._replace(audit=Audit(**found), settings=settings, measure_margins=measure_margins)


class _Rechecked(NamedTuple):
    """The first four are by round."""

    gaps: Array
    shifts: Array
    sigma_norms: Array
    played: Array  # the learner's loss
    losses: RunningSum
    sequence: PyTree
    measure_shifts: Any  # their sizes, summed up to each checkpoint


class _OracleAudit:
    """Plays a few seeds, and solves a sample of their rounds again with a stronger search.

    Attributes:
        oracle: The leader's.
        is_unwrapped: Whether it plays the leader without its wrappers, since they hide what it reports.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._problem = run.problem
        self._difficulty = run.comparator.difficulty
        leader = innermost(run.learner)
        assert isinstance(leader, Leader)
        self.oracle = leader.search
        is_wrapped = leader is not run.learner
        self.is_unwrapped = is_wrapped and not _leader_infos(move_shapes(run.learner, run.setting).info)
        self._learner = leader if self.is_unwrapped else run.learner
        self._measures = None if self.is_unwrapped else run.measures

    def of_seeds(self, seeds: int, counted: bool) -> tuple[Audit, _Rechecked]:
        """Recheck the first seeds of a run. The budget goes on more rounds first, and then on more seeds.

        An audit that is `counted` in the interval is never smaller than a pilot, lest its noise widen that.
        """
        oracle = self.oracle
        horizon = self._problem.rounds
        strong = self._difficulty.stronger_than(oracle)
        solves = int(_BUDGET * seeds * horizon * oracle.evaluations / strong.evaluations)
        if isinstance(oracle, Exact):  # the least audit checks that it is
            solves = 0
        audited = max(_LEAST_SEEDS, min(solves // horizon, seeds) // _WIDTH * _WIDTH)
        rounds = max(solves // audited, self._least_rounds(counted))
        # A round that is not rechecked is played only if something later depends on its action.
        learner = self._learner
        is_forgetful = isinstance(learner, Leader) and not learner._remembers_actions
        play_all = self._problem.adversary.adaptive or self._measures is not None or not is_forgetful
        return self._recheck(oracle, range(audited), rounds, play_all, counted)

    def enough_effort(self) -> int:
        """The least effort at which a pilot run has few gaps, and a negligible shift beside the regret."""
        for effort in range(_MOST_EFFORT):
            oracle = self._difficulty.oracle(effort)
            audit, pilot = self._recheck(oracle, _PILOT_SEEDS, self._least_rounds(True), True, True)
            error = abs(audit.shift.mean) + audit.shift.stderr
            if not error > 0:  # also when a loss is NaN, which the run itself will report
                return effort
            least = self._run.comparator.least_losses(pilot.sequence)
            regret = abs(np.mean(pilot.losses.on_host()[:, -1] - least))
            if error <= NEGLIGIBLE * regret and not has_frequent_gaps(audit, float(np.std(pilot.played))):
                return effort
        return _MOST_EFFORT

    def _least_rounds(self, counted: bool) -> int:
        """A miss can belong to a whole round where all seeds share its past, above all at a jump."""
        difficulty = self._difficulty
        if difficulty.rough and difficulty.shared and difficulty.is_dense:
            return _ROUGH_ROUNDS
        return _COUNTED_ROUNDS if counted or difficulty.is_dense else _LEAST_ROUNDS

    def _recheck(
        self, oracle: Oracle, seeds: range, rounds: int, play_all: bool, counted: bool
    ) -> tuple[Audit, _Rechecked]:
        run = self._run
        problem = self._problem
        edges = np.linspace(0, problem.rounds, min(rounds, problem.rounds) + 1).round().astype(int)
        sampled = numpy_generator(run.key, seeds.start).integers(edges[:-1], edges[1:])
        solves = np.full(problem.rounds, _PLAY if play_all else _SKIP, np.int32)
        solves[sampled] = _RECHECK
        strides = np.zeros(problem.rounds, np.int32)
        strides[sampled] = np.diff(edges)

        learner = _with_oracle(self._learner, oracle)
        strong = self._difficulty.stronger_than(oracle)
        unit = spread_points(problem.domain.cube_dim, self._difficulty.checking_pool(strong), _SCRAMBLE)
        auditor = _Auditor(learner, strong, candidate_pool(problem.domain, unit), jax.device_put(solves))
        shifts = _MeasureShifts.around(self._measures, strides) if self._measures else None
        arguments = problem, auditor, run.setting, learner.empty_past(problem.setting), run.key, shifts
        batched = Batched(_one_seed, arguments, _WIDTH)

        def job(numbers: np.ndarray, device: object) -> _Rechecked:
            found = batched(numbers + seeds.start, device)
            gaps, shifts, norms, played = (part[:, sampled].astype(np.float64) for part in found[:4])
            sequence = found.sequence if seeds == _PILOT_SEEDS else None
            return _Rechecked(gaps, shifts, norms, played, found.losses, sequence, found.measure_shifts)

        found = in_chunks(job, len(seeds), batched.width)
        audit = measured_audit(
            sampled, strides[sampled].astype(int), *found[:4], rough=self._difficulty.rough, counted=counted
        )
        return audit, found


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
    seeds = len(gaps)
    strides_squared = strides.astype(float) ** 2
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
    problem: Problem,
    auditor: _Auditor,
    setting: Setting,
    past: History,
    key: Array,
    measures: MeasureSet | None,
    seed: Array,
) -> _Rechecked:
    audited = play(problem, auditor, setting, past, key, seed, measures)
    rechecks = audited.infos

    def both_losses(of_round: tuple[Array, Array, PyTree]) -> tuple[Array, Array]:
        played, better, z = of_round
        return problem.loss.at_vector(played, z), problem.loss.at_vector(better, z)

    played, better = lax.map(both_losses, (audited.actions, rechecks.point, audited.sequence))
    shifts = jnp.where(rechecks.gap > 0, played - better, 0)
    measure_shifts = audited.measured.total if audited.measured else None
    return _Rechecked(
        rechecks.gap, shifts, rechecks.sigma_norm, played, audited.losses, audited.sequence, measure_shifts
    )


class _Recheck(NamedTuple):
    """One round's second opinion."""

    gap: Array  # how much lower a perturbed value the stronger search found
    sigma_norm: Array  # l1
    point: Array  # the stronger search's; it counts only where the gap is positive
    stronger_info: PyTree
    info: PyTree  # the learner's own


class _AuditorState(NamedTuple):
    learner: PyTree
    sums: RunningSum  # at the auditor's own pool
    t: Array


class _Auditor(Wrapper):
    """Plays as `learner` does, and reports a `_Recheck` for each round.

    Attributes:
        learner: The learner, with its oracle fixed.
        strong: The stronger search.
        pool: Points that owe nothing to the learner's. The best of them are the stronger search's candidates.
        solves: How many times to solve each round: `_SKIP`, `_PLAY` or `_RECHECK`.
    """

    strong: Oracle
    pool: Array
    solves: Array

    @property
    def definition(self) -> Learner:
        return self.learner.definition

    def init(self, setting: Setting, key: Array) -> _AuditorState:
        return _AuditorState(
            self.learner.init(setting, key), RunningSum.zeros(self.pool.shape[1:]), jnp.int32(0)
        )

    def act(self, state: _AuditorState, past: Past, key: Array) -> tuple[PyTree, _Recheck]:
        assert isinstance(past, History)
        domain = past.domain
        leader = innermost(self.learner)
        assert isinstance(leader, Leader)
        oracles = leader.search, self.strong

        def solve(oracle: Oracle, past: History) -> tuple[Array, PyTree]:
            # The same key, so the same sigma.
            action, info = _with_oracle(self.learner, oracle).act(state.learner, past, key)
            return domain.flatten(action).astype(float), info

        def screened() -> History:
            cells = min(self.strong.pool_size, self.pool.shape[1])
            return past.with_spread(*cell_winners(self.pool, state.sums.total, None, cells))

        def solve_by_number(which: Array) -> tuple[Array, PyTree]:
            if len(set(map(jax.tree.structure, oracles))) == 1:  # then one compiled search serves both
                oracle = jax.tree.map(lambda *pair: jnp.stack(pair)[which], *oracles)
                return solve(oracle, lax.cond(which == 0, lambda: past, screened))
            return lax.cond(
                which == 0, lambda: solve(oracles[0], past), lambda: solve(oracles[1], screened())
            )

        solved = jax.jit(solve_by_number)  # so that it is traced once
        shapes = jax.eval_shape(solved, state.t)[1]
        if not _leader_infos(shapes):
            raise TypeError(f"{type(leader).__name__} is a Leader, so its act must report a fj.LeaderInfo")

        def fill(which: Array, found: PyTree) -> PyTree:
            return jax.tree.map(lambda both, one: both.at[which].set(one), found, solved(which))

        blank_infos = jax.tree.map(lambda info: jnp.zeros((2, *info.shape), info.dtype), shapes)
        solves = self.solves[state.t]
        points, infos = lax.fori_loop(
            jnp.int32(0), solves, fill, (jnp.stack([domain.middle] * 2), blank_infos)
        )
        sigmas, (value, stronger) = _leader_infos(infos)[0]
        # Two searches that end in one basin differ by rounding, and so do two that break a tie differently.
        gap = jnp.where((solves == _RECHECK) & (stronger < value - 4 * rounding(value)), value - stronger, 0)
        own_info, stronger_info = (jax.tree.map(itemgetter(which), infos) for which in (0, 1))
        return domain.unflatten(points[0]), _Recheck(
            gap, jnp.abs(sigmas[0]).sum(), points[1], stronger_info, own_info
        )

    def observe(
        self, state: _AuditorState, action: PyTree, info: _Recheck, feedback: RoundLoss, key: Array
    ) -> _AuditorState:
        learner_state = self.learner.observe(state.learner, action, info.info, feedback, key)
        sums = state.sums.add(one_round(feedback.loss, self.pool, feedback.z))
        return _AuditorState(learner_state, sums, state.t + 1)


class _MeasureShifts(MeasureSet):
    """In place of each number, how far the stronger search would move it, times the round's stride."""

    strides: np.ndarray

    @classmethod
    def around(cls, measures: MeasureSet, strides: np.ndarray) -> _MeasureShifts:
        return cls(**vars(measures), strides=strides)

    def step(self, states: list[PyTree], played: Round) -> tuple[list[PyTree], Array]:
        recheck = played.info
        better = played.loss.loss.domain.unflatten(recheck.point)
        _, with_stronger = super().step(states, played._replace(action=better, info=recheck.stronger_info))
        states, numbers = super().step(states, played._replace(info=recheck.info))
        shifts = jnp.asarray(self.strides)[played.t] * jnp.abs(numbers - with_stronger)
        return states, jnp.where(recheck.gap > 0, shifts, 0)


def _with_oracle(learner: Learner, oracle: Oracle) -> Learner:
    return with_innermost(learner, innermost(learner)._with(oracle=oracle))


def _leader_infos(info: PyTree) -> list[LeaderInfo]:
    """A wrapper may report the leader's info among things of its own."""
    parts = jax.tree.leaves(info, is_leaf=lambda part: isinstance(part, LeaderInfo))
    return [part for part in parts if isinstance(part, LeaderInfo)]
