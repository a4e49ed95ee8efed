"""Ready-made problems."""

from ftpl_jax.catalog.problems import PROBLEMS, engel, facility

__all__ = ["PROBLEMS", "engel", "facility"]
