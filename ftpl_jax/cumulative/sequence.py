"""A sequence of data that all seeds share, padded so that its horizon is not part of any program."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import HostPoints, IntScalar, Points
from ftpl_jax._jax.compiler import Repeated, brief
from ftpl_jax.cumulative.history import History, point_leaf
from ftpl_jax.cumulative.objective import Past
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.problems.losses import Loss
from ftpl_jax.problems.setting import Setting

_LEAST_ROOM = 1024  # rounds
_FREE_BYTES = 2**16
_MOST_PADDED_BYTES = 2**26
_BLOCK = 256  # rounds scored in one call
_MOST_ENTRIES = 2**20  # of the points scored in one call


class SharedSequence:
    """The data of all rounds.

    Attributes:
        rounds: The horizon.
        setting: The problem's, with the padded length for its horizon.
        rows: The data on the host.
        padded: The data on the device, with the last round repeated up to the padded length.
        points: Each round's data as a column, if it has the shape of an action. Otherwise there are none.
        width: How many points `losses` scores at once.
    """

    def __init__(self, setting: Setting, rows: PyTree) -> None:
        self.rounds = setting.rounds
        dim = setting.domain.dim
        self.rows = jax.tree.map(
            lambda leaf, z: np.asarray(leaf[: self.rounds], z.dtype), rows, setting.z_shapes
        )
        room = _size_class(self.rounds, sum(leaf[0].nbytes for leaf in jax.tree.leaves(self.rows)))
        self.setting = jax.device_put(setting._with(rounds=room, lipschitz=None, slopes=None))
        kept = np.minimum(np.arange(room), self.rounds - 1) if room > self.rounds else slice(None)
        self.padded = jax.device_put(jax.tree.map(lambda leaf: leaf[kept], self.rows))
        leaf = point_leaf(dim, jax.tree.leaves(self.rows), leading_axes=1)
        self.points = np.zeros((dim, 0)) if leaf is None else leaf.reshape(-1, dim).T
        self.width = int(np.clip(_MOST_ENTRIES // dim, 4, 256))
        self._losses = Repeated(_losses)

    def empty_history(self, extra_terms: int = 0) -> History:
        """A past with room for all rounds, and no pool of candidates to keep up."""
        return History.empty(self.setting, candidates=2, extra_terms=extra_terms)

    def past_points(self, first: int, end: int, count: int, rng: np.random.Generator) -> HostPoints:
        """Up to `count` of `points`, from rounds `first` to `end`. Narrow wells often lie at these."""
        points = self.points[:, first:end]
        return (
            points
            if points.shape[1] <= count
            else points[:, rng.choice(points.shape[1], count, replace=False)]
        )

    def losses(self, points: HostPoints, rounds: Int[np.ndarray, " rounds"]) -> Float[np.ndarray, "rounds n"]:
        """The loss in each of `rounds` at each column of `points`, exactly as the user wrote it."""
        count = points.shape[1]
        if count > self.width:
            return np.hstack(
                [self.losses(points[:, i : i + self.width], rounds) for i in range(0, count, self.width)]
            )
        points = points[:, np.minimum(np.arange(self.width), count - 1)].astype(checks.float_type())
        blocks = []
        for first in range(0, len(rounds), _BLOCK):
            chosen = rounds[first : first + _BLOCK].astype(np.int32)
            arguments = (
                self.setting.loss,
                self.padded,
                points,
                np.resize(chosen, _BLOCK),
                np.int32(len(chosen)),
            )
            blocks.append(np.asarray(self._losses(*arguments))[: len(chosen), :count])
        return np.vstack(blocks)


def prefix_sums(
    terms: Float[np.ndarray, "block n"], block: Int[np.ndarray, " block"], marks: Int[np.ndarray, " marks"]
) -> Float[np.ndarray, "marks n"]:
    """For each mark m, the sum of the rows of `terms` that belong to the first m rounds.

    `block` holds the consecutive round numbers of those rows.
    """
    running = np.pad(terms, ((1, 0), (0, 0))).cumsum(0, dtype=float)
    return running[np.clip(marks - block[0], 0, len(block))]


def round_data(sequence: PyTree, t: IntScalar) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[t], sequence)


@brief
def extended(past: Past, sequence: PyTree, end: IntScalar) -> Past:
    """`past` with the further rounds of `sequence` up to `end`."""
    return lax.fori_loop(past.rounds, end, lambda t, past: past.add(round_data(sequence, t)), past)


def _size_class(rounds: int, row_bytes: int) -> int:
    """The padded length: a power of 2, so that similar horizons share programs, if memory allows."""
    least = min(_LEAST_ROOM, _FREE_BYTES // max(row_bytes, 1))
    room = 1 << (max(rounds, least) - 1).bit_length()
    return room if room * row_bytes <= _MOST_PADDED_BYTES else rounds


@brief
def _losses(
    loss: Loss, sequence: PyTree, points: Points, rounds: Int[Array, " block"], count: IntScalar
) -> Float[Array, "block n"]:
    def fill(row: Array, table: Array) -> Array:
        return table.at[row].set(one_round(loss, points, round_data(sequence, rounds[row])))

    return lax.fori_loop(0, count, fill, jnp.zeros((len(rounds), points.shape[1]), points.dtype))
