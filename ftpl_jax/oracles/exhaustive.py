"""Oracles that need no descent."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.pool import grid_points
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.descent import finite_or_worst, tilt
from ftpl_jax.problems.domains import Finite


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
    def solve(self, objective: Objective, sigma: Array | None, key: Array) -> Minimum:
        domain = objective.domain
        if isinstance(domain, Finite):
            points = jnp.asarray(domain.members)
        else:
            points = domain.project(grid_points(jnp.linspace(*domain.bounds, self.points, axis=1)))
        values = objective.evaluate(points, "values")[0]
        values = finite_or_worst(
            values if sigma is None else values - jnp.matmul(sigma, points, precision="highest")
        )
        least = values.min()
        return Minimum.found(
            domain, points[:, values.argmin()], least, least if isinstance(domain, Finite) else None
        )


class Linear(Oracle):
    """The closed form for linear losses: the point furthest along sigma minus the cumulative gradient.

    It does not check that the losses are linear. A run's audit shows it if they are not.

    Example:
        >>> fj.minimize(lambda x: x[0] - x[1], fj.Box(0, 1, dim=2), fj.oracles.Linear()).point.tolist()
        [0.0, 1.0]
    """

    evaluations = 2

    @jit
    def solve(self, objective: Objective, sigma: Array | None, key: Array) -> Minimum:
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
        members = jnp.asarray(self.domain.members).T
        table = jax.vmap(jax.vmap(self.value, (None, 0)), (0, None))(self.domain.unflatten(members), ys)
        return self.domain.unflatten(members[finite_or_worst(jnp.sum(table * weights, 1)).argmin()])
