"""Sources of each round's data."""

from ftpl_jax.problems.adversaries.base import Adversary
from ftpl_jax.problems.adversaries.patterns import Drifting, Periodic, Predictable, RandomSigns, Switching
from ftpl_jax.problems.adversaries.sequences import IID, Adaptive, Fixed, Oblivious
from ftpl_jax.problems.adversaries.strategies import Foreseeing, NoiseProbing

__all__ = [
    "IID",
    "Adaptive",
    "Adversary",
    "Drifting",
    "Fixed",
    "Foreseeing",
    "NoiseProbing",
    "Oblivious",
    "Periodic",
    "Predictable",
    "RandomSigns",
    "Switching",
]
