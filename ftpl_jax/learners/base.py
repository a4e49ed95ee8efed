"""The protocol that learners follow."""

from abc import ABC, abstractmethod
from typing import Any, Self

from jax import Array

from ftpl_jax._core.components import Component, PyTree
from ftpl_jax.cumulative import History, Past
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.setting import Setting


class Learner(Component, ABC):
    """Three pure functions for one seed. The engine scans them over rounds and maps them over seeds."""

    @property
    def needs_lipschitz(self) -> bool:
        """Whether `init` reads `setting.lipschitz`. If so, `simulate` estimates it when none is given."""
        return False

    @property
    def extra_terms(self) -> int:
        """How many terms it adds to `past` in a round, with `past.plus`. There is always room for one."""
        return 0

    @property
    def definition(self) -> Learner:
        """What an adversary is shown."""
        return self

    def checked(self, setting: Setting) -> Self:
        """This learner, with the user's functions that it holds checked and traced as they are now."""
        return self

    def empty_past(self, setting: Setting) -> History:
        """The `past` of round 1, with the room and the candidates that this learner needs."""
        return History.empty(setting, extra_terms=self.extra_terms)

    def init(self, setting: Setting, key: Array) -> PyTree:
        """The state before round 1."""
        return None

    @abstractmethod
    def act(self, state: Any, past: Past, key: Array) -> tuple[PyTree, PyTree]:
        """This round's action, and anything worth reporting about it."""

    def update(self, state: Any, action: PyTree, round_loss: RoundLoss) -> PyTree:
        """The state after seeing this round's loss."""
        return state

    def describe(self, setting: Setting) -> dict[str, Any]:
        """The settings in force, to be printed and stored with a result."""
        return {}
