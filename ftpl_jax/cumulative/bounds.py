"""Proved lower bounds of a sum of losses over boxes."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import Points, Scalar, Vector
from ftpl_jax._jax.compiler import jit
from ftpl_jax._jax.intervals import Interval, arithmetic, enclose, enclose_at, simplex
from ftpl_jax.cumulative.objective import Ranges
from ftpl_jax.cumulative.summation import over_blocks
from ftpl_jax.cumulative.terms import Terms
from ftpl_jax.problems.domains import Simplex

_BLOCK = 16


@jit
def ranges_over_boxes(terms: Terms, low: Points, centre: Points, high: Points) -> Ranges:
    """Bound the sum over each box from `low` to `high`. On a simplex, only over the box's part inside it."""
    block = min(_BLOCK, terms.longest_block)
    on_simplex = isinstance(terms.loss.domain, Simplex)

    def one_term(low: Vector, centre: Vector, high: Vector, z: PyTree, weight: Scalar) -> tuple[Array, ...]:
        def weighted(x: Vector, terms: Terms, z: PyTree, weight: Scalar) -> Scalar:
            return weight * terms.loss.at_vector(x, z)

        if on_simplex:
            values, at_centre, slopes = simplex.enclose_on_simplex(
                weighted, low, centre, high, terms, z, weight
            )
        else:
            values, slopes = enclose(weighted, low, high, terms, z, weight)
            at_centre = enclose_at(weighted, centre, terms, z, weight)
        # A term with a jump or cusp in the box gives its least value, and leaves the others their slopes.
        tame = jnp.isfinite(slopes.magnitude).all()
        base = Interval(*(jnp.where(tame, end, values.low) for end in at_centre))
        slopes = Interval(*(jnp.where(tame, end, 0) for end in slopes))
        # Blocks are summed plainly and then added with compensation, so this margin covers the summation.
        values, base, slopes = (arithmetic.outward(*part, ulps=block) for part in (values, base, slopes))
        return tuple(jnp.where(weight == 0, 0, end) for end in (values.low, *base, *slopes))

    def block_sum(data: PyTree, weights: Float[Array, " block"]) -> tuple[Array, ...]:
        at_boxes = partial(jax.vmap(one_term, (1, 1, 1, None, None), -1), low, centre, high)
        return tuple(part.sum(0) for part in jax.vmap(at_boxes, (-1, 0))(data, weights))

    per_box = low.shape[1:]
    shapes = [per_box, per_box, per_box, low.shape, low.shape]
    sums = over_blocks(block_sum, terms, block, *shapes, plain_rounds=block)
    least, base_low, base_high, slopes_low, slopes_high = sums
    base = Interval(base_low, base_high)
    slopes = Interval(slopes_low, slopes_high)
    if on_simplex:
        base, slopes = simplex.along_axes(base, slopes, centre)
    return Ranges(least, base.low, slopes, base.high - base.low)
