"""What a run measures beside the regret. Give them by name: `simulate(..., measures={"name": measure})`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.setting import Setting

__all__ = ["Custom", "Measure", "Movement", "Round"]


class Round(NamedTuple):
    """One round of one seed, once it has been played.

    Attributes:
        t: Its number, counting from 0.
        action: What the learner played.
        info: What its `act` reported beside that.
        loss: The round's loss, whose data is `loss.z`.
    """

    t: Array
    action: PyTree
    info: PyTree
    loss: RoundLoss


class Measure(Component, ABC):
    """Gives a number for each round. The run sums them, and `result.measures[name]` is the sum's curve.

    Like a learner, it is pure functions for one seed, and its fields are traced.

    Example:
        >>> class Overspending(fj.measures.Measure):
        ...     budget: float
        ...
        ...     def step(self, state, played):
        ...         return state, jnp.maximum(played.action.sum() - self.budget, 0)
    """

    def init(self, setting: Setting) -> PyTree:
        """The state before round 1."""
        return None

    @abstractmethod
    def step(self, state: Any, played: Round) -> tuple[PyTree, Any]:
        """The next state, and this round's number. A dict of numbers gives the curves `name.key`."""


class Custom(Measure):
    """The sum over rounds of `function(action, z, info)`, which gives a number or a dict of numbers.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1), data=[[1.0], [1.0], [1.0]])
        >>> height = fj.measures.Custom(lambda x, z, info: x[0])
        >>> fj.simulate(problem, fj.OGD(0.25), seeds=2, measures={"x": height}).measures["x"].mean.tolist()
        [0.5, 0.75, 0.75]
    """

    function: Callable[[PyTree, PyTree, PyTree], Any] = static()

    def step(self, state: None, played: Round) -> tuple[None, Any]:
        return None, self.function(played.action, played.loss.z, played.info)


class Movement(Measure):
    """The length of the learner's path: the sum of the Euclidean distances |x_t - x_{t-1}|, from round 2."""

    def init(self, setting: Setting) -> Array:
        return setting.domain.middle

    def step(self, state: Array, played: Round) -> tuple[Array, Array]:
        point = played.loss.loss.domain.flatten(played.action).astype(state.dtype)
        return point, jnp.where(played.t > 0, jnp.linalg.norm(point - state), 0)
