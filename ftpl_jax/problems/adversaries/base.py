"""The protocol that adversaries follow."""

from abc import ABC, abstractmethod

from jax import Array

from ftpl_jax._core.components import Component, PyTree
from ftpl_jax._core.shapes import Key
from ftpl_jax.problems.setting import Setting


class Adversary(Component, ABC):
    """Chooses each round's data. It never sees the learner's key or this round's action."""

    @property
    def adaptive(self) -> bool:
        """Whether the data may depend on the learner."""
        return True

    @property
    def one_sequence(self) -> bool:
        """Whether all seeds meet the same data."""
        return False

    @property
    def rounds(self) -> int | None:
        """How many rounds it has data for, or None if it never runs out."""
        return None

    def init(self, setting: Setting, learner: Component | None, key: Key) -> PyTree:
        """The state before round 1. `learner` is the opponent's definition, or None in a dry run."""
        return None

    @abstractmethod
    def step(self, state: PyTree, last_action: PyTree, t: Array, key: Key) -> tuple[PyTree, PyTree]:
        """The next state and the data of round `t`, which counts from 0."""
