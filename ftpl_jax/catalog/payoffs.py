"""Games with known values, none of which has an equilibrium in pure strategies."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax.games import Game
from ftpl_jax.problems.domains import Box

# Gauss-Hermite quadrature: these three points have the first five moments of a standard normal law.
_NODES = np.array([-math.sqrt(3), 0, math.sqrt(3)])
_WEIGHTS = np.array([1, 4, 1]) / 6
_MODES = ((0.6, -0.5, 0.1), (0.4, 0.5, 0.15))  # the share, mean and spread of each
_BUMP_WIDTH = 0.3


def corners(rounds: int = 4096) -> Game:
    """(x - 0.2)(y + 0.4) + y^2 - 2 x^2 on [-1, 1]^2. Both play the ends: P(x = 1) = 0.6, P(y = 1) = 0.3."""
    return Game(_corners, Box(-1, 1), Box(-1, 1), rounds, value=-1.0)


def half_pure(rounds: int = 4096) -> Game:
    """5 x y - 2 y^2 - 2 x^2 y - x on [-1, 1]^2. x plays the ends, with P(x = 1) = 0.78, and y plays 0.2."""
    return Game(_half_pure, Box(-1, 1), Box(-1, 1), rounds, value=-0.48)


def distance(rounds: int = 4096) -> Game:
    """u (1 - u), where u = |x - y|, on [0, 1]^2. Both play uniformly."""
    return Game(_distance, Box(0, 1), Box(0, 1), rounds, value=1 / 6)


def gan(rounds: int = 256) -> Game:
    """A generator of one Gaussian, (mean, spread), against a discriminator of one bump, (centre, height).

    The data is a mixture of N(-0.5, 0.1^2) and N(0.5, 0.15^2), in shares of 0.6 and 0.4. No one generator
    fits it, and a mixed strategy does. The payoff is E ln D(real) + E ln(1 - D(generated)).
    """
    return Game(_gan, Box([-1, 0.05], [1, 0.5]), Box([-1, -2], [1, 2]), rounds, value=-math.log(4))


def _corners(x: Array, y: Array) -> Array:
    return (x[0] - 0.2) * (y[0] + 0.4) + y[0] ** 2 - 2 * x[0] ** 2


def _half_pure(x: Array, y: Array) -> Array:
    return 5 * x[0] * y[0] - 2 * y[0] ** 2 - 2 * x[0] ** 2 * y[0] - x[0]


def _distance(x: Array, y: Array) -> Array:
    apart = jnp.abs(x[0] - y[0])
    return apart * (1 - apart)


def _gan(generator: Array, discriminator: Array) -> Array:
    centre, height = discriminator

    def mean_log_chance(of_real: float, mean: Array | float, spread: Array | float) -> Array:
        logits = height * jnp.exp(-0.5 * ((mean + spread * _NODES - centre) / _BUMP_WIDTH) ** 2)
        return jnp.sum(_WEIGHTS * jax.nn.log_sigmoid(of_real * logits))

    real = sum(share * mean_log_chance(1, mean, spread) for share, mean, spread in _MODES)
    return real + mean_log_chance(-1, *generator)
