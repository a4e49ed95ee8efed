"""Estimates one round's Lipschitz constant before play."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax.compiler import jit
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.history import as_point
from ftpl_jax.cumulative.pool import probe_points
from ftpl_jax.engine.chunks import Batched
from ftpl_jax.engine.rounds import draw_sequence, play
from ftpl_jax.engine.streams import pilot_key
from ftpl_jax.learners import Learner
from ftpl_jax.problem import Problem
from ftpl_jax.setting import Setting

_PILOT_SEEDS = 4
_PROBES = 256
_MOST_ROUNDS = 4096


def setting_for(problem: Problem, learner: Learner, root: Array) -> Setting:
    """The problem's setting, with L estimated if the learner needs it and none is given.

    The estimate is the largest entry of any sampled gradient. It can be too low, and proves nothing.
    """
    if problem.lipschitz is not None or not learner.needs_lipschitz:
        return problem.setting
    adversary = problem.adversary
    if adversary.one_sequence:
        slopes = np.asarray(_on_drawn_sequence(problem, root, 0))
    else:
        slopes = np.max(
            [_on_drawn_sequence(problem, pilot_key(root), seed) for seed in range(_PILOT_SEEDS)], 0
        )
    if adversary.adaptive:
        provisional = problem.setting._with(lipschitz=float(slopes.max()) or 1.0)
        arguments = (problem, learner, provisional, History.empty(problem), pilot_key(root))
        pilot = Batched(_on_pilot_run, arguments, _PILOT_SEEDS)
        slopes = np.maximum(slopes, pilot(np.arange(_PILOT_SEEDS, dtype=np.uint32)).max(0))
    estimate, widths = float(slopes.max()), np.asarray(problem.domain.widths)
    if estimate == 0:
        raise ValueError(
            "a rate from theory needs a Lipschitz constant, but every sampled gradient is zero or undefined; "
            "give the learner an eta, or the Problem a lipschitz"
        )
    if np.ptp(widths) == 0 or not (sway := (slopes * widths).max()):
        return problem.setting._with(lipschitz=estimate)
    # Unequal sides suggest unequal units, in which one constant would drown the long coordinates in noise.
    floor = 1e-3 * sway / np.where(widths > 0, widths, widths.max())
    return problem.setting._with(
        lipschitz=estimate, slopes=np.minimum(np.maximum(slopes, floor) / estimate, 1)
    )


def lipschitz_source(problem: Problem) -> str:
    """How `setting_for` comes by its constant, in words."""
    if problem.lipschitz is not None:
        return "given"
    return "estimated from sampled gradients" + (" in a pilot run" if problem.adversary.adaptive else "")


@jit
def _on_drawn_sequence(problem: Problem, key: Array, seed: int) -> Array:
    return _steepest_gradient(problem, draw_sequence(problem, key, seed))


def _on_pilot_run(
    problem: Problem, learner: Learner, setting: Setting, past: History, key: Array, seed: Array
) -> Array:
    return _steepest_gradient(problem, play(problem, learner, setting, past, key, seed).sequence)


def _steepest_gradient(problem: Problem, sequence: PyTree) -> Array:
    """The largest slope found along each coordinate."""
    domain = problem.domain
    inner = probe_points(domain, _PROBES)
    spread = jnp.hstack([inner, domain.furthest(inner[:, ::4] - domain.middle[:, None])])

    def steepest(z: PyTree) -> Array:
        probes, point = spread, as_point(domain, z)
        if point is not None:  # a narrow well is steep only close to its data
            nearness = jnp.geomspace(1e-5, 1, inner.shape[1])
            probes = jnp.hstack(
                [spread, domain.project(point[:, None] + nearness * (inner - point[:, None]))]
            )
        return jnp.abs(problem.round_loss(z).gradients(probes)).max(1)

    chosen = jnp.linspace(0, problem.rounds - 1, min(problem.rounds, _MOST_ROUNDS)).round().astype(int)
    return lax.map(steepest, jax.tree.map(lambda leaf: leaf[chosen], sequence)).max(0)
