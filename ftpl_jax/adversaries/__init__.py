"""Sources of each round's data."""

from ftpl_jax.adversaries.base import Adversary
from ftpl_jax.adversaries.patterns import Drifting, Periodic, Predictable, RandomSigns, Switching
from ftpl_jax.adversaries.sequences import IID, Adaptive, Fixed, Oblivious
from ftpl_jax.adversaries.strategies import Foreseeing, NoiseProbing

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
