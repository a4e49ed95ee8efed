"""One side of a game, as an online learning problem."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax.cumulative import History, Objective
from ftpl_jax.cumulative.pool import probe_points
from ftpl_jax.cumulative.sequence import SharedSequence
from ftpl_jax.learners import OFTPL, Leader, Learner
from ftpl_jax.learners.base import innermost, with_innermost
from ftpl_jax.learners.noise import Gaussian
from ftpl_jax.learners.rounds import LearnerCopy
from ftpl_jax.oracles import Minimum, Oracle
from ftpl_jax.oracles.descent import safe_widths
from ftpl_jax.oracles.difficulty import Difficulty
from ftpl_jax.oracles.roughness import Roughness
from ftpl_jax.problems.adversaries import Adversary
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.runtime.streams import pilot_key
from ftpl_jax.simulation.comparators.comparator import Comparator
from ftpl_jax.simulation.learner_code import LearnerCode
from ftpl_jax.simulation.lipschitz import setting_for

_CANDIDATES = 4096
_SAMPLED_ROUNDS = 64
# Self-play is far from the worst sequence, and gains from less noise than the tuned rate gives.
_BOLDNESS = 64
# A replay starts as if it had met so many of the other's late plays. Together they weigh as much as a few
# rounds: enough to outweigh the noise for an action that is far worse, and little beside T rounds.
_PRIMING_TERMS = 32
_PRIMING_WEIGHT = 4.0
# Noise within this factor of the payoff's range is left alone: the gap changes less than in proportion.
_MISMATCH = 4


@dataclass(frozen=True)
class Side:
    """One player's loss, whose data is the other's action as a vector. Equal sides share compiled code."""

    payoff: Callable[[PyTree, PyTree], Any]
    minimises: bool

    def __call__(self, own: PyTree, vector: Array, others: Domain) -> Any:
        other = others.unflatten(vector)
        return self.payoff(own, other) if self.minimises else -self.payoff(other, own)


class _BestCandidate(Oracle):
    """The best of the candidates whose sums the past keeps, at a cost that does not grow with the rounds."""

    def solve(self, objective: Objective, sigma: Array | None, key: Array) -> Minimum:
        return Minimum.among(objective.domain, *objective.candidates(), sigma)


class Player(Adversary):
    """A learner with all that it needs. To the other player it is an adaptive adversary.

    Attributes:
        empty: A past with nothing in it.
        first_past: The past that the learner is given in round 1.
        scale: The payoff's range that sets the default learner's noise. None for a learner that was given.
    """

    problem: Problem
    learner: Learner
    setting: Setting
    empty: History
    first_past: History
    scale: float | None

    @classmethod
    def seated(
        cls, side: Side, domain: Domain, others: Domain, rounds: int, learner: Learner | None, key: Array
    ) -> Player:
        # Random actions stand for the other player's when L is estimated.
        problem = Problem(side, domain, others.sample(pilot_key(key), rounds).T, context=others)
        scale = None
        if learner is None:
            scale = _sampled_range(problem)
            learner = _default_learner(problem, scale)
        checks.instance("a player's learner", learner, Learner, "fj.FTPL()")
        learner = _with_oracle(learner.checked(problem.setting), problem)
        problem = problem._with_code(LearnerCode().fingerprint(problem, learner))
        extra_terms = learner.extra_terms if scale is None else _PRIMING_TERMS
        empty = History.empty(problem, _CANDIDATES, extra_terms=extra_terms)
        return cls(problem, learner, setting_for(problem, learner, key), empty, empty, scale)

    def init(self, setting: Setting, learner: Any, key: Array) -> LearnerCopy:
        return LearnerCopy.first(self.learner, self.setting, self.first_past, key)

    def step(
        self, state: LearnerCopy, last_action: PyTree, t: Array, key: Array
    ) -> tuple[LearnerCopy, Array]:
        others_point = self.setting.loss.context.flatten(last_action)
        state = state.next(state.move.action, others_point, t, key)
        return state, self.setting.domain.flatten(state.move.action)

    def replies(self, others_plays: np.ndarray, oracle: Oracle | None, key: Array) -> Comparator:
        """The search for the best reply to each prefix of the other's plays."""
        return Comparator(self.problem.replace(data=others_plays), [self.learner], oracle, key)

    def refitted(self, own_plays: np.ndarray, others_plays: np.ndarray) -> tuple[Player, bool]:
        """This player refitted to the second half of the last run, and whether its scale changed much.

        Actions that are far worse than the rest swell the payoff's range, and each play of one spoils the
        mixture. Late plays avoid them, so their range is the one that matters.
        """
        if self.scale is None:
            return self, False
        half = len(own_plays) // 2
        late = others_plays[np.linspace(half, len(others_plays) - 1, _PRIMING_TERMS).round().astype(int)]
        losses = np.asarray(_losses(self.problem, own_plays.T, late.T), np.float64)
        if not np.isfinite(losses).all():
            return self, False
        # The plays can include a terrible action that the first sample missed.
        widest = max(self.scale, _mean_range(losses))
        # One action played throughout has no range, and the noise must not vanish.
        scale = max(_mean_range(losses[:, half:]), widest * float(jnp.finfo(checks.float_type()).eps))
        refitted = self._with(
            learner=self.learner._with(eta=_rate(self.problem, scale)),
            first_past=_primed(self.empty, late),
            scale=scale,
        )
        return refitted, not widest / _MISMATCH <= scale <= self.scale * _MISMATCH


