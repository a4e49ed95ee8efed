"""A learner's stand-in that solves some rounds a second time, with a stronger search."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import Past
from ftpl_jax.learners import Leader, Learner
from ftpl_jax.losses import RoundLoss
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.descent import rounding
from ftpl_jax.setting import Setting


class Recheck(NamedTuple):
    """One round's second opinion."""

    gap: Array  # how much lower a perturbed value the stronger search found
    sigma_norm: Array  # l1
    point: Array  # the stronger search's; it counts only where the gap is positive


def gap_between(value: Array, stronger: Array) -> Array:
    # Two searches that end in one basin differ by rounding, and so do two that break a tie differently.
    return jnp.where(stronger < value - 4 * rounding(value), value - stronger, 0)


class Auditor(Learner):
    """Plays as `learner` does, and reports a `Recheck` for each round.

    Attributes:
        learner: The learner, with its oracle fixed.
        strong: The stronger search.
        solves: For each round: 2 to recheck it, 1 only to play it, and 0 to skip even that.
    """

    learner: Leader
    strong: Oracle
    solves: Array

    def init(self, setting: Setting, key: Array) -> PyTree:
        return self.learner.init(setting, key)

    def act(self, state: PyTree, past: Past, key: Array) -> tuple[PyTree, Recheck]:
        domain, oracles = past.domain, (self.learner.search, self.strong)

        def solve(oracle: Oracle) -> tuple[Array, Array, Array]:
            # The same key, so the same sigma.
            action, info = self.learner._with(oracle=oracle).act(state, past, key)
            return domain.flatten(action), info.value, jnp.abs(info.sigma).sum()

        def fill(which: Array, found: PyTree) -> PyTree:
            if len(set(map(jax.tree.structure, oracles))) == 1:  # then one compiled search serves both
                result = solve(jax.tree.map(lambda *pair: jnp.stack(pair)[which], *oracles))
            else:
                result = lax.cond(which == 0, lambda: solve(oracles[0]), lambda: solve(oracles[1]))
            return jax.tree.map(lambda both, one: both.at[which].set(one), found, result)

        blank = jnp.stack([domain.middle] * 2), jnp.full(2, jnp.inf, float), jnp.zeros(2)
        points, values, norms = lax.fori_loop(0, self.solves[past.rounds], fill, blank)
        return domain.unflatten(points[0]), Recheck(gap_between(*values), norms[0], points[1])

    def update(self, state: PyTree, action: PyTree, round_loss: RoundLoss) -> PyTree:
        return self.learner.update(state, action, round_loss)

    @property
    def definition(self) -> Learner:
        return self.learner
