"""Chooses starts from candidates whose values are known."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from ftpl_jax._core.shapes import IntScalar, Points, Values, Vector
from ftpl_jax.oracles.descent import finite_or_worst, safe_widths
from ftpl_jax.problems.domains import Domain


def least_rows(table: Float[Array, "rows n"]) -> tuple[Int[Array, " n"], Values]:
    """The argmin and the minimum of each column. Two calls of `min` are ten times faster than `argmin`."""
    least = table.min(0)
    return jnp.where(table == least, jnp.arange(len(table))[:, None], len(table) - 1).min(0), least


def cell_winners(
    points: Points, values: Values, sigma: Vector | None, cells: int
) -> tuple[Float[Array, "dim cells"], Float[Array, " cells"]]:
    """Cut the columns into at least `cells` consecutive groups, and find the best point in each.

    Returns those points, and their scores `value - <sigma, point>`.
    """
    size = 1 << max((len(values) // cells).bit_length() - 1, 0)
    while len(values) % size:
        size //= 2
    table = values.reshape(-1, size).T
    if sigma is not None:
        table -= jnp.einsum("d,dmc->mc", sigma, points.reshape(len(points), -1, size).mT, precision="highest")
    member, least = least_rows(finite_or_worst(table))
    return points[:, member + jnp.arange(0, len(values), size)], least


def most_promising(domain: Domain, points: Points, values: Values, count: int) -> Float[Array, "dim count"]:
    """`count` low points. Those with no lower point nearby are preferred, as they lie in separate basins."""
    scaled = (points - domain.middle[:, None]) / safe_widths(domain)
    norms = jnp.sum(scaled**2, 0)
    squared_distances = jnp.abs(
        norms + norms[:, None] - 2 * jnp.matmul(scaled.T, scaled, precision="highest")
    )
    order = jnp.arange(len(values))
    lower = (values[:, None] < values) | (values[:, None] == values) & (order[:, None] < order)
    to_nearest = jnp.min(squared_distances, 0, where=order[:, None] != order, initial=jnp.inf)
    to_lower = jnp.min(squared_distances, 0, where=lower, initial=jnp.inf)
    follows = to_lower <= 2 * to_nearest + 1e-6
    rank = lower.sum(0, dtype=values.dtype) + jnp.where(follows, len(values) // 2, 0)
    return points[:, lax.top_k(-rank, min(count, len(values)))[1]]


def crossed(domain: Domain, starts: Points, best: Vector, number: IntScalar) -> Points:
    """Every other start replaced by `best` with about two coordinates of that start.

    In many dimensions fresh starts get every coordinate right too rarely; these repair a few at a time.
    """
    draws = jax.random.uniform(jax.random.fold_in(jax.random.key(0), number), starts.shape)
    kept = (draws < 2 / domain.dim) | (draws == draws.min(0)) | (jnp.arange(starts.shape[1]) % 2 == 0)
    return domain.project(jnp.where(kept | jnp.isnan(best[:, None]), starts, best[:, None]))
