"""Storage for the terms of a sum of losses."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from ftpl_jax._core import checks
from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._core.shapes import IntScalar, Scalar
from ftpl_jax.problems.losses import Features, Loss

# An accelerator waits for the host after each block, which takes as long as millions of terms.
_CPU_BLOCK = 64
_ACCELERATOR_BLOCK = 4096


class Terms(Component):
    """The data and weights of up to `room` terms, on the last axis. The first `count` are in use."""

    loss: Loss
    data: PyTree
    weights: Float[Array, " padded"]
    count: IntScalar
    room: int = static()

    @staticmethod
    def empty(loss: Loss, z_shapes: PyTree, room: int) -> Terms:
        if isinstance(loss.function, Features):
            return _Coefficients.zero(loss, loss.function, z_shapes)
        padded = room + _longest_block(room) - 1
        data = jax.tree.map(lambda z: jnp.zeros((*z.shape, padded), z.dtype), z_shapes)
        return Terms(loss, data, jnp.zeros(padded, checks.float_type()), jnp.zeros((), jnp.int32), room)

    @property
    def longest_block(self) -> int:
        """The most terms that may be read at once."""
        return _longest_block(self.room)

    @property
    def latest(self) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[..., jnp.maximum(self.count - 1, 0)], self.data)

    @property
    def source(self) -> Loss:
        """The loss whose data `append` takes."""
        return self.loss

    @property
    def mass(self) -> Scalar:
        """The sum of the weights' absolute values."""
        return jnp.abs(self.weights).sum()

    def conformed(self, z: PyTree) -> PyTree:
        """`z` in the types that are stored."""
        return jax.tree.map(lambda stored, leaf: jnp.asarray(leaf, stored.dtype), self.data, z)

    def scaled(self, factor: Scalar | float) -> Self:
        return self._with(weights=factor * self.weights)

    def rewound(self) -> Self:
        """The same storage, to be filled again from its start once all weights are 0."""
        return self._with(count=0 * self.count)

    def block(self, start: IntScalar, length: int) -> tuple[PyTree, Float[Array, " length"]]:
        """The data and weights of consecutive terms. Those not in use have weight 0."""
        return jax.tree.map(
            lambda leaf: lax.dynamic_slice_in_dim(leaf, start, length, -1, allow_negative_indices=False),
            (self.data, self.weights),
        )

    def append(self, z: PyTree, weight: Scalar | float) -> Self:
        def store(stored: Array, leaf: Array) -> Array:
            # The rest of the block is read with weight 0, so it must hold valid data: 0 * NaN is NaN.
            repeated = jnp.broadcast_to(leaf[..., None], (*leaf.shape, self.longest_block))
            return lax.dynamic_update_slice_in_dim(stored, repeated, self.count, -1)

        # With no room left the sum turns NaN, where it would otherwise lose a term silently.
        weight = jnp.where(self.count < self.room, weight, jnp.nan)
        weights = self.weights.at[jnp.minimum(self.count, self.room - 1)].set(weight)
        return self._with(data=jax.tree.map(store, self.data, z), weights=weights, count=self.count + 1)


class _Coefficients(Terms):
    """Any number of losses that are linear in features, as one term whose data is their coefficients' sum."""

    original: Loss
    residue: Array
    total_weight: Array

    @classmethod
    def zero(cls, loss: Loss, function: Features, z_shapes: PyTree) -> Self:
        theta = jax.eval_shape(lambda z: jnp.asarray(loss.in_context(function.coefficients, z)), z_shapes)
        summed = loss._with(function=Features(_as_given, function.features))
        data, residue = RunningSum.zeros((*theta.shape, 1))
        return cls(summed, data, jnp.ones(1), jnp.int32(1), 1, loss, residue, jnp.zeros(()))

    @property
    def source(self) -> Loss:
        return self.original

    @property
    def mass(self) -> Scalar:
        return self.total_weight

    def conformed(self, z: PyTree) -> PyTree:
        return jax.tree.map(jnp.asarray, z)

    def scaled(self, factor: Scalar | float) -> Self:
        data, residue = RunningSum(self.data, self.residue).scaled(factor)
        return self._with(data=data, residue=residue, total_weight=jnp.abs(factor) * self.total_weight)

    def rewound(self) -> Self:
        return self

    def append(self, z: PyTree, weight: Scalar | float) -> Self:
        assert isinstance(self.original.function, Features)
        theta = jnp.asarray(self.original.in_context(self.original.function.coefficients, z), self.data.dtype)
        data, residue = RunningSum(self.data, self.residue).add(weight * theta[..., None])
        return self._with(data=data, residue=residue, total_weight=self.total_weight + jnp.abs(weight))


def _as_given(coefficients: Array, *context: PyTree) -> Array:
    return coefficients


def _longest_block(room: int) -> int:
    most = _CPU_BLOCK if jax.default_backend() == "cpu" else _ACCELERATOR_BLOCK
    return min(most, 1 << (room - 1).bit_length())
