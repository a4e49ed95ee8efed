"""Problems of choosing places close to arriving points."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax.catalog import sources
from ftpl_jax.problems.domains import Box
from ftpl_jax.problems.problem import Problem


def well_problem(centres: np.ndarray, width: float) -> Problem:
    """A Gaussian well of depth 1 at each row of `centres`, on [-1, 1]^d."""
    lipschitz = math.exp(-0.5) / checks.positive("width", width)
    domain = Box(-1, 1, dim=centres.shape[1])
    return Problem(_well, domain, centres, context=0.5 / width**2, lipschitz=lipschitz)


def facility(rounds: int = 256, width: float = 0.2) -> Problem:
    """Place one facility in a square, to serve customers who arrive from three towns in random order.

    A customer's loss is a Gaussian well, so three basins compete.
    """
    towns = np.array([[-0.55, -0.35], [0.5, -0.3], [0.05, 0.6]])
    rounds = checks.whole("rounds", rounds)
    rng = np.random.RandomState(2)
    homes = towns[rng.randint(3, size=rounds)]
    return well_problem(homes + 0.12 * rng.standard_normal((rounds, 2)), width)


def wells(rounds: int = 256, dim: int = 2, width: float = 0.2, seed: int = 0) -> Problem:
    """Gaussian wells around three places in random order, in any dimension.

    The places are -0.6, 0 and 0.6 in every coordinate, in a random order for each. A well's width is
    `width * sqrt(dim)`, so that the three overlap equally in every dimension.
    """
    layout, choice, scatter = sources.streams(seed, 3)
    places = np.transpose([layout.permutation([-0.6, 0, 0.6]) for _ in range(checks.whole("dim", dim))])
    chosen = places[choice.randint(3, size=checks.whole("rounds", rounds))]
    width = checks.positive("width", width)
    return well_problem(chosen + 0.1 * scatter.standard_normal(chosen.shape), width * math.sqrt(dim))


def switching(rounds: int = 256, switches: int = 3, width: float = 0.2, seed: int = 0) -> Problem:
    """Wells on a line, whose place jumps between -0.6, 0 and 0.6 so many times, at even intervals."""
    stretches = checks.whole("switches", switches, least=0) + 1
    stretch = np.arange(checks.whole("rounds", rounds)) * stretches // rounds
    return _scattered(np.array([-0.6, 0.6, 0])[stretch % 3], width, seed)


def drifting(rounds: int = 256, width: float = 0.2, seed: int = 0) -> Problem:
    """Wells on a line, whose place moves steadily from -0.8 to 0.8."""
    return _scattered(np.linspace(-0.8, 0.8, checks.whole("rounds", rounds)), width, seed)


def k_means(rounds: int = 150, centres: int = 3, seed: int = 0) -> Problem:
    """Online k-means on the length and width of iris petals. The action has a row for each centre."""
    sizes, _ = sources.irises()
    petals = sizes[:, 2:]
    domain = Box(0, 1, like=np.zeros((checks.whole("centres", centres), 2)))
    return Problem(_to_nearest, domain, petals[sources.shuffled_rows(len(petals), rounds, seed)], lipschitz=2)


def _scattered(places: np.ndarray, width: float, seed: int) -> Problem:
    (scatter,) = sources.streams(seed, 1)
    return well_problem((places + 0.05 * scatter.standard_normal(len(places)))[:, None], width)


def _well(site: Array, centre: Array, sharpness: Any) -> Array:
    return -jnp.exp(-sharpness * jnp.sum((site - centre) ** 2))


def _to_nearest(centres: Array, point: Array) -> Array:
    return jnp.min(jnp.sum((centres - point) ** 2, 1))
