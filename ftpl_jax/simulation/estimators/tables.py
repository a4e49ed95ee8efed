"""Which method a run may use, and whether a table may stand in for the history."""

from typing import Any

import jax
import numpy as np
from scipy.stats import qmc

from ftpl_jax._jax.compiler import Repeated
from ftpl_jax.cumulative import History, Table
from ftpl_jax.learners import FTPL, Hedge
from ftpl_jax.problems.domains import Box
from ftpl_jax.problems.losses import Features
from ftpl_jax.problems.rounds import checkpoints
from ftpl_jax.runtime.workers import in_chunks
from ftpl_jax.simulation.estimators.hedge_law import can_integrate
from ftpl_jax.simulation.run import Run

# A table is used only if it is about as exact as float32 arithmetic is anyway.
_MISFIT = 1e-6
# Steep walls must not excuse an error where the learner plays: of a round's range near the best action.
_LOCAL_MISFIT = 1e-4
_SIDES = {1: (257, 1025, 4097), 2: (129, 257, 513), 3: (33, 65)}
_PIECE = 64  # rounds checked in one call
_LEAST_FOR_SOBOL = 1024  # fewer seeds have too little work to share
_MOST_BYTES = 2**30  # for the copies of the past at the checkpoints


def choose_method(run: Run) -> dict[str, str | int | None]:
    """The method's name, and the side of its table if it has one."""
    options, learner = run.options, run.learner
    if isinstance(learner, Hedge) and options.method in ("auto", "law"):
        if (
            run.problem.adversary.one_sequence
            and learner.keeps_density
            and can_integrate(learner, run.problem.domain)
        ):
            return {"name": "law", "side": None}
        if options.method == "law":
            raise ValueError(
                'method="law" needs, for Hedge, one sequence that all seeds share, and a Finite set, '
                'points=, or a Box in up to 3 dimensions; use method="seeds"'
            )
    obstacle = "was not asked for" if options.method == "seeds" else _obstacle(run)
    if obstacle and options.method in ("sobol", "law"):
        raise ValueError(f'method="{options.method}" {obstacle}; use method="seeds"')
    if obstacle:
        return {"name": "seeds", "side": None}
    assert isinstance(learner, FTPL)
    lawful = run.problem.domain.dim == 1 and learner.noise.gives("cdf") and options.method != "sobol"
    enough = options.tolerance is not None or (
        learner.oracle is None and options.least_seeds >= _LEAST_FOR_SOBOL
    )
    side = _table_side(run) if lawful or enough or options.method == "sobol" else None
    if lawful and side:
        return {"name": "law", "side": side}
    if options.method == "law":
        raise ValueError(
            'method="law" needs a Box in 1 dimension, the default oracle, noise with a cdf, and a loss that '
            'has no kink, jump or very narrow feature; use method="sobol"'
        )
    return (
        {"name": "sobol", "side": side}
        if enough or options.method == "sobol"
        else {"name": "seeds", "side": None}
    )


def _obstacle(run: Run) -> str | None:
    """Why the rounds cannot be visited on their own, if they cannot."""
    problem, learner = run.problem, run.learner
    if not problem.adversary.one_sequence:
        return "needs one sequence that all seeds share"
    if not isinstance(learner, FTPL) or not vars(type(learner)).get("independent_rounds"):
        return "needs FTPL, OFTPL, or a subclass that declares independent_rounds"
    if not learner.resample or learner.search.warm:
        return "needs fresh noise in each round, and an oracle that does not start warm"
    if not learner.noise.gives("quantile"):
        return "needs noise with a quantile function"
    if run.options.record_actions:
        return "cannot record actions"
    stage = jax.eval_shape(lambda: (learner.init(run.setting, run.key), History.empty(problem)))
    size = sum(np.size(leaf) * 4 for leaf in jax.tree.leaves(stage))
    if size * len(checkpoints(problem.rounds)) > _MOST_BYTES or problem.domain.dim > qmc.Sobol.MAXDIM // 8:
        return "would need too much memory for this problem"
    return None


def _table_side(run: Run) -> int | None:
    """The side of the coarsest table that every round's loss fits, among those cheaper than the history."""
    problem, domain = run.problem, run.problem.domain
    if not isinstance(domain, Box) or (domain.low == domain.high).any() or run.learner.oracle is not None:  # type: ignore[attr-defined]
        return None
    if domain.dim > 1 and (isinstance(problem.loss.function, Features) or run.comparator.difficulty.rough):
        return None
    worst, last = 0.0, 0
    for side in _SIDES.get(domain.dim, ()):
        pays = domain.dim == 1 or side**domain.dim + 12288 * 4**domain.dim <= 1024 * problem.rounds
        # The error falls no faster than the fourth power of the spacing.
        if pays and worst * (last / side) ** 4 <= 2:
            worst, last = _misfit(run, Table.empty(problem.loss, side=side)), side
            if worst <= 1:
                return side
    return None


def _misfit(run: Run, table: Table) -> float:
    """The worst error in any one round's loss, as a multiple of what is allowed."""
    assert run.comparator.shared is not None
    # The comparator's proof finds wells that every grid would miss.
    suspects, sequence = run.comparator.shared["best_point"][:, None], run.comparator.sequence
    misfit = Repeated(Table.misfit)

    def piece(numbers: np.ndarray, device: Any) -> tuple[np.ndarray, np.ndarray]:
        data = jax.tree.map(lambda leaf: leaf[np.resize(numbers, _PIECE)], sequence.rows)
        with jax.default_device(device):
            return jax.device_get(misfit(table, data, suspects))

    errors, ranges = in_chunks(piece, sequence.rounds, _PIECE)
    allowed = min(
        _MISFIT * ranges[: sequence.rounds].mean(), _LOCAL_MISFIT * run.comparator.roughness.local_range
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(errors.max() / allowed)
