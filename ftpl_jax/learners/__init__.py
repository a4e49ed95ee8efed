"""Online learners as pure functions."""

from ftpl_jax.learners.base import Learner
from ftpl_jax.learners.leaders import FTL, FTPL, OFTPL, Leader

__all__ = ["FTL", "FTPL", "OFTPL", "Leader", "Learner"]
