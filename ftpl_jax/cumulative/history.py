"""The cumulative loss, kept as the list of past rounds."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax import checks
from ftpl_jax.components import PyTree, static
from ftpl_jax.cumulative import summation
from ftpl_jax.cumulative.bounds import ranges_over_boxes
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.cumulative.lanes import lanewise
from ftpl_jax.cumulative.objective import Objective, Ranges, Wanted
from ftpl_jax.cumulative.pool import spread_points
from ftpl_jax.cumulative.terms import Terms
from ftpl_jax.domains import Domain
from ftpl_jax.problem import Problem


class History(Objective):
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
    pool: Array
    pool_sums: RunningSum
    spread: int = static()  # how many of the pool's first columns stay where they are

    @classmethod
    def empty(cls, problem: Problem, candidates: int = 1024, scramble: int = 0) -> "History":
        """The past before round 1, with a pool of about `candidates` points, a power of 2."""
        return _empty(problem, spread_points(problem.domain.cube_dim, candidates, scramble))

    @property
    def domain(self) -> Domain:
        return self.terms.loss.domain

    @property
    def latest(self) -> PyTree:
        """The data of the last round added."""
        return self.terms.latest

    @property
    def is_finite(self) -> Array:
        """Whether the sum is finite at the candidates in general position: not the centre, edge or data."""
        return jnp.isfinite(self.pool_sums.total[2 : self.spread : 2]).all()

    @jax.jit
    def add(self, z: PyTree, weight: Array | float = 1.0) -> Self:
        """The past after one more round, whose data is `z`."""
        z = self._as_stored(z)
        past = self.plus(z, weight)._with(rounds=self.rounds + 1)
        point = as_point(self.domain, z)
        return past if point is None else past._consider(point)

    def plus(self, z: PyTree, weight: Array | float = 1.0) -> Self:
        """This sum with an extra term `weight * loss(., z)` that is not a round, such as a guess."""
        z = self._as_stored(z)
        sums = self.pool_sums.add(weight * summation.one_round(self.terms.loss, self.pool, z))
        return self._with(terms=self.terms.append(z, weight), pool_sums=sums)

    def evaluate(self, points: Array, wanted: Wanted = "both") -> tuple[Array, Array]:
        total = partial(summation.weighted_sum, wanted=wanted)
        return lanewise(total, partial(total, own_data=True))(self.terms, points)

    @property
    def weight(self) -> Array:
        return jnp.abs(self.terms.weights).sum()

    def ranges(self, low: Array, centres: Array, high: Array) -> Ranges:
        return ranges_over_boxes(self.terms, low, centres, high)

    def candidates(self) -> tuple[Array, Array]:
        return self.pool, self.pool_sums.total

    def _as_stored(self, z: PyTree) -> PyTree:
        return jax.tree.map(lambda stored, leaf: jnp.asarray(leaf, stored.dtype), self.terms.data, z)

    def _consider(self, point: Array) -> Self:
        """Reservoir sampling, by a hash of the round's number: the pool depends on the past alone."""
        slots, seen = self.pool.shape[1] - self.spread, self.rounds
        scrambled = seen.astype(jnp.uint32) * jnp.uint32(2654435761)  # Fibonacci hashing
        draw = ((scrambled ^ scrambled >> 15) % seen.astype(jnp.uint32)).astype(seen.dtype)
        slot = jnp.where(seen <= slots, seen - 1, draw)

        def insert(pool: Array, sums: RunningSum) -> tuple[Array, RunningSum]:
            column, at = self.domain.project(point[:, None]), self.spread + slot
            value = self.evaluate(column, "values")[0][0]
            return pool.at[:, at].set(column[:, 0]), RunningSum(
                sums.total.at[at].set(value), sums.residue.at[at].set(0)
            )

        pool, sums = lax.cond(slot < slots, insert, lambda *same: same, self.pool, self.pool_sums)
        return self._with(pool=pool, pool_sums=sums)


@jax.jit
def _empty(problem: Problem, unit: Array) -> History:
    domain, spread = problem.domain, unit.shape[1]
    holds_points = jax.eval_shape(as_point, domain, problem.z_shapes) is not None
    middle, inner = domain.middle[:, None], domain.from_cube(unit)
    # Perturbed minima often lie on the edge: odd columns are spread over twice the volume and projected.
    stretched = domain.project(middle + 2 ** (1 / domain.dim) * (inner - middle))
    pool = jnp.where(jnp.arange(spread) % 2 == 1, stretched, inner)
    # The centre comes first so that it wins ties.
    pool = jnp.hstack([middle, pool[:, 1:], jnp.tile(middle, spread // 4 * holds_points)])
    terms = Terms.empty(problem.loss, problem.z_shapes, problem.rounds)
    return History(terms.count, terms, pool, RunningSum.zeros(pool.shape[1:]), spread)


def as_point(domain: Domain, z: PyTree) -> Array | None:
    """The first array in `z` with as many real numbers as an action has, as a vector."""
    leaves = [leaf for leaf in jax.tree.leaves(z) if jnp.issubdtype(leaf.dtype, jnp.number)]
    fitting = [leaf for leaf in leaves if leaf.size == domain.dim]
    return jnp.ravel(fitting[0]).astype(checks.float_type()) if fitting else None
