"""The problems that study files can name."""

import math
from importlib import resources

import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax.domains import Box
from ftpl_jax.problem import Problem

_REACH = 0.2
_TUKEY_CUTOFF = 0.2


def facility() -> Problem:
    """Place one facility in a square, to serve 256 customers who arrive from three towns in random order.

    A customer's loss is a Gaussian well of width 0.2, so three basins compete.
    """
    towns = np.array([[-0.55, -0.35], [0.5, -0.3], [0.05, 0.6]])
    rng = np.random.RandomState(2)  # the generator whose stream NumPy never changes
    customers = towns[rng.randint(3, size=256)] + 0.12 * rng.standard_normal((256, 2))
    return Problem(_unserved, Box(-1, 1, dim=2), customers, lipschitz=math.exp(-0.5) / _REACH)


def engel() -> Problem:
    """Fit food spending as a line in income, household by household, under Tukey's biweight loss.

    The action is (intercept, slope), with money in thousands of francs. The data are Ernst Engel's 235
    Belgian working-class households of 1857, as tabulated by Koenker and Bassett (1982), "Robust Tests of
    Heteroscedasticity based on Regression Quantiles", Econometrica 50, 43-61. They are in the public domain.
    """
    with resources.files(__package__).joinpath("engel.csv").open() as file:
        households = np.loadtxt(file, delimiter=",", skiprows=1) / 1000
    return Problem(_biweight, Box([-0.5, 0], [0.5, 1]), households)


def ripples() -> Problem:
    """96 random plane waves in a cube, whose sum has many local minima: hard for a local search."""
    rng = np.random.RandomState(0)
    waves = np.c_[rng.normal(0, 5, (96, 3)), rng.uniform(0, 2 * np.pi, 96)]
    return Problem(_wave, Box(-1, 1, dim=3), waves)


def _wave(x: Array, wave: Array) -> Array:
    return jnp.sin(wave[:3] @ x + wave[3])


def _unserved(site: Array, customer: Array) -> Array:
    return -jnp.exp(-jnp.sum((site - customer) ** 2) / (2 * _REACH**2))


def _biweight(line: Array, household: Array) -> Array:
    income, food = household
    residual = (food - line[0] - line[1] * income) / _TUKEY_CUTOFF
    return 1 - jnp.maximum(1 - residual**2, 0) ** 3


PROBLEMS = {"engel": engel, "facility": facility, "ripples": ripples}
