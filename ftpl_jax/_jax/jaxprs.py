"""Reads a traced program, and runs it one operation at a time so that they can be given another meaning."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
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


def constants(program: Any) -> Iterator[Any]:
    """The arrays that it closes over, those inside calls, loops and branches too."""
    yield from getattr(program, "consts", ())
    for equation in program.eqns:
        yield from (
            atom.val for atom in equation.invars if isinstance(atom, core.Literal) and np.ndim(atom.val)
        )
        for part in jax.tree.leaves(equation.params):
            if isinstance(part, core.Jaxpr | core.ClosedJaxpr):
                yield from constants(part)


def with_own_constants(program: Any, copies: dict[int, Any] | None = None) -> Any:
    """The program with copies of its NumPy arrays, since compiled code keeps the large ones."""
    copies = {} if copies is None else copies

    def copied(part: Any) -> Any:
        if id(part) not in copies:
            copies[id(part)] = with_own_constants(part, copies)
        return copies[id(part)]

    if type(program) is tuple:
        return tuple(map(copied, program))
    if isinstance(program, np.ndarray):
        return program.copy()
    if not isinstance(program, core.Jaxpr | core.ClosedJaxpr):
        return program
    equations = [
        equation.replace(params={name: copied(part) for name, part in equation.params.items()})
        for equation in program.eqns
    ]
    if not isinstance(program, core.ClosedJaxpr):
        return program.replace(eqns=equations)
    return core.ClosedJaxpr(program.jaxpr.replace(eqns=equations), list(map(copied, program.consts)))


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


def without_copies(program: Any) -> tuple[Any, list[int]]:
    """Drop the results that repeat an argument or an earlier result, since XLA would copy them.

    Returns the smaller program and, for each original result, its index in the list of the arguments
    followed by the remaining results.
    """
    arguments = program.jaxpr.invars
    results = program.jaxpr.outvars
    known = {id(variable): variable for variable in (*arguments, *results)}
    places = {identity: place for place, identity in enumerate(known)}
    kept = program.jaxpr.replace(outvars=list(known.values())[len(arguments) :])
    return core.ClosedJaxpr(kept, program.consts), [places[id(result)] for result in results]
