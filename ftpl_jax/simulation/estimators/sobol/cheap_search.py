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
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.descent import Tilted, finite_or_worst, safe_widths, where
from ftpl_jax.oracles.kernel import tiling
from ftpl_jax.oracles.search import FEW_DIMENSIONS, SAME_POINT, Candidates, flatness
from ftpl_jax.oracles.starts import least_rows
from ftpl_jax.oracles.steps import Spectral
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.rounds import Stage
from ftpl_jax.simulation.estimators.sobol.draws import Batch, Draws, Source
from ftpl_jax.simulation.estimators.sobol.minimiser_cache import MinimiserCache
from ftpl_jax.simulation.estimators.spans import SharedPlay, Spans, Visit, sigmas_at

# The loss is noted after so many starts. With none, the atlas's best point is played as it is.
STARTS = (0, 1, 2, 4, 8, 16)
_EDGE_START = 3  # the place, among a draw's starts, of the point furthest along sigma


class Solved(NamedTuple):
    """One round's draws as columns, the best point for each, and the loss after each of `STARTS`."""

    sigmas: np.ndarray
    found: Candidates
    losses: np.ndarray


class CheapSearch:
    """Descends from the atlas's most promising points in turn. With no atlas, calls the given oracle."""

    def __init__(
        self, spans: Spans, draws: Draws, atlas: MinimiserCache | None = None, steps: int = 0
    ) -> None:
        self._spans = spans
        self._draws = draws
        self.atlas = atlas
        self.steps = steps
        self._room = tiling(spans.shared_play.setting.domain.dim)[1]
        self._program = Repeated(_play)

    def total(self, span: int, batch: Batch, starts: int) -> np.ndarray:
        """Each draw's loss over the span."""
        first = self._spans.firsts[span]
        end = self._spans.ends[span]
        edges = [first, *(self.atlas.changes(first, end) if self.atlas else ()), end]
        totals = []
        for part in batch.parts(self._room):
            stage = self._spans.stages[span]
            sums = []
            for t, last in pairwise(edges):
                stage, losses, _ = self._call(stage, t, last, part, starts)
                sums.append(losses)
            totals.append(np.sum([np.asarray(losses)[: part.count] for losses in sums], 0, dtype=float))
        if not np.isfinite(total := np.concatenate(totals)).all():
            for now in self._spans.walk(span):  # scoring names the round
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
        points = self.atlas.points(t) if self.atlas else None
        return self._program(self._spans.shared_play, stage, self._draws.source(batch), points, counts)


def _play(
    shared_play: SharedPlay, stage: Stage, source: Source, atlas: Array | None, counts: Array
) -> tuple[Stage, Array, Array]:
    """The stage at the end, each draw's total loss, and the last round's `Solved` as rows."""
    end, first, count, starts, steps = counts
    dim = shared_play.setting.domain.dim
    width, room = tiling(dim)

    def visit(
        carry: tuple[RunningSum, Array], stage: Stage, round_loss: RoundLoss
    ) -> tuple[RunningSum, Array]:
        objective = shared_play.followed(stage)
        t = stage.t
        values = None if atlas is None else finite_or_worst(objective.evaluate(atlas, "values")[0])

        def solve(tile: Array, rows: Array) -> Array:
            numbers = first + tile * width + jnp.arange(width, dtype=jnp.int32)
            sigmas = sigmas_at(stage, source.draws(t, numbers))
            if atlas is None or values is None:
                found = _by_oracle(
                    shared_play.learner.search, objective, sigmas, source.keys(t, numbers), round_loss
                )
            else:
                found = _from_cache(Tilted(objective, sigmas), atlas, values, starts, steps, round_loss)
            return lax.dynamic_update_slice_in_dim(rows, jnp.vstack([sigmas, *found]), tile * width, 1)

        rows = lax.fori_loop(jnp.int32(0), -(-count // width), solve, carry[1])
        return carry[0].add(rows[-1]), rows

    blank = RunningSum.zeros((room,)), jnp.zeros((2 * dim + 1 + len(STARTS), room))
    stage, (sums, rows) = shared_play.along(stage, end, visit, blank)
    return stage, sums.total, rows


def _by_oracle(
    oracle: Oracle, objective: Objective, sigmas: Array, keys: Array, round_loss: RoundLoss
) -> tuple[Array, Array, Array]:
    def solve(sigma: Array, key: Array) -> tuple[Array, Array]:
        found = oracle.solve(objective, sigma, key)
        return objective.domain.flatten(found.point), found.value

    points, values = jax.vmap(solve, (1, 0), (1, 0))(sigmas, keys)
    return points, values, jnp.tile(one_round(round_loss.loss, points, round_loss.z), (len(STARTS), 1))


def _from_cache(
    tilted: Tilted, atlas: Array, values: Array, starts: Array, steps: Array, round_loss: RoundLoss
) -> tuple[Array, Array, Array]:
    """The best points, their values, and the loss after each of `STARTS` or the last that was reached."""
    domain = tilted.objective.domain
    scores = values[:, None] - jnp.matmul(atlas.T, tilted.sigmas, precision="highest")

    def apart(points: Array) -> Array:
        ours, theirs = ((part - domain.middle[:, None]) / safe_widths(domain) for part in (atlas, points))
        across = jnp.matmul(ours.T, theirs, precision="highest")
        return jnp.sum(ours**2, 0)[:, None] + (jnp.sum(theirs**2, 0) - SAME_POINT) - 2 * across

    def descend(number: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        points, least, losses, nearest, start, end = carry

        def elsewhere() -> tuple[Array, Array]:
            distances = jnp.minimum(nearest, jnp.minimum(apart(start), apart(end)))
            return atlas[:, least_rows(-flatness(distances, jnp.abs(scores - least)))[0]], distances

        start, nearest = lax.cond(number > 0, elsewhere, lambda: (start, nearest))
        if domain.dim > FEW_DIMENSIONS:
            # Where the losses are flat the minimum is at the edge, which no point of the atlas may be near.
            start = jnp.where(number == _EDGE_START, domain.furthest(tilted.sigmas), start)
        end, value = Spectral().descend(tilted, start, steps)
        points, least = where((value < least) | (number == 0), (end, value), (points, least))
        loss = one_round(round_loss.loss, points, round_loss.z)
        losses = jnp.where(number < jnp.array(STARTS)[:, None], loss, losses)
        return points, least, losses, nearest, start, end

    best, least = least_rows(scores)
    start = atlas[:, best]
    losses = jnp.tile(one_round(round_loss.loss, atlas, round_loss.z)[best], (len(STARTS), 1))
    found = lax.fori_loop(
        0, starts, descend, (start, least, losses, jnp.full_like(scores, jnp.inf), start, start)
    )
    return found[:3]
