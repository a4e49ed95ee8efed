"""An objective with another function added to it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax.components import PyTree
from ftpl_jax.cumulative.objective import Objective, Wanted
from ftpl_jax.domains import Domain
from ftpl_jax.losses import gradients_at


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

    def evaluate(self, points: Array, wanted: Wanted = "both") -> tuple[Array, Array]:
        values, gradients = self.base.evaluate(points, wanted)
        if wanted != "gradients":
            values += self._extra_values(points)
        if wanted != "values":
            gradients += gradients_at(self.extra, self.domain, points)
        return values, gradients

    def candidates(self) -> tuple[Array, Array]:
        points, values = self.base.candidates()
        return points, values + self._extra_values(points)

    def _extra_values(self, points: Array) -> Array:
        return jnp.asarray(jax.vmap(self.extra)(self.domain.unflatten(points.T)), points.dtype)
