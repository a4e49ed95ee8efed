"""A learner's stand-in that solves some rounds a second time, with a stronger search."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History, Past
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.learners import Leader, Learner
from ftpl_jax.losses import RoundLoss
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.descent import rounding
from ftpl_jax.oracles.starts import cell_winners
from ftpl_jax.setting import Setting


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
