"""The sum of past losses, as something an oracle can evaluate."""

from ftpl_jax.cumulative.history import History
from ftpl_jax.cumulative.objective import Objective

__all__ = ["History", "Objective"]
