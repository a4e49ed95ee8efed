"""Draws the data that a seed meets, with no learner."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import Key
from ftpl_jax._jax.compiler import tuned_jit
from ftpl_jax.problems.adversaries import Fixed
from ftpl_jax.problems.problem import Problem
from ftpl_jax.runtime.streams import Streams


def draw_sequence(problem: Problem, key: Key, seed: int | Array) -> PyTree:
    """The data that a seed meets. An adaptive adversary is shown uniformly random actions."""
    adversary = problem.adversary
    domain = problem.domain
    streams = Streams(key, seed)

    def step(state: PyTree, t: Array) -> tuple[PyTree, PyTree]:
        last_point = jnp.where(t == 0, domain.middle, domain.sample(streams.learner_act(t), 1)[:, 0])
        return adversary.step(state, domain.unflatten(last_point), t, streams.adversary_step(t))

    state = adversary.init(problem.setting, None, streams.adversary_init)
    return lax.scan(step, state, jnp.arange(problem.rounds))[1]


def drawn_rows(problem: Problem, key: Key, seed: int = 0) -> PyTree:
    """`draw_sequence` for the host. Data that was given needs no program."""
    if type(problem.adversary) is Fixed:
        return problem.adversary.data
    return jax.device_get(tuned_jit(draw_sequence, jax.default_backend())(problem, key, seed))
