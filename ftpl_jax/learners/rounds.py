"""The order of a round. The simulator, games, and adversaries that run a learner all go through this."""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import IntScalar, Key
from ftpl_jax._jax.compiler import tracing_afresh
from ftpl_jax.cumulative import Past
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.setting import Setting
from ftpl_jax.runtime.streams import observing_key

if TYPE_CHECKING:
    from ftpl_jax.learners.base import Learner


class Stage(NamedTuple):
    """A learner between two rounds: its state, the cumulative loss, and how many rounds it has played."""

    state: PyTree
    past: Past
    t: IntScalar

    @classmethod
    def first(cls, learner: "Learner", setting: Setting, past: Past, key: Key) -> Stage:
        return cls(learner.init(setting, key), past, jnp.int32(0))


class Move(NamedTuple):
    """What a learner's `act` gave."""

    action: PyTree
    info: PyTree


def play_round(learner: "Learner", stage: Stage, round_loss: RoundLoss, key: Key) -> tuple[Stage, Move]:
    """The learner acts on the past alone, and only then observes the round's loss."""
    move = begin_round(learner, stage, key)
    return end_round(learner, stage, move, round_loss, observing_key(key)), move


def begin_round(learner: "Learner", stage: Stage, key: Key) -> Move:
    return Move(*learner.act(stage.state, stage.past, key))


def end_round(learner: "Learner", stage: Stage, move: Move, round_loss: RoundLoss, key: Key) -> Stage:
    state = learner.observe(stage.state, move.action, move.info, round_loss, key)
    return Stage(state, stage.past.add(round_loss.z), stage.t + 1)


def move_shapes(learner: "Learner", setting: Setting) -> Move:
    """The shapes and types of what the learner's `act` gives."""

    def first_move(setting: Setting, key: Key) -> Move:
        return begin_round(learner, Stage.first(learner, setting, learner.empty_past(setting), key), key)

    with tracing_afresh():
        return jax.eval_shape(first_move, setting, jax.random.key(0))


class LearnerCopy(NamedTuple):
    """A learner that an adversary runs.

    An adversary sees its opponent's action a round late, so the copy ends each round when the next begins.
    """

    learner: "Learner"
    setting: Setting
    stage: Stage
    move: Move  # in the round that it has begun

    @classmethod
    def first(cls, learner: "Learner", setting: Setting, past: Past, key: Key) -> LearnerCopy:
        stage = Stage.first(learner, setting, past, key)
        info = None
        if learner._reads_info:  # finding its shapes takes another trace of the oracle
            info = jax.tree.map(jnp.zeros_like, jax.eval_shape(begin_round, learner, stage, key).info)
        return cls(learner, setting, stage, Move(setting.domain.centre, info))

    def next(self, played: PyTree, z: PyTree, t: IntScalar, key: Key) -> LearnerCopy:
        """End the round before `t`, as if it had `played` this action against the data `z`, and begin `t`."""

        def ended(_: IntScalar, stage: Stage) -> Stage:
            move = self.move._replace(action=played)
            return end_round(self.learner, stage, move, self.setting.round_loss(z), observing_key(key))

        # A loop of one turn or none changes the past in place, where a `cond` would copy it.
        stage = lax.fori_loop(0, jnp.minimum(t, 1), ended, self.stage)
        action, info = begin_round(self.learner, stage, key)
        domain = self.setting.domain
        in_real_numbers = domain.unflatten(domain.flatten(action).astype(float))
        return self._replace(
            stage=stage, move=Move(in_real_numbers, info if self.learner._reads_info else None)
        )
