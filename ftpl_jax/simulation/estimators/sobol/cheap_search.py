"""The search that every draw gets. It is the bulk of a run, so one call plays many rounds and draws."""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._jax.compiler import Repeated
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.learners.rounds import Stage
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.descent import Tilted, finite_or_worst, safe_widths, where
from ftpl_jax.oracles.kernel import tiling
from ftpl_jax.oracles.search import FEW_DIMENSIONS, SAME_POINT, Candidates, flatness
from ftpl_jax.oracles.starts import least_rows
from ftpl_jax.oracles.steps import Spectral
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.simulation.estimators.sobol.draws import Batch, Draws, Source
from ftpl_jax.simulation.estimators.sobol.minimiser_cache import MinimiserCache
from ftpl_jax.simulation.estimators.spans import SharedPlay, Spans, Visit, sigmas_at

# The loss is noted after so many starts. With none, the cache's best point is played as it is.
START_COUNTS = (0, 1, 2, 4, 8, 16)
_EDGE_START = 3  # the place, among a draw's starts, of the point furthest along sigma


class Solved(NamedTuple):
    """One round's draws as columns, the best point for each, and its loss after each of `START_COUNTS`."""

    sigmas: np.ndarray
    found: Candidates
    losses: np.ndarray


class _Totals(NamedTuple):
    """What `_play` carries from round to round."""

    losses: RunningSum  # of each draw
    rows: Array  # the latest round's `Solved`, stacked


class _Progress(NamedTuple):
    """Each draw's search, after some of its starts."""

    points: Array  # the best so far
    values: Array  # their perturbed values
    losses: Array  # the round's loss after each of `START_COUNTS`
    distances: Array  # squared, from each cached point to the nearest start or end of an earlier descent
    start: Array  # of the latest descent
    end: Array


class CheapSearch:
    """Descends from the cache's most promising points in turn. With no cache, it calls the given oracle."""

    def __init__(
        self, spans: Spans, draws: Draws, cache: MinimiserCache | None = None, steps: int = 0
    ) -> None:
        self._spans = spans
        self._draws = draws
        self.cache = cache
        self.steps = steps
        self._room = tiling(spans.shared_play.setting.domain.dim)[1]
        self._program = Repeated(_play)

    def total(self, span: int, batch: Batch, starts: int) -> np.ndarray:
        """Each draw's loss over the span."""
        first = self._spans.firsts[span]
        end = self._spans.ends[span]
        edges = [first, *self.cache.changes(first, end), end] if self.cache else [first, end]
        totals = []
        for part in batch.parts(self._room):
            stage = self._spans.stages[span]
            sums = []
            for t, last in pairwise(edges):
                stage, losses, _ = self._call(stage, t, last, part, starts)
                sums.append(losses)
            totals.append(np.sum([np.asarray(losses)[: part.count] for losses in sums], 0, dtype=float))
        if not np.isfinite(total := np.concatenate(totals)).all():
            for now in self._spans.walk(span):  # scoring raises the error that names the faulty round
                now.score(self.solve(now, batch, starts).found.points, batch.first)
        return total

    def solve(self, now: Visit, batch: Batch, starts: int) -> Solved:
        calls = [
            (self._call(now.stage, now.t, now.t + 1, part, starts)[2], part)
            for part in batch.parts(self._room)
        ]
        rows = np.hstack([np.asarray(found)[:, : part.count] for found, part in calls])
        sigmas, points, values, losses = np.split(rows, np.cumsum([now.kernel.dim, now.kernel.dim, 1]))
        return Solved(sigmas, Candidates(points, values[0] + np.sum(sigmas * points, 0)), losses)

    def _call(self, stage: Stage, t: int, end: int, batch: Batch, starts: int) -> tuple[Stage, Array, Array]:
        counts = np.array([end, batch.first, batch.count, starts, self.steps], np.int32)
        points = self.cache.points(t) if self.cache else None
        return self._program(self._spans.shared_play, stage, self._draws.source(batch), points, counts)


