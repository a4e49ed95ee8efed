"""The loss once more in float64, at points that are exactly in the domain, to see what rounding did."""

from collections.abc import Iterator
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax import checks, jaxprs
from ftpl_jax.compiler import brief, jit
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative.sequence import SharedSequence, round_data
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.domains import Domain, Finite
from ftpl_jax.engine.rounds import checkpoints
from ftpl_jax.losses import Loss

_NEIGHBOURS, _JITTER = 8, 1e-3
_PLAUSIBLE = 16  # times the errors seen nearby. A greater change is the other side of a jump
_FINER = 2.0**-29  # float64 than float32
_MOST_ROUNDS, _MOST_POINTS, _MOST_ENTRIES = 1024, 16, 2**20  # in one call
# In float64 these give other numbers, not more exact ones.
_UNREPEATABLE = ("random_bits", "threefry2x32", "bitcast_convert_type", "callback")


class Rounding:
    """Scores points against one sequence. Where float64 cannot be used, it gives the plain scores.

    Attributes:
        drift: After `look_near`, a bound on the rounding in the cumulative loss at each checkpoint.
        fine_drift: The same for what was scored in float64.
    """

    def __init__(self, sequence: SharedSequence) -> None:
        self._sequence, self._marks = sequence, checkpoints(sequence.rounds)
        dim, row = sequence.setting.domain.dim, sum(leaf[0].size for leaf in jax.tree.leaves(sequence.rows))
        self._rounds = int(np.clip(_MOST_ENTRIES // (dim + row), 1, _MOST_ROUNDS))
        self._width = int(np.clip(_MOST_ENTRIES // dim, 1, _MOST_POINTS))
        self._known: dict[bytes, np.ndarray] = {}
        self._largest_error: float | None = None
        self.drift = self.fine_drift = np.zeros(len(self._marks))

    @cached_property
    def is_measured(self) -> bool:
        """Whether the loss runs in float32, and means the same in float64."""
        if checks.float_type() != np.float32:
            return False
        setting = self._sequence.setting
        point = jax.ShapeDtypeStruct((setting.domain.dim,), np.float32)
        program = jax.make_jaxpr(setting.loss.at_vector)(point, setting.z_shapes)
        if any(step.primitive.name.endswith(_UNREPEATABLE) for step in jaxprs.equations(program)):
            return False
        try:
            self._at_points(np.zeros((setting.domain.dim, 1), np.float32), np.zeros(1, int))
        except TypeError:  # the loss insists on float32, as in a loop's carry
            return False
        return True

    def look_near(self, point: np.ndarray) -> None:
        """Measure the rounding around the first point given. An optimum itself is often on a jump's edge."""
        if self._largest_error is not None or not self.is_measured:
            return
        factors = 1 + _JITTER * np.random.default_rng(0).uniform(-1, 1, (len(point), _NEIGHBOURS))
        points = np.asarray(_projected(self._sequence.setting.domain, np.float32(point[:, None] * factors)))
        sums, squares = np.zeros((2, len(self._marks), _NEIGHBOURS))
        largest = np.zeros(_NEIGHBOURS)
        for block in self._blocks():
            with np.errstate(invalid="ignore"):
                errors = self._sequence.losses(points, block) - self._at_points(points, block)
            errors = np.where(np.isfinite(errors), errors, 0)
            sums += self._at_marks(errors, block)
            squares += self._at_marks(errors**2, block)
            largest = np.maximum(largest, np.abs(errors).max(0))
        # Quantiles, since a neighbour may be on an edge too.
        self.drift = 2 * np.quantile(np.abs(sums) + np.sqrt(squares), 0.75, 1, method="lower")
        self._largest_error = float(np.median(largest))
        self.fine_drift = _PLAUSIBLE * self._largest_error * _FINER * self._marks

    def cumulative_losses(self, points: np.ndarray) -> np.ndarray:
        """Of each column, as `[checkpoints, points]`."""
        if (name := points.tobytes()) not in self._known:
            sums = np.zeros((len(self._marks), points.shape[1]))
            for block in self._blocks():
                losses = self._sequence.losses(points, block)
                if self.is_measured:
                    losses = self._mended(losses, self._at_points(points, block))
                sums += self._at_marks(losses, block)
            self._known[name] = np.where(np.isnan(sums), np.inf, sums)
        return self._known[name]

    def along_path(self, actions: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """The cumulative loss at the checkpoints of an action for each round, given the plain `losses`."""
        if self.is_measured:
            precise = [
                self._table(actions[np.resize(block, self._rounds), :, None], block)[:, 0]
                for block in self._blocks()
            ]
            losses = self._mended(losses, np.concatenate(precise))
        return np.cumsum(losses, dtype=float)[self._marks - 1]

    def _mended(self, plain: np.ndarray, precise: np.ndarray) -> np.ndarray:
        assert self._largest_error is not None
        allowed = _PLAUSIBLE * (self._largest_error + np.spacing(np.abs(plain)))
        with np.errstate(invalid="ignore"):
            return np.where(np.abs(precise - plain) <= allowed, precise, plain)

    def _blocks(self) -> Iterator[np.ndarray]:
        rounds = self._sequence.rounds
        return (np.arange(i, min(i + self._rounds, rounds)) for i in range(0, rounds, self._rounds))

    def _at_marks(self, terms: np.ndarray, block: np.ndarray) -> np.ndarray:
        """What a block of rounds adds to the sums at the checkpoints."""
        running = np.pad(terms, ((1, 0), (0, 0))).cumsum(0, dtype=float)
        return running[np.clip(self._marks - block[0], 0, len(block))]

    def _at_points(self, points: np.ndarray, block: np.ndarray) -> np.ndarray:
        count = points.shape[1]
        tiles = np.resize(np.arange(count), (-(-count // self._width), self._width))
        tables = [self._table(points[None, :, tile], block) for tile in tiles]
        return np.hstack(tables)[:, :count]

    def _table(self, points: np.ndarray, block: np.ndarray) -> np.ndarray:
        padded = jax.tree.map(lambda leaf: leaf[np.resize(block, self._rounds)], self._sequence.rows)
        with jax.enable_x64(True):
            table = _in_float64(self._sequence.setting.loss, points, padded, np.int32(len(block)))
            return np.asarray(table)[: len(block)]


@jit
@brief
def _projected(domain: Domain, points: Array) -> Array:
    return domain.project(points)


@jit
@brief
def _in_float64(loss: Loss, points: Array, rows: PyTree, count: Array) -> Array:
    """`[rounds, columns]`. `points` has one set of columns for all rounds, or one for each."""
    loss, points, rows = jax.tree.map(
        lambda leaf: leaf.astype(float) if leaf.dtype == jnp.float32 else leaf, (loss, points, rows)
    )
    if not isinstance(loss.domain, Finite):
        points = jax.vmap(loss.domain.project)(points)

    def fill(t: Array, table: Array) -> Array:
        return table.at[t].set(one_round(loss, points[t % len(points)], round_data(rows, t)))

    return lax.fori_loop(0, count, fill, jnp.zeros((len(jax.tree.leaves(rows)[0]), points.shape[2])))
