"""The cumulative loss, kept as the list of past rounds."""

import math
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._core import checks
from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree, static
from ftpl_jax._core.shapes import BoolScalar, Points, Scalar, Values, Vector
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax.cumulative import summation
from ftpl_jax.cumulative.bounds import ranges_over_boxes
from ftpl_jax.cumulative.columns import columnwise
from ftpl_jax.cumulative.objective import Past, Ranges, Wanted
from ftpl_jax.cumulative.pool import candidate_pool, spread_points
from ftpl_jax.cumulative.terms import Terms
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting

_MOST_DATA_POINTS = 4096


class History(Past):
    """The sum of the losses so far: the `past` that learners are given. `past(x)` is its value.

    Beside the data it keeps running sums at a pool of candidate points. When a round's data has the
    shape of an action, part of the pool is a uniform sample of past data, which finds basins too
    narrow for any spread of points.

    Example:
        >>> problem = fj.Problem(lambda x, y: (x[0] - y) ** 2, fj.Box(0, 1), data=[0.0, 1.0])
        >>> past = fj.History.empty(problem).add(0.0).add(1.0)
        >>> float(past(jnp.array([0.5])))
        0.5
    """

    terms: Terms
    pool: Points
    pool_sums: RunningSum
    spread: int = static()  # how many of the pool's first columns stay where they are

    @classmethod
    def empty(
        cls, problem: Problem | Setting, candidates: int = 1024, scramble: int = 0, *, extra_terms: int = 0
    ) -> History:
        """The past before round 1, with a pool of about `candidates` points, a power of 2.

        It has room for a term in each round and `extra_terms` more. With too many it is NaN everywhere.
        """
        setting = problem.setting if isinstance(problem, Problem) else problem
        unit = spread_points(setting.domain.cube_dim, candidates, scramble)
        room = setting.rounds + checks.whole("extra_terms", extra_terms, least=0)
        return _empty(setting._with(rounds=room, lipschitz=None, slopes=None), unit)

    @property
    def domain(self) -> Domain:
        return self.terms.loss.domain

    @property
    def is_finite(self) -> BoolScalar:
        """Whether the sum is finite at the candidates in general position: not the centre, edge or data."""
        return jnp.isfinite(self.pool_sums.total[2 : self.spread : 2]).all()

    @jit
    def add(self, z: PyTree, weight: Scalar | float = 1.0) -> Self:
        z = self.terms.conformed(z)
        past = super().add(z, weight)
        point = as_point(self.domain, z)
        return past if point is None or self.pool.shape[1] == self.spread else past._consider(point)

    def plus(self, z: PyTree, weight: Scalar | float = 1.0) -> Self:
        z = self.terms.conformed(z)
        sums = self.pool_sums.add(weight * summation.one_round(self.terms.source, self.pool, z))
        return self._with(terms=self.terms.append(z, weight), pool_sums=sums)

    def cleared(self) -> Self:
        """This history with no rounds in it."""
        emptied = self.scaled(0.0)
        return emptied._with(rounds=0 * self.rounds, terms=emptied.terms.rewound())

    def scaled(self, factor: Scalar | float) -> Self:
        return self._with(terms=self.terms.scaled(factor), pool_sums=self.pool_sums.scaled(factor))

    def evaluate(self, points: Points, wanted: Wanted = "both") -> tuple[Values, Points]:
        total = partial(summation.weighted_sum, wanted=wanted)
        return columnwise(total, partial(total, own_data=True))(self.terms, points)

    @property
    def weight(self) -> Scalar:
        return self.terms.mass

    def ranges(self, low: Points, centres: Points, high: Points) -> Ranges:
        return ranges_over_boxes(self.terms, low, centres, high)

    def candidates(self) -> tuple[Points, Values]:
        return self.pool, self.pool_sums.total

    def with_spread(self, points: Points, sums: Values) -> Self:
        """This history with other points, and their sums, in place of the pool's spread ones."""
        kept = jax.tree.map(lambda part: part[..., self.spread :], (self.pool, self.pool_sums))
        pool, pool_sums = jax.tree.map(
            lambda *parts: jnp.hstack(parts), (points, RunningSum(sums, jnp.zeros_like(sums))), kept
        )
        return self._with(pool=pool, pool_sums=pool_sums, spread=len(sums))

    def _consider(self, point: Vector) -> Self:
        """Reservoir sampling, by a hash of the round's number: the pool depends on the past alone."""
        slots = self.pool.shape[1] - self.spread
        seen = self.rounds
        scrambled = seen.astype(jnp.uint32) * jnp.uint32(2654435761)  # Fibonacci hashing
        draw = ((scrambled ^ scrambled >> 15) % seen.astype(jnp.uint32)).astype(seen.dtype)
        slot = jnp.where(seen <= slots, seen - 1, draw)

        def insert(pool: Array, sums: RunningSum) -> tuple[Array, RunningSum]:
            column = self.domain.project(point[:, None])
            at = self.spread + slot
            value = self.evaluate(column, "values")[0][0]
            pool = pool.at[:, at].set(column[:, 0])
            return pool, RunningSum(sums.total.at[at].set(value), sums.residue.at[at].set(0))

        pool, sums = lax.cond(slot < slots, insert, lambda *same: same, self.pool, self.pool_sums)
        return self._with(pool=pool, pool_sums=sums)


@jit
@brief
def _empty(setting: Setting, unit: Any) -> History:
    domain = setting.domain
    spread = unit.shape[1]
    holds_points = jax.eval_shape(as_point, domain, setting.z_shapes) is not None
    data_points = min(spread // 4, _MOST_DATA_POINTS) if holds_points else 0
    room_for_data = jnp.tile(domain.middle[:, None], data_points)
    pool = jnp.hstack([candidate_pool(domain, unit), room_for_data])
    terms = Terms.empty(setting.loss, setting.z_shapes, setting.rounds)
    return History(jnp.int32(0), terms, pool, RunningSum.zeros(pool.shape[1:]), spread)


def as_point(domain: Domain, z: PyTree) -> Vector | None:
    """The first array in `z` with as many real numbers as an action has, as a vector."""
    leaf = point_leaf(domain.dim, jax.tree.leaves(z))
    return None if leaf is None else jnp.ravel(leaf).astype(checks.float_type())


def point_leaf(dim: int, leaves: list[Any], leading_axes: int = 0) -> Any:
    """The first array that has `dim` real numbers behind its leading axes, or None."""
    numeric = [leaf for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.number)]
    return next((leaf for leaf in numeric if math.prod(leaf.shape[leading_axes:]) == dim), None)
