"""Hedge's law on a shared sequence. Its interval is the error of the quadrature."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ftpl_jax._core import checks
from ftpl_jax.learners import Hedge
from ftpl_jax.learners.hedge import Cells
from ftpl_jax.problems.domains import Box
from ftpl_jax.results.strata import Strata
from ftpl_jax.runtime.chunk_store import Rows, Work
from ftpl_jax.runtime.streams import numpy_generator
from ftpl_jax.simulation.estimators.seeds import by_seeds
from ftpl_jax.simulation.quadrature import Quadrature, first_points, fixed_points, rates
from ftpl_jax.simulation.run import Outcome, Run

_FINENESSES = (1, 8, 64)


def why_not_hedge_law(run: Run) -> str | None:
    learner = run.learner
    domain = run.problem.domain
    assert isinstance(learner, Hedge)
    cells_can_cover = learner.is_discrete(domain) or domain.cube_dim <= (3 if isinstance(domain, Box) else 2)
    if run.problem.adversary.one_sequence and learner.keeps_density and cells_can_cover:
        return None
    return (
        "needs, for Hedge, one sequence that all seeds share, and a Finite set, points=, or a Box in up to "
        "3 dimensions"
    )


def by_hedge_law(run: Run) -> Outcome:
    """Refines until the error is within the tolerance. The seeds then draw from the cells."""
    learner = run.learner
    domain = run.problem.domain
    tolerance = run.tolerance_left
    assert isinstance(learner, Hedge)

    def compute(fineness: int, first: int, count: int, device: Any) -> Rows:
        quadrature = Quadrature(run.comparator.sequence, np.asarray(rates(learner, run.setting)))
        if learner.is_discrete(domain):
            found = quadrature.over_points(np.asarray(fixed_points(learner, domain)))
            return {"losses": found.losses[None], "errors": found.errors[None]}
        rng = numpy_generator(run.key, fineness)
        found = quadrature.over_domain(first_points(run.comparator.difficulty), rng, fineness)
        parts = found.cells._asdict() | {"losses": found.losses, "errors": found.errors}
        return {name: part[None] for name, part in parts.items()}

    detail = "the exact law, as a sum over the actions"
    for fineness in _FINENESSES:
        (rows,) = run.gather(Work(f"hedge-law-{fineness}", 1, 1, partial(compute, fineness)))
        if learner.is_discrete(domain) or tolerance is None or rows["errors"].sum() <= tolerance:
            break
    if not learner.is_discrete(domain):
        run = run._replace(learner=learner._with(_cells=_padded(rows["points"][0], rows["log_volumes"][0])))
        detail = f"the exact law, as a sum over {rows['log_volumes'].size:,} cells"
    options = replace(run.options, seeds=run.options.least_seeds, tolerance=None)
    seeds = by_seeds(run._replace(options=options), f"seeds-{fineness}")
    strata = Strata(rows["losses"][..., None], np.zeros_like(rows["errors"][0]), rows["errors"][0])
    settings = run.learner.describe(run.setting) | {"method_detail": detail}
    return seeds._replace(settings=settings, strata=strata, margins=0.0)


def _padded(points: np.ndarray, log_volumes: np.ndarray) -> Cells:
    """The cells, padded with empty ones up to a power of 2, so that similar runs share a program."""
    more = (1 << (len(log_volumes) - 1).bit_length()) - len(log_volumes)
    log_volumes = np.pad(log_volumes, (0, more), constant_values=-np.inf).astype(checks.float_type())
    return Cells(np.pad(points, ((0, 0), (0, more)), mode="edge"), log_volumes)
