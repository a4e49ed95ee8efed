"""Intervals that contain the exact result despite rounding.

An end that is NaN means that nothing is known on that side. No operation here turns it into a claim.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

_LIBRARY_ULPS = 16  # allowed for XLA's exp, log, tanh and the like; the worst seen is 3.5, for tanh
_LOG1P_ULPS_IN_FLOAT64 = 512  # some builds of XLA err by 120 near -0.41


class Interval(NamedTuple):
    low: Array
    high: Array

    @property
    def magnitude(self) -> Array:
        return jnp.maximum(jnp.abs(self.low), jnp.abs(self.high))


def point(value: Array | float) -> Interval:
    return Interval(jnp.asarray(value), jnp.asarray(value))


def outward(low: Array, high: Array, ulps: float = 2, scale: Array | float = 0.0) -> Interval:
    """Widen by `ulps` roundings of each end's size plus `scale`, and by what underflow can lose."""
    limits = jnp.finfo(low.dtype)
    relative = ulps * float(limits.eps)
    absolute = 4 * float(limits.tiny)
    margin = relative * scale + absolute
    # An end that overflowed stands for a finite number.
    low = jnp.minimum(low, limits.max)
    high = jnp.maximum(high, limits.min)
    return Interval(low - (relative * jnp.abs(low) + margin), high + (relative * jnp.abs(high) + margin))


def negate(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def add(a: Interval, b: Interval) -> Interval:
    return outward(a.low + b.low, a.high + b.high)


def multiply(a: Interval, b: Interval) -> Interval:
    # A point needs only two of the four products, so it goes second.
    if a.low is a.high:
        a, b = b, a
    ends = [a.low * b.low, a.high * b.low]
    if b.low is not b.high:
        ends += [a.low * b.high, a.high * b.high]
    low = ends[0]
    high = ends[0]
    for end in ends[1:]:
        low = jnp.minimum(low, end)
        high = jnp.maximum(high, end)
    return outward(low, high)


def reciprocal(a: Interval) -> Interval:
    apart = (a.low > 0) | (a.high < 0)
    return outward(jnp.where(apart, 1 / a.high, -jnp.inf), jnp.where(apart, 1 / a.low, jnp.inf), 4)


def hull(a: Interval, b: Interval) -> Interval:
    return Interval(jnp.minimum(a.low, b.low), jnp.maximum(a.high, b.high))


def choose(condition: Array, a: Interval, b: Interval) -> Interval:
    return Interval(jnp.where(condition, a.low, b.low), jnp.where(condition, a.high, b.high))


def absolute(a: Interval) -> Interval:
    return Interval(jnp.fmax(jnp.fmax(a.low, -a.high), 0), a.magnitude)


def at_least(a: Interval, floor: float) -> Interval:
    """The part of `a` where a root or a logarithm is defined."""
    return Interval(jnp.maximum(a.low, floor), a.high)


def rising(function: Callable[[Array], Array], a: Interval, scale: float = 0.0) -> Interval:
    """The range of an increasing function."""
    return outward(function(a.low), function(a.high), _LIBRARY_ULPS, scale)


def log1p(a: Interval) -> Interval:
    ulps = _LOG1P_ULPS_IN_FLOAT64 if a.low.dtype == jnp.float64 else _LIBRARY_ULPS
    return outward(jnp.log1p(jnp.maximum(a.low, -1)), jnp.log1p(a.high), ulps)


def power(a: Interval, exponent: int) -> Interval:
    if exponent < 0:
        return reciprocal(power(a, -exponent))
    if exponent == 0:
        return point(jnp.ones_like(a.low))
    if exponent == 1:
        return a
    base = a if exponent % 2 else absolute(a)
    return outward(base.low**exponent, base.high**exponent, exponent)


def wave(function: Callable[[Array], Array], peak: float, a: Interval) -> Interval:
    """The range of sine or cosine, which is 1 at `peak`."""
    size = a.magnitude
    slack = 8 * float(jnp.finfo(size.dtype).eps) * (1 + size)

    def misses(phase: float) -> Array:
        """Whether the interval surely holds no point `phase + 2 pi k`."""
        start = a.low - slack
        stop = a.high + slack
        first_turn = jnp.ceil((start - phase) / (2 * math.pi))
        last_turn = jnp.floor((stop - phase) / (2 * math.pi))
        return first_turn > last_turn

    ends = hull(point(function(a.low)), point(function(a.high)))
    low = jnp.where(misses(peak + math.pi), ends.low, -1)
    high = jnp.where(misses(peak), ends.high, 1)
    return outward(low, high, _LIBRARY_ULPS, 1.0)
