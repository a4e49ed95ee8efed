"""Rates from the regret bounds."""

import jax.numpy as jnp
from jax import Array


def tuned_rate(dim: int, squared_lipschitz: Array | float, density: float = 1.0, reach: float = 1.0) -> Array:
    """The rate that minimises the bound `eta * density * d^2 D S / 2 + d D reach / eta`.

    Args:
        dim: The dimension d.
        squared_lipschitz: S, the sum over rounds of the squared Lipschitz constants: T L^2 for FTPL.
        density: The largest density of the noise at rate 1.
        reach: The larger of the means of the noise's positive and negative parts at rate 1.

    For exponential noise this is `sqrt(2 / (d T)) / L`, and the bound is `L D d^1.5 sqrt(2 T)`.
    """
    return jnp.sqrt(2 * reach / (density * dim * squared_lipschitz))
