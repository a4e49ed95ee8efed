"""Well-spread points, in an order that keeps neighbours together."""

from functools import lru_cache

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.stats import qmc

from ftpl_jax import checks
from ftpl_jax.domains import Domain

_MOST_ENTRIES = 2**22
_PROBES = 64


def spread_points(dim: int, count: int, scramble: int = 0) -> np.ndarray:
    """Columns strictly inside the cube: `count` of them, a power of 2, or fewer in very many dimensions."""
    # A copy, since JAX remembers the precision that it first gave an array.
    return _spread_points(dim, count, scramble).astype(checks.float_type())


@lru_cache(maxsize=16)
def _spread_points(dim: int, count: int, scramble: int) -> np.ndarray:
    while count * dim > _MOST_ENTRIES and count > 64:
        count //= 2
    if dim <= qmc.Sobol.MAXDIM:
        points = qmc.Sobol(dim, rng=scramble).random(count)
    else:
        points = np.random.default_rng(scramble).random((count, dim))
    for level in range(count.bit_length() - 1):  # the leaf order of a k-d tree
        cells = points.reshape(2**level, -1, dim)
        points = np.take_along_axis(cells, cells[..., level % dim, None].argsort(axis=1), axis=1)
    return points.reshape(count, dim).T.clip(1e-6, 1 - 1e-6)


def candidate_pool(domain: Domain, unit: Array) -> Array:
    """Starts for searches, from columns of the unit cube."""
    middle, inner = domain.middle[:, None], domain.from_cube(unit)
    # Perturbed minima often lie on the edge: odd columns are spread over twice the volume and projected.
    stretched = domain.project(middle + 2 ** (1 / domain.dim) * (inner - middle))
    pool = jnp.where(jnp.arange(unit.shape[1]) % 2 == 1, stretched, inner)
    return pool.at[:, :1].set(middle)  # the centre comes first so that it wins ties


def probe_points(domain: Domain, count: int = _PROBES) -> Array:
    """Fixed points spread evenly over the domain, as columns."""
    return domain.from_cube(jnp.asarray(spread_points(domain.cube_dim, count)))
