"""One side of a game, as an online learning problem."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax import checks
from ftpl_jax.adversaries import Adversary
from ftpl_jax.compiler import brief, jit
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History, Objective
from ftpl_jax.cumulative.pool import probe_points
from ftpl_jax.cumulative.sequence import SharedSequence
from ftpl_jax.domains import Domain, Finite
from ftpl_jax.engine.learner_code import LearnerCode
from ftpl_jax.engine.lipschitz import setting_for
from ftpl_jax.engine.streams import pilot_key
from ftpl_jax.learners import OFTPL, Leader, Learner
from ftpl_jax.learners.noise import Gaussian
from ftpl_jax.oracles import Minimum, Oracle
from ftpl_jax.oracles.defaults import Terrain
from ftpl_jax.oracles.descent import finite_or_worst, safe_widths
from ftpl_jax.oracles.roughness import Surface
from ftpl_jax.problem import Problem
from ftpl_jax.setting import Setting
from ftpl_jax.simulation.comparators.comparator import Comparator

_CANDIDATES, _SAMPLED_ROUNDS = 4096, 64
# Self-play is far from the worst sequence, and gains from less noise than the tuned rate gives.
_BOLDNESS = 64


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
        points, values = objective.candidates()
        values = finite_or_worst(values if sigma is None else values - jnp.sum(sigma[:, None] * points, 0))
        return Minimum(objective.domain.unflatten(points[:, values.argmin()]), values.min())


class Player(Adversary):
    """A learner with all that it needs. To the other player it is an adaptive adversary."""

    problem: Problem
    learner: Learner
    setting: Setting
    empty: History

    @classmethod
    def seated(
        cls, side: Side, domain: Domain, others: Domain, rounds: int, learner: Learner | None, key: Array
    ) -> Player:
        # Random actions stand for the other player's when L is estimated.
        problem = Problem(side, domain, others.sample(pilot_key(key), rounds).T, context=others)
        if learner is None:
            learner = _default_learner(problem)
        checks.instance("a player's learner", learner, Learner, "fj.FTPL()")
        learner = _with_oracle(learner.checked(problem.setting), problem)
        problem = problem._with_code(LearnerCode().fingerprint(problem, learner))
        return cls(problem, learner, setting_for(problem, learner, key), History.empty(problem, _CANDIDATES))

    def init(self, setting: Setting, learner: Any, key: Array) -> tuple[PyTree, History, Array]:
        return self.learner.init(self.setting, key), self.empty, self.setting.domain.middle

    def step(self, state: Any, last_action: PyTree, t: Array, key: Array) -> tuple[PyTree, Array]:
        (own, past, last_point), domain = state, self.setting.domain
        z = self.setting.loss.context.flatten(last_action)

        def caught_up() -> tuple[PyTree, History]:
            round_loss = self.setting.round_loss(z)
            return self.learner.update(own, domain.unflatten(last_point), round_loss), past.add(z)

        own, past = lax.cond(t > 0, caught_up, lambda: (own, past))
        point = domain.flatten(self.learner.act(own, past, key)[0]).astype(last_point.dtype)
        return (own, past, point), point

    def replies(self, others_plays: np.ndarray, oracle: Oracle | None, key: Array) -> Comparator:
        """The search for the best reply to each prefix of the other's plays."""
        return Comparator(self.problem.replace(data=others_plays), [self.learner], oracle, key)


def _with_oracle(learner: Learner, problem: Problem) -> Learner:
    """The default oracle at its least effort. The best replies show whatever that costs."""
    if not isinstance(learner, Leader) or learner.oracle is not None or isinstance(problem.domain, Finite):
        return learner
    rough = Surface(SharedSequence(problem.setting, problem.adversary.data)).rough  # type: ignore[attr-defined]
    return learner._with(oracle=Terrain(problem.domain, problem.rounds, rough, shared=False).oracle())


def _default_learner(problem: Problem) -> Learner:
    domain = problem.domain
    covered = domain.members.shape[1] <= _CANDIDATES // 4 if isinstance(domain, Finite) else domain.dim == 1
    # The payoff's range sets the noise's scale. Unlike a slope, it exists for a table or a jump.
    sway = float(_typical_range(problem))
    eta = _BOLDNESS * safe_widths(domain)[:, 0] / (sway if 0 < sway < math.inf else 1)
    learner = OFTPL(noise=Gaussian(), oracle=_BestCandidate() if covered else None)
    return learner._with(eta=eta / math.sqrt(domain.dim * problem.rounds))


@jit
@brief
def _typical_range(problem: Problem) -> Array:
    own, others = probe_points(problem.domain), probe_points(problem.loss.context, _SAMPLED_ROUNDS)
    table = jax.vmap(jax.vmap(problem.loss.at_vector, (1, None)), (None, 1))(own, others)
    return jnp.ptp(table, 1).mean()
