"""Adversaries that defeat learners with too little randomness."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._core.shapes import Key
from ftpl_jax.problems.adversaries.base import Adversary
from ftpl_jax.problems.setting import Setting


class Foreseeing(Adversary):
    """Runs its own copy of the learner, with its own random numbers, and aims at the copy's action.

    That foresees a deterministic learner exactly, and fresh noise not at all (Suggala and Netrapalli 2020,
    Proposition 3).

    Args:
        aim: Turns the foreseen action into the round's data. By default the data is the action itself.
    """

    aim: Callable[[PyTree], PyTree] | None = static(default=None)

    def init(self, setting: Setting, learner: Any, key: Key) -> PyTree:
        if learner is None:
            return None
        last_z = jax.tree.map(jnp.zeros_like, setting.z_shapes)
        return learner._copy_to_play(setting, key), last_z

    def step(self, state: Any, last_action: PyTree, t: Array, key: Key) -> tuple[PyTree, PyTree]:
        if state is None:
            return None, self._aimed(last_action)
        copy, last_z = state
        copy = copy.next(last_action, last_z, t, key)
        z = self._aimed(copy.move.action)
        return (copy, z), z

    def _aimed(self, action: PyTree) -> PyTree:
        return action if self.aim is None else self.aim(action)


class NoiseProbing(Adversary):
    """Defeats a learner that keeps one sigma, on an interval with the loss `x @ z`.

    It plays `slope` until the last action is the low end, which shows it sigma. It then plays `-slope` twice,
    and alternates so that the learner is always at the wrong end.
    """

    slope: float = 1.0

    def __post_init__(self) -> None:
        self._set(slope=checks.positive("slope", self.slope))

    def init(self, setting: Setting, learner: Component | None, key: Key) -> tuple[Array, Array]:
        domain = setting.domain
        if domain.dim != 1:
            raise ValueError(f"NoiseProbing plays in 1 dimension, and the domain has {domain.dim}")
        return domain.bounds[0] + 1e-3 * domain.widths, jnp.int32(-1)

    def step(self, state: PyTree, last_action: PyTree, t: Array, key: Key) -> tuple[PyTree, Array]:
        low, since = state
        since += (since >= 0) | (last_action <= low).all()
        uphill = (since < 0) | (since >= 2) & (since % 2 == 0)
        return (low, since), jnp.where(uphill, self.slope, -self.slope) * jnp.ones_like(low)
