"""The protocol that oracles follow."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax.numpy as jnp

from ftpl_jax._core.components import Component, PyTree
from ftpl_jax._core.shapes import Key, Points, Scalar, Values, Vector
from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.descent import finite_or_worst
from ftpl_jax.problems.domains import Domain


class Minimum(NamedTuple):
    """The best action that a search found, its value, and a proved lower bound or None."""

    point: PyTree
    value: Any
    lower_bound: Any = None

    @classmethod
    def found(cls, domain: Domain, point: Vector, value: Scalar, lower_bound: Any = None) -> Minimum:
        """From a flat vector. With no finite value the action is NaN, which stops a run."""
        return cls(domain.unflatten(jnp.where(value < jnp.inf, point, jnp.nan)), value, lower_bound)

    @classmethod
    def among(cls, domain: Domain, points: Points, values: Values, sigma: Vector | None = None) -> Minimum:
        """The column of `points` with the least `value - <sigma, point>`. A NaN never wins."""
        if sigma is not None:
            values = values - jnp.matmul(sigma, points, precision="highest")
        values = finite_or_worst(values)
        return cls.found(domain, points[:, values.argmin()], values.min())


class Oracle(Component, ABC):
    """An offline optimizer: it minimises `objective(x) - <sigma, x>` over the objective's domain.

    Only `solve` must be defined. Write it for one sigma with `jax.numpy`; a run compiles it and maps it over
    seeds. It need not be exact: a run's audit compares it with a stronger search. Declare settings as
    dataclass fields, with `static()` for those that decide a shape.
    """

    @property
    def evaluations(self) -> int:
        """About how many points one solve may evaluate. An audit's budget is counted in these."""
        return 400

    @property
    def pool_size(self) -> int:
        """At how many points the past should keep running sums for it. A power of 2."""
        return 1024

    @property
    def warm(self) -> bool:
        """Whether `solve_from` makes use of the last action."""
        return False

    def stronger(self) -> Oracle | None:
        """The search that audits this one. With None, a run chooses one that suits the problem."""
        return None

    def solve_from(self, last: Vector, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        """`solve`, given the learner's last action as a flat vector."""
        return self.solve(objective, sigma, key)

    @abstractmethod
    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        """Minimise `objective(x) - <sigma, x>` over `objective.domain`.

        Args:
            objective: The function to minimise, usually the cumulative loss.
            sigma: The perturbation as a flat vector, or None for 0.
            key: For any random choices that the search makes.

        Returns:
            The best action found, and its value with the linear term included.
        """
