"""A batching rule that merges the axis of seeds into the last axis, which holds the points."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core.components import PyTree

ColumnFunction = Callable[[Any, PyTree], PyTree]


def columnwise(function: ColumnFunction, unshared: ColumnFunction | None = None) -> ColumnFunction:
    """Wrap `function(shared, columns)`, whose columns do not affect each other. They are the last axis.

    `vmap` would put seeds in front, leaving a last axis of a few starts that vectorises badly. When
    only `columns` is mapped, the wrapper instead makes one call with a longer last axis. When `shared` is
    mapped too, it maps `unshared`, which defaults to `function`.
    """
    wrapper = jax.custom_batching.custom_vmap(function)

    @wrapper.def_vmap
    def _(size: int, mapped: list[PyTree], shared: Any, columns: PyTree) -> tuple[PyTree, PyTree]:
        def merge(leaf: Array, is_mapped: bool) -> Array:
            leaf = leaf if is_mapped else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return jnp.moveaxis(leaf, 0, -1).reshape(*leaf.shape[1:-1], -1)

        def split(leaf: Array) -> Array:
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], -1, size), -1, 0)

        if any(jax.tree.leaves(mapped[0])):
            axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, tuple(mapped))
            result = jax.vmap(unshared or function, axes)(shared, columns)
        else:
            result = jax.tree.map(split, wrapper(shared, jax.tree.map(merge, columns, mapped[1])))
        return result, jax.tree.map(lambda _: True, result)

    return wrapper
