"""Action sets."""

from ftpl_jax.domains.base import Domain
from ftpl_jax.domains.convex import Ball, Box, Simplex
from ftpl_jax.domains.finite import Finite

__all__ = ["Ball", "Box", "Domain", "Finite", "Simplex"]
