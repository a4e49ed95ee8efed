"""What oracles minimise: the `Objective` protocol, the `Past`, and a past with an extra term."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._core.components import Component, PyTree
from ftpl_jax._core.shapes import IntScalar, Points, Scalar, Values
from ftpl_jax._jax.intervals import Interval, NoRuleError
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import gradients_at

Wanted = Literal["values", "gradients", "both"]


class Ranges(NamedTuple):
    """Two lower bounds on a function over each of n boxes: `least`, and `base + <slopes, x - centre>`.

    Attributes:
        least: A constant lower bound.
        base: The linear bound's value at the box's centre.
        slopes: An interval for each of the linear bound's slopes, `[dim, n]`.
        rounding: The width of the enclosure of the value at the centre. No bracket can be narrower.
    """

    least: Values
    base: Values
    slopes: Interval
    rounding: Values


class Objective(Component, ABC):
    """A function on a domain, such as a cumulative loss: what an oracle is given to minimise.

    `objective(x)` is its value at one action. `evaluate` is much faster for many points, which it takes as
    the columns of a `[dim, n]` array, and `candidates` offers starts for a search.

    A subclass defines `domain`, `evaluate` and `candidates`. For `BranchAndBound` to prove a bound, it also
    needs `ranges`, or `weight` if a constant is stated.

    Attributes:
        rounds: How many rounds' losses it sums.
    """

    rounds: IntScalar

    @property
    @abstractmethod
    def domain(self) -> Domain:
        """The set that it is defined on."""

    @abstractmethod
    def evaluate(self, points: Points, wanted: Wanted = "both") -> tuple[Values, Points]:
        """The values `[n]` and gradients `[dim, n]`. What is not wanted comes back as zeros."""

    @property
    def weight(self) -> Scalar:
        """The total weight of its terms. Its Lipschitz constant is at most this times one round's.

        Raises `NoRuleError` if it is not a weighted sum of rounds' losses.
        """
        raise NoRuleError("a guess or regulariser")

    def ranges(self, low: Points, centres: Points, high: Points) -> Ranges:
        """Proved bounds over boxes, by interval arithmetic. May raise `NoRuleError`."""
        raise NoRuleError("a guess or regulariser")

    @abstractmethod
    def candidates(self) -> tuple[Points, Values]:
        """Points spread over the domain, and their values, known at no cost.

        Columns that are close in the array tend to be close in space.
        """

    def __call__(self, action: PyTree) -> Scalar:
        """The value at one action. It can be differentiated once with respect to the action."""
        vector = self.domain.flatten(action)
        # The loop over rounds has a traced length, which reverse mode cannot go through. It gives its
        # own gradient, which is attached by a term whose value is 0.
        objective, fixed = lax.stop_gradient((self, vector))
        values, gradients = objective.evaluate(fixed[:, None])
        return values[0] + jnp.sum(gradients[:, 0] * (vector - fixed))


class Past(Objective):
    """The sum of the losses so far, F_{t-1}: the `past` that a learner's `act` is given.

    It is an `Objective`, so `past(x)` is its value at an action, and an oracle can minimise it.
    `past.rounds` is the number of rounds played. It never holds the loss of the round being played.

    It is immutable: `plus`, `scaled` and `add` each return a new one. A run adds each round itself, so a
    learner calls them only to change what it follows, for instance to add a guess of the coming loss.
    """

    @abstractmethod
    def plus(self, z: PyTree, weight: Scalar | float = 1.0) -> Self:
        """This sum with an extra term `weight * loss(., z)` that is not a round, such as a guess."""

    @abstractmethod
    def scaled(self, factor: Scalar | float) -> Self:
        """This sum with every term's weight multiplied by `factor`."""

    def add(self, z: PyTree, weight: Scalar | float = 1.0) -> Self:
        """The past after one more round, whose data is `z`."""
        return self.plus(z, weight)._with(rounds=self.rounds + 1)


class Extended(Objective):
    """`base(x) + function(*arguments, x)`, for a regulariser or a guess that is not one round's loss.

    `function` is part of the program, and `arguments` are traced.
    """

    base: Objective
    extra: Callable[[PyTree], Array]

    def __init__(self, base: Objective, function: Callable[..., Array], *arguments: PyTree) -> None:
        self._set(rounds=base.rounds, base=base, extra=jax.tree_util.Partial(function, *arguments))

    @property
    def domain(self) -> Domain:
        return self.base.domain

    def evaluate(self, points: Points, wanted: Wanted = "both") -> tuple[Values, Points]:
        values, gradients = self.base.evaluate(points, wanted)
        if wanted != "gradients":
            values += self._extra_values(points)
        if wanted != "values":
            gradients += gradients_at(self.extra, self.domain, points)
        return values, gradients

    def candidates(self) -> tuple[Points, Values]:
        points, values = self.base.candidates()
        return points, values + self._extra_values(points)

    def _extra_values(self, points: Points) -> Values:
        return jnp.asarray(jax.vmap(self.extra)(self.domain.unflatten(points.T)), points.dtype)
