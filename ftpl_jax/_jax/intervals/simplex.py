"""Ranges over the part of a box whose coordinates sum to 1.

A mix of forecasts near 60,000 varies by 60,000 times a box's width over the box, and by far less over that
part. So slopes are taken along the simplex, and each sum is cut down to its mean-value form.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax import jaxprs
from ftpl_jax._jax.intervals import arithmetic as ia
from ftpl_jax._jax.intervals.arithmetic import Interval, point
from ftpl_jax._jax.intervals.interpreter import Interpreter, value_and_slopes
from ftpl_jax._jax.intervals.rules import Enclosure


class Cut(NamedTuple):
    """Boxes, as columns, shrunk to where they meet the simplex."""

    low: Array
    anchors: Array  # in the box, and on the simplex but for rounding
    high: Array
    is_empty: Array


class _Pair(NamedTuple):
    over_box: Any
    at_anchor: Any


def cut(low: Array, high: Array) -> Cut:
    """Shrink boxes to the simplex. A coordinate is 1 minus the sum of the rest, so their bounds limit it."""
    room = 1 - low.sum(0) + 2 * _rounding_of_sum(low)
    excess = high.sum(0) - 1 + 2 * _rounding_of_sum(high)
    top = jnp.clip(low + room, low, high)
    bottom = jnp.clip(high - excess, low, top)
    sides = top - bottom
    share = (1 - bottom.sum(0)) / jnp.where(sides.any(0), sides.sum(0), 1)
    return Cut(bottom, jnp.clip(bottom + share * sides, bottom, top), top, (room < 0) | (excess < 0))


def enclose_on_simplex(
    function: Callable[..., Array], low: Array, anchor: Array, high: Array, *constants: PyTree
) -> tuple[Interval, Interval, Interval]:
    """The ranges of `function(x, *constants)`, of its value at `anchor`, and of its slopes.

    They hold where `low <= x <= high` and x sums to 1, and on the way there from `anchor`, which must be in
    the box. The slopes are along `e_i - e_d` for each i < d, and then along `e_d`.
    """
    program = jax.make_jaxpr(function)(low, *constants)
    dim = len(low)
    over_box = Interpreter.of(program, dim)
    at_anchor = Interpreter.of(program, 0)
    # x - anchor is the sum of the directions times these.
    offsets = ia.outward((low - anchor)[:-1], (high - anchor)[:-1])
    steps = [*map(Interval, offsets.low, offsets.high, strict=True), _slack(anchor)]

    def apply(equation: Any, operands: list[Any]) -> Sequence[Any]:
        varying = sum(isinstance(operand, _Pair) for operand in operands)
        if not varying:
            return jaxprs.evaluate(equation, operands)
        if inner := jaxprs.called(equation):
            return jaxprs.run(inner, operands, apply)
        pairs = [x if isinstance(x, _Pair) else _Pair(x, x) for x in operands]
        wide = over_box.apply(equation, [pair.over_box for pair in pairs])
        exact = at_anchor.apply(equation, [pair.at_anchor for pair in pairs])
        name = equation.primitive.name
        if name in ("dot_general", "reduce_sum") or (name in ("add", "sub") and varying == 2):
            wide = [_narrowed(wide[0], exact[0].value, steps)]
        return list(map(_Pair, wide, exact, strict=True))

    directions = jnp.eye(dim, dtype=low.dtype).at[:-1, -1].set(-1)
    x = _Pair(Enclosure(Interval(low, high), tuple(map(point, directions))), Enclosure(point(anchor)))
    (result,) = jaxprs.run(program, [x, *jax.tree.leaves(constants)], apply)
    wide, exact = result if isinstance(result, _Pair) else (result, result)
    value, slopes = value_and_slopes(wide, low)
    return value, value_and_slopes(exact, low)[0], slopes


def along_axes(at_anchors: Interval, slopes: Interval, anchors: Array) -> tuple[Interval, Interval]:
    """Restate the slopes of `enclose_on_simplex` along the coordinate axes.

    Returns:
        `base` and `slopes`, such that on the simplex the function lies in `base + <slopes, x - anchor>`.
    """
    across = ia.multiply(Interval(slopes.low[-1], slopes.high[-1]), _slack(anchors))
    return ia.add(at_anchors, across), Interval(*(end.at[-1].set(0) for end in slopes))


def _narrowed(wide: Enclosure, at_anchor: Interval, steps: list[Interval]) -> Enclosure:
    """Intersect a range with its mean-value form: the value at the anchor, plus slopes times steps."""
    if not wide.slopes:
        return wide
    form = ia.add(at_anchor, reduce(ia.add, map(ia.multiply, wide.slopes, steps, strict=True)))
    # Past a jump or a point where the value is undefined, the slopes say nothing.
    is_known = jnp.isfinite(form.magnitude)
    both = Interval(jnp.maximum(wide.value.low, form.low), jnp.minimum(wide.value.high, form.high))
    return wide._replace(value=ia.choose(is_known, both, wide.value))


def _slack(anchors: Array) -> Interval:
    """An interval that holds both 0 and `1 - sum(anchor)`, by which rounding missed the simplex."""
    size = jnp.abs(1 - anchors.sum(0)) + _rounding_of_sum(anchors)
    return ia.outward(-size, size)


def _rounding_of_sum(terms: Array) -> Array:
    """Each addition of terms that are not negative errs by at most eps / 2 of the total."""
    return len(terms) * jnp.finfo(terms.dtype).eps / 2 * jnp.maximum(terms.sum(0), 1)
