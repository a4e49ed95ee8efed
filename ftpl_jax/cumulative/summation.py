"""The inner loop of every search: a weighted sum of losses and gradients over the stored rounds.

How the loop is arranged depends on shapes and on the loss's program, never on a timing, so that the
same key gives the same answer.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.integers import ceil_div
from ftpl_jax._core.shapes import Points, Scalar, Values, Vector
from ftpl_jax._jax import programs
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative.objective import Wanted
from ftpl_jax.cumulative.terms import Terms
from ftpl_jax.problems.losses import Loss

_PLAIN_ROUNDS = 1024  # how many rounds are summed plainly between compensated additions
_CPU_ARRAY = 2**22  # the most elements in one intermediate array on a CPU
_ACCELERATOR_ARRAY = 2**27  # and on an accelerator
_LARGE_ARRAY = 1024  # elements in one term's array, which then fills the vector units alone
_MANY_POINTS = 64  # enough to fill the vector units without help from the axis of rounds

Sums = tuple[Array, Array]  # values and gradients, at one point or at each of several


class _Term(NamedTuple):
    """One round's weighted value and gradient at one point."""

    function: Callable[[Array, PyTree, Array], Sums]
    wanted: Wanted
    traits: programs.Traits


@partial(jit, static=("wanted", "own_data"))  # traced once, however often vmap revisits it
def weighted_sum(terms: Terms, points: Points, *, wanted: Wanted, own_data: bool = False) -> Sums:
    """Values and gradients at the columns of `points`. `own_data` says that `vmap` maps the data too."""
    term = _prepare(terms.loss, points[:, 0], terms.latest, wanted)
    dim, count = points.shape
    traits = term.traits
    on_cpu = jax.default_backend() == "cpu"
    many_points = on_cpu and not own_data and count >= _MANY_POINTS

    def arranged(arrange: Callable[[_Term, Terms, int, Array], Sums], block: int) -> Sums:
        block = min(block, terms.longest_block)
        if not on_cpu:
            block = min(block, terms.room)
        tile = _array_limit() // (block * traits.largest_array)
        if on_cpu:
            tile = min(tile, 2048 if dim <= 4 else 512)  # stay in the fastest caches
        return _in_tiles(partial(arrange, term, terms, block), points, tile)

    def term_by_term() -> Sums:
        if traits.largest_array > _LARGE_ARRAY or traits.calls_library or terms.room == 1:
            return arranged(_point_by_round, 1)
        if many_points and wanted == "values":  # unrolled, they can fuse into a loop that is not vectorised
            return arranged(_point_by_round, 1)
        if many_points:
            return arranged(_point_by_round, 4 if traits.operations < 100 else 2)
        return arranged(_across_rounds, 32) if on_cpu else arranged(_at_once, terms.longest_block)

    # vmap would turn the `cond` below into both of its branches.
    use_matrices = (
        traits.multiplies_matrices and (dim >= 12 or not many_points) and not (traits.singular and own_data)
    )
    if not use_matrices or terms.room == 1:
        return term_by_term()
    sums = arranged(_as_matrices, terms.longest_block)
    return lax.cond(jnp.isfinite(sums[1]).all(), lambda: sums, term_by_term) if traits.singular else sums


def one_round(loss: Loss, points: Points, z: PyTree) -> Values:
    """One round's loss at the columns of `points`, exactly as the user wrote it."""
    size = programs.traits(jax.make_jaxpr(loss.at_vector)(points[:, 0], z)).largest_array
    return _in_tiles(
        lambda tile: jax.vmap(loss.at_vector, (1, None))(tile, z), points, _array_limit() // size
    )


def _only(wanted: Wanted, function: Callable[[Array], tuple[Array, Array]], points: Array) -> Sums:
    """The values and gradients, with zeros in place of what is not wanted.

    `function` returns a scalar to differentiate, and the values to report.
    """
    if wanted == "values":
        return function(points)[1], jnp.zeros_like(points)
    gradients, values = jax.grad(function, has_aux=True)(points)
    return values if wanted == "both" else jnp.zeros_like(values), gradients


def _prepare(loss: Loss, point: Vector, z: PyTree, wanted: Wanted) -> _Term:
    def weighted(point: Array, z: PyTree, weight: Array) -> Sums:
        def value_twice(x: Vector) -> tuple[Scalar, Scalar]:
            value = weight * loss.at_vector(x, z)
            return value, value

        return _only(wanted, value_twice, point)

    traits = programs.traits(jax.make_jaxpr(weighted)(point, z, point[0]))
    tuned = programs.tuned(weighted, point, z, point[0])

    def function(*args: Any) -> Sums:
        value, gradient = tuned(*args)
        if traits.singular:
            # norm(x - z) has a NaN gradient at x = z. That must not erase the other rounds' gradients.
            gradient = jnp.where(jnp.isfinite(gradient), gradient, 0)
        return value, gradient

    return _Term(function, wanted, traits)


