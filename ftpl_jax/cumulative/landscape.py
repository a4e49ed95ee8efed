"""The cumulative loss on a grid over a line or a plane, for drawing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import Points
from ftpl_jax._jax.compiler import jit
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.drawing import draw_sequence
from ftpl_jax.problems.problem import Problem
from ftpl_jax.runtime.streams import root_key

_SIDE = {1: 513, 2: 129}  # of the grid that the loss is drawn on


def grid_lines(domain: Domain) -> Float[np.ndarray, "dim side"]:
    """The grid's values in each coordinate."""
    low, high = np.asarray(domain.bounds, float)
    margin = 0.5 * (low == high)
    return np.linspace(low - margin, high + margin, _SIDE[domain.dim], axis=1)


def excess_on_grid(
    problem: Problem, sequences: PyTree, marks: Int[np.ndarray, " marks"]
) -> tuple[Float[np.ndarray, "marks n"], Float[np.ndarray, "marks dim"]]:
    """F_t - min F_t on the grid, `[marks, points]`, masked outside the domain; and the best actions."""
    domain = problem.domain
    lines = grid_lines(problem.domain)
    grid = np.reshape(np.meshgrid(*lines), (domain.dim, -1))
    points = domain.project(jnp.asarray(grid))  # outside the domain the loss need not exist
    parts = _between(problem, sequences, points, marks)
    # A finite set has no inside, so each action colours the places nearest to it.
    outside = (np.abs(points - grid) > np.diff(lines[:, :2])).any(0) & domain.is_convex
    totals = np.ma.masked_invalid(np.where(outside, np.nan, np.asarray(parts, float).cumsum(0)))
    return totals - totals.min(1, keepdims=True), np.asarray(points).T[totals.argmin(1)]


@jit
def _between(problem: Problem, sequences: PyTree, points: Points, marks: Any) -> Float[Array, "marks n"]:
    """The loss of the rounds from each mark to the next, as a mean over the sequences."""
    table = jax.vmap(jax.vmap(problem.loss.at_vector, (1, None)), (None, 0))

    def add(t: Array, parts: Array) -> Array:
        values = table(points, jax.tree.map(lambda leaf: leaf[:, t], sequences))
        return parts.at[jnp.sum(marks <= t)].add(values.mean(0))

    return lax.fori_loop(0, marks[-1], add, jnp.zeros((len(marks), points.shape[1])))


def replayed(
    problem: Problem, key: int, seeds: int, first_actions: Float[np.ndarray, "rounds dim"]
) -> tuple[PyTree, Float[np.ndarray, " rounds"]]:
    """The data that the first seeds met, and seed 0's loss in each round at these actions."""
    sequences = jax.vmap(draw_sequence, (None, None, 0))(problem, root_key(key), jnp.arange(seeds))
    first = jax.tree.map(lambda leaf: leaf[0], sequences)
    return sequences, np.asarray(jax.vmap(problem.loss.at_vector)(jnp.asarray(first_actions), first), float)
