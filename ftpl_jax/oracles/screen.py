"""Running sums of the loss on a dense pool of points. They propose starts, and are never taken as values."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import HostPoints, HostVector, Points, Values, Vector
from ftpl_jax._jax.compiler import Repeated, brief, jit
from ftpl_jax.cumulative.pool import candidate_pool, spread_points
from ftpl_jax.cumulative.sequence import SharedSequence, round_data
from ftpl_jax.cumulative.summation import weighted_sum
from ftpl_jax.cumulative.terms import Terms
from ftpl_jax.oracles.descent import finite_or_worst, where
from ftpl_jax.oracles.search import FEW_DIMENSIONS, Candidates
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.setting import Setting

# By dimension. A smooth loss's narrowest features, at a fortieth of the domain, then each hold a point.
_SMOOTH_POINTS = {1: 2**12, 2: 2**14, 3: 2**16}
_ROUGH_POINTS = {1: 2**18, 2: 2**20, 3: 2**20}
_SPARSE_POINTS = 2**12  # above that no pool is dense
_MOST_POINTS = 2**20
_LONG_HORIZON = 4096  # beyond it a rough loss's pool shrinks, so that a run's screens cost seconds
_CHECKED_MEMBERS = 16  # of each cell; the odd ones may be on the edge, and the first cell has the centre
_WINDOW = 256  # rounds added in one call
_MOST_WINDOW_ENTRIES = 2**20


def pool_size(dim: int, rounds: int, rough: bool, effort: int = 0) -> int:
    """How many points a screen takes. In few dimensions, enough to be exhaustive for practical purposes."""
    size = _SMOOTH_POINTS.get(dim, _SPARSE_POINTS)
    if rough and dim <= FEW_DIMENSIONS:
        size = max(size, _ROUGH_POINTS[dim] >> (rounds // _LONG_HORIZON).bit_length())
    return min(size * 4**effort, _MOST_POINTS)


class Screen:
    """The sum of a stretch of rounds' losses at `size` points, which are grouped in cells of neighbours."""

    def __init__(self, sequence: SharedSequence, size: int, cells: int, scramble: int) -> None:
        domain = sequence.setting.domain
        self._sequence = sequence
        unit = spread_points(domain.cube_dim, size, scramble)
        self._points = _by_member(domain, unit, cells=min(cells, unit.shape[1] // 2))
        self._zeros = np.zeros(self._points.shape[::2], checks.float_type())
        self._sums = self._zeros
        self._first = 0
        self._end = 0
        entries = sum(leaf[0].size for leaf in jax.tree.leaves(sequence.rows))
        self._window = sequence.setting._with(
            rounds=int(np.clip(_MOST_WINDOW_ENTRIES // max(entries, 1), 1, _WINDOW))
        )
        self._add = Repeated(_add)

    def winners(self, first: int, end: int, sigma: HostVector) -> Candidates:
        """Each cell's best point for one sigma, on rounds `first` to `end`. Values are up to a constant.

        It costs least if `first` stays and `end` grows from call to call.
        """
        if first != self._first or end < self._end:
            self._sums = self._zeros
            self._first = first
            self._end = first
        while True:
            last = min(end, self._end + self._window.rounds)
            stretch = np.array([self._end, last], np.int32)
            self._sums, found = self._add(
                self._window, self._sequence.padded, stretch, self._points, self._sums, sigma
            )
            self._end = last
            if last == end:
                found = np.asarray(found)
                return Candidates(found[:-1], found[-1])

    def inner_faults(self) -> HostPoints:
        """Some points in general position, as columns, at which the last sum was not finite."""
        members, cells = np.nonzero(~np.isfinite(np.asarray(self._sums)[:_CHECKED_MEMBERS:2, 1:]))
        return np.asarray(self._points)[2 * members, :, cells + 1].T


class _Winners(NamedTuple):
    """The best member so far of each cell."""

    found: Float[Array, "dim+1 cells"]  # the points, with their values as a last row
    scores: Float[Array, " cells"]  # value - <sigma, point>


def _add(
    window: Setting,
    sequence: PyTree,
    stretch: Int[Array, " 2"],
    points: Float[Array, "members dim cells"],
    sums: Float[Array, "members cells"],
    sigma: Vector,
) -> tuple[Float[Array, "members cells"], Float[Array, "dim+1 cells"]]:
    def append(t: Array, terms: Terms) -> Terms:
        return terms.append(round_data(sequence, t), 1.0)

    no_terms = Terms.empty(window.loss, window.z_shapes, window.rounds)
    terms = lax.fori_loop(stretch[0], stretch[1], append, no_terms)
    # Sums near the minimum stay near 0, where they keep their digits.
    least = jnp.nan_to_num(sums[:, ::16].min(), posinf=0, neginf=0)

    def member(best: _Winners, own: tuple[Points, Values]) -> tuple[_Winners, Values]:
        columns, before = own
        values = finite_or_worst(before - least + weighted_sum(terms, columns, wanted="values")[0])
        scores = values - jnp.sum(sigma[:, None] * columns, 0)
        return where(scores < best.scores, _Winners(jnp.vstack([columns, values]), scores), best), values

    worst = jnp.full_like(sums[0], jnp.inf)
    best, sums = lax.scan(member, _Winners(jnp.vstack([points[0], worst]), worst), (points, sums))
    return sums, best.found


@partial(jit, static=("cells",))
@brief
def _by_member(domain: Domain, unit: ArrayLike, *, cells: int) -> Float[Array, "members dim cells"]:
    """The pool as `[members, dim, cells]`."""
    return candidate_pool(domain, unit).reshape(domain.dim, cells, -1).transpose(2, 0, 1)
