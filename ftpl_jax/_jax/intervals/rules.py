"""How each JAX operation acts on the range of a value and on the ranges of its slopes.

Slopes are carried forward by the chain rule rather than taken from `jax.grad`, which a custom derivative
can make unrelated to the values. Where a value may jump, its slopes are unbounded.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._jax.intervals import arithmetic as ia
from ftpl_jax._jax.intervals.arithmetic import Interval, point


class Flags(NamedTuple):
    """What a range cannot show about each entry of an array."""

    may_be_nan: Array
    never_negative: Array  # rounding outwards takes the range of a square below 0


class Enclosure(NamedTuple):
    """An array's range over a box, and that of its slope along each coordinate; no slopes for a constant."""

    value: Interval
    slopes: tuple[Interval, ...] = ()
    flags: Flags | None = None


class Truth(NamedTuple):
    """A condition over a box: whether it surely holds, and whether it surely fails."""

    holds: Array
    fails: Array


def _combine(value: Interval, *parts: tuple[Enclosure, Callable[[Interval], Interval]]) -> Enclosure:
    """The chain rule: each part is an operand, and what the operation does to a slope of that operand."""
    pushed = [[push(slope) for slope in operand.slopes] for operand, push in parts if operand.slopes]

    def total(slopes: tuple[Interval, ...]) -> Interval:
        return Interval(*(jnp.broadcast_to(end, value.low.shape) for end in reduce(ia.add, slopes)))

    return Enclosure(value, tuple(map(total, zip(*pushed, strict=True))))


def _unary(value: Callable[[Interval], Interval], slope: Callable[[Interval, Interval], Interval]) -> Any:
    """The rule for a function of one argument.

    `value(a)` is the function's range over the interval `a`. `slope(a, value(a))` is its derivative's.
    """

    def rule(a: Enclosure, **_: Any) -> Enclosure:
        result = value(a.value)
        return _combine(result, (a, partial(ia.multiply, slope(a.value, result))))

    return rule


def _constant(value: float, like: Interval) -> Interval:
    return point(jnp.asarray(value, like.low.dtype))


def _one_minus(a: Interval) -> Interval:
    return ia.add(_constant(1.0, a), ia.negate(a))


def _sign(a: Interval) -> Interval:
    one = jnp.ones_like(a.low)
    return Interval(jnp.where(a.low > 0, one, -one), jnp.where(a.high < 0, -one, one))


def _unbounded(where: Array, slope: Interval) -> Interval:
    return Interval(jnp.where(where, -jnp.inf, slope.low), jnp.where(where, jnp.inf, slope.high))


def _staircase(function: Callable[[Array], Array]) -> Any:
    return _unary(
        lambda a: Interval(function(a.low), function(a.high)),
        lambda _, result: _unbounded(result.low != result.high, _constant(0, result)),
    )


def _is_zero(a: Enclosure) -> Array:
    return a.value.magnitude == 0


def _zero_where(exact: Array, value: Interval) -> Interval:
    """A term that a condition has switched off stays exactly 0, so that later comparisons are decided."""
    return ia.choose(exact, _constant(0, value), value)


def _add(a: Enclosure, b: Enclosure) -> Enclosure:
    value = _zero_where(_is_zero(a) & _is_zero(b), ia.add(a.value, b.value))
    return _combine(value, (a, lambda slope: slope), (b, lambda slope: slope))


def _negate(a: Enclosure) -> Enclosure:
    value = point(-a.value.low) if a.value.low is a.value.high else ia.negate(a.value)
    return Enclosure(value, tuple(map(ia.negate, a.slopes)))


def _multiply(a: Enclosure, b: Enclosure, **_: Any) -> Enclosure:
    if a is b:
        return _power(a, y=2)
    value = _zero_where(_is_zero(a) | _is_zero(b), ia.multiply(a.value, b.value))
    return _combine(value, (a, partial(ia.multiply, b.value)), (b, partial(ia.multiply, a.value)))


def _power(a: Enclosure, y: int) -> Enclosure:
    def slope(base: Interval, _: Interval) -> Interval:
        return ia.multiply(_constant(y, base), ia.power(base, y - 1))

    return _unary(partial(ia.power, exponent=y), slope)(a)


