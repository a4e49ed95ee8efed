"""Estimates one round's Lipschitz constant before play."""

from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.history import as_point
from ftpl_jax.cumulative.pool import probe_points
from ftpl_jax.cumulative.sequence import SharedSequence, round_data
from ftpl_jax.learners import Learner
from ftpl_jax.problems.drawing import drawn_rows
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.runtime.streams import pilot_key
from ftpl_jax.runtime.workers import Batched
from ftpl_jax.simulation.play import play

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
        sequences = [drawn_rows(problem, root)]
    else:
        sequences = [drawn_rows(problem, pilot_key(root), seed) for seed in range(_PILOT_SEEDS)]
    slopes = np.max([_steepest_gradient(problem, rows) for rows in sequences], 0)
    if adversary.adaptive:
        provisional = problem.setting._with(lipschitz=float(slopes.max()) or 1.0)
        arguments = (problem, learner, provisional, learner.empty_past(provisional), pilot_key(root))
        played = Batched(_played_rows, arguments, _PILOT_SEEDS)(np.arange(_PILOT_SEEDS, dtype=np.uint32))
        for seed in range(_PILOT_SEEDS):
            slopes = np.maximum(slopes, _steepest_gradient(problem, jax.tree.map(itemgetter(seed), played)))
    estimate = float(slopes.max())
    widths = np.asarray(problem.domain.widths)
    if estimate == 0:
        raise ValueError(
            "a rate from theory needs a Lipschitz constant, but every sampled gradient is zero or undefined; "
            "a loss that only jumps has no such constant, so give the learner an eta"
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
    if problem.adversary.one_sequence:
        return "estimated from sampled gradients, including those of rounds that the learner had not yet met"
    if problem.adversary.adaptive:
        return "estimated from sampled gradients in a pilot run"
    return "estimated from sampled gradients"


def _played_rows(
    problem: Problem, learner: Learner, setting: Setting, past: History, key: Array, seed: Array
) -> PyTree:
    return play(problem, learner, setting, past, key, seed).sequence


def _steepest_gradient(problem: Problem, rows: PyTree) -> np.ndarray:
    """The largest slope found along each coordinate."""
    chosen = np.linspace(0, problem.rounds - 1, min(problem.rounds, _MOST_ROUNDS)).round().astype(int)
    sample = SharedSequence(
        problem.setting._with(rounds=len(chosen)), jax.tree.map(lambda leaf: np.asarray(leaf)[chosen], rows)
    )
    return np.asarray(_steepest_within(sample.setting, sample.padded, len(chosen)))


@jit
def _steepest_within(setting: Setting, sequence: PyTree, rounds: int) -> Array:
    domain = setting.domain
    inner = probe_points(domain, _PROBES)
    spread = jnp.hstack([inner, domain.furthest(inner[:, ::4] - domain.middle[:, None])])

    def steeper(t: Array, slopes: Array) -> Array:
        z = round_data(sequence, t)
        probes = spread
        point = as_point(domain, z)
        if point is not None:  # a narrow well is steep only close to its data
            nearness = jnp.geomspace(1e-5, 1, inner.shape[1])
            probes = jnp.hstack(
                [spread, domain.project(point[:, None] + nearness * (inner - point[:, None]))]
            )
        return jnp.maximum(slopes, jnp.abs(setting.round_loss(z).gradients(probes)).max(1))

    return lax.fori_loop(0, rounds, steeper, jnp.zeros(domain.dim))
