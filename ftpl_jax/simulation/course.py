"""A shared sequence, met by a learner whose rounds are independent given the noise.

Any span of rounds can then be played on its own, by any number of draws of the noise.
"""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array, lax

from ftpl_jax.compiler import brief
from ftpl_jax.components import Component, PyTree
from ftpl_jax.cumulative import Objective, Past
from ftpl_jax.cumulative.sequence import round_data
from ftpl_jax.learners import FTPL
from ftpl_jax.learners.perturbed import PerturbedState
from ftpl_jax.losses import RoundLoss
from ftpl_jax.setting import Setting


class Stage(NamedTuple):
    """The learner's state and the cumulative loss before a round."""

    state: PerturbedState
    past: Past

    def sigmas(self, draws: Array) -> Array:
        """Columns of noise at rate 1, at this round's rate."""
        return draws / self.state.pace.eta.reshape(-1, 1)


class Course(Component):
    """The learner and the padded sequence. `setting` has the padded length for its horizon."""

    learner: FTPL
    setting: Setting
    sequence: PyTree

    def followed(self, stage: Stage) -> Objective:
        return self.learner.followed(*stage)

    def round_loss(self, t: Array) -> RoundLoss:
        return self.setting.round_loss(round_data(self.sequence, t))

    def along[Carry](
        self, stage: Stage, end: Array, visit: Callable[[Carry, Stage, RoundLoss], Carry], carry: Carry
    ) -> tuple[Stage, Carry]:
        """Visit each round from `stage` up to `end`, before its loss is added."""

        def step(t: Array, both: tuple[Stage, Carry]) -> tuple[Stage, Carry]:
            (stage, carry), round_loss = both, self.round_loss(t)
            carry = visit(carry, stage, round_loss)
            state = self.learner.update(stage.state, self.setting.domain.centre, round_loss)
            return Stage(state, stage.past.add(round_loss.z)), carry

        return lax.fori_loop(stage.past.rounds, end, step, (stage, carry))

    @brief
    def arrive(self, stage: Stage, t: Array) -> tuple[Stage, Objective, RoundLoss]:
        """The stage before round `t`, what the learner then follows, and the loss that it will meet."""
        stage = self.along(stage, t, lambda *_: None, None)[0]
        return stage, self.followed(stage), self.round_loss(t)
