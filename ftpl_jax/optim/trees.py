"""Arithmetic on parameters of any precision, and look-ups in an optimizer's state."""

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from ftpl_jax import checks
from ftpl_jax.components import PyTree


def widened(tree: PyTree) -> PyTree:
    """At least float32: in float16, 1e-8 is 0 and the square of 256 is infinite."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, jnp.float32)), tree)


def zeros(tree: PyTree) -> PyTree:
    """Zeros to keep sums in, so at least float32: in bfloat16, 0.999 v rounds back to v."""
    return jax.tree.map(lambda leaf: jnp.zeros(jnp.shape(leaf), jnp.result_type(leaf, jnp.float32)), tree)


def cast_like(tree: PyTree, model: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf, like: jnp.asarray(leaf, jnp.result_type(like)), tree, model)


def scalar(value: ArrayLike) -> Array:
    return jnp.asarray(value, checks.float_type())


def inner(first: PyTree, second: PyTree) -> Array:
    return scalar(jnp.real(optax.tree.vdot(widened(first), widened(second))))


def norm(tree: PyTree) -> Array:
    return jnp.sqrt(inner(tree, tree))


def clipped(tree: PyTree, radius: ArrayLike | None) -> PyTree:
    """Project on the Euclidean ball, if there is one."""
    if radius is None:
        return tree
    return cast_like(optax.projections.projection_l2_ball(widened(tree), scalar(radius)), tree)


def nodes[Node](state: PyTree, kind: type[Node]) -> list[Node]:
    """Every part of a state that has this type, however deep in chains and wrappers."""
    parts = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, kind))
    return [part for part in parts if isinstance(part, kind)]


def only[Node](state: PyTree, kind: type[Node], source: str) -> Node:
    found = nodes(state, kind)
    if len(found) != 1:
        raise ValueError(f"this needs the state of one {source}, and the state given holds {len(found)}")
    return found[0]
