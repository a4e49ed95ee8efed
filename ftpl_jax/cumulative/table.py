"""The cumulative loss on a box of few dimensions, kept as running sums on a grid."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree, static
from ftpl_jax._core.shapes import Points, Scalar, Values
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import summation
from ftpl_jax.cumulative.history import as_point
from ftpl_jax.cumulative.objective import Past, Wanted
from ftpl_jax.cumulative.pool import candidate_pool, grid_points, spread_points
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import Loss

_CANDIDATES = 1024


class Table(Past):
    """Values at `side` points along each coordinate, ends included, with cubic interpolation between them.

    A round costs the same however many came before it. Use it only where `misfit` is small.
    """

    loss: Loss
    nodes: Points
    sums: RunningSum
    side: int = static()

    @staticmethod
    @partial(jit, static=("side",))
    def empty(loss: Loss, *, side: int) -> Table:
        nodes = grid_points(jnp.linspace(*loss.domain.bounds, side, axis=1))
        return Table(jnp.int32(0), loss, nodes, RunningSum.zeros(nodes.shape[1:]), side)

    @property
    def domain(self) -> Domain:
        return self.loss.domain

    def plus(self, z: PyTree, weight: Scalar | float = 1.0) -> Self:
        return self._with(sums=self.sums.add(weight * summation.one_round(self.loss, self.nodes, z)))

    def scaled(self, factor: Scalar | float) -> Self:
        return self._with(sums=self.sums.scaled(factor))

    def thinned(self) -> Self:
        """A table in one dimension with every other node left out."""
        nodes, sums = jax.tree.map(lambda part: part[..., ::2], (self.nodes, self.sums))
        return self._with(nodes=nodes, sums=sums, side=self.side // 2 + 1)

    def evaluate(self, points: Points, wanted: Wanted = "both") -> tuple[Values, Points]:
        return self._interpolated(self.sums.total, points)

    def candidates(self) -> tuple[Points, Values]:
        pool = candidate_pool(self.domain, jnp.asarray(spread_points(self.domain.dim, _CANDIDATES)))
        return pool, self.evaluate(pool)[0]

    def misfit(
        self, sequence: PyTree, suspects: Points
    ) -> tuple[Float[Array, " rounds"], Float[Array, " rounds"]]:
        """For each round, the worst error in interpolating its loss, and that loss's range.

        Fourth differences show kinks, jumps and ripples. A well can hide between nodes, so the error is also
        measured at the round's own data, and at the columns of `suspects`.
        """

        def one_round(z: PyTree) -> tuple[Array, Array]:
            values = summation.one_round(self.loss, self.nodes, z)
            own = as_point(self.domain, z)
            values = lax.optimization_barrier(values)  # fused into the gather, some losses crash XLA's CPU
            points = suspects if own is None else jnp.hstack([suspects, self.domain.project(own[:, None])])
            missed = self._interpolated(values, points)[0] - summation.one_round(self.loss, points, z)
            grid = values.reshape((self.side,) * self.domain.dim)
            bends = [jnp.abs(jnp.diff(grid, 4, axis)).max() / 24 for axis in range(grid.ndim)]
            return jnp.max(jnp.stack([jnp.abs(missed).max(), *bends])), jnp.ptp(values)

        return lax.map(one_round, sequence)

    def _interpolated(self, table: Float[Array, " nodes"], points: Points) -> tuple[Values, Points]:
        dim = len(points)
        spacing = self.domain.widths[:, None] / (self.side - 1)
        places = (points - self.nodes[:, :1]) / spacing
        firsts = jnp.clip(places.astype(jnp.int32) - 1, 0, self.side - 4)
        around = lax.GatherDimensionNumbers(tuple(range(1, dim + 1)), (), tuple(range(dim)))
        blocks = lax.gather(table.reshape((self.side,) * dim), firsts.T, around, (4,) * dim, mode="clip")
        # Each pass removes the last axis left, and adds the derivative along it.
        parts = [list(blocks.reshape(-1, 4**dim).T)]
        for place in (places - firsts)[::-1]:
            fits = [[_cubic(place, *part[i : i + 4]) for i in range(0, len(part), 4)] for part in parts]
            parts = [[value for value, _ in fit] for fit in fits]
            parts.insert(1, [slope for _, slope in fits[0]])
        return parts[0][0], jnp.stack([slope for (slope,) in parts[1:]]) / spacing


def _cubic(s: Values, a: Values, b: Values, c: Values, d: Values) -> tuple[Values, Values]:
    """The value and slope at `s` of the cubic through values at 0, 1, 2 and 3, in Newton's form."""
    first = b - a
    second = ((c - b) - (b - a)) / 2
    third = (((d - c) - (c - b)) / 2 - second) / 3
    inner = second + (s - 2) * third
    outer = first + (s - 1) * inner
    return a + s * outer, outer + s * (inner + (s - 1) * third)
