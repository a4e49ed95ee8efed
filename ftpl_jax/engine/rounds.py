"""One seed's play: the round step under `lax.scan`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax.adversaries import Fixed
from ftpl_jax.compiler import tuned_jit
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.domains import Domain
from ftpl_jax.engine.streams import Streams
from ftpl_jax.learners import Learner
from ftpl_jax.problem import Problem
from ftpl_jax.setting import Setting

_CHECKPOINTS = 32


def checkpoints(rounds: int) -> np.ndarray:
    """The numbers of rounds after which the curves are taken, evenly spaced and ending at the horizon."""
    count = min(_CHECKPOINTS, rounds)
    return -(-np.arange(1, count + 1) * rounds // count)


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


def draw_sequence(problem: Problem, key: Array, seed: int | Array) -> PyTree:
    """The data that a seed meets. An adaptive adversary is shown uniformly random actions."""
    adversary, domain, streams = problem.adversary, problem.domain, Streams(key, seed)

    def step(state: PyTree, t: Array) -> tuple[PyTree, PyTree]:
        last_point = jnp.where(t == 0, domain.middle, domain.sample(streams.learner_act(t), 1)[:, 0])
        return adversary.step(state, domain.unflatten(last_point), t, streams.adversary_step(t))

    state = adversary.init(problem.setting, None, streams.adversary_init)
    return lax.scan(step, state, jnp.arange(problem.rounds))[1]


def drawn_rows(problem: Problem, key: Array, seed: int = 0) -> PyTree:
    """`draw_sequence` for the host. Data that was given needs no program."""
    if type(problem.adversary) is Fixed:
        return problem.adversary.data
    return jax.device_get(tuned_jit(draw_sequence, jax.default_backend())(problem, key, seed))


def first_time(so_far: Array, t: Array, happened: Array) -> Array:
    return jnp.where(happened, jnp.minimum(so_far, t), so_far)


def outside(domain: Domain, point: Array) -> Array:
    excess = jnp.abs(domain.nearest(point) - point)
    return ~jnp.all(excess <= 1e-4 * domain.widths + 4 * jnp.finfo(point.dtype).eps * jnp.abs(point))
