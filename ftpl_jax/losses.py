"""The user's loss, bound to its domain and context."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax import checks
from ftpl_jax.compiler import calls_library
from ftpl_jax.components import Component, PyTree, static
from ftpl_jax.domains import Domain

_TRACING_ERRORS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


@dataclass(frozen=True)
class Features:
    """A loss that is linear in features of the action: `coefficients(z) @ features(x)`.

    Past rounds then add up to one vector, so a round costs the same however many came before it.
    With a context, both functions get it as a second argument.

    Example:
        >>> squared = fj.Features(lambda y: jnp.array([1, -2 * y, y**2]), lambda x: x ** jnp.array([2, 1, 0]))
        >>> float(squared(jnp.array([3.0]), 1.0))
        4.0
    """

    coefficients: Callable[..., Any]
    features: Callable[..., Any]

    def __call__(self, action: PyTree, z: PyTree, *context: PyTree) -> Array:
        theta, phi = jnp.asarray(self.coefficients(z, *context)), jnp.asarray(self.features(action, *context))
        if theta.shape != phi.shape:
            raise ValueError(f"the coefficients have shape {theta.shape}, and the features {phi.shape}")
        return jnp.sum(theta * phi)


class Loss(Component):
    """`function(x, z)` or `function(x, z, context)`, for one action and one round."""

    function: Callable[..., Any] = static()
    domain: Domain
    context: PyTree = None
    # JAX caches by a function's identity, so without this a changed global would give stale results.
    fingerprint: str = static(default="")
    calls_library: bool = static(default=False)

    def __call__(self, action: PyTree, z: PyTree) -> Array:
        value = self.in_context(self.function, action, z)
        if not isinstance(value, Array | np.ndarray | np.generic | int | float) or jnp.iscomplexobj(value):
            raise NotScalarError(
                f"the loss must return one real scalar, got {jax.tree.map(_describe, value)}"
            )
        if np.shape(value) != ():
            raise NotScalarError(
                f"the loss must return a scalar, got shape {np.shape(value)}; "
                "write it for one action and one round, and reduce with jnp.sum or take x[0]"
            )
        return jnp.asarray(value, checks.float_type())

    def in_context(self, function: Callable[..., Any], *arguments: PyTree) -> Any:
        """Call one of the user's functions, with the context if there is one."""
        extra = () if self.context is None else (jax.tree.map(jnp.asarray, self.context),)
        # Accelerators otherwise round the factors of a product to 10 bits or fewer.
        with jax.default_matmul_precision("highest"):
            return function(*arguments, *extra)

    def at_vector(self, vector: Array, z: PyTree) -> Array:
        return self(self.domain.unflatten(vector), z)

    def checked(self, z: PyTree, also: str = "") -> Self:
        """Trace the loss and its gradient on data shaped like `z`, and fingerprint what they do now."""
        vector = jax.ShapeDtypeStruct((self.domain.dim,), checks.float_type())
        action = jax.eval_shape(self.domain.unflatten, vector)
        arguments = f"x = {jax.tree.map(_describe, action)}, z = {jax.tree.map(_describe, z)}"
        arguments += "" if self.context is None else " and the context"

        def value_and_gradient(loss: Loss, vector: Array, z: PyTree) -> Any:
            return jax.value_and_grad(loss.at_vector)(vector, z)

        program, _ = traced("the loss", arguments, value_and_gradient, self, vector, z)
        fingerprint = hashlib.sha256((program + also).encode()).hexdigest()
        return self._with(fingerprint=fingerprint, calls_library=calls_library(program))


class RoundLoss(Component):
    """One round's loss f_t, as a function of the action."""

    loss: Loss
    z: PyTree

    def __call__(self, action: PyTree) -> Array:
        return self.loss(action, self.z)

    def gradients(self, points: Array) -> Array:
        """The gradients at the columns of `points`, with 0 for entries that do not exist."""
        return gradients_at(self, self.loss.domain, points)


def gradients_at(function: Callable[[PyTree], Array], domain: Domain, points: Array) -> Array:
    """A function of the action's gradients at the columns of `points`, with 0 where they do not exist."""
    gradients = jax.vmap(jax.grad(lambda vector: function(domain.unflatten(vector))), 1, 1)(points)
    return jnp.where(jnp.isfinite(gradients), gradients, 0)


class NotScalarError(ValueError):
    """A loss returned something other than one real number."""


def traced(name: str, arguments: str, function: Callable[..., Any], *args: Any) -> tuple[str, PyTree]:
    """Trace a user's function afresh. Returns its program text and the shapes of its result."""
    try:
        lowered = jax.jit(lambda *inputs: function(*inputs)).lower(*args)
    except NotScalarError:
        raise
    except _TRACING_ERRORS as error:
        raise TypeError(
            f"{name} is not traceable by JAX ({type(error).__name__}). Use jax.numpy in place of numpy or "
            "math, and jnp.where in place of a Python `if` on an argument"
        ) from error
    except Exception as error:
        raise TypeError(
            f"{name} failed when traced with {arguments}: {type(error).__name__}: {error}"
        ) from error
    shapes = jax.tree.map(lambda out: jax.ShapeDtypeStruct(out.shape, out.dtype), lowered.out_info)
    return lowered.as_text(), shapes


def _describe(leaf: Any) -> str:
    return f"{leaf.dtype}{list(leaf.shape)}" if hasattr(leaf, "shape") else type(leaf).__name__
