"""The exact law in one dimension. Its interval is the error of its discretisation."""

from functools import partial
from typing import Any

import jax
import numpy as np

from ftpl_jax import checks
from ftpl_jax.compiler import Repeated
from ftpl_jax.cumulative import Table
from ftpl_jax.engine.ledger import Rows, Work
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.faults import raise_first_fault
from ftpl_jax.results.strata import Strata
from ftpl_jax.simulation.estimators import envelope
from ftpl_jax.simulation.estimators.run import Outcome, Run
from ftpl_jax.simulation.estimators.spans import Spans, sampled_seeds

_INTERVALS = 32
_REFINEMENTS = (1, 4, 16)


def by_law(run: Run, coarsest: int) -> Outcome:
    """Refines until the error is within the tolerance, or within the interval that the seeds alone give."""
    seeds = run.options.least_seeds
    for factor in _REFINEMENTS:
        side, levels = (coarsest - 1) * int(factor**0.5) + 1, envelope.noise_levels(_INTERVALS * factor)
        spans = Spans(run, Table.empty(run.problem.loss, side=side))
        play = partial(_play, run, spans, Repeated(envelope.play_span), levels)
        tiles = -(-seeds // envelope.TILE)
        rows = run.gather(
            *(Work(f"law-{factor}-{i}", tiles, envelope.TILES, partial(play, i)) for i in range(len(spans)))
        )
        fine, coarse, size = np.stack([span["means"][0].sum(0, dtype=np.float64) for span in rows], 1)
        # Halving the resolution about quadruples the error, so the change is thrice the error left.
        error, rounding = np.abs(fine - coarse), 4 * np.finfo(checks.float_type()).eps * size
        losses = sampled_seeds(rows, seeds)
        wanted = run.tolerance_left or Estimate.of(losses[:, -1]).half_width
        if error.sum() <= max(wanted - rounding.sum(), rounding.sum()):
            break
    detail = f"the exact law, from a table of {side:,} points at {2 * len(levels) - 1:,} levels of the noise"
    settings = {"method_detail": detail, "oracle": "a search of the whole table"}
    return Outcome(losses, settings, Strata(fine[None, :, None], 0 * error, error + rounding))


def _play(
    run: Run,
    spans: Spans,
    program: Repeated,
    levels: np.ndarray,
    span: int,
    first: int,
    count: int,
    device: Any,
) -> Rows:
    bounds = np.array([spans.ends[span], first * envelope.TILE, count * envelope.TILE], np.int32)
    with jax.default_device(device):
        found = jax.device_get(program(spans.course, spans.stages[span], *bounds, levels, run.key))
    rows = {name: values[:count].copy() for name, values in found.items()}
    raise_first_fault(run.problem.rounds, int(bounds[1]), run.problem.rounds, rows.pop("bad_loss").ravel())
    return rows
