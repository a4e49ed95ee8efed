"""The exact law of FTPL's action in one dimension, from the lower convex envelope of the cumulative loss.

Its interval is the error of its discretisation.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core import checks
from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._jax.compiler import Repeated, brief
from ftpl_jax.cumulative import Objective, Table
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.learners import FTPL, Hedge
from ftpl_jax.learners.rounds import Stage
from ftpl_jax.oracles.starts import least_rows
from ftpl_jax.problems.faults import first_time, raise_first_fault
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.strata import Strata
from ftpl_jax.runtime.chunk_store import Rows, Work
from ftpl_jax.runtime.streams import as_levels, draw_key, random_words
from ftpl_jax.simulation.estimators.base import Estimator
from ftpl_jax.simulation.estimators.hedge_law import by_hedge_law, why_not_hedge_law
from ftpl_jax.simulation.estimators.spans import (
    SharedPlay,
    Spans,
    sampled_seeds,
    sigmas_at,
    why_rounds_depend,
)
from ftpl_jax.simulation.estimators.tables import table_side
from ftpl_jax.simulation.run import Outcome, Run

_INTERVALS = 32  # between the levels of the noise, at first
_REFINEMENTS = (1, 4, 16)  # factors on that number, tried in turn
_TILE = 256  # draws that the chunk store keeps together, as one row
_MOST_TILES = 64  # in one call


class Law(Estimator):
    """Sums each round's expected loss over the action's law. Hedge is handed on to `hedge_law`."""

    name = "law"

    def why_not(self, run: Run) -> str | None:
        if isinstance(run.learner, Hedge):
            return why_not_hedge_law(run)
        if obstacle := why_rounds_depend(run):
            return obstacle
        assert isinstance(run.learner, FTPL)
        if run.problem.domain.dim == 1 and run.learner.noise.gives("cdf") and table_side(run):
            return None
        return (
            "needs a Box in 1 dimension, the default oracle, noise with a cdf, and a loss that has no kink, "
            "jump or very narrow feature"
        )

    def estimate(self, run: Run) -> Outcome:
        if isinstance(run.learner, Hedge):
            return by_hedge_law(run)
        side = table_side(run)
        assert side is not None
        return _by_envelope(run, side)


def _by_envelope(run: Run, coarsest: int) -> Outcome:
    """Refines until the error is within the tolerance, or within the interval that the seeds alone give."""
    seeds = run.options.least_seeds
    for factor in _REFINEMENTS:
        side = (coarsest - 1) * int(factor**0.5) + 1
        levels = _noise_levels(_INTERVALS * factor)
        spans = Spans(run, Table.empty(run.problem.loss, side=side))
        play = partial(_span_rows, run, spans, Repeated(_play_span), levels)
        tiles = -(-seeds // _TILE)
        rows = run.gather(
            *(Work(f"law-{factor}-{i}", tiles, _MOST_TILES, partial(play, i)) for i in range(len(spans)))
        )
        fine, coarse, size = np.stack([span["means"][0].sum(0, dtype=np.float64) for span in rows], 1)
        # Halving the resolution about quadruples the error, so the change is thrice the error left.
        error = np.abs(fine - coarse)
        rounding = 4 * np.finfo(checks.float_type()).eps * size
        losses = sampled_seeds(rows, seeds)
        wanted = run.tolerance_left or Estimate.of(losses[:, -1]).half_width
        if error.sum() <= max(wanted - rounding.sum(), rounding.sum()):
            break
    detail = f"the exact law, from a table of {side:,} points at {2 * len(levels) - 1:,} levels of the noise"
    settings = {"method_detail": detail, "oracle": "a search of the whole table"}
    return Outcome(losses, settings, Strata(fine[None, :, None], np.zeros_like(error), error + rounding))


def _noise_levels(intervals: int) -> np.ndarray:
    """The levels of the noise at which the envelope is touched. They crowd into both tails."""
    s = np.linspace(0, 1, intervals + 1)
    return np.clip(s**3 * (10 - 15 * s + 6 * s**2), 2.0**-24, 1 - 2.0**-24)


def _span_rows(
    run: Run,
    spans: Spans,
    program: Repeated,
    levels: np.ndarray,
    span: int,
    first: int,
    count: int,
    device: Any,
) -> Rows:
    """The chunk of `count` tiles from tile number `first`. A loss that is not finite is an error."""
    bounds = np.array([spans.ends[span], first * _TILE, count * _TILE], np.int32)
    with jax.default_device(device):
        found = jax.device_get(program(spans.shared_play, spans.stages[span], *bounds, levels, run.key))
    rows = {name: values[:count].copy() for name, values in found.items()}
    raise_first_fault(run.problem.rounds, int(bounds[1]), run.problem.rounds, rows.pop("bad_loss").ravel())
    return rows


@brief
def _play_span(
    shared_play: SharedPlay, stage: Stage, end: Array, first: Array, count: Array, levels: Array, key: Array
) -> dict[str, Array]:
    """The span's expected loss, the same at half the resolution, and the losses of sampled draws."""
    draws = shared_play.learner.noise.quantile(levels)[None]
    key = draw_key(key, 0)

    def law(stage: Stage, table: Table, round_loss: RoundLoss, refined: bool) -> _RoundDistribution:
        objective = shared_play.followed(stage._replace(past=table))
        points, slopes = _envelope(objective, table.nodes[0], sigmas_at(stage, draws)[0], refined)
        below = shared_play.learner.noise.cdf(slopes * stage.state.rate.eta)
        return _RoundDistribution(one_round(round_loss.loss, points[None], round_loss.z), below)

    def visit(totals: _SpanTotals, stage: Stage, round_loss: RoundLoss) -> _SpanTotals:
        table = stage.past
        t = stage.t
        assert isinstance(table, Table)
        fine = law(stage, table, round_loss, True)
        coarse = law(stage, table.thinned(), round_loss, False)
        means = totals.means.add(jnp.stack([fine.mean, coarse.mean, jnp.abs(fine.losses).max()]))

        def sampled(numbers: Array) -> Array:
            return fine.sample(as_levels(random_words(key, t, numbers)))

        return _SpanTotals(means, totals.tally.plus(t, first, count, sampled))

    blank = _SpanTotals(RunningSum.zeros((3,)), _Tally.blank(shared_play.setting.rounds))
    _, (means, tally) = shared_play.along(stage, end, visit, blank)
    return {
        "sums": tally.sums.total.reshape(_MOST_TILES, _TILE),
        "bad_loss": tally.bad_loss.reshape(_MOST_TILES, _TILE),
        "means": jnp.broadcast_to(jnp.stack(means), (_MOST_TILES, 2, 3)),
    }


