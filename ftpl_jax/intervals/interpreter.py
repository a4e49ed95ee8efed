"""Runs a function's program on intervals."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from ftpl_jax import jaxprs
from ftpl_jax.components import PyTree
from ftpl_jax.intervals.arithmetic import Interval, point
from ftpl_jax.intervals.rules import RULES, Enclosure, Truth

# These only move entries about, so they act on each end of a range as they do on a value.
_MOVES = {
    "broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "dynamic_update_slice", "gather", "pad",
    "reshape", "rev", "slice", "split", "squeeze", "stack", "stop_gradient", "tile", "transpose", "unstack",
}  # fmt: skip


class NoRuleError(NotImplementedError):
    """The function uses an operation whose range cannot be bounded here."""

    def __init__(self, operation: str) -> None:
        super().__init__(f"interval arithmetic has no rule for '{operation}'")


def enclose(
    function: Callable[..., Array], low: Array, high: Array, *constants: PyTree
) -> tuple[Interval, Interval]:
    """The ranges of `function(x, *constants)` and of its gradient, over the vectors `low <= x <= high`.

    Whatever does not depend on x is taken as the program computes it.
    """
    program = jax.make_jaxpr(function)(low, *constants)
    box = Enclosure(Interval(low, high), tuple(map(point, jnp.eye(len(low), dtype=low.dtype))))
    (result,) = jaxprs.run(program, [box, *jax.tree.leaves(constants)], partial(_apply, dim=len(low)))
    value, slopes = result if isinstance(result, Enclosure) else Enclosure(point(result))
    stacked = Interval(*map(jnp.stack, zip(*slopes, strict=True))) if slopes else point(jnp.zeros_like(low))
    return value, stacked


def _apply(equation: Any, operands: list[Any], dim: int) -> Sequence[Any]:
    name, dtype = equation.primitive.name, equation.outvars[0].aval.dtype if equation.outvars else None
    if not any(isinstance(operand, Enclosure | Truth) for operand in operands):
        return jaxprs.evaluate(equation, operands)
    if inner := jaxprs.called(equation):
        return jaxprs.run(inner, operands, partial(_apply, dim=dim))
    if name in _MOVES:
        return _move(equation, operands, dim)
    if name == "pow" and isinstance(exponent := equation.invars[1], core.Literal) and exponent.val % 1 == 0:
        return [RULES["integer_pow"](operands[0], y=int(exponent.val))]
    if name == "convert_element_type":
        return [_convert(operands[0], dtype, dim)]
    takes_conditions = name in ("not", "and", "or")
    on_numbers = [takes_conditions or (name == "select_n" and i == 0) for i in range(len(operands))]
    if name not in RULES or any(
        (atom.aval.dtype == bool) != is_condition
        for atom, is_condition in zip(equation.invars, on_numbers, strict=True)
    ):
        raise NoRuleError(name)
    lifted = [x if is_condition else _lift(x) for x, is_condition in zip(operands, on_numbers, strict=True)]
    result = RULES[name](*lifted, **equation.params)
    if name == "select_n" and not result.slopes:  # two constants, but the choice between them varies
        result = RULES[name](lifted[0], *(_with_slopes(case, dim) for case in lifted[1:]))
    return [result]


def _move(equation: Any, operands: list[Any], dim: int) -> list[Any]:
    if equation.outvars[0].aval.dtype == bool:
        if any(isinstance(operand, Truth) for operand in operands[1:]) or equation.primitive.name in (
            "concatenate", "dynamic_update_slice", "gather", "pad", "stack"
        ):  # fmt: skip
            raise NoRuleError(f"{equation.primitive.name} of conditions")
        ends = [jaxprs.evaluate(equation, [end, *operands[1:]]) for end in operands[0]]
        return [Truth(*pair) for pair in zip(*ends, strict=True)]
    # Integer operands are indices.
    is_data = [jnp.issubdtype(atom.aval.dtype, jnp.floating) for atom in equation.invars]
    data = [
        _with_slopes(_lift(operand), dim) for operand, moved in zip(operands, is_data, strict=True) if moved
    ]

    def on_ends(ends: Sequence[Array], **changed: Any) -> list[Array]:
        remaining = iter(ends)
        filled = [next(remaining) if moved else x for x, moved in zip(operands, is_data, strict=True)]
        return jaxprs.evaluate(equation, filled, **changed)

    low, high, *slopes = zip(*map(jax.tree.leaves, data), strict=True)
    flat = {"fill_value": 0} if equation.primitive.name == "gather" else {}  # a constant has no slope
    columns = [on_ends(low), on_ends(high), *(on_ends(ends, **flat) for ends in slopes)]
    return [jax.tree.unflatten(jax.tree.structure(data[0]), ends) for ends in zip(*columns, strict=True)]


def _convert(operand: Enclosure | Truth, dtype: Any, dim: int) -> Enclosure | Truth:
    if isinstance(operand, Truth) and dtype == jnp.bool_:
        return operand
    if isinstance(operand, Truth) and jnp.issubdtype(dtype, jnp.floating):
        cases = (_with_slopes(_lift(jnp.full(operand.holds.shape, case, dtype)), dim) for case in (0, 1))
        return RULES["select_n"](operand, *cases)
    if isinstance(operand, Enclosure) and dtype == operand.value.low.dtype:
        return operand
    raise NoRuleError(f"conversion to {dtype}")


def _lift(operand: Any) -> Enclosure:
    if isinstance(operand, Enclosure):
        return operand
    return Enclosure(
        point(operand if jnp.issubdtype(jnp.result_type(operand), jnp.floating) else 1.0 * operand)
    )


def _with_slopes(operand: Enclosure, dim: int) -> Enclosure:
    return (
        operand
        if operand.slopes
        else operand._replace(slopes=(point(jnp.zeros_like(operand.value.low)),) * dim)
    )
