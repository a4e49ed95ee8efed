"""Runs a traced program one operation at a time, so that the caller can give operations another meaning."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.extend import core

# The operations that only call another program, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
_NO_DEBUG_INFO = core.DebugInfo("one operation", "", None, None)


def equations(jaxpr: Any) -> Iterator[Any]:
    """Every operation, those inside calls, loops and branches too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def called(equation: Any) -> Any:
    """The program that an operation calls once, or None."""
    return equation.params.get(_CALLS.get(equation.primitive.name))


def run(
    program: Any, arguments: Sequence[Any], apply: Callable[[Any, list[Any]], Sequence[Any]]
) -> list[Any]:
    """The program's results, where `apply(equation, operands)` gives each operation's."""
    jaxpr = program.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *arguments], strict=True))

    def read(atom: Any) -> Any:
        dtype = atom.aval.dtype
        return jnp.asarray(atom.val, dtype) if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, apply(equation, list(map(read, equation.invars))), strict=True))
    return list(map(read, jaxpr.outvars))


def evaluate(equation: Any, operands: Sequence[Any], **changed: Any) -> list[Array]:
    """The operation on ordinary arrays, with some of its parameters changed."""
    inputs = [core.Var(atom.aval) for atom in equation.invars]
    only = equation.replace(invars=inputs, params=equation.params | changed)
    alone = core.Jaxpr([], inputs, equation.outvars, [only], equation.effects, debug_info=_NO_DEBUG_INFO)
    return core.jaxpr_as_fun(core.ClosedJaxpr(alone, []))(*operands)
