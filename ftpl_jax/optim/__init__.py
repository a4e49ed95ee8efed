"""Optimizers whose steps an online learner picks, as ordinary optax transformations."""

from ftpl_jax.optim import hints
from ftpl_jax.optim.blocks import block_average, stationarity
from ftpl_jax.optim.conversion import iterate, o2nc
from ftpl_jax.optim.learners import discounted_ogd, oftrl, ogd, optimistic_ogd
from ftpl_jax.optim.scores import diagnostics

__all__ = [
    "block_average",
    "diagnostics",
    "discounted_ogd",
    "hints",
    "iterate",
    "o2nc",
    "oftrl",
    "ogd",
    "optimistic_ogd",
    "stationarity",
]
