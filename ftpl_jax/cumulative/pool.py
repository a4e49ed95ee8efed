"""Fixed sets of points in a domain: candidate starts for searches, probes of a loss, and regular grids."""

from functools import lru_cache

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float
from scipy.stats import qmc

from ftpl_jax._core import checks
from ftpl_jax._core.shapes import HostPoints, Points
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax.problems.domains import Domain

_MOST_ENTRIES = 2**22
_PROBES = 64
_HALVINGS = 16
_MOST_POINTS = 2**24


def spread_points(dim: int, count: int, scramble: int = 0) -> HostPoints:
    """Scrambled Sobol points strictly inside the unit cube, ordered so that neighbours stay together.

    There are `count` of them, which must be a power of 2, or fewer in very many dimensions.
    """
    # A copy, since JAX remembers the precision that it first gave an array.
    return _spread_points(dim, count, scramble).astype(checks.float_type())


@jit
@brief
def candidate_pool(domain: Domain, unit: ArrayLike) -> Points:
    """Map points of the unit cube to starts for searches: the centre, inner points and points on the edge."""
    middle = domain.middle[:, None]
    inner = domain.from_cube(jnp.asarray(unit))
    # Perturbed minima often lie on the edge: odd columns are spread over twice the volume and projected.
    stretched = domain.project(middle + 2 ** (1 / domain.dim) * (inner - middle))
    pool = jnp.where(jnp.arange(inner.shape[1]) % 2 == 1, stretched, inner)
    return pool.at[:, :1].set(middle)  # the centre comes first so that it wins ties


@jit
@brief
def nearest_points(domain: Domain, points: ArrayLike) -> Points:
    """`domain.project` for columns from the host."""
    return domain.project(jnp.asarray(points, float))


@brief
def probe_points(domain: Domain, count: int = _PROBES) -> Points:
    """Fixed points spread evenly over the domain, as columns."""
    return domain.from_cube(jnp.asarray(spread_points(domain.cube_dim, count)))


def grid_points(axes: Float[Array, "dim side"]) -> Points:
    """Every way to take one entry from each row, as columns."""
    dim, side = axes.shape
    if side**dim > _MOST_POINTS:
        raise ValueError(f"a grid of {side}^{dim} points is too large; use fewer")
    return jnp.stack(jnp.meshgrid(*axes, indexing="ij")).reshape(dim, -1)


@lru_cache(maxsize=8)
def _spread_points(dim: int, count: int, scramble: int) -> HostPoints:
    while count * dim > _MOST_ENTRIES and count > 64:
        count //= 2
    if dim <= qmc.Sobol.MAXDIM:
        points = qmc.Sobol(dim, rng=scramble).random(count)
    else:
        points = np.random.default_rng(scramble).random((count, dim))
    # Morton's order: halve the cube along each coordinate in turn, and number the cells that result.
    digits = (points[:, :_HALVINGS].T * 2**_HALVINGS).astype(np.uint16, order="C")
    cells = np.zeros(count, np.uint16)
    for halving in range(_HALVINGS):
        depth, axis = divmod(halving, dim)
        cells = cells << 1 | digits[axis] >> (_HALVINGS - 1 - depth) & 1
    return points[cells.argsort(kind="stable")].T.clip(1e-6, 1 - 1e-6)
