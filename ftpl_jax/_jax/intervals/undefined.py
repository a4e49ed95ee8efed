"""Where in a box a value may be NaN.

A range covers only the values that are numbers. That is enough while NaN spreads to the result, since
searches pass over such points. But a comparison turns NaN into False, and the result is a number again.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import jax.numpy as jnp
from jax import Array

from ftpl_jax._jax.intervals.rules import Enclosure, Flags, Truth, truth

COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "is_finite"}
_NEVER_NEGATIVE = {"abs", "exp", "logistic", "rsqrt", "sqrt", "square"}
# These are not negative unless an operand is.
_KEEP_SIGN = {
    "add", "atan", "div", "dot_general", "erf", "expm1", "integer_pow", "log1p", "max", "min", "mul", "pow",
    "reduce_max", "reduce_min", "reduce_prod", "reduce_sum", "tanh",
}  # fmt: skip


def flags_of(a: Enclosure) -> Flags:
    """What the operation that made `a` noted, together with what its range shows."""
    shown = Flags(jnp.isnan(a.value.magnitude), a.value.low >= 0)
    return shown if a.flags is None else Flags(*map(operator.or_, shown, a.flags, strict=True))


def allowing_for_nan(name: str, operands: Sequence[Any], params: dict[str, Any], result: Any) -> Any:
    """Correct a rule's `result` for NaN.

    A number gains its flags. A comparison stays undecided where a NaN operand would change its answer.
    """
    if name in COMPARISONS:
        numbers = ~_any([flags_of(operand).may_be_nan for operand in operands])
        if name == "ne":
            return Truth(result.holds, result.fails & numbers)
        return Truth(result.holds & numbers, result.fails)
    if isinstance(result, Truth):
        return result
    flags = _selected(*operands) if name == "select_n" else _computed(name, operands, params, result)
    return result._replace(flags=Flags(*(jnp.broadcast_to(flag, result.value.low.shape) for flag in flags)))


def _selected(condition: Truth | Array, otherwise: Enclosure, then: Enclosure) -> Flags:
    holds, fails = truth(condition)
    if_not = flags_of(otherwise)
    if_so = flags_of(then)
    return Flags(
        (~holds & if_not.may_be_nan) | (~fails & if_so.may_be_nan),
        (holds | if_not.never_negative) & (fails | if_so.never_negative),
    )


def _computed(name: str, operands: Sequence[Enclosure], params: dict[str, Any], result: Enclosure) -> Flags:
    def in_some_operand(entries: list[Array]) -> Array:
        if name == "dot_general":  # any entry may affect any result
            return _any([part.any() for part in entries])
        return entries[0].any(params["axes"]) if name.startswith("reduce_") else _any(entries)

    flags = [flags_of(operand) for operand in operands]
    may_be_nan = in_some_operand([flag.may_be_nan for flag in flags])
    if name in ("dot_general", "reduce_prod"):
        may_be_nan |= in_some_operand([_may_be_infinite(operand) for operand in operands])
    may_be_nan |= _makes_nan(name, operands, flags, result)

    if name in _NEVER_NEGATIVE or _is_square(name, operands, params):
        return Flags(may_be_nan, jnp.array(True))
    if name in _KEEP_SIGN:
        return Flags(may_be_nan, ~in_some_operand([~flag.never_negative for flag in flags]))
    if name == "sub":
        return Flags(may_be_nan, operands[0].value.low >= operands[1].value.high)
    return Flags(may_be_nan, jnp.array(False))


def _makes_nan(name: str, operands: Sequence[Enclosure], flags: list[Flags], result: Enclosure) -> Array:
    """Whether the operation may give NaN from operands that are numbers."""
    a = operands[0]
    b = operands[-1]
    match name:
        case "sqrt" | "rsqrt" | "log":
            return ~flags[0].never_negative
        case "log1p":
            return a.value.low < -1
        case "pow":
            is_whole = (b.value.low == b.value.high) & (b.value.low % 1 == 0)
            return ~flags[0].never_negative & ~is_whole
        case "sin" | "cos":
            return _may_be_infinite(a)
        case "mul":
            return (_may_be_zero(a) & _may_be_infinite(b)) | (_may_be_infinite(a) & _may_be_zero(b))
        case "div":
            return (_may_be_zero(a) & _may_be_zero(b)) | (_may_be_infinite(a) & _may_be_infinite(b))
        case "add" | "sub" | "reduce_sum" | "dot_general":  # where inf - inf can arise, neither end is finite
            return ~(result.value.low > -jnp.inf) & ~(result.value.high < jnp.inf)
    return jnp.array(False)


def _is_square(name: str, operands: Sequence[Enclosure], params: dict[str, Any]) -> bool:
    if name == "integer_pow":
        return params["y"] % 2 == 0
    if name == "dot_general":
        return operands[0] is operands[1] and operands[0].value.low.ndim == 1 and _contracts(params)
    return name == "mul" and operands[0] is operands[1]


def _contracts(params: dict[str, Any]) -> bool:
    (summed, _), _ = params["dimension_numbers"]
    return bool(summed)


def _may_be_zero(a: Enclosure) -> Array:
    return (a.value.low <= 0) & (a.value.high >= 0)


def _may_be_infinite(a: Enclosure) -> Array:
    return jnp.isinf(a.value.magnitude)


def _any(conditions: list[Array]) -> Array:
    return reduce(operator.or_, conditions)
