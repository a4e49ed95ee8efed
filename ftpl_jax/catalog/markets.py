"""Setting a price."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax.catalog import sources
from ftpl_jax.problems.domains import Box
from ftpl_jax.problems.problem import Problem


def pricing(rounds: int = 512, smoothing: float = 0.03, seed: int = 0) -> Problem:
    """Set the reserve price, in [0, 1], of a second-price auction. The loss is minus the revenue.

    The sale happens with probability sigmoid((top bid - reserve) / smoothing). Top bids are near 0.35 or,
    in two auctions of five, near 0.85, so a low and a high reserve compete.
    """
    kind, scatter, rival = sources.streams(seed, 3)
    usual = np.where(kind.uniform(size=checks.whole("rounds", rounds)) < 0.4, 0.85, 0.35)
    top = np.clip(usual + 0.04 * scatter.standard_normal(rounds), 0, 1)
    bids = np.c_[top, rival.uniform(0, 0.5, rounds) * top]
    smoothing = checks.positive("smoothing", smoothing)
    # The price pulls one way by at most 1, and the chance of a sale the other way.
    return Problem(_lost_revenue, Box(0, 1), bids, context=smoothing, lipschitz=max(1, 0.25 / smoothing))


def _lost_revenue(reserve: Array, bids: Array, smoothing: Any) -> Array:
    top, second = bids
    return -jnp.maximum(reserve[0], second) * jax.nn.sigmoid((top - reserve[0]) / smoothing)