class _RoundDistribution(NamedTuple):
    """The round's loss at each vertex of the envelope, and the probability of a vertex up to that one."""

    losses: Array
    below: Array

    @property
    def mean(self) -> Array:
        return self.losses[-1] - jnp.sum(self.below * jnp.diff(self.losses))

    def sample(self, levels: Array) -> Array:
        return self.losses[0] + jnp.sum(
            jnp.where(levels > self.below[:, None], jnp.diff(self.losses)[:, None], 0), 0
        )


class _Tally(NamedTuple):
    """Each draw's running loss, and the first round in which that was not finite, as `[groups, width]`."""

    sums: RunningSum
    bad_loss: Array

    @classmethod
    def blank(cls, rounds: int) -> _Tally:
        # A CPU does best with a tile that fits its caches, and an accelerator with all draws at once.
        shape = (_MOST_TILES, _TILE) if jax.default_backend() == "cpu" else (1, _MOST_TILES * _TILE)
        return cls(RunningSum.zeros(shape), jnp.full(shape, rounds, jnp.int32))

    def plus(self, t: Array, first: Array, count: Array, play: Callable[[Array], Array]) -> _Tally:
        """Add `play(numbers)` for `count` draws from number `first`."""
        width = self.bad_loss.shape[1]

        def add(group: Array, tally: _Tally) -> _Tally:
            losses = play(first + group * width + jnp.arange(width, dtype=jnp.int32))
            sums = RunningSum(*(part[group] for part in tally.sums)).add(losses)
            bad = first_time(tally.bad_loss[group], t, ~jnp.isfinite(losses))
            return jax.tree.map(lambda whole, part: whole.at[group].set(part), tally, _Tally(sums, bad))

        return lax.fori_loop(jnp.int32(0), -(-count // width), add, self)


class _SpanTotals(NamedTuple):
    """What `_play_span` carries from round to round."""

    means: RunningSum  # of the expected loss, the same at half the resolution, and the largest loss's size
    tally: _Tally


def _envelope(objective: Objective, nodes: Array, sigmas: Array, refined: bool) -> tuple[Array, Array]:
    """The minimiser for each of some rising sigmas, and the sigma at which each gives way to the next.

    If `refined`, the envelope is touched at those too: a basin that lies between two sigmas wins there.
    """
    spacing = (nodes[-1] - nodes[0]) / (len(nodes) - 1)
    values, (slopes,) = objective.evaluate(nodes[None])
    bends = jnp.asarray(jnp.gradient(slopes)) / spacing
    flexes = 1 / jnp.maximum(bends, 1e6 * jnp.finfo(bends.dtype).tiny ** 0.5)
    lows = jnp.maximum(nodes[0] - nodes, -spacing / 2)
    highs = jnp.minimum(nodes[-1] - nodes, spacing / 2)

    def touched(sigmas: Array) -> Array:
        # Each node stands for the least value of its parabola within half a step, which settles near ties.
        pulls = sigmas - slopes[:, None]
        moves = jnp.clip(pulls * flexes[:, None], lows[:, None], highs[:, None])
        least = (values - values.min())[:, None] + moves * (bends[:, None] * moves / 2 - pulls)
        cells = least_rows(least - sigmas * (nodes - nodes[0])[:, None])[0]

        points = nodes[cells]
        slope = slopes[cells]
        low = jnp.maximum(points - spacing, nodes[0])
        high = jnp.minimum(points + spacing, nodes[-1])
        for _ in range(2):  # Newton's steps
            points = jnp.clip(points + (sigmas - slope) * flexes[cells], low, high)
            heights, (slope,) = objective.evaluate(points[None])
        return jnp.stack([points, heights, sigmas])

    def changes(vertices: Array) -> Array:
        # Between close vertices a secant is mostly rounding, and the midpoint is right to second order.
        gaps, rises = jnp.diff(vertices[:2])
        sigmas = vertices[2]
        secants = jnp.where(gaps > spacing, rises / gaps, (sigmas[1:] + sigmas[:-1]) / 2)
        return jnp.clip(secants, sigmas[:-1], sigmas[1:])

    vertices = touched(sigmas)
    if refined:
        pairs = jnp.stack([vertices[:, :-1], touched(changes(vertices))], -1)
        vertices = jnp.hstack([pairs.reshape(3, -1), vertices[:, -1:]])
    return vertices[0], changes(vertices)
