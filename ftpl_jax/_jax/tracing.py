"""Traces users' functions before play, and says what is wrong with those that cannot be traced."""

import gc
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax import jaxprs
from ftpl_jax._jax.compiler import lower, tracing_afresh
from ftpl_jax._jax.fingerprints import Program, described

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


def traced(name: str, arguments: str, function: Callable[..., Any], *args: Any) -> tuple[Program, PyTree]:
    """Trace a user's function afresh. Returns its program and the shapes of its result."""
    try:
        return program_of(function, *args)
    except NotScalarError:
        raise
    except tuple(_ADVICE) as error:
        advice = next(text for kind, text in _ADVICE.items() if isinstance(error, kind))
        raise TypeError(f"{name} is not traceable by JAX ({type(error).__name__}). {advice}") from error
    except Exception as error:
        raise TypeError(
            f"{name} failed when traced with {arguments}: {type(error).__name__}: {error}"
        ) from error


def program_of(function: Callable[..., Any], *args: Any) -> tuple[Program, PyTree]:
    """`traced`, with errors left as they are."""
    staged = _staged(function, args)
    if _has_stale_constants(staged.jaxpr):
        del staged
        jax.clear_caches()
        gc.collect()
        staged = _staged(function, args)
    lowered = lower(staged)
    shapes = jax.tree.map(lambda out: jax.ShapeDtypeStruct(out.shape, out.dtype), lowered.out_info)
    return Program.of(staged.jaxpr, lowered.as_text()), shapes


def _staged(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    with tracing_afresh():
        return jax.jit(lambda *given: function(*given), keep_unused=True).trace(*args)


def _has_stale_constants(program: Any) -> bool:
    """JAX converts a NumPy array once, and reuses that copy for as long as any cached trace holds it.

    It does so even after the array is changed in place.
    """
    shapes = {constant.shape for constant in jaxprs.constants(program) if isinstance(constant, np.ndarray)}
    if not shapes:
        return False
    # A copy does not say what it was made from, but JAX has a weak reference to each such array.
    referents = [reference() for reference in gc.get_objects() if type(reference) is weakref.ref]
    return any(_is_stale(array) for array in referents if type(array) is np.ndarray and array.shape in shapes)


def _is_stale(array: np.ndarray) -> bool:
    if array.dtype.kind not in "fiuc":
        return False
    current = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
    copies = jaxprs.constants(jax.make_jaxpr(lambda: lax.add(array, array))())
    return any(np.asarray(copy).tobytes() != current.tobytes() for copy in copies)
