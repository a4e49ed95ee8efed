"""Reads and tunes the traced program of one loss term."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

from ftpl_jax._jax import jaxprs

_LIBRARY_CALLS = {"cholesky", "eig", "eigh", "fft", "lu", "qr", "svd", "triangular_solve"}


class Traits(NamedTuple):
    """What decides how a program is best repeated over points and rounds."""

    operations: int
    largest_array: int
    multiplies_matrices: bool
    calls_library: bool  # two such calls side by side can deadlock on a CPU, so it must not be unrolled
    singular: bool  # its gradient may be NaN or infinite where its value is finite


def traits(program: Any) -> Traits:
    equations = list(jaxprs.equations(program.jaxpr))
    shapes = (getattr(out.aval, "shape", ()) for equation in equations for out in equation.outvars)
    return Traits(
        operations=len(equations),
        largest_array=max([1, *map(math.prod, shapes)]),
        multiplies_matrices=any(equation.primitive is lax.dot_general_p for equation in equations),
        calls_library=any(equation.primitive.name in _LIBRARY_CALLS for equation in equations),
        singular=any(map(_has_pole, equations)),
    )


def _has_pole(equation: Any) -> bool:
    """The derivatives of roots, logarithms and inverse functions all contain one of these."""
    if equation.primitive is lax.div_p:
        return not isinstance(equation.invars[1], core.Literal)
    if equation.primitive is lax.integer_pow_p:
        return equation.params["y"] < 0
    return equation.primitive in (lax.pow_p, lax.rsqrt_p)


def tuned(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """`function` for arguments shaped like `example`, with faster stand-ins for some operations on a CPU.

    The result cannot be differentiated.
    """
    if jax.default_backend() != "cpu":
        return function
    program, result = jax.make_jaxpr(function, return_shape=True)(*example)
    flat = core.jaxpr_as_fun(_with_stand_ins(program))
    return lambda *args: jax.tree.unflatten(jax.tree.structure(result), flat(*jax.tree.leaves(args)))


def _with_stand_ins(program: Any) -> Any:
    def swap(equation: Any) -> Any:
        if equation.primitive.name == "jit":
            return equation.replace(
                params=equation.params | {"jaxpr": _with_stand_ins(equation.params["jaxpr"])}
            )
        if equation.primitive in _STAND_INS and (argument := equation.invars[0].aval).dtype == jnp.float32:
            (call,) = jax.make_jaxpr(_STAND_INS[equation.primitive])(argument).eqns
            return call.replace(invars=equation.invars, outvars=equation.outvars)
        return equation

    return core.ClosedJaxpr(program.jaxpr.replace(eqns=list(map(swap, program.jaxpr.eqns))), program.consts)


def _computed_once(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Divide the result by 1, so that XLA stores it and does not recompute it for each coordinate."""
    return jax.jit(lambda x: function(x) / (1 + 0 * x))


# Adding 1.5 * 2^23 rounds a float32 to an integer in its low bits; 127 is the exponent's bias.
_ROUNDER = 1.5 * 2**23 + 127
_ROUNDER_BITS = 0x4B400000 + 127
# A minimax fit of exp on [-ln(2)/2, ln(2)/2], highest power first, exact at 0.
_EXP_POLYNOMIAL = (0.0082902307, 0.04189839, 0.1666764, 0.49999146, 0.99999971, 1.0)


def _exp_as_fraction(x: Array) -> tuple[Array, Array]:
    x = jnp.clip(x, -88.0, 89.0)
    bits = lax.bitcast_convert_type(x * (1 / math.log(2)) + _ROUNDER, jnp.int32)
    shortfall = (bits - _ROUNDER_BITS).astype(jnp.float32) * math.log(2) - x
    divisor = jnp.full_like(x, _EXP_POLYNOMIAL[0])
    for coefficient in _EXP_POLYNOMIAL[1:]:
        divisor = divisor * shortfall + coefficient
    return lax.bitcast_convert_type(bits << 23, jnp.float32), divisor


@jax.jit
def quick_exp(x: Array) -> Array:
    """Float32 exp in about half of XLA's CPU instructions, for searches only.

    Its relative error is below 3e-7 (1 + |x|). It overflows from 88.4 rather than 88.7.
    """
    power, divisor = _exp_as_fraction(x)
    return power / divisor  # a quotient, so computed once


@jax.jit
def _quick_logistic(x: Array) -> Array:
    power, divisor = _exp_as_fraction(-x)
    return divisor / (divisor + power)


_STAND_INS: dict[Any, Callable[[Array], Array]] = {
    lax.exp_p: quick_exp,
    lax.logistic_p: _quick_logistic,
    lax.sin_p: _computed_once(lax.sin),
    lax.cos_p: _computed_once(lax.cos),
}
