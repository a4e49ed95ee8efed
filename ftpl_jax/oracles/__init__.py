"""Searches that minimise an objective minus a linear term."""

from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.multistart import MultiStart, textbook

__all__ = ["Minimum", "MultiStart", "Oracle", "textbook"]
