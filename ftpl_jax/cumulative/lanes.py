"""Keeps seeds and starts together on the last axis, whoever calls `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax.components import PyTree

LaneFunction = Callable[[Any, PyTree], PyTree]


def lanewise(function: LaneFunction, unshared: LaneFunction | None = None) -> LaneFunction:
    """Wrap `function(shared, lanes)`, which treats the last axis of `lanes` and of its result independently.

    `vmap` would put seeds in front, leaving a last axis of a few starts that vectorises badly. When
    only `lanes` is mapped, the wrapper instead makes one call with a longer last axis. When `shared` is
    mapped too, it maps `unshared`, which defaults to `function`.
    """
    wrapper = jax.custom_batching.custom_vmap(function)

    @wrapper.def_vmap
    def _(size: int, mapped: list[PyTree], shared: Any, lanes: PyTree) -> tuple[PyTree, PyTree]:
        def merge(leaf: Array, is_mapped: bool) -> Array:
            leaf = leaf if is_mapped else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return jnp.moveaxis(leaf, 0, -1).reshape(*leaf.shape[1:-1], -1)

        def split(leaf: Array) -> Array:
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], -1, size), -1, 0)

        if any(jax.tree.leaves(mapped[0])):
            axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, tuple(mapped))
            result = jax.vmap(unshared or function, axes)(shared, lanes)
        else:
            result = jax.tree.map(split, wrapper(shared, jax.tree.map(merge, lanes, mapped[1])))
        return result, jax.tree.map(lambda _: True, result)

    return wrapper
