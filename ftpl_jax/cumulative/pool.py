"""Well-spread points of the unit cube, in an order that keeps neighbours together."""

from functools import lru_cache

import numpy as np
from scipy.stats import qmc

_MOST_ENTRIES = 2**22


@lru_cache(maxsize=16)
def spread_points(dim: int, count: int, scramble: int = 0) -> np.ndarray:
    """Columns strictly inside the cube: `count` of them, a power of 2, or fewer in very many dimensions."""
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
