"""What an oracle needs from the function that it minimises."""

from abc import ABC, abstractmethod
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax.components import Component, PyTree
from ftpl_jax.domains import Domain

Wanted = Literal["values", "gradients", "both"]


class Objective(Component, ABC):
    """A function on a domain. Batches of points are the columns of a `[dim, n]` array.

    Attributes:
        rounds: How many rounds' losses it sums.
    """

    rounds: Array

    @property
    @abstractmethod
    def domain(self) -> Domain: ...

    @abstractmethod
    def evaluate(self, points: Array, wanted: Wanted = "both") -> tuple[Array, Array]:
        """The values `[n]` and gradients `[dim, n]`. What is not wanted comes back as zeros."""

    @abstractmethod
    def candidates(self) -> tuple[Array, Array]:
        """Points spread over the domain, and their values, known at no cost.

        Columns that are close in the array tend to be close in space.
        """

    def __call__(self, action: PyTree) -> Array:
        """The value at one action. It can be differentiated once with respect to the action."""
        return _value(self, self.domain.flatten(action))


@jax.custom_jvp
def _value(objective: Objective, vector: Array) -> Array:
    return objective.evaluate(vector[:, None], "values")[0][0]


@_value.defjvp
def _value_jvp(primals: tuple[Objective, Array], tangents: tuple[Objective, Array]) -> tuple[Array, Array]:
    # Reverse mode cannot go through a loop whose length is traced.
    objective, vector = primals
    values, gradients = objective.evaluate(vector[:, None])
    return values[0], jnp.sum(gradients[:, 0] * tangents[1])
