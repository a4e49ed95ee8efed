"""Measures what rounding did, by scoring again in float64 at points that lie exactly in the domain."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax._jax.promotion import can_promote, in_float64
from ftpl_jax.cumulative.pool import nearest_points
from ftpl_jax.cumulative.sequence import SharedSequence, prefix_sums, round_data
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.problems.losses import Loss
from ftpl_jax.problems.setting import checkpoints

_NEIGHBOURS = 8
_JITTER = 1e-3
_PLAUSIBLE = 16  # times the errors seen nearby. A greater change is the other side of a jump
_FINER = 2.0**-24  # float64's last place beside float32's, times 32
_MOST_ROUNDS = 1024  # in one call
_MOST_POINTS = 16  # in one call
_MOST_ENTRIES = 2**20  # of the points and data in one call


class Rounding:
    """Scores points against one sequence. With no higher precision at hand, it gives the plain scores.

    Attributes:
        resolution: After `look_near`, what half a unit in each action's last place can do to the cumulative
            loss, at each checkpoint.
        plain_error: Likewise, a bound on all the rounding in a loss that was scored in the run's precision.
        rescored_error: The same for one that was scored here.
    """

    def __init__(self, sequence: SharedSequence) -> None:
        self._sequence = sequence
        self._marks = checkpoints(sequence.rounds)
        dim = sequence.setting.domain.dim
        row = sum(leaf[0].size for leaf in jax.tree.leaves(sequence.rows))
        self._block_rounds = int(np.clip(_MOST_ENTRIES // (dim + row), 1, _MOST_ROUNDS))
        self._width = int(np.clip(_MOST_ENTRIES // dim, 1, _MOST_POINTS))
        self._promotes = can_promote()
        self._known: dict[bytes, np.ndarray] = {}
        self._plausible: float | None = None
        self.resolution = np.zeros(len(self._marks))
        self.plain_error = np.zeros(len(self._marks))
        self.rescored_error = np.zeros(len(self._marks))

    def look_near(self, point: np.ndarray) -> None:
        """Measure the rounding near `point`. Only the first call does anything.

        It looks at neighbours, since an optimum itself is often on the edge of a jump.
        """
        if self._plausible is not None:
            return
        jitters = np.random.default_rng(0).uniform(-1, 1, (len(point), _NEIGHBOURS))
        jitters[:, 0] = 1
        moved = point[:, None] * (1 + _JITTER * np.c_[jitters, -jitters])
        inside = np.asarray(nearest_points(self._sequence.setting.domain, moved))
        sums, squares, swings, inner_swings = np.zeros((4, len(self._marks), _NEIGHBOURS))
        largest_errors = np.zeros(_NEIGHBOURS)
        largest_swing = 0.0
        for block in self._blocks():
            losses = self._sequence.losses(np.c_[moved, inside], block)
            above, below, plain, opposite = np.split(losses, 4, 1)
            precise = self._at_points(inside[:, :_NEIGHBOURS], block) if self._promotes else plain
            errors = _finite_difference(plain, precise)
            swing = np.abs(_finite_difference(above, below)) / 2
            sums += prefix_sums(errors, block, self._marks)
            squares += prefix_sums(errors**2, block, self._marks)
            swings += prefix_sums(swing, block, self._marks)
            inner_swings += prefix_sums(np.abs(_finite_difference(plain, opposite)) / 2, block, self._marks)
            largest_errors = np.maximum(largest_errors, np.abs(errors).max(0))
            largest_swing = max(largest_swing, float(swing.max()))
        roundoff = np.finfo(checks.float_type()).eps / 2 / _JITTER  # of a swing, for a point's last place
        self.resolution = roundoff * swings.max(1)
        self.plain_error = self.resolution + 2 * _typical(np.abs(sums) + np.sqrt(squares))
        self.rescored_error = self.plain_error
        if self._promotes:  # the searches and the learner still ran in float32
            scatter = 4 * _typical(np.sqrt(squares))
            self.rescored_error = roundoff * inner_swings.max(1) + scatter + _FINER * self.resolution
        self._plausible = _PLAUSIBLE * (float(np.median(largest_errors)) + 2 * roundoff * largest_swing)

    def cumulative_losses(self, points: np.ndarray) -> np.ndarray:
        """The cumulative loss of each column of `points`, as `[checkpoints, points]`."""
        if (name := points.tobytes()) not in self._known:
            sums = np.zeros((len(self._marks), points.shape[1]))
            for block in self._blocks():
                losses = self._sequence.losses(points, block)
                if self._promotes:
                    losses = self._mended(losses, self._at_points(points, block))
                sums += prefix_sums(losses, block, self._marks)
            self._known[name] = np.where(np.isnan(sums), np.inf, sums)
        return self._known[name]

    def along_path(self, actions: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """The cumulative loss at the checkpoints of an action for each round, given the plain `losses`."""
        if self._promotes:
            precise = [
                self._table(actions[np.resize(block, self._block_rounds), :, None], block)[:, 0]
                for block in self._blocks()
            ]
            losses = self._mended(losses, np.concatenate(precise))
        return np.cumsum(losses, dtype=float)[self._marks - 1]

    def _mended(self, plain: np.ndarray, precise: np.ndarray) -> np.ndarray:
        assert self._plausible is not None
        allowed = self._plausible + _PLAUSIBLE * np.spacing(np.abs(plain))
        with np.errstate(invalid="ignore"):
            return np.where(np.abs(precise - plain) <= allowed, precise, plain)

    def _blocks(self) -> Iterator[np.ndarray]:
        rounds = self._sequence.rounds
        return (
            np.arange(i, min(i + self._block_rounds, rounds)) for i in range(0, rounds, self._block_rounds)
        )

    def _at_points(self, points: np.ndarray, block: np.ndarray) -> np.ndarray:
        count = points.shape[1]
        tiles = np.resize(np.arange(count), (-(-count // self._width), self._width))
        tables = [self._table(points[None, :, tile], block) for tile in tiles]
        return np.hstack(tables)[:, :count]

    def _table(self, points: np.ndarray, block: np.ndarray) -> np.ndarray:
        padded = jax.tree.map(lambda leaf: leaf[np.resize(block, self._block_rounds)], self._sequence.rows)
        with jax.enable_x64(True):
            table = _in_float64(self._sequence.setting.loss, points, padded, np.int32(len(block)))
            return np.asarray(table)[: len(block)]


def _typical(table: np.ndarray) -> np.ndarray:
    """A high value of each row, but not the highest: a neighbour may be on a jump's edge too."""
    return np.quantile(table, 0.75, 1, method="lower")


def _finite_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(first.astype(float) - second, nan=0, posinf=0, neginf=0)


@jit
@brief
def _in_float64(loss: Loss, points: Any, rows: PyTree, count: ArrayLike) -> Array:
    """`[rounds, columns]`. `points` has one set of columns for all rounds, or one for each."""
    if loss.domain.is_convex:
        points = in_float64(jax.vmap(type(loss.domain).project, (None, 0)), loss.domain, points)

    def fill(t: Array, table: Array) -> Array:
        return table.at[t].set(in_float64(one_round, loss, points[t % len(points)], round_data(rows, t)))

    return lax.fori_loop(0, count, fill, jnp.zeros((len(jax.tree.leaves(rows)[0]), points.shape[2])))
