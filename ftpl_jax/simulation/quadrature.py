"""Hedge's expected loss on one sequence, as a sum: over given points, or over cells that split as needed."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import logsumexp, softmax, stdtrit
from scipy.stats import qmc

from ftpl_jax._core import checks
from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import brief, jit, tuned_jit
from ftpl_jax.cumulative.sequence import SharedSequence, round_data
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.learners import Hedge
from ftpl_jax.learners.hedge import Cells
from ftpl_jax.learners.rates import Rate
from ftpl_jax.oracles.difficulty import Difficulty
from ftpl_jax.oracles.screen import pool_size
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import Loss
from ftpl_jax.problems.setting import Setting, checkpoints
from ftpl_jax.runtime.workers import in_parallel

_REPLICATES = 8  # points in a cell
_TILE = 1024  # cells in one call
_MOST_ENTRIES = 2**22  # coordinates in one call
_SHARE = 1 / 512  # of a round's weight: a cell that may have more is split
_MOST_CELLS = 2**15  # of one size
_FINEST = 2.0**-21  # a cell with this side, in the unit cube, is not split
_OPTIMISM = 2  # a cell may dip below its lowest point by so many times the range of its points
_MOST_FIRST_POINTS = 2**18


class Integral(NamedTuple):
    """The expected loss in each span between checkpoints, a bound on its error, and the points summed."""

    losses: np.ndarray
    errors: np.ndarray
    cells: Cells


class Quadrature:
    """Computes Hedge's expected loss on one sequence. `rates` has each round's eta."""

    def __init__(self, sequence: SharedSequence, rates: np.ndarray) -> None:
        self._sequence = sequence
        self._rates = np.asarray(rates, float)[: sequence.rounds]
        self._firsts = np.r_[0, checkpoints(sequence.rounds)[:-1]]

    def over_points(self, points: np.ndarray) -> Integral:
        """Hedge on these columns, exactly."""
        means = self._summed(points[:, None], 0.0)[0].means[:, 0]
        return Integral(self._by_span(means), self._rounding(means), Cells(points))

    def over_domain(self, first_points: int, rng: np.random.Generator, fineness: int = 1) -> Integral:
        """Hedge on the continuum. Each replicate has a uniformly random point in every cell."""
        dim = self._sequence.setting.domain.cube_dim
        side = int(np.ceil((first_points * fineness / _REPLICATES) ** (1 / dim)))
        corners = np.indices([side] * dim).reshape(dim, -1) / side
        size = 1 / side
        offsets = np.array([*product((0, 1), repeat=dim)]).T
        settled: list[_Sums] = []
        kept: list[Cells] = []
        whole = None
        while corners.size:
            points = self._points(corners, size, rng)
            log_volume = dim * np.log(size)
            if whole is None:
                whole = self._summed(points, log_volume)[0]
            sums, (shares, hopes) = self._summed(points, log_volume, whole)
            whole = _Sums.joined([*settled, sums])
            likely = np.flatnonzero((hopes > np.log(_SHARE / fineness)) & (size > _FINEST))
            split = likely[np.argsort(-shares[likely])[: _MOST_CELLS * fineness >> dim]]
            if (rest := np.delete(corners, split, 1)).size:
                # The points that chose to keep a cell are biased: they all missed any jump in it.
                fresh = self._points(rest, size, rng)
                settled.append(self._summed(fresh, log_volume)[0])
                kept.append(Cells(fresh[:, 0], np.full(rest.shape[1], log_volume)))
            size /= 2
            corners = (corners[:, split, None] + size * offsets[:, None]).reshape(dim, -1)
        return self._estimate(_Sums.joined(settled), Cells(*map(np.hstack, zip(*kept, strict=True))))

    def _estimate(self, sums: _Sums, cells: Cells) -> Integral:
        pooled = np.sum(softmax(sums.log_weights, 1) * sums.means, 1)
        losses = self._by_span(pooled)
        replicates = self._by_span(sums.means)
        sampling = stdtrit(_REPLICATES - 1, 0.975) * replicates.std(1, ddof=1) / np.sqrt(_REPLICATES)
        # A ratio of sums has a bias, which shows in how it changes with more points.
        bias = np.abs(losses - replicates.mean(1))
        return Integral(losses, sampling + bias + self._rounding(pooled), cells)

    def _by_span(self, terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, self._firsts)

    def _rounding(self, means: np.ndarray) -> np.ndarray:
        return 4 * np.finfo(checks.float_type()).eps * self._by_span(np.abs(means))

    def _points(self, corners: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
        """`[dim, replicates, cells]`. One net, shifted in each cell, so that the points span the cell."""
        net = qmc.Sobol(len(corners), scramble=False).random(_REPLICATES).T[..., None]
        unit = corners[:, None] + size * ((net + rng.random(corners.shape)[:, None]) % 1)
        margin = np.finfo(checks.float_type()).epsneg
        domain = self._sequence.setting.domain
        unit = unit.clip(margin, 1 - margin).astype(checks.float_type())
        tiles = [_from_cube(domain, unit[..., tile]) for tile in _tiles(corners.shape[1], _TILE)]
        return np.concatenate(tiles, 2)[..., : corners.shape[1]]

    def _summed(
        self, points: np.ndarray, log_volume: float, whole: _Sums | None = None
    ) -> tuple[_Sums, np.ndarray]:
        """The sums over these cells, and the logarithm of each one's greatest share of `whole` in any round.

        The shares have two rows: that which the cell's points show, and the most that the cell may have.
        """
        sequence = self._sequence
        dim, replicates, count = points.shape
        width = min(_TILE, max(_MOST_ENTRIES // (dim * replicates), 1))
        # The cumulative loss at which one cell would have all of the weight.
        level = 0 if whole is None else (log_volume - np.median(whole.log_weights, 1)) / self._rates
        schedule = np.zeros((3, sequence.setting.rounds), checks.float_type())
        schedule[0, : sequence.rounds] = self._rates
        schedule[1, : sequence.rounds] = level
        schedule[2, : sequence.rounds] = level - schedule[1, : sequence.rounds].astype(float)
        program = tuned_jit(_tile_sums, jax.default_backend())

        def job(tile: np.ndarray, device: Any) -> tuple[_Sums, np.ndarray]:
            counts = np.array([sequence.rounds, np.ptp(tile) + 1], np.int32)
            with jax.default_device(device):
                table, shares = jax.device_get(
                    program(sequence.setting.loss, sequence.padded, schedule, points[..., tile], counts)
                )
            least, weights, means = np.moveaxis(table[: sequence.rounds].astype(float), 1, 0)
            with np.errstate(divide="ignore"):
                return _Sums(log_volume + np.log(weights) - self._rates[:, None] * least, means), shares

        sums, shares = zip(*in_parallel([partial(job, tile) for tile in _tiles(count, width)]), strict=True)
        return _Sums.joined(sums), np.hstack(shares)[:, :count]


def first_points(difficulty: Difficulty) -> int:
    """How many points it takes for every basin to hold one."""
    return min(pool_size(difficulty.domain.cube_dim, difficulty.rounds, difficulty.rough), _MOST_FIRST_POINTS)


@jit
@brief
def rates(learner: Hedge, setting: Setting) -> Array:
    """Each round's eta."""

    def step(rate: Rate, _: None) -> tuple[Rate, Array]:
        return learner.next_rate(rate), rate.eta

    return lax.scan(step, learner.first_rate(setting), length=setting.rounds)[1]


