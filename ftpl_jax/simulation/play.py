"""One seed's play: the round step under `lax.scan`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.learners import Learner
from ftpl_jax.problems.faults import first_time, outside
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.rounds import checkpoints
from ftpl_jax.problems.setting import Setting
from ftpl_jax.runtime.streams import Streams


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


class _Carry(NamedTuple):
    learner_state: PyTree
    adversary_state: PyTree
    past: History
    last_point: Array
    total: RunningSum
    curve: RunningSum
    bad_loss: Array
    bad_action: Array


def play(
    problem: Problem, learner: Learner, setting: Setting, past: History, key: Array, seed: Array
) -> Play:
    """Play seed number `seed` from the empty `past`.

    Under `vmap`, what does not depend on `seed` stays single: with a shared sequence, all of `past`.
    """
    adversary, domain, marks = problem.adversary, problem.domain, checkpoints(problem.rounds)
    ours, theirs = Streams(key, seed), Streams(key, 0 if adversary.one_sequence else seed)

    def round_step(carry: _Carry, t: Array) -> tuple[_Carry, tuple[PyTree, Array, PyTree, Array]]:
        last_action = domain.unflatten(carry.last_point)
        adversary_state, z = adversary.step(carry.adversary_state, last_action, t, theirs.adversary_step(t))
        action, info = learner.act(carry.learner_state, carry.past, ours.learner_act(t))
        round_loss, point = problem.round_loss(z), domain.flatten(action).astype(carry.last_point.dtype)
        loss = round_loss(action)
        total, slot = carry.total.add(loss), jnp.sum(marks <= t)
        return _Carry(
            learner_state=learner.update(carry.learner_state, action, round_loss),
            adversary_state=adversary_state,
            past=carry.past.add(z),
            last_point=point,
            total=total,
            curve=jax.tree.map(lambda curve, part: curve.at[slot].set(part), carry.curve, total),
            bad_loss=first_time(carry.bad_loss, t, ~jnp.isfinite(total.total)),
            bad_action=first_time(carry.bad_action, t, outside(domain, point)),
        ), (round_loss.z, point, info, loss)

    start = _Carry(
        learner_state=learner.init(setting, ours.learner_init),
        adversary_state=adversary.init(setting, learner.definition, theirs.adversary_init),
        past=past,
        last_point=domain.middle,
        total=RunningSum.zeros(),
        curve=RunningSum.zeros(marks.shape),
        bad_loss=jnp.asarray(problem.rounds),
        bad_action=jnp.asarray(problem.rounds),
    )
    end, traces = lax.scan(round_step, start, jnp.arange(problem.rounds))
    return Play(end.curve, end.bad_loss, end.bad_action, *traces, end.learner_state)