_exp = _unary(partial(ia.rising, jnp.exp), lambda _, result: result)
_log = _unary(lambda a: ia.rising(jnp.log, ia.at_least(a, 0), 1), lambda a, _: ia.reciprocal(a))
_abs = _unary(ia.absolute, lambda a, _: _sign(a))
_sqrt = _unary(
    lambda a: ia.rising(jnp.sqrt, ia.at_least(a, 0)), lambda _, root: ia.reciprocal(ia.add(root, root))
)
_sine = partial(ia.wave, jnp.sin, math.pi / 2)
_cosine = partial(ia.wave, jnp.cos, 0.0)


def _real_power(a: Enclosure, b: Enclosure) -> Enclosure:
    """A negative base is allowed only with a whole exponent, and then the sign is left open."""
    size = _exp(_multiply(b, _log(_abs(a))))
    whole_inside = ~(jnp.ceil(b.value.low) > b.value.high)
    odd_inside = ~(jnp.ceil((b.value.low - 1) / 2) > (b.value.high - 1) / 2)
    may_flip = ~(a.value.low >= 0) & whole_inside & odd_inside
    return _select(Truth(jnp.zeros_like(may_flip), ~may_flip), size, _negate(size))


def _either(first: Array, second: Array, a: Enclosure, b: Enclosure) -> tuple[Interval, ...]:
    """The slopes of `a` where `first`, of `b` where `second`, and elsewhere both."""
    zeros = [_constant(0, a.value)] * max(len(a.slopes), len(b.slopes))
    pairs = zip(a.slopes or zeros, b.slopes or zeros, strict=True)
    return tuple(ia.choose(first, s, ia.choose(second, t, ia.hull(s, t))) for s, t in pairs)


def _maximum(a: Enclosure, b: Enclosure) -> Enclosure:
    value = Interval(*map(jnp.maximum, a.value, b.value, strict=True))
    return Enclosure(value, _either(a.value.low > b.value.high, b.value.low > a.value.high, a, b))


def _minimum(a: Enclosure, b: Enclosure) -> Enclosure:
    return _negate(_maximum(_negate(a), _negate(b)))


def _largest(a: Enclosure, axes: tuple[int, ...], **_: Any) -> Enclosure:
    contends = ~(a.value.high < a.value.low.max(axes, keepdims=True))

    def among_contenders(slope: Interval) -> Interval:
        return Interval(
            slope.low.min(axes, where=contends, initial=jnp.inf),
            slope.high.max(axes, where=contends, initial=-jnp.inf),
        )

    return Enclosure(
        Interval(a.value.low.max(axes), a.value.high.max(axes)), tuple(map(among_contenders, a.slopes))
    )


def _select(condition: Truth | Array, otherwise: Enclosure, then: Enclosure) -> Enclosure:
    holds, fails = truth(condition)
    shape = then.value.low.shape
    holds = jnp.broadcast_to(holds, shape)
    fails = jnp.broadcast_to(fails, shape)
    both = ia.hull(then.value, otherwise.value)
    value = ia.choose(holds, then.value, ia.choose(fails, otherwise.value, both))
    slopes = _either(holds, fails, then, otherwise)
    # Where the condition is undecided, the value may jump.
    return Enclosure(value, tuple(_unbounded(~holds & ~fails, slope) for slope in slopes))


def _sum(a: Enclosure, axes: tuple[int, ...], **_: Any) -> Enclosure:
    count = math.prod(a.value.low.shape[axis] for axis in axes)

    def total(terms: Interval) -> Interval:
        low, high = ia.outward(*terms, ulps=count)
        return Interval(low.sum(axes), high.sum(axes))

    return Enclosure(total(a.value), tuple(map(total, a.slopes)))


def _product(a: Enclosure, axes: tuple[int, ...], **_: Any) -> Enclosure:
    def flat(end: Array) -> Array:
        moved = jnp.moveaxis(end, axes, range(len(axes)))
        return moved.reshape(-1, *moved.shape[len(axes) :])

    factors = jax.tree.map(flat, a)
    return reduce(
        _multiply, (jax.tree.map(lambda end, i=i: end[i], factors) for i in range(len(factors.value.low)))
    )


