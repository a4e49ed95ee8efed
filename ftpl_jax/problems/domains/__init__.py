"""Action sets."""

from ftpl_jax.problems.domains.base import Domain
from ftpl_jax.problems.domains.convex import Ball, Box, Simplex
from ftpl_jax.problems.domains.finite import Finite

__all__ = ["Ball", "Box", "Domain", "Finite", "Simplex"]