def _play(
    shared_play: SharedPlay, stage: Stage, source: Source, cached: Array | None, counts: Array
) -> tuple[Stage, Array, Array]:
    """The stage at the end, each draw's total loss, and the last round's `Solved` as rows."""
    end, first, count, starts, steps = counts
    dim = shared_play.setting.domain.dim
    width, room = tiling(dim)

    def visit(totals: _Totals, stage: Stage, round_loss: RoundLoss) -> _Totals:
        objective = shared_play.followed(stage)
        t = stage.t
        values = None if cached is None else finite_or_worst(objective.evaluate(cached, "values")[0])

        def solve(tile: Array, rows: Array) -> Array:
            numbers = first + tile * width + jnp.arange(width, dtype=jnp.int32)
            sigmas = sigmas_at(stage, source.draws(t, numbers))
            if cached is None or values is None:
                found = _by_oracle(
                    shared_play.learner.search, objective, sigmas, source.keys(t, numbers), round_loss
                )
            else:
                found = _from_cache(Tilted(objective, sigmas), cached, values, starts, steps, round_loss)
            return lax.dynamic_update_slice_in_dim(rows, jnp.vstack([sigmas, *found]), tile * width, 1)

        rows = lax.fori_loop(jnp.int32(0), -(-count // width), solve, totals.rows)
        return _Totals(totals.losses.add(rows[-1]), rows)

    blank = _Totals(RunningSum.zeros((room,)), jnp.zeros((2 * dim + 1 + len(START_COUNTS), room)))
    stage, totals = shared_play.along(stage, end, visit, blank)
    return stage, totals.losses.total, totals.rows


def _by_oracle(
    oracle: Oracle, objective: Objective, sigmas: Array, keys: Array, round_loss: RoundLoss
) -> tuple[Array, Array, Array]:
    def solve(sigma: Array, key: Array) -> tuple[Array, Array]:
        found = oracle.solve(objective, sigma, key)
        return objective.domain.flatten(found.point), found.value

    points, values = jax.vmap(solve, (1, 0), (1, 0))(sigmas, keys)
    return points, values, jnp.tile(one_round(round_loss.loss, points, round_loss.z), (len(START_COUNTS), 1))


def _from_cache(
    tilted: Tilted, cached: Array, values: Array, starts: Array, steps: Array, round_loss: RoundLoss
) -> tuple[Array, Array, Array]:
    """The best points, their values, and the loss after each of `START_COUNTS`.

    A count above `starts` gets the loss after the last start.
    """
    domain = tilted.objective.domain
    scores = values[:, None] - jnp.matmul(cached.T, tilted.sigmas, precision="highest")

    def apart(points: Array) -> Array:
        ours, theirs = ((part - domain.middle[:, None]) / safe_widths(domain) for part in (cached, points))
        across = jnp.matmul(ours.T, theirs, precision="highest")
        return jnp.sum(ours**2, 0)[:, None] + (jnp.sum(theirs**2, 0) - SAME_POINT) - 2 * across

    def descend(number: Array, progress: _Progress) -> _Progress:
        points, least, losses, nearest, start, end = progress

        def elsewhere() -> tuple[Array, Array]:
            distances = jnp.minimum(nearest, jnp.minimum(apart(start), apart(end)))
            return cached[:, least_rows(-flatness(distances, jnp.abs(scores - least)))[0]], distances

        start, nearest = lax.cond(number > 0, elsewhere, lambda: (start, nearest))
        if domain.dim > FEW_DIMENSIONS:
            # Where the losses are flat the minimum is at the edge, perhaps far from every cached point.
            start = jnp.where(number == _EDGE_START, domain.furthest(tilted.sigmas), start)
        end, value = Spectral().descend(tilted, start, steps)
        points, least = where((value < least) | (number == 0), (end, value), (points, least))
        loss = one_round(round_loss.loss, points, round_loss.z)
        losses = jnp.where(number < jnp.array(START_COUNTS)[:, None], loss, losses)
        return _Progress(points, least, losses, nearest, start, end)

    best, least = least_rows(scores)
    start = cached[:, best]
    losses = jnp.tile(one_round(round_loss.loss, cached, round_loss.z)[best], (len(START_COUNTS), 1))
    before = _Progress(start, least, losses, jnp.full_like(scores, jnp.inf), start, start)
    after = lax.fori_loop(0, starts, descend, before)
    return after.points, after.values, after.losses
