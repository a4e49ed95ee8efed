"""Sources of each round's data."""

from ftpl_jax.adversaries.base import Adversary
from ftpl_jax.adversaries.sequences import IID, Adaptive, Fixed, Oblivious

__all__ = ["IID", "Adaptive", "Adversary", "Fixed", "Oblivious"]