def _dot(a: Enclosure, b: Enclosure, dimension_numbers: Any, **_: Any) -> Enclosure:
    """Give both operands the axes [batch, a's own, b's own, contracted], multiply, and sum the last."""
    (summed_a, summed_b), (batch_a, batch_b) = dimension_numbers
    own_a = [i for i in range(a.value.low.ndim) if i not in (*summed_a, *batch_a)]
    own_b = [i for i in range(b.value.low.ndim) if i not in (*summed_b, *batch_b)]
    start = len(batch_a)
    middle = len(batch_a) + len(own_a)
    end = len(batch_a) + len(own_a) + len(own_b)

    def aligned(operand: Enclosure, order: list[int], gaps: range) -> Enclosure:
        return jax.tree.map(lambda part: jnp.expand_dims(part.transpose(order), tuple(gaps)), operand)

    left = aligned(a, [*batch_a, *own_a, *summed_a], range(middle, end))
    is_square = a is b and not own_a and (summed_a, batch_a) == (summed_b, batch_b)
    right = left if is_square else aligned(b, [*batch_b, *own_b, *summed_b], range(start, middle))
    return _sum(_multiply(left, right), tuple(range(end, end + len(summed_a))))


def _less(a: Enclosure, b: Enclosure) -> Truth:
    return Truth(a.value.high < b.value.low, a.value.low >= b.value.high)


def _equal(a: Enclosure, b: Enclosure) -> Truth:
    apart = (a.value.high < b.value.low) | (b.value.high < a.value.low)
    return Truth(jnp.full_like(apart, a is b), apart)  # x == x unless x is NaN, which the flags tell


def _not(a: Truth) -> Truth:
    return Truth(a.fails, a.holds)


def _and(a: Truth | Array, b: Truth | Array) -> Truth:
    return Truth(truth(a).holds & truth(b).holds, truth(a).fails | truth(b).fails)


def truth(condition: Truth | Array) -> Truth:
    return condition if isinstance(condition, Truth) else Truth(condition, jnp.logical_not(condition))


RULES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "sub": lambda a, b: _add(a, _negate(b)),
    "neg": _negate,
    "mul": _multiply,
    "div": lambda a, b: _multiply(a, _power(b, y=-1)),
    "integer_pow": _power,
    "square": partial(_power, y=2),
    "pow": _real_power,
    "abs": _abs,
    "max": _maximum,
    "min": _minimum,
    "clamp": lambda low, a, high: _minimum(_maximum(a, low), high),
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
    "rsqrt": lambda a, **_: _power(_sqrt(a), y=-1),
    "expm1": _unary(partial(ia.rising, jnp.expm1), lambda a, _: ia.rising(jnp.exp, a)),
    "log1p": _unary(ia.log1p, lambda a, _: ia.reciprocal(ia.add(_constant(1.0, a), a))),
    "logistic": _unary(partial(ia.rising, lax.logistic), lambda _, p: ia.multiply(p, _one_minus(p))),
    "tanh": _unary(partial(ia.rising, jnp.tanh), lambda _, t: _one_minus(ia.power(t, 2))),
    "atan": _unary(
        partial(ia.rising, jnp.arctan), lambda a, _: ia.reciprocal(ia.add(_constant(1.0, a), ia.power(a, 2)))
    ),
    "erf": _unary(
        partial(ia.rising, lax.erf),
        lambda a, _: ia.rising(lambda u: 2 / math.sqrt(math.pi) * jnp.exp(u), ia.negate(ia.power(a, 2))),
    ),
    "sin": _unary(_sine, lambda a, _: _cosine(a)),
    "cos": _unary(_cosine, lambda a, _: ia.negate(_sine(a))),
    "sign": _staircase(jnp.sign),
    "floor": _staircase(jnp.floor),
    "ceil": _staircase(jnp.ceil),
    "reduce_sum": _sum,
    "reduce_prod": _product,
    "reduce_max": _largest,
    "reduce_min": lambda a, **options: _negate(_largest(_negate(a), **options)),
    "dot_general": _dot,
    "select_n": _select,
    "lt": _less,
    "gt": lambda a, b: _less(b, a),
    "ge": lambda a, b: _not(_less(a, b)),
    "le": lambda a, b: _not(_less(b, a)),
    "eq": _equal,
    "ne": lambda a, b: _not(_equal(a, b)),
    "is_finite": lambda a: Truth(jnp.isfinite(a.value.magnitude), jnp.zeros(a.value.low.shape, bool)),
    "not": _not,
    "and": _and,
    "or": lambda a, b: _not(_and(_not(truth(a)), _not(truth(b)))),
}
