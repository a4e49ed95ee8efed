"""Runs a float32 program in float64.

The user's code is traced in float32 as ever. Traced again in float64 it could draw other random numbers, or
trip over an array whose precision JAX remembers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax import jaxprs

_WIDER = {np.dtype(np.float32): np.dtype(np.float64), np.dtype(np.complex64): np.dtype(np.complex128)}
_NARROWER = {wide: narrow for narrow, wide in _WIDER.items()}
_TYPE_PARAMETERS = ("dtype", "new_dtype", "preferred_element_type", "out_dtype")
_FIXED_TYPES = ("bitcast_convert_type", "callback", "ffi_call")


def can_promote() -> bool:
    """Whether the run is in float32, on a device that has float64. A TPU has none."""
    return checks.float_type() == np.float32 and jax.default_backend() in ("cpu", "gpu")


def in_float64(function: Callable[..., Array], *arguments: PyTree) -> Array:
    """Call it under `jax.enable_x64`. Loops, branches and callbacks inside `function` stay in float32."""
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, _NARROWER.get(leaf.dtype, leaf.dtype)), arguments
    )
    with jax.enable_x64(False):
        program = jax.make_jaxpr(function)(*shapes)
    (result,) = jaxprs.run(program, jax.tree.leaves(arguments), _apply)
    return _cast(result, np.dtype(np.float64))


def _apply(equation: Any, operands: list[Any]) -> Sequence[Any]:
    if inner := jaxprs.called(equation):
        return jaxprs.run(inner, operands, _apply)
    types = [atom.aval.dtype for atom in equation.invars]
    if equation.primitive.name.endswith(_FIXED_TYPES) or list(core.jaxprs_in_params(equation.params)):
        return jaxprs.evaluate(equation, list(map(_cast, operands, types, strict=True)))
    changed = {
        name: _WIDER.get(dtype, dtype) for name, dtype in equation.params.items() if name in _TYPE_PARAMETERS
    }
    widened = [
        _cast(operand, _WIDER.get(dtype, dtype)) for operand, dtype in zip(operands, types, strict=True)
    ]
    return jaxprs.evaluate(equation, widened, **changed)


def _cast(operand: Any, dtype: Any) -> Array:
    if isinstance(operand, Array):
        return operand if operand.dtype == dtype else operand.astype(dtype)
    # A constant, which the program saw in float32. The copy is one that JAX has not met.
    return jnp.asarray(np.array(operand, _NARROWER.get(dtype, dtype)), dtype)
