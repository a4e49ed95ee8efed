"""Whether a table of running sums may stand in for the history."""

from functools import partial
from typing import Any

import jax
import numpy as np

from ftpl_jax._jax.compiler import Repeated
from ftpl_jax.cumulative import Table
from ftpl_jax.learners import FTPL
from ftpl_jax.problems.domains import Box
from ftpl_jax.problems.losses import Features
from ftpl_jax.runtime.workers import in_chunks
from ftpl_jax.simulation.run import Run

# A table is used only if it is about as exact as float32 arithmetic is anyway.
_MISFIT = 1e-6
# This one is a fraction of a round's range near the best action, so that steep walls elsewhere cannot excuse
# an error where the learner plays.
_LOCAL_MISFIT = 1e-4
_SIDES = {1: (257, 1025, 4097), 2: (129, 257, 513), 3: (33, 65)}
_BLOCK = 64  # rounds checked in one call


def table_side(run: Run) -> int | None:
    """The side of the coarsest table that every round's loss fits, among those cheaper than the history."""
    return run.store.decided("table", partial(_coarsest_side, run))


def _coarsest_side(run: Run) -> int | None:
    problem = run.problem
    domain = run.problem.domain
    assert isinstance(run.learner, FTPL)
    if run.learner.oracle is not None or domain.is_solved_exactly:
        return None
    if not (isinstance(domain, Box) and domain.is_convex) or (domain.low == domain.high).any():
        return None
    if domain.dim > 1 and (isinstance(problem.loss.function, Features) or run.comparator.difficulty.rough):
        return None
    worst = 0.0
    last_side = 0
    for side in _SIDES.get(domain.dim, ()):
        pays = domain.dim == 1 or side**domain.dim + 12288 * 4**domain.dim <= 1024 * problem.rounds
        # The error falls no faster than the fourth power of the spacing.
        if pays and worst * (last_side / side) ** 4 <= 2:
            worst = _misfit(run, Table.empty(problem.loss, side=side))
            last_side = side
            if worst <= 1:
                return side
    return None


def _misfit(run: Run, table: Table) -> float:
    """The worst error in any one round's loss, as a multiple of what is allowed."""
    assert run.comparator.shared is not None
    # The comparator's proof finds wells that every grid would miss.
    suspects = run.comparator.shared["best_point"][:, None]
    sequence = run.comparator.sequence
    misfit = Repeated(Table.misfit)

    def block(numbers: np.ndarray, device: Any) -> tuple[np.ndarray, np.ndarray]:
        data = jax.tree.map(lambda leaf: leaf[np.resize(numbers, _BLOCK)], sequence.rows)
        with jax.default_device(device):
            return jax.device_get(misfit(table, data, suspects))

    errors, ranges = in_chunks(block, sequence.rounds, _BLOCK)
    allowed = min(
        _MISFIT * ranges[: sequence.rounds].mean(), _LOCAL_MISFIT * run.comparator.roughness.local_range
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(errors.max() / allowed)
