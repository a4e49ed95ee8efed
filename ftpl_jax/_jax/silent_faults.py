"""The mistakes that JAX lets pass: an index out of range, integer overflow, and rounding a large integer.

Each is harmless where its result is thrown away, as under `jnp.where`. So a function is run as it is, and
again with other numbers in place of the faulty ones, and a fault counts only if that changes the outcome.
Loops and branches are not entered. Unsigned integers wrap on purpose, and are left alone.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax import jaxprs

NO_FAULT = 0
INDEX = 1
OVERFLOW = 2
ROUNDING = 3
_GROWING = {
    "add",
    "sub",
    "mul",
    "square",
    "integer_pow",
    "dot_general",
    "reduce_sum",
    "reduce_prod",
    "cumsum",
}
_ARBITRARY = 1.6180339


def possible_faults(function: Callable[..., PyTree], *arguments: PyTree) -> set[int]:
    return set(map(_fault_of, jaxprs.equations(jax.make_jaxpr(function)(*arguments).jaxpr))) - {NO_FAULT}


def spoiled(fault: int | Array, function: Callable[..., PyTree], *arguments: PyTree) -> tuple[PyTree, Array]:
    """Run `function` with other numbers wherever `fault` occurs. Also returns whether it did occur."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    occurred = [jnp.array(False)]

    def apply(equation: Any, operands: list[Any]) -> Sequence[Array]:
        if inner := jaxprs.called(equation):
            return jaxprs.run(inner, operands, apply)
        results = jaxprs.evaluate(equation, operands)
        kind = _fault_of(equation)
        if kind == NO_FAULT:
            return results
        substitute = {INDEX: _unclamped, OVERFLOW: _unwrapped, ROUNDING: _unrounded}[kind]
        other = substitute(equation, operands, results[0])
        occurred.append((fault == kind) & (other != results[0]).any())
        return [jnp.where(fault == kind, other, results[0])]

    results = jaxprs.run(program, jax.tree.leaves(arguments), apply)
    return jax.tree.unflatten(jax.tree.structure(shapes), results), jnp.stack(occurred).any()


def _fault_of(equation: Any) -> int:
    def gives(kind: Any) -> bool:
        return jnp.issubdtype(equation.outvars[0].aval.dtype, kind)

    name = equation.primitive.name
    if name in _GROWING:
        return OVERFLOW if gives(jnp.signedinteger) else NO_FAULT
    if name == "convert_element_type" and jnp.issubdtype(equation.invars[0].aval.dtype, jnp.signedinteger):
        return ROUNDING if gives(jnp.floating) else NO_FAULT
    # Another mode says that the user has thought about it.
    unguarded = name == "gather" and equation.params["mode"] == lax.GatherScatterMode.PROMISE_IN_BOUNDS
    if unguarded or name == "dynamic_slice":
        return NO_FAULT if gives(jax.dtypes.extended) else INDEX
    return NO_FAULT


def _unclamped(equation: Any, operands: list[Any], result: Array) -> Array:
    other = np.array(_ARBITRARY).astype(result.dtype).item()
    if equation.primitive.name == "gather":
        mode = lax.GatherScatterMode.FILL_OR_DROP
        return jaxprs.evaluate(equation, operands, mode=mode, fill_value=other)[0]
    array, *starts = operands
    outside = (jnp.array(starts) < 0) | (jnp.array(starts) > np.subtract(array.shape, result.shape))
    return jnp.where(outside.any(), other, result)


def _unrounded(equation: Any, operands: list[Any], result: Array) -> Array:
    (integer,) = operands
    return jnp.where(result.astype(jnp.result_type(integer)) == integer, result, result / _ARBITRARY)


def _unwrapped(equation: Any, operands: list[Any], result: Array) -> Array:
    options = {name: None if isinstance(x, np.dtype) else x for name, x in equation.params.items()}
    roughly = equation.primitive.bind(*(jnp.asarray(x, float) for x in operands), **options)
    return jnp.where(jnp.abs(roughly - result) > float(jnp.iinfo(result.dtype).max), ~result, result)