def _point_by_round(term: _Term, terms: Terms, block: int, points: Points) -> Sums:
    """Vectorised over points, with a few rounds unrolled: best when many points share the data."""

    def at_points(z: PyTree, weight: Array) -> Sums:
        if term.traits.multiplies_matrices:
            return jax.vmap(term.function, (1, None, None), (0, 1))(points, z, weight)
        # vmap moves the points' axis to the front of any operation that mixes them with unmapped data.
        z = jax.tree.map(partial(_repeat, times=points.shape[1], axis=-1), z)
        return jax.vmap(term.function, (1, -1, None), (0, 1))(points, z, weight)

    def block_sum(*rounds: PyTree) -> Sums:
        parts = [at_points(*jax.tree.map(itemgetter((..., i)), rounds)) for i in range(block)]
        return jax.tree.map(lambda first, *rest: sum(rest, first), *parts)

    return over_blocks(block_sum, terms, block, points.shape[1:], points.shape)


def _across_rounds(term: _Term, terms: Terms, block: int, points: Points) -> Sums:
    """Vectorised over rounds, with a partial sum per place in the block: for few points per sequence."""
    at_rounds = jax.vmap(jax.vmap(term.function, -1, -1), (-2, -2, None), -2)
    repeated = _repeat(points, block, -1)

    def block_sum(data: PyTree, weights: Array) -> Sums:
        return at_rounds(
            repeated, jax.tree.map(partial(_repeat, times=points.shape[1], axis=-2), data), weights
        )

    values, gradients = over_blocks(block_sum, terms, block, repeated.shape[1:], repeated.shape)
    return values.sum(-1), gradients.sum(-1)


def _at_once(term: _Term, terms: Terms, block: int, points: Points) -> Sums:
    """All points and rounds of a block side by side, summed at once: for an accelerator's many threads."""
    at_rounds = jax.vmap(jax.vmap(term.function, (None, -1, 0), -1), (1, None, None), -2)

    def block_sum(data: PyTree, weights: Array) -> Sums:
        values, gradients = at_rounds(points, data, weights)
        return values.sum(-1), gradients.sum(-1)

    return over_blocks(block_sum, terms, block, points.shape[1:], points.shape)


def _as_matrices(term: _Term, terms: Terms, block: int, points: Points) -> Sums:
    """Differentiates a whole block's sum, so that products with the data become matrix products."""
    losses = jax.vmap(jax.vmap(terms.loss.at_vector, (None, -1)), (0, None))

    def block_sum(rows: Array, data: PyTree, weights: Array) -> Sums:
        def weighted(rows: Array) -> Sums:
            values = jnp.matmul(losses(rows, data), weights, precision="highest")
            return values.sum(), values

        return _only(term.wanted, weighted, rows)

    rows = points.T
    tuned = partial(programs.tuned(block_sum, rows, *terms.block(terms.count, block)), rows)
    values, gradients = over_blocks(tuned, terms, block, rows.shape[:1], rows.shape)
    return values, gradients.T


def over_blocks(
    block_sum: Callable[[PyTree, Array], PyTree],
    terms: Terms,
    block: int,
    *shapes: tuple[int, ...],
    plain_rounds: int = _PLAIN_ROUNDS,
) -> PyTree:
    """Add up `block_sum`, a tuple of arrays of these shapes, over the blocks in use and no further."""
    zeros = tuple(jnp.zeros(shape, terms.weights.dtype) for shape in shapes)
    blocks = lax.div(terms.count + block - 1, jnp.int32(block))
    stride = max(plain_rounds // block, 1)

    def add_block(index: Array, sums: PyTree) -> PyTree:
        return jax.tree.map(jnp.add, sums, block_sum(*terms.block(index * block, block)))

    def add_stretch(index: Array, sums: tuple[RunningSum, ...]) -> tuple[RunningSum, ...]:
        parts = lax.fori_loop(index * stride, jnp.minimum((index + 1) * stride, blocks), add_block, zeros)
        return tuple(running.add(part) for running, part in zip(sums, parts, strict=True))

    if terms.room <= block and jax.default_backend() != "cpu":  # no loop, so no wait for the host
        return tuple(jnp.where(blocks > 0, part, 0) for part in block_sum(*terms.block(0 * blocks, block)))
    if terms.room <= plain_rounds:
        return lax.fori_loop(0, blocks, add_block, zeros)
    sums = lax.fori_loop(0, ceil_div(blocks, stride), add_stretch, tuple(map(RunningSum.zeros, shapes)))
    return tuple(running.total for running in sums)


def _array_limit() -> int:
    return _CPU_ARRAY if jax.default_backend() == "cpu" else _ACCELERATOR_ARRAY


def _repeat(array: Array, times: int, axis: int) -> Array:
    """`array` broadcast along a new axis."""
    return jnp.repeat(jnp.expand_dims(array, axis), times, axis)


def _in_tiles(function: Callable[[Float[Array, "dim tile"]], PyTree], points: Points, most: int) -> PyTree:
    """Apply `function` to at most `most` columns at a time, to bound the memory of a large loss."""
    dim, count = points.shape
    if count <= most:
        return function(points)
    tiles = ceil_div(count, max(most, 1))
    padded = jnp.pad(points, ((0, 0), (0, -count % tiles)), mode="edge")

    def join(parts: Array) -> Array:
        return jnp.moveaxis(parts, 0, -2).reshape(*parts.shape[1:-1], -1)[..., :count]

    return jax.tree.map(join, lax.map(function, padded.reshape(dim, tiles, -1).swapaxes(0, 1)))
