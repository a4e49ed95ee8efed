"""The protocol that oracles follow."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core.components import Component, PyTree
from ftpl_jax._jax import fingerprints
from ftpl_jax._jax.tracing import traced
from ftpl_jax.cumulative import History, Objective
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.problem import Problem


class Minimum(NamedTuple):
    """The best action that a search found, its value, and a proved lower bound or None."""

    point: PyTree
    value: Any
    lower_bound: Any = None

    @classmethod
    def found(cls, domain: Domain, point: Array, value: Array, lower_bound: Any = None) -> Minimum:
        """From a flat vector. With no finite value the action is NaN, which stops a run."""
        return cls(domain.unflatten(jnp.where(value < jnp.inf, point, jnp.nan)), value, lower_bound)


class Oracle(Component, ABC):
    """An offline optimizer. It knows nothing of seeds, and is mapped over them."""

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

    def solve_from(self, last: Array, objective: Objective, sigma: Array | None, key: Array) -> Minimum:
        """`solve`, given the learner's last action as a flat vector."""
        return self.solve(objective, sigma, key)

    @abstractmethod
    def solve(self, objective: Objective, sigma: Array | None, key: Array) -> Minimum:
        """Minimise `objective(x) - <sigma, x>` over its domain. `sigma` is a flat vector, or None for 0."""


def oracle_fingerprint(problem: Problem, oracle: Oracle | None) -> str:
    """Of its search of this problem, or "" if it is all the package's own."""
    if not fingerprints.holds_code(oracle):
        return ""
    return traced("the oracle", "one round", _one_search, problem, oracle, jax.random.key(0))[0].fingerprint


def _one_search(problem: Problem, oracle: Oracle, key: Array) -> Minimum:
    past = History.empty(problem).add(jax.tree.map(jnp.zeros_like, problem.z_shapes))
    return oracle.solve(past, None, key)
