"""Runs a function's program on intervals."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax import jaxprs
from ftpl_jax._jax.intervals.arithmetic import Interval, point
from ftpl_jax._jax.intervals.rules import RULES, Enclosure, Truth
from ftpl_jax._jax.intervals.undefined import COMPARISONS, allowing_for_nan, flags_of

# These only move entries about, so they act on each end of a range as they do on a value.
_MOVES = {
    "broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "dynamic_update_slice", "gather", "pad",
    "reshape", "rev", "slice", "split", "squeeze", "stack", "stop_gradient", "tile", "transpose", "unstack",
}  # fmt: skip
# These bring in entries from beyond their first operand, which `_move` cannot do for conditions.
_JOINS = {"concatenate", "dynamic_update_slice", "gather", "pad", "stack"}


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
    box = Enclosure(Interval(low, high), tuple(map(point, jnp.eye(len(low), dtype=low.dtype))))
    return value_and_slopes(_run(function, box, constants), low)


def enclose_at(function: Callable[..., Array], x: Array, *constants: PyTree) -> Interval:
    """A range that holds `function(x, *constants)` as it would be without rounding."""
    return _lift(_run(function, Enclosure(point(x)), constants)).value


def value_and_slopes(result: Enclosure | Array, x: Array) -> tuple[Interval, Interval]:
    """A program's result as its range, and the ranges of its slopes in an array shaped like `x`."""
    value, slopes, _ = _lift(result)
    if not slopes:
        return value, point(jnp.zeros_like(x))
    lows = jnp.stack([slope.low for slope in slopes])
    highs = jnp.stack([slope.high for slope in slopes])
    return value, Interval(lows, highs)


class Interpreter(NamedTuple):
    """Gives each operation of a program its meaning on enclosures."""

    directions: int  # how many slopes a value that varies has
    watched: frozenset[int]  # the identities of the operations through which NaN is tracked

    @classmethod
    def of(cls, program: Any, directions: int) -> Interpreter:
        """Only a comparison of real numbers can hide a NaN, so tracking ends with the last of those."""
        equations = list(jaxprs.equations(program.jaxpr))
        while equations and not _compares_reals(equations[-1]):
            equations.pop()
        return cls(directions, frozenset(map(id, equations)))

    def apply(self, equation: Any, operands: list[Any]) -> Sequence[Any]:
        if not any(isinstance(operand, Enclosure | Truth) for operand in operands):
            return jaxprs.evaluate(equation, operands)
        if inner := jaxprs.called(equation):
            return jaxprs.run(inner, operands, self.apply)
        name = equation.primitive.name
        if name in _MOVES:
            return _move(equation, operands, self.directions)
        if name == "convert_element_type":
            return [_convert(operands[0], equation.outvars[0].aval.dtype, self.directions)]
        if name == "pow":
            exponent = equation.invars[1]
            if isinstance(exponent, core.Literal) and exponent.val % 1 == 0:
                return [self._by_rule(equation, "integer_pow", operands[:1], {"y": int(exponent.val)})]
        takes_conditions = name in ("not", "and", "or")
        conditions = [takes_conditions or (name == "select_n" and i == 0) for i in range(len(operands))]
        if name not in RULES or [atom.aval.dtype == bool for atom in equation.invars] != conditions:
            raise NoRuleError(name)
        lifted = [
            x if is_condition else _lift(x) for x, is_condition in zip(operands, conditions, strict=True)
        ]
        if name == "select_n" and not any(case.slopes for case in lifted[1:]):
            # Two constants, but the choice between them varies.
            lifted[1:] = [_with_slopes(case, self.directions) for case in lifted[1:]]
        return [self._by_rule(equation, name, lifted, equation.params)]

    def _by_rule(
        self, equation: Any, name: str, operands: list[Any], params: dict[str, Any]
    ) -> Enclosure | Truth:
        result = RULES[name](*operands, **params)
        return allowing_for_nan(name, operands, params, result) if id(equation) in self.watched else result


def _run(function: Callable[..., Array], x: Enclosure, constants: PyTree) -> Enclosure | Array:
    program = jax.make_jaxpr(function)(x.value.low, *constants)
    interpreter = Interpreter.of(program, len(x.slopes))
    return jaxprs.run(program, [x, *jax.tree.leaves(constants)], interpreter.apply)[0]


def _compares_reals(equation: Any) -> bool:
    return equation.primitive.name in COMPARISONS and _is_real(equation.invars[0])


def _is_real(atom: Any) -> bool:
    return jnp.issubdtype(atom.aval.dtype, jnp.floating)


def _move(equation: Any, operands: list[Any], dim: int) -> list[Any]:
    """Apply one of `_MOVES` to each array of the enclosures in turn: ends, slopes and flags."""
    name = equation.primitive.name
    if equation.outvars[0].aval.dtype == bool:
        if name in _JOINS or any(isinstance(operand, Truth) for operand in operands[1:]):
            raise NoRuleError(f"{name} of conditions")
        ends = [jaxprs.evaluate(equation, [end, *operands[1:]]) for end in operands[0]]
        return [Truth(*pair) for pair in zip(*ends, strict=True)]
    # Integer operands are indices.
    is_data = list(map(_is_real, equation.invars))
    data = [
        _with_slopes(_lift(operand), dim) for operand, moved in zip(operands, is_data, strict=True) if moved
    ]
    if any(part.flags is not None for part in data):
        data = [part._replace(flags=flags_of(part)) for part in data]

    def on_ends(ends: Sequence[Array], **changed: Any) -> list[Array]:
        remaining = (end.astype(equation.outvars[0].aval.dtype) for end in ends)  # flags move as 0 and 1
        filled = [next(remaining) if moved else x for x, moved in zip(operands, is_data, strict=True)]
        return [end.astype(ends[0].dtype) for end in jaxprs.evaluate(equation, filled, **changed)]

    low, high, *others = zip(*map(jax.tree.leaves, data), strict=True)
    # What `gather` fills in is a constant, which has no slope and no flag.
    zero_fill = {"fill_value": 0} if name == "gather" else {}
    columns = [on_ends(low), on_ends(high), *(on_ends(ends, **zero_fill) for ends in others)]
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
    if not jnp.issubdtype(jnp.result_type(operand), jnp.floating):
        operand = 1.0 * operand  # unlike a cast, this gives a weak type, which adapts to the other operands
    return Enclosure(point(operand))


def _with_slopes(operand: Enclosure, dim: int) -> Enclosure:
    """Give a constant its `dim` slopes of 0."""
    if operand.slopes:
        return operand
    zero = point(jnp.zeros_like(operand.value.low))
    return operand._replace(slopes=(zero,) * dim)
