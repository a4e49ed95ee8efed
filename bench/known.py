"""Small problems whose expected loss under FTPL is known, from float64 NumPy and none of our code."""

import jax.numpy as jnp
import numpy as np
from scipy.optimize import isotonic_regression

import ftpl_jax as fj


def loss_by_envelope(losses, eta, points=2**15 + 1, guess=0.0, cdf=None):
    """FTPL's expected loss in each round on [-1, 1]. `losses` has a function of an array of points per round.

    The slopes of the lower convex envelope are the isotonic regression of the slopes. `guess` weights the
    last loss once more, as OFTPL does.
    """
    cdf = cdf or (lambda s: -np.expm1(-np.maximum(s, 0)))
    grid = np.linspace(-1, 1, points)
    past, last, expected = np.zeros(points), 0.0, []
    for loss in losses:
        slopes = isotonic_regression(np.diff(past + guess * last) / (grid[1] - grid[0])).x
        last = loss(grid)
        expected.append(last @ np.diff(cdf(eta * slopes), prepend=0, append=1))
        past += last
    return np.array(expected)


def wells(x, centres, xp=jnp):
    return -xp.exp(-12.5 * (x - centres) ** 2)


def tents(x, centres, xp=jnp):
    return -xp.maximum(1 - 3 * xp.abs(x - centres), 0)


def needles(x, centres, xp=jnp):
    return -xp.exp(-(((x - centres) / 0.002) ** 2)) + x**2 / 4


def ripples(x, phases, xp=jnp):
    return xp.cos(9 * x + 12 * phases) / 3


def slopes(x, gradients, xp=jnp):
    return x * gradients


_SUMS = {
    shape: lambda x, z, shape=shape: shape(x, z).sum() for shape in (wells, tents, needles, ripples, slopes)
}


def separable(shape, dim, rounds, eta, seed=0, **options):
    """A sum of one-dimensional losses, and its expected loss in each round. Basins multiply with `dim`."""
    rng = np.random.default_rng(seed)
    data = rng.choice([-0.6, 0.05, 0.55], (rounds, dim))
    if shape is not needles:
        data += 0.1 * rng.standard_normal((rounds, dim))
    data = data.astype(np.float32).astype(float)
    truth = sum(
        loss_by_envelope([lambda x, z=z: shape(x, z, np) for z in column], eta, **options)
        for column in data.T
    )
    return fj.Problem(_SUMS[shape], fj.Box(-1, 1, dim=dim), data), truth
