"""Online learners as pure functions."""

from ftpl_jax.learners.base import Learner, Wrapper
from ftpl_jax.learners.gradient import OGD, OMD, OptimisticOGD
from ftpl_jax.learners.hedge import Hedge
from ftpl_jax.learners.leaders import FTL, FTRL, Leader, LeaderInfo
from ftpl_jax.learners.perturbed import FTPL, OFTPL

__all__ = [
    "FTL",
    "FTPL",
    "FTRL",
    "OFTPL",
    "OGD",
    "OMD",
    "Hedge",
    "Leader",
    "LeaderInfo",
    "Learner",
    "OptimisticOGD",
    "Wrapper",
]
