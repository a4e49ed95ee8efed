"""Hints: guesses of the next gradient, for `oftrl` and `optimistic_ogd`.

Below, g is the newest gradient and h the previous hint, which starts at 0; t counts from 1. `ROWS` maps each
row of the table in Mezger, "Predictive Hints in Optimistic Online Learning for Better Optimizers" (2024), to
its hint.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import sqrt
from types import MappingProxyType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax.optim import hyperparameters, trees

__all__ = ["EMA", "RMS", "ROWS", "Custom", "Hint", "Last", "LookAhead", "Mean", "Seen", "StepMix"]


class Seen(NamedTuple):
    """What a hint is made from.

    Attributes:
        gradient: g, in at least float32.
        count: t, the number of gradients so far.
        params: As passed to `update`, or None.
        value_fn: The loss as a function of `params` alone, or None if `update` was given none.
        step_for: Gives the step that the learner would take with a given hint, or with None.
    """

    gradient: PyTree
    count: Array  # type: ignore[assignment]
    params: PyTree
    value_fn: Callable[[PyTree], Array] | None
    step_for: Callable[[PyTree], PyTree]


class Hint(Component, ABC):
    """The base of every hint. By default its memory is the previous hint.

    Example:
        >>> class Extrapolated(fj.optim.hints.Hint):  # 2 g - the gradient before it
        ...     def predict(self, memory, seen):
        ...         return jax.tree.map(lambda old, g: 2 * g - old, memory, seen.gradient)
        ...
        ...     def remember(self, memory, seen, hint, step):
        ...         return seen.gradient
        >>> learner = fj.optim.optimistic_ogd(1.0, Extrapolated())
        >>> float(learner.update(1.0, learner.init(0.0))[0])
        -3.0
    """

    def init(self, params: PyTree) -> PyTree:
        """The memory before the first gradient: any pytree of arrays."""
        return trees.zeros(params)

    @abstractmethod
    def predict(self, memory: PyTree, seen: Seen) -> PyTree:
        """The guess of the next gradient."""

    def remember(self, memory: PyTree, seen: Seen, hint: PyTree, step: PyTree) -> PyTree:
        """The next memory, given the hint that was used and the step that the learner took with it."""
        return hint


class Memoryless(Hint):
    """A hint that stores nothing between steps."""

    def init(self, params: PyTree) -> PyTree:
        return None

    def remember(self, memory: PyTree, seen: Seen, hint: PyTree, step: PyTree) -> PyTree:
        return None


class Last(Memoryless):
    """The next gradient will repeat the last: the hint is g. Row 2 of Mezger (2024).

    Example:
        >>> learner = fj.optim.optimistic_ogd(1.0, fj.optim.hints.Last())
        >>> float(learner.update(1.0, learner.init(0.0))[0])
        -2.0
    """

    def predict(self, memory: PyTree, seen: Seen) -> PyTree:
        return seen.gradient


class _Weighted(Hint):
    beta: float

    def __post_init__(self) -> None:
        self._set(beta=hyperparameters.fraction("beta", self.beta, or_one=True))

    def predict(self, memory: PyTree, seen: Seen) -> PyTree:
        return optax.tree.update_moment(seen.gradient, memory, self.beta, 1)


class EMA(_Weighted):
    """A moving average of the gradients: beta h + (1 - beta) g. Rows 3 to 6 of Mezger (2024).

    Args:
        beta: The weight of the previous hint, from 0 to 1.

    Example:
        >>> learner = fj.optim.optimistic_ogd(1.0, fj.optim.hints.EMA(0.75))
        >>> float(learner.update(1.0, learner.init(0.0))[0])
        -1.25
    """

    beta: float = 0.9


class StepMix(_Weighted):
    """The previous step mixed with the gradient: beta Delta + (1 - beta) g. Row 9 of Mezger (2024).

    Delta is the learner's previous output, with its sign and learning rate, before any random scaling.

    Args:
        beta: The weight of the previous step, from 0 to 1.

    Example:
        >>> learner = fj.optim.optimistic_ogd(1.0, fj.optim.hints.StepMix(0.5))
        >>> step, state = learner.update(1.0, learner.init(0.0))
        >>> float(step), float(learner.update(0.0, state)[0])
        (-1.5, -0.25)
    """

    beta: float = 0.8

    def remember(self, memory: PyTree, seen: Seen, hint: PyTree, step: PyTree) -> PyTree:
        return step


class Mean(Hint):
    """The running mean of the gradients and a first hint of 0: (t h + g) / (t + 1). Row 7 of Mezger (2024).

    Example:
        >>> learner = fj.optim.optimistic_ogd(1.0, fj.optim.hints.Mean())
        >>> float(learner.update(1.0, learner.init(0.0))[0])
        -1.5
    """

    def predict(self, memory: PyTree, seen: Seen) -> PyTree:
        weight = 1 / (trees.scalar(seen.count) + 1)
        return jax.tree.map(lambda h, g: h + weight * (g - h), memory, seen.gradient)


class RMS(Hint):
    """A running root mean square: sqrt((|h|^2 + |g|^2) / 2). Row 8 of Mezger (2024).

    It is never negative, so it pushes every parameter down.

    Example:
        >>> learner = fj.optim.optimistic_ogd(1.0, fj.optim.hints.RMS())
        >>> round(float(learner.update(-1.0, learner.init(0.0))[0]), 3)
        0.293
    """

    def predict(self, memory: PyTree, seen: Seen) -> PyTree:
        def root_mean_square(h: Array, g: Array) -> Array:
            return jnp.hypot(sqrt(0.5) * jnp.abs(h), sqrt(0.5) * jnp.abs(g))  # the squares could overflow

        return jax.tree.map(root_mean_square, memory, seen.gradient)


class LookAhead(Memoryless):
    """The gradient after a trial step, taken with no hint. It doubles the cost (Mezger, 2024).

    Pass `params` and `value_fn` to `update`. Let `value_fn` use the current batch or a spare one:
    the next training batch would leak into the training loss. It gets the other keyword arguments of
    `update` that it takes, such as `batch=`. Under `optax.masked` or `optax.partition`, pass
    `all_params=params` too: the trial step holds the hidden parameters still.

    Example:
        >>> learner = fj.optim.optimistic_ogd(0.25, fj.optim.hints.LookAhead())
        >>> float(learner.update(2.0, learner.init(1.0), 1.0, value_fn=lambda x: x**2)[0])
        -0.75
    """

    def predict(self, memory: PyTree, seen: Seen) -> PyTree:
        if seen.params is None or seen.value_fn is None:
            raise TypeError("LookAhead needs update(gradient, state, params, value_fn=loss of the params)")
        trial = optax.apply_updates(seen.params, seen.step_for(None))
        # For complex parameters, optax takes the conjugate of JAX's gradient.
        return jax.tree.map(jnp.conj, jax.grad(seen.value_fn)(trial))


class Custom(Hint):
    """Your own formula in h and g. For one that needs more, subclass `Hint`.

    Args:
        rule: `rule(h, g)`, applied to each leaf.

    Example:
        >>> learner = fj.optim.optimistic_ogd(1.0, fj.optim.hints.Custom(lambda h, g: jnp.sign(g)))
        >>> float(learner.update(3.0, learner.init(0.0))[0])
        -4.0
    """

    rule: Callable[[Array, Array], Array] = static()

    def __post_init__(self) -> None:
        if not callable(self.rule):
            raise TypeError(f"rule must be a function of h and g, got {self.rule!r}")

    def predict(self, memory: PyTree, seen: Seen) -> PyTree:
        return jax.tree.map(self.rule, memory, seen.gradient)


ROWS: Mapping[int, Hint | None] = MappingProxyType(
    {
        1: None,
        2: Last(),
        3: EMA(0.9),
        4: EMA(0.8),  # h + (1 - beta)(g - h)
        5: EMA(0.8),  # g + beta (h - g)
        6: EMA(0.5),  # beta h + beta g
        7: Mean(),
        8: RMS(),
        9: StepMix(0.8),
    }
)
