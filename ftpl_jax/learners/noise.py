"""Laws of the perturbation sigma."""

from abc import ABC, abstractmethod
from typing import ClassVar

import jax
from jax import Array

from ftpl_jax.components import Component


class Noise(Component, ABC):
    """A law with independent coordinates, given at rate 1. A learner divides each draw by its eta.

    Attributes:
        density: The law's largest density.
        reach: The larger of the means of its positive and negative parts.
    """

    density: ClassVar[float]
    reach: ClassVar[float]

    @abstractmethod
    def sample(self, key: Array, dim: int) -> Array:
        """One draw, a vector of length `dim`."""


class Exponential(Noise):
    """At rate eta, P(sigma >= s) = exp(-eta s): the noise of Suggala and Netrapalli (2020)."""

    density = 1.0
    reach = 1.0

    def sample(self, key: Array, dim: int) -> Array:
        return jax.random.exponential(key, (dim,))
