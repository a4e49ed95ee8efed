"""Oracles that need no descent."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._core.shapes import Key, Vector
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.pool import grid_points
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.descent import tilt
from ftpl_jax.problems.domains import Finite

NOT_EXACT = "the domain's exact_oracle is not exact for this loss: another action does better"
_ROUNDING_ULPS = 256  # by which two sums of many losses may differ and still tie


class Grid(Oracle):
    """The best point of a regular grid, ends included. On a `Finite` set, the best of all its actions.

    Args:
        points: How many along each coordinate. On a ball or a simplex, the grid is projected onto the set.

    Example:
        >>> fj.minimize(lambda x: jnp.abs(x[0] - 0.3), fj.Box(0, 1), fj.oracles.Grid(5)).point.tolist()
        [0.25]
    """

    points: int = static(default=65)

    def __post_init__(self) -> None:
        checks.whole("points", self.points, least=2)

    @jit
    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        domain = objective.domain
        listed = domain.listed_actions
        if listed is None:
            points = domain.project(grid_points(jnp.linspace(*domain.bounds, self.points, axis=1)))
        else:
            points = jnp.asarray(listed, float)
        best = Minimum.among(domain, points, objective.evaluate(points, "values")[0], sigma)
        return best if listed is None else best._replace(lower_bound=best.value)


class Exact(Oracle):
    """The domain's `exact_oracle`, or else a trial of all its `listed_actions`.

    The value is its own lower bound. That is NaN if a candidate shows the domain's oracle not to be exact.

    Attributes:
        only_better: For an audit of itself: give that candidate, with an infinite value if there is none.
    """

    only_better: bool = static(default=False)

    @jit
    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        domain = objective.domain
        if domain.exact_oracle is None:
            return Grid().solve(objective, sigma, key)
        action = domain.exact_oracle.solve(objective, sigma, key).point
        point = domain.flatten(action).astype(float)
        candidates, sums = objective.candidates()
        rival = domain.nearest(domain.flatten(Minimum.among(domain, candidates, sums, sigma).point))
        value, rivals_value = tilt(objective, sigma).probe(jnp.stack([point, rival], 1), "values").values
        size = jnp.abs(value) + jnp.mean(jnp.abs(sums), where=jnp.isfinite(sums))
        if sigma is not None:
            size += jnp.abs(sigma * point).sum()
        is_beaten = rivals_value < value - _ROUNDING_ULPS * jnp.finfo(value.dtype).eps * size
        if self.only_better:
            return Minimum(domain.unflatten(rival), jnp.where(is_beaten, rivals_value, jnp.inf))
        return Minimum(domain.unflatten(point), value, jnp.where(is_beaten, jnp.nan, value))

    def __str__(self) -> str:
        return "the domain's exact search"


class Linear(Oracle):
    """The closed form for linear losses: the point furthest along sigma minus the cumulative gradient.

    It does not check that the losses are linear. A run's audit shows it if they are not.

    Example:
        >>> fj.minimize(lambda x: x[0] - x[1], fj.Box(0, 1, dim=2), fj.oracles.Linear()).point.tolist()
        [0.0, 1.0]
    """

    evaluations = 2

    @jit
    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        domain = objective.domain
        tilted = tilt(objective, sigma)
        point = domain.furthest(-tilted.probe(domain.middle[:, None], "gradients").gradients)
        return Minimum.found(domain, point[:, 0], tilted.probe(point, "values").values[0])


class LossTable(Component):
    """Hazan and Koren's two oracles for a loss l(x, y) on a finite set of actions.

    Example:
        >>> table = fj.oracles.LossTable(lambda x, y: (x - y) ** 2, fj.Finite([0.0, 1.0, 2.0]))
        >>> float(table.optimize(jnp.array([0.0, 2.0]), jnp.array([0.1, 0.9])))
        2.0
    """

    loss: Any = static()
    domain: Finite

    def value(self, x: PyTree, y: PyTree) -> Array:
        """Val(x, y) = l(x, y)."""
        return jnp.asarray(self.loss(x, y))

    def optimize(self, ys: PyTree, weights: Array) -> PyTree:
        """Opt(q): the action with the least mean loss, where q puts `weights` on the rows of `ys`."""
        members = self.domain.listed_actions
        table = jax.vmap(jax.vmap(self.value, (None, 0)), (0, None))(self.domain.unflatten(members.T), ys)
        return Minimum.among(self.domain, members, jnp.sum(table * weights, 1)).point