@jit
@brief
def fixed_points(learner: Hedge, domain: Domain) -> Array:
    """The points of Hedge's grid or finite set, as columns."""
    cells = learner.cells(domain)
    assert cells is not None
    return cells.points


class _Sums(NamedTuple):
    """For some cells, each round's and replicate's log weight, and mean loss under that weight."""

    log_weights: np.ndarray
    means: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[_Sums]) -> _Sums:
        log_weights, means = map(np.stack, zip(*parts, strict=True))
        return cls(logsumexp(log_weights, 0), np.sum(softmax(log_weights, 0) * means, 0))


def _tiles(count: int, width: int) -> list[np.ndarray]:
    """Consecutive numbers, with the last repeated to fill its tile."""
    return [np.minimum(first + np.arange(width), count - 1) for first in range(0, count, width)]


@jit
@brief
def _from_cube(domain: Domain, unit: Array) -> Array:
    return domain.from_cube(unit.reshape(len(unit), -1)).reshape(-1, *unit.shape[1:])


class _TileTotals(NamedTuple):
    """What `_tile_sums` carries from round to round."""

    sums: RunningSum  # each point's cumulative loss
    table: Array  # by round and replicate: the least sum, the weight relative to it, and the mean loss
    shares: Array  # as `Quadrature._summed` gives them


def _tile_sums(
    loss: Loss, sequence: PyTree, schedule: Array, points: Array, counts: Array
) -> tuple[Array, Array]:
    """The `table` and `shares` of `_TileTotals`, after all rounds."""
    rounds, live = counts
    shape = points.shape[1:]
    is_live = jnp.arange(shape[1]) < live
    columns = points.reshape(len(points), -1)

    def step(t: Array, totals: _TileTotals) -> _TileTotals:
        sums, table, shares = totals
        eta, level, level_residue = schedule[:, t]
        losses = one_round(loss, columns, round_data(sequence, t)).reshape(shape)
        # A point on a barrier at the edge has no weight. The comparator reports any other that is not finite.
        counted = is_live & jnp.isfinite(sums.total + losses)
        cumulative = jnp.where(counted, sums.total, jnp.finfo(losses.dtype).max / 4)
        least = cumulative.min(1, keepdims=True)
        weights = jnp.where(counted, jnp.exp(-eta * (cumulative - least + sums.residue)), 0)
        weight = weights.sum(1)
        mean = jnp.where(counted, weights * losses, 0).sum(1) / jnp.where(weight > 0, weight, 1)
        heights = eta * (sums.total - level + (sums.residue - level_residue))
        lowest = heights.min(0)
        highest = heights.max(0)
        shares = jnp.fmax(shares, jnp.stack([-lowest, _OPTIMISM * (highest - lowest) - lowest]))
        table = table.at[t].set(jnp.stack([least[:, 0], weight, mean]))
        return _TileTotals(sums.add(losses), table, shares)

    blank = _TileTotals(
        sums=RunningSum.zeros(shape),
        table=jnp.zeros((schedule.shape[1], 3, shape[0])),
        shares=jnp.full((2, shape[1]), -jnp.inf, points.dtype),
    )
    totals = lax.fori_loop(0, rounds, step, blank)
    return totals.table, totals.shares
