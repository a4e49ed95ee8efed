"""Ready-made problems and test functions."""

from ftpl_jax.catalog.functions import FUNCTIONS
from ftpl_jax.catalog.problems import PROBLEMS, engel, facility, ripples

__all__ = ["FUNCTIONS", "PROBLEMS", "engel", "facility", "ripples"]
