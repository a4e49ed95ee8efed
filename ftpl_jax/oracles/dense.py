"""The default oracle in few dimensions, where a pool of points can cover the domain."""

import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from ftpl_jax._core.components import static
from ftpl_jax._core.shapes import IntScalar, Key, Scalar, Vector
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.descent import Best, descend, rounding, where
from ftpl_jax.oracles.starts import cell_winners, least_rows
from ftpl_jax.oracles.steps import Pattern, VariableMetric

STARTS = 4
_SHARED_CELLS = 4096  # their winners do not depend on sigma, so seeds that share a sequence share that work
_SMOOTH_CELLS = 64
_ROUGH_CELLS = 512


class DenseStart(Oracle):
    """Descends from the best cells of a dense pool, four at a time.

    Attributes:
        pool: How many points the past keeps running sums at.
        rough: Whether a direct search follows each descent, for a loss with jumps.
        steps: The most steps of a descent, and of a direct search for each dimension.
        passes: How many times it takes the next four cells.
        round_leaders: Further starts, as columns: one for each of the first rounds.
    """

    pool: int = static()
    rough: bool = static()
    steps: int
    passes: int
    round_leaders: ArrayLike | None = None

    @property
    def pool_size(self) -> int:
        return self.pool

    @property
    def evaluations(self) -> int:
        return self.passes * STARTS * self.steps * (3 if self.rough else 1)

    def stronger(self) -> DenseStart:
        return self._with(steps=2 * self.steps, passes=4 * self.passes)

    @jit
    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        domain = objective.domain
        pool, values = objective.candidates()
        if len(values) > 2 * _SHARED_CELLS:
            pool, values = cell_winners(pool, values, None, _SHARED_CELLS)
        winners, scores = cell_winners(pool, values, sigma, _ROUGH_CELLS if self.rough else _SMOOTH_CELLS)

        def next_best(last_score: Scalar, _: None) -> tuple[Scalar, IntScalar]:
            # A tie is passed over: it is nearly always the same point again.
            cell, score = least_rows(jnp.where(scores > last_score, scores, jnp.inf)[:, None])
            return jnp.where(score[0] < jnp.inf, score[0], -jnp.inf), cell[0]

        def improve(number: IntScalar, carry: tuple[Scalar, Best]) -> tuple[Scalar, Best]:
            last_score, best = carry
            last_score, cells = lax.scan(next_best, last_score, length=STARTS)
            starts = winners[:, cells]
            if self.round_leaders is not None:
                # A guess counts as no round, so this one is from past rounds alone.
                round_leader = jnp.take(self.round_leaders, objective.rounds, 1, mode="clip")
                starts = starts.at[:, -1].set(jnp.where(number == 0, round_leader, starts[:, -1]))
            points, values = descend(VariableMetric(), objective, sigma, starts, self.steps)
            if self.rough:
                rule = Pattern(0.01, 97 * number + objective.rounds)
                points, values = descend(rule, objective, sigma, points, self.steps * domain.dim)
            point = points[:, values.argmin()]
            value = values.min()
            better = (value < best.value - rounding(value)) | (value == -jnp.inf)
            return last_score, where(better, Best(point, value), best)

        nothing = Best(jnp.full_like(domain.middle, jnp.nan), jnp.full_like(scores[0], jnp.inf))
        below_every_score = -nothing.value
        _, best = lax.fori_loop(0, self.passes, improve, (below_every_score, nothing))
        return Minimum(domain.unflatten(best.point), best.value)

    def __str__(self) -> str:
        direct = ", with direct search" if self.rough else ""
        return f"the best {STARTS * self.passes} starts of {self.pool:,} points, {self.steps} steps{direct}"
