"""One seed's play: the round step under `lax.scan`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.learners import Learner
from ftpl_jax.learners.rounds import Stage, play_round
from ftpl_jax.problems.faults import first_time, outside
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting, checkpoints
from ftpl_jax.runtime.streams import Streams
from ftpl_jax.simulation.measures import Round
from ftpl_jax.simulation.measuring import MeasureSet


class Curve(NamedTuple):
    """A running sum, and its values at the checkpoints along the last axis."""

    total: RunningSum
    at_checkpoints: RunningSum

    @classmethod
    def zeros(cls, rounds: int, *shape: int) -> Curve:
        return cls(RunningSum.zeros(shape), RunningSum.zeros((*shape, len(checkpoints(rounds)))))

    def add(self, term: Array, checkpoint: Array) -> Curve:
        """`checkpoint` is the number of the one that this round leads up to."""
        total = self.total.add(term)
        return Curve(
            total,
            jax.tree.map(lambda sums, part: sums.at[..., checkpoint].set(part), self.at_checkpoints, total),
        )


class Play(NamedTuple):
    """What one seed's run leaves. `jit` drops the parts that a caller does not return."""

    losses: RunningSum  # cumulative, at the checkpoints
    bad_loss: Array  # the first t whose loss is not finite, or the horizon
    bad_action: Array  # the first t whose action is outside the domain, or the horizon
    sequence: PyTree
    actions: PyTree  # as flat vectors
    infos: PyTree = None
    round_losses: Any = None
    learner_state: PyTree = None  # after the last round
    measured: RunningSum | None = None  # cumulative, as [curves, checkpoints]


class _Carry(NamedTuple):
    stage: Stage
    adversary_state: PyTree
    last_point: Array
    losses: Curve
    bad_loss: Array
    bad_action: Array
    measuring: tuple[list[PyTree], Curve] | None


def play(
    problem: Problem,
    learner: Learner,
    setting: Setting,
    past: History,
    key: Array,
    seed: Array,
    measures: MeasureSet | None = None,
) -> Play:
    """Play seed number `seed` from the empty `past`.

    Under `vmap`, what does not depend on `seed` stays single: with a shared sequence, all of `past`.
    """
    adversary = problem.adversary
    domain = problem.domain
    rounds = problem.rounds
    ours = Streams(key, seed)
    theirs = Streams(key, 0 if adversary.one_sequence else seed)

    def step(carry: _Carry, t: Array) -> tuple[_Carry, tuple[PyTree, Array, PyTree, Array]]:
        last_action = domain.unflatten(carry.last_point)
        adversary_state, z = adversary.step(carry.adversary_state, last_action, t, theirs.adversary_step(t))
        round_loss = problem.round_loss(z)
        stage, (action, info) = play_round(learner, carry.stage, round_loss, ours.learner_act(t))

        point = domain.flatten(action).astype(carry.last_point.dtype)
        loss = round_loss(action)
        checkpoint = jnp.sum(checkpoints(rounds) <= t)
        losses = carry.losses.add(loss, checkpoint)
        measuring = None
        if measures and carry.measuring:
            states, curves = carry.measuring
            states, numbers = measures.step(states, Round(t, action, info, round_loss))
            measuring = states, curves.add(numbers, checkpoint)
        bad_loss = first_time(carry.bad_loss, t, ~jnp.isfinite(losses.total.total))
        bad_action = first_time(carry.bad_action, t, outside(domain, point))
        carry = _Carry(stage, adversary_state, point, losses, bad_loss, bad_action, measuring)
        return carry, (round_loss.z, point, info, loss)

    start = _Carry(
        stage=Stage.first(learner, setting, past, ours.learner_init),
        adversary_state=adversary.init(setting, learner.definition, theirs.adversary_init),
        last_point=domain.middle,
        losses=Curve.zeros(rounds),
        bad_loss=jnp.asarray(rounds),
        bad_action=jnp.asarray(rounds),
        measuring=(measures.init(setting), Curve.zeros(rounds, len(measures.curves))) if measures else None,
    )
    end, by_round = lax.scan(step, start, jnp.arange(rounds))
    measured = end.measuring[1].at_checkpoints if end.measuring else None
    return Play(end.losses.at_checkpoints, end.bad_loss, end.bad_action, *by_round, end.stage.state, measured)
