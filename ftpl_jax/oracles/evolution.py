"""An evolution strategy, for losses that are flat between jumps and so have no gradient to follow.

It ranks a Gaussian cloud of points, and moves and reshapes the cloud towards the better ones, as the rank-mu
update of CMA-ES does (Hansen, Müller and Koumoutsakos 2003). The cloud's width smooths the steps away.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from ftpl_jax._core.shapes import IntScalar, Key, Vector
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.descent import Best, safe_widths, tilt, where

_CLOUD = 128
_PARENTS = _CLOUD // 4
_INNER_SCALE = 0.05
_COOLING = 0.05  # of the spread, over all generations
WIDE = 0.25  # the first spread of a cloud that explores, in units of the domain's widths
NARROW = 0.05  # and of one that refines a good point


def generations(dim: int) -> int:
    """The number of generations that a wide cloud needs to settle."""
    return 60 + 15 * dim


@jit
def evolved(
    objective: Objective,
    sigma: Vector | None,
    best: Vector,
    spread: ArrayLike,
    count: ArrayLike,
    clouds: ArrayLike,
    key: Key,
) -> Best:
    """Try to improve on the point `best` with `clouds` clouds of `count` generations each.

    A cloud that meets the domain's edge tends to stay there, so every second one starts small and near the
    middle.
    """
    middle = objective.domain.middle

    def improve(number: IntScalar, so_far: Best) -> Best:
        scale = jnp.where(number % 2 == 0, 1, _INNER_SCALE)
        start = middle + scale * (so_far.point - middle)
        found = _best_of_cloud(
            objective, sigma, start, scale * spread, count, jax.random.fold_in(key, number)
        )
        return where(found.value < so_far.value, found, so_far)

    value = tilt(objective, sigma).probe(best[:, None], "values").values[0]
    return lax.fori_loop(0, clouds, improve, Best(best, value))


class Evolving(Oracle):
    """Another search, and then the evolution strategy from the better of its point and the last one.

    Attributes:
        search: The other search.
        spread: The cloud's first spread.
        count: The generations of one cloud.
        clouds: How many clouds it tries.
    """

    search: Oracle
    spread: float
    count: int
    clouds: int

    @property
    def evaluations(self) -> int:
        return self.search.evaluations + self.clouds * self.count * _CLOUD

    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        return self.solve_from(objective.domain.middle, objective, sigma, key)

    def solve_from(self, last: Vector, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        domain = objective.domain
        found = self.search.solve(objective, sigma, key)
        last_value = tilt(objective, sigma).probe(last[:, None], "values").values[0]
        best = jnp.where(last_value < found.value, last, domain.flatten(found.point))
        point, value = evolved(objective, sigma, best, self.spread, self.count, self.clouds, key)
        return Minimum.found(domain, point, value)

    def __str__(self) -> str:
        return f"{self.search}, then an evolution strategy"


class _Cloud(NamedTuple):
    centre: Vector
    shape: Float[Array, "dim dim"]  # a square root of its covariance, in units of the domain's widths
    best: Best


def _best_of_cloud(
    objective: Objective, sigma: Vector | None, start: Vector, spread: ArrayLike, count: ArrayLike, key: Key
) -> Best:
    """The best point met in `count` generations from the vector `start`, and its value."""
    domain = objective.domain
    dim = len(start)
    tilted = tilt(objective, sigma)
    learning_rate = min(0.5, _PARENTS / (dim + 2) ** 2 * 1.5)
    identity = jnp.eye(dim, dtype=start.dtype)

    def generation(number: IntScalar, cloud: _Cloud) -> _Cloud:
        centre, shape, best = cloud
        half = jax.random.normal(jax.random.fold_in(key, number), (dim, _CLOUD // 2))
        normals = jnp.hstack([half, -half])
        moves = safe_widths(domain) * (shape @ normals)
        points, values, _ = tilted.probe(domain.project(centre[:, None] + moves), "values")
        # Points that tie share a weight, so on a plateau the cloud stays as it is.
        ranks = jnp.sum(values[:, None] > values, 1) + jnp.sum(values[:, None] == values, 1) / 2
        weights = jax.nn.softmax(-2 * ranks / _PARENTS)
        stretch = (normals * weights) @ normals.T - identity
        # Among steps the ranks alone barely shrink the cloud, so it is also cooled on a schedule.
        shape = (shape + learning_rate / 2 * shape @ stretch) * _COOLING ** (1 / count)
        best = where(values.min() < best.value, Best(points[:, values.argmin()], values.min()), best)
        centre = domain.nearest(centre + moves @ weights)
        return _Cloud(centre, shape / jnp.maximum(jnp.abs(shape).max(), 1), best)

    nothing = Best(start, jnp.full_like(start[0], jnp.inf))
    return lax.fori_loop(0, count, generation, _Cloud(start, jnp.asarray(spread * identity), nothing)).best
