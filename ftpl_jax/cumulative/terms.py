"""Storage for the terms of a sum of losses."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax import checks
from ftpl_jax.components import Component, PyTree, static
from ftpl_jax.losses import Loss

LONGEST_BLOCK = 64


class Terms(Component):
    """The data and weights of up to `room` terms, on the last axis. The first `count` are in use."""

    loss: Loss
    data: PyTree
    weights: Array
    count: Array
    room: int = static()

    @classmethod
    def empty(cls, loss: Loss, z_shapes: PyTree, room: int) -> Self:
        padded = room + _longest_block(room) - 1
        data = jax.tree.map(lambda z: jnp.zeros((*z.shape, padded), z.dtype), z_shapes)
        return cls(loss, data, jnp.zeros(padded, checks.float_type()), jnp.zeros((), jnp.int32), room)

    @property
    def longest_block(self) -> int:
        """The most terms that may be read at once."""
        return _longest_block(self.room)

    @property
    def latest(self) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[..., jnp.maximum(self.count - 1, 0)], self.data)

    @property
    def sequence(self) -> PyTree:
        """The data, with the rounds on the leading axis."""
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf[..., : self.room], -1, 0), self.data)

    def block(self, start: Array, length: int) -> tuple[PyTree, Array]:
        """The data and weights of consecutive terms. Those not in use have weight 0."""
        return jax.tree.map(
            lambda leaf: lax.dynamic_slice_in_dim(leaf, start, length, -1, allow_negative_indices=False),
            (self.data, self.weights),
        )

    def append(self, z: PyTree, weight: Array | float) -> Self:
        def store(stored: Array, leaf: Array) -> Array:
            # The rest of the block is read with weight 0, so it must hold valid data: 0 * NaN is NaN.
            repeated = jnp.broadcast_to(leaf[..., None], (*leaf.shape, self.longest_block))
            return lax.dynamic_update_slice_in_dim(stored, repeated, self.count, -1)

        # With no room left the sum turns NaN, where it would otherwise lose a term silently.
        weight = jnp.where(self.count < self.room, weight, jnp.nan)
        weights = self.weights.at[jnp.minimum(self.count, self.room - 1)].set(weight)
        return self._with(data=jax.tree.map(store, self.data, z), weights=weights, count=self.count + 1)


def _longest_block(room: int) -> int:
    return min(LONGEST_BLOCK, 1 << (room - 1).bit_length())