def _with_oracle(learner: Learner, problem: Problem) -> Learner:
    """Give a leader with no oracle the default one at its least effort. Any misses show in the gap."""
    leader = innermost(learner)
    if not isinstance(leader, Leader) or leader.oracle is not None:
        return learner
    sequence = SharedSequence(problem.setting, problem.adversary.data)  # type: ignore[attr-defined]
    rough = not problem.domain.is_solved_exactly and Roughness(sequence).rough
    oracle = Difficulty(problem.domain, problem.rounds, rough, shared=False).oracle()
    return with_innermost(learner, leader._with(oracle=oracle))


def _default_learner(problem: Problem, scale: float) -> Learner:
    domain = problem.domain
    if (listed := domain.listed_actions) is not None:
        candidates_suffice = listed.shape[1] <= _CANDIDATES // 4
    else:
        candidates_suffice = domain.dim == 1 and domain.exact_oracle is None
    learner = OFTPL(noise=Gaussian(), oracle=_BestCandidate() if candidates_suffice else None)
    return learner._with(eta=_rate(problem, scale))


def _rate(problem: Problem, scale: float) -> Array:
    domain = problem.domain
    return _BOLDNESS * safe_widths(domain)[:, 0] / scale / math.sqrt(domain.dim * problem.rounds)


def _sampled_range(problem: Problem) -> float:
    """The payoff's typical range. Unlike a slope, it exists for a table or a jump."""
    size = float(_typical_range(problem))
    return size if 0 < size < math.inf else 1.0


@jit
@brief
def _typical_range(problem: Problem) -> Array:
    own = probe_points(problem.domain)
    others = probe_points(problem.loss.context, _SAMPLED_ROUNDS)
    return jnp.ptp(_losses(problem, own, others), 1).mean()


@jit
@brief
def _losses(problem: Problem, own: Any, others: Any) -> Array:
    """The losses `[m, n]` of the player's actions `[dim, n]` against the other's `[other's dim, m]`."""
    return lax.map(lambda z: jax.vmap(problem.loss.at_vector, (1, None))(own, z), others.T)


def _mean_range(losses: np.ndarray) -> float:
    return float(np.ptp(losses, 1).mean())


@jit
@brief
def _primed(empty: History, others_plays: np.ndarray) -> History:
    weight = _PRIMING_WEIGHT / len(others_plays)
    return lax.scan(lambda past, z: (past.plus(z, weight), None), empty, others_plays)[0]
