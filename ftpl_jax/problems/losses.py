"""The user's loss, bound to its domain and context."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._core.shapes import Points, Scalar, Vector
from ftpl_jax._jax.fingerprints import Program, described
from ftpl_jax._jax.tracing import scalar, traced
from ftpl_jax.problems.domains import Domain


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

    def __call__(self, action: PyTree, z: PyTree, *context: PyTree) -> Scalar:
        theta = jnp.asarray(self.coefficients(z, *context))
        phi = jnp.asarray(self.features(action, *context))
        if theta.shape != phi.shape:
            raise ValueError(f"the coefficients have shape {theta.shape}, and the features {phi.shape}")
        return jnp.sum(theta * phi)


@dataclass(frozen=True)
class OfAction:
    """A function of the action alone, as a loss that ignores its data. Equal wrappers share compiled code."""

    function: Callable[[PyTree], Any]
    name: str

    def __call__(self, action: PyTree, z: PyTree) -> Any:
        return self.function(action)


class Loss(Component):
    """`function(x, z)` or `function(x, z, context)`, for one action and one round.

    Compiled code is looked up by the function's identity, which does not change when a global that it reads
    does. `fingerprint` does change then, and since it is static, the code is compiled again.
    """

    function: Callable[..., Any] = static()
    domain: Domain
    context: PyTree = None
    fingerprint: str = static(default="")

    @property
    def name(self) -> str:
        """What messages call it."""
        return self.function.name if isinstance(self.function, OfAction) else "the loss"

    def __call__(self, action: PyTree, z: PyTree) -> Scalar:
        return scalar(self.name, self.in_context(self.function, action, z))

    def in_context(self, function: Callable[..., Any], *arguments: PyTree) -> Any:
        """Call one of the user's functions, with the context if there is one."""
        extra = () if self.context is None else (jax.tree.map(jnp.asarray, self.context),)
        # Accelerators otherwise round the factors of a product to 10 bits or fewer.
        with jax.default_matmul_precision("highest"):
            return function(*arguments, *extra)

    def at_vector(self, vector: Vector, z: PyTree) -> Scalar:
        return self(self.domain.unflatten(vector), z)

    def program(self, z: PyTree) -> Program:
        """What the loss and its gradient do now, on data shaped like `z`."""
        vector = jax.ShapeDtypeStruct((self.domain.dim,), checks.float_type())
        arguments = f"x = {described(jax.eval_shape(self.domain.unflatten, vector))}"
        if not isinstance(self.function, OfAction):
            arguments += f", z = {described(z)}"
        if self.context is not None:
            arguments += " and the context"

        def value_and_gradient(loss: Loss, vector: Array, z: PyTree) -> Any:
            return jax.value_and_grad(loss.at_vector)(vector, z)

        return traced(self.name, arguments, value_and_gradient, self, vector, z)[0]


class RoundLoss(Component):
    """One round's loss f_t, as a function of the action. A learner's `update` is given one.

    `round_loss(x)` is its value at one action, and `jax.grad(round_loss)(x)` its gradient there. Outside a
    run, `problem.round_loss(z)` makes one.

    Attributes:
        loss: The problem's loss. `loss.domain` is the action set.
        z: The round's data.
    """

    loss: Loss
    z: PyTree

    def __call__(self, action: PyTree) -> Scalar:
        return self.loss(action, self.z)

    def gradients(self, points: Points) -> Points:
        """The gradients at the columns of `points`, with 0 for entries that do not exist."""
        return gradients_at(self, self.loss.domain, points)

    def gradient(self, point: Vector) -> Vector:
        """`gradients` for one flat vector."""
        return self.gradients(point[:, None])[:, 0]


def gradients_at(function: Callable[[PyTree], Scalar], domain: Domain, points: Points) -> Points:
    """The gradients of a function of the action at the columns of `points`. Non-finite entries become 0."""
    gradients = jax.vmap(jax.grad(lambda vector: function(domain.unflatten(vector))), 1, 1)(points)
    return jnp.where(jnp.isfinite(gradients), gradients, 0)
