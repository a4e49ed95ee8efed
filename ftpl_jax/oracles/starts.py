"""Chooses starts from candidates whose values are known."""

import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax.oracles.descent import finite_or_worst


def cell_winners(points: Array, values: Array, cells: int) -> tuple[Array, Array]:
    """The best candidate in each of at least `cells` runs of neighbouring columns."""
    size = 1 << max((len(values) // cells).bit_length() - 1, 0)
    while len(values) % size:
        size //= 2
    values = finite_or_worst(values)
    best = values.reshape(-1, size).argmin(1) + jnp.arange(0, len(values), size)
    return points[:, best], values[best]


def most_promising(points: Array, values: Array, widths: Array, count: int) -> Array:
    """`count` low points, preferring those with no lower one nearby, which lead separate basins."""
    scaled = points / jnp.where(widths > 0, widths, 1)[:, None]
    distances = jnp.sum((scaled[:, :, None] - scaled[:, None]) ** 2, 0)  # squared
    order = jnp.arange(len(values))
    lower = (values[:, None] < values) | (values[:, None] == values) & (order[:, None] < order)
    to_nearest = jnp.min(distances, 0, where=order[:, None] != order, initial=jnp.inf)
    to_lower = jnp.min(distances, 0, where=lower, initial=jnp.inf)
    follows = to_lower <= 2 * to_nearest
    rank = lower.sum(0) + follows * (len(values) // 2)
    return points[:, lax.top_k(-rank, min(count, len(values)))[1]]
