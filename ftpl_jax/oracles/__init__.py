"""Searches that minimise an objective minus a linear term."""

from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.branch_and_bound import BranchAndBound
from ftpl_jax.oracles.degraded import Degraded
from ftpl_jax.oracles.exhaustive import Grid, Linear, LossTable
from ftpl_jax.oracles.multistart import MultiStart, Trace, textbook
from ftpl_jax.oracles.one_function import minimize, trace

__all__ = [
    "BranchAndBound",
    "Degraded",
    "Grid",
    "Linear",
    "LossTable",
    "Minimum",
    "MultiStart",
    "Oracle",
    "Trace",
    "minimize",
    "textbook",
    "trace",
]
