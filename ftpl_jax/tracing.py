"""Traces users' functions before play, and says what is wrong with those that cannot be traced."""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax import checks, jaxprs
from ftpl_jax.components import PyTree

# A class stands before its parent.
_ADVICE: dict[type[Exception], str] = {
    jax.errors.TracerBoolConversionError: (
        "Use jnp.where in place of a Python `if` on an argument, jnp.maximum and jnp.minimum in place of "
        "max and min, and & and | in place of `and` and `or`"
    ),
    jax.errors.ConcretizationTypeError: (
        "Use jax.numpy in place of math, float() and int(), and let no shape depend on an argument's value"
    ),
    jax.errors.TracerArrayConversionError: (
        "Use jax.numpy in place of numpy, and jax.scipy in place of scipy. To index a NumPy array by an "
        "argument, write jnp.asarray(array)[i]"
    ),
    jax.errors.TracerIntegerConversionError: (
        "An argument cannot index a list or count a range; write jnp.asarray(values)[i]"
    ),
    jax.errors.NonConcreteBooleanIndexError: "Write jnp.where(mask, x, 0) in place of x[mask]",
}
# The precision of the last trace that closed over a NumPy array.
_converted_to: set[np.dtype] = set()


class NotScalarError(ValueError):
    """A function returned something other than one real number."""


def scalar(name: str, value: Any) -> Array:
    """What a user's function returned, as a number in the working precision."""
    if not isinstance(value, Array | np.ndarray | np.generic | int | float) or jnp.iscomplexobj(value):
        raise NotScalarError(f"{name} must return one real scalar, got {described(value)}")
    if np.shape(value) != ():
        raise NotScalarError(
            f"{name} must return a scalar, got shape {np.shape(value)}; write it for one action and one "
            "round, and reduce with jnp.sum or take x[0]"
        )
    return jnp.asarray(value, checks.float_type())


def traced(name: str, arguments: str, function: Callable[..., Any], *args: Any) -> tuple[str, PyTree]:
    """Trace a user's function afresh. Returns its program text and the shapes of its result."""
    try:
        lowered = _staged(function, args).lower()
    except NotScalarError:
        raise
    except tuple(_ADVICE) as error:
        advice = next(text for kind, text in _ADVICE.items() if isinstance(error, kind))
        raise TypeError(f"{name} is not traceable by JAX ({type(error).__name__}). {advice}") from error
    except Exception as error:
        raise TypeError(
            f"{name} failed when traced with {arguments}: {type(error).__name__}: {error}"
        ) from error
    shapes = jax.tree.map(lambda out: jax.ShapeDtypeStruct(out.shape, out.dtype), lowered.out_info)
    return lowered.as_text(), shapes


def _staged(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """JAX 0.10 reuses its converted copy of a NumPy array in any precision while a cached trace holds it.

    That gives float32 digits under float64, or a program that does not compile.
    """
    staged = jax.jit(lambda *inputs: function(*inputs)).trace(*args)
    if not _closes_over_numpy(staged.jaxpr):
        return staged
    _converted_to.add(checks.float_type())
    if len(_converted_to) == 1:
        return staged
    del staged
    jax.clear_caches()
    _converted_to.clear()
    return _staged(function, args)


def _closes_over_numpy(program: Any) -> bool:
    programs = [program, *filter(None, map(jaxprs.called, jaxprs.equations(program.jaxpr)))]
    return any(not isinstance(constant, Array) for each in programs for constant in each.consts)


def fingerprint(*programs: str) -> str:
    """JAX caches by a function's identity. As a static field, this shows it a changed global."""
    return hashlib.sha256("".join(programs).encode()).hexdigest()


def described(tree: PyTree) -> PyTree:
    """Each leaf's type and shape, in words."""
    return jax.tree.map(
        lambda leaf: f"{leaf.dtype}{list(leaf.shape)}" if hasattr(leaf, "shape") else type(leaf).__name__,
        tree,
    )
