"""The few small programs that the host's searches are made of. They take and give NumPy arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float
from threadpoolctl import ThreadpoolController

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.integers import ceil_div
from ftpl_jax._core.shapes import HostPoints, HostValues, IntScalar, Points
from ftpl_jax._jax.compiler import Repeated, brief, jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.oracles.descent import StepRule, Tilted, finite_or_worst, safe_widths
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import RoundLoss

NARROW = 16  # columns; so few are summed across the rounds, which suits a handful of starts on a long past
_CPU_TILE = 256  # columns; so many stay in the fastest cache
_CPU_TILES = 16  # in one call
_ACCELERATOR_TILE = 4096
_MOST_ENTRIES = 2**20  # of the points in one call


def tiling(dim: int, width: int | None = None) -> tuple[int, int]:
    """The number of columns in one tile, and in one call. `width` overrides the device's usual tile."""
    on_cpu = jax.default_backend() == "cpu"
    most = 1 << (max(_MOST_ENTRIES // dim, 1).bit_length() - 1)  # rounded down to a power of 2
    width = min(width or (_CPU_TILE if on_cpu else _ACCELERATOR_TILE), most)
    return width, min(width * (_CPU_TILES if on_cpu else 1), most)


class Tiled:
    """`function(*shared, tile)` on any number of columns, which it must treat independently.

    It is compiled for one width of tile, and for the shapes that `shared` has in the first call.
    """

    def __init__(self, function: Callable[..., Array], dim: int, width: int | None = None) -> None:
        self._width, self._room = tiling(dim, width)
        self._program = Repeated(_over_tiles(function, self._width))

    def __call__(
        self, columns: Float[np.ndarray, "inputs n"], *shared: PyTree
    ) -> Float[np.ndarray, "outputs n"]:
        parts = []
        for first in range(0, columns.shape[1], self._room):
            given = columns[:, first : first + self._room]
            count = given.shape[1]
            tiles = ceil_div(count, self._width)
            padded = np.empty((len(columns), self._room), columns.dtype)
            padded[:, :count] = given
            padded[:, count : tiles * self._width] = given[:, -1:]
            parts.append(np.asarray(self._program(shared, padded, np.int32(tiles)))[:, :count])
        return parts[0] if len(parts) == 1 else np.hstack(parts)


class Kernel:
    """Descents and evaluations for objectives of one kind and shape. Each program compiles when first used.

    Attributes:
        middle: The domain's centre, as a column.
        widths: Its extent along each coordinate, as a column with no zeros.
    """

    def __init__(self, domain: Domain, narrow: bool = False) -> None:
        self.dim = domain.dim
        self._real = checks.float_type()
        self.middle, self.widths = np.asarray(_frame(domain))
        self._descent_width = NARROW if narrow else None
        self._descents: dict[type, Tiled] = {}
        self._evaluate = Tiled(_evaluate, self.dim)
        self._score = Tiled(_score, self.dim)

    def descend(
        self, rule: StepRule, objective: Objective, sigmas: HostPoints, starts: HostPoints, steps: int
    ) -> tuple[HostPoints, HostValues]:
        """Descend `objective(x) - <sigma, x>` from each column of `starts`. Gives the ends and values."""
        if type(rule) not in self._descents:
            self._descents[type(rule)] = Tiled(_descend, self.dim, self._descent_width)
        columns = np.concatenate([sigmas, starts], dtype=self._real)
        found = self._descents[type(rule)](columns, rule, objective, np.int32(steps))
        return found[:-1], found[-1]

    def evaluate(self, objective: Objective, points: HostPoints) -> tuple[HostPoints, HostValues]:
        """The nearest actions to the columns of `points`, and their values."""
        found = self._evaluate(points.astype(self._real, copy=False), objective)
        return found[:-1], found[-1]

    def score(self, round_loss: RoundLoss, points: HostPoints) -> HostValues:
        """One round's loss at the columns of `points`, exactly as the user wrote it."""
        return self._score(points, round_loss)[0]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The host's products are small and the cores are busy, so NumPy's helper threads would only spin."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@lru_cache(maxsize=32)
def _over_tiles(function: Callable[..., Array], width: int) -> Callable[..., Array]:
    @wraps(function)
    def tiles(shared: tuple[PyTree, ...], columns: Array, count: Array) -> Array:
        one_tile = jax.jit(lambda tile: function(*shared, tile))  # so that it is traced once

        def fill(number: Array, results: Array) -> Array:
            tile = lax.dynamic_slice_in_dim(columns, number * width, width, 1, allow_negative_indices=False)
            return lax.dynamic_update_slice_in_dim(
                results, one_tile(tile), number * width, 1, allow_negative_indices=False
            )

        result = jax.eval_shape(one_tile, columns[:, :width])
        return lax.fori_loop(0, count, fill, jnp.zeros((len(result), columns.shape[1]), result.dtype))

    return tiles


@jit
@brief
def _frame(domain: Domain) -> Float[Array, "2 dim 1"]:
    return jnp.stack([domain.middle[:, None], safe_widths(domain)])


def _descend(
    rule: StepRule, objective: Objective, steps: IntScalar, columns: Float[Array, "twice_dim n"]
) -> Float[Array, "dim_plus_1 n"]:
    sigmas, starts = jnp.split(columns, 2)
    return jnp.vstack(rule.descend(Tilted(objective, sigmas), objective.domain.project(starts), steps))


def _evaluate(objective: Objective, points: Points) -> Float[Array, "dim+1 n"]:
    points = objective.domain.project(points)
    return jnp.vstack([points, finite_or_worst(objective.evaluate(points, "values")[0])])


@brief
def _score(round_loss: RoundLoss, points: Points) -> Float[Array, "1 n"]:
    return one_round(round_loss.loss, points, round_loss.z)[None]
