"""Arithmetic on parameters of any precision, and look-ups in an optimizer's state."""

import sys

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree


def widened(tree: PyTree) -> PyTree:
    """The tree in at least float32. In float16, 1e-8 is 0 and the square of 256 is infinite."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, jnp.float32)), tree)


def zeros(tree: PyTree) -> PyTree:
    """Zeros with the tree's sharding, in at least float32: in bfloat16, 0.999 v rounds back to v."""
    return jax.tree.map(lambda leaf: jnp.zeros_like(leaf, jnp.result_type(leaf, jnp.float32)), tree)


def cast_like(tree: PyTree, model: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf, like: jnp.asarray(leaf, jnp.result_type(like)), tree, model)


def scalar(value: ArrayLike) -> Array:
    return jnp.asarray(value, checks.float_type())


def inner(first: PyTree, second: PyTree) -> Array:
    # Not `vdot`, which flattens its arguments and so refuses sharded ones.
    products = jax.tree.map(lambda a, b: jnp.sum((a.conj() * b).real), widened(first), widened(second))
    return scalar(sum(jax.tree.leaves(products)))


def norm(tree: PyTree) -> Array:
    unit, _, length = _rescaled(tree)
    return scalar(unit * length)


def cosine(first: PyTree, second: PyTree) -> Array:
    """The cosine of the angle between two trees, or 0 if either is 0."""
    _, first_scaled, first_length = _rescaled(first)
    _, second_scaled, second_length = _rescaled(second)
    lengths = first_length * second_length
    return inner(first_scaled, second_scaled) / jnp.where(lengths > 0, lengths, 1)


def clipped(tree: PyTree, radius: ArrayLike | None) -> PyTree:
    """Project on the Euclidean ball, if there is one."""
    if radius is None:
        return tree
    unit, scaled, length = _rescaled(tree)
    inside = unit * length <= scalar(radius)
    on_sphere = optax.tree.scale(scalar(radius) / jnp.where(inside, 1, length), scaled)
    return optax.tree.where(inside, tree, cast_like(on_sphere, tree))


def _rescaled(tree: PyTree) -> tuple[Array, PyTree, Array]:
    """Divide the tree by a unit near its largest entry, so that its squares neither overflow nor vanish.

    Returns:
        The unit, the divided tree, and the norm of the divided tree.
    """
    tree = widened(tree)
    largest = jnp.zeros((), jnp.float32)
    for leaf in jax.tree.leaves(tree):
        largest = jnp.maximum(largest, jnp.max(jnp.abs(leaf), initial=0))
    tiny = jnp.finfo(largest.dtype).tiny
    unit = jax.lax.stop_gradient(jnp.clip(largest, tiny, 1 / tiny))  # XLA flushes a smaller 1 / unit to 0
    scaled = jax.tree.map(lambda leaf: leaf / unit, tree)
    return unit, scaled, jnp.sqrt(inner(scaled, scaled))


def is_masked(part: PyTree) -> bool:
    """Whether this is what `optax.masked` leaves in the place of the parameters that it hides."""
    return isinstance(part, optax.MaskedNode)


def unmasked(tree: PyTree, whole: PyTree) -> PyTree:
    """The tree, with the parts that `optax.masked` hid taken from `whole`."""
    return jax.tree.map(lambda part, held: held if is_masked(part) else part, tree, whole, is_leaf=is_masked)


def moved(params: PyTree, steps: PyTree) -> PyTree:
    """Add to each parameter the step of its name. Masked ones have none, and NNX's variables stay wrapped."""
    nnx = sys.modules.get("flax.nnx")

    def is_variable(part: PyTree) -> bool:
        return nnx is not None and isinstance(part, nnx.Variable)

    def name(path: jax.tree_util.KeyPath) -> tuple[str, ...]:
        return tuple(jax.tree_util.keystr((entry,), simple=True) for entry in path)

    waiting = {name(path): step for path, step in jax.tree.leaves_with_path(steps)}

    def add(path: jax.tree_util.KeyPath, part: PyTree) -> PyTree:
        step = waiting.pop(name(path), None)
        return part if step is None else jax.tree.map(lambda leaf: optax.apply_updates(leaf, step), part)

    result = jax.tree.map_with_path(add, params, is_leaf=is_variable)
    if waiting:
        raise ValueError(f"these are not the state's parameters: they lack {'/'.join(min(waiting))!r}")
    return result


def nodes[Node](state: PyTree, kind: type[Node]) -> list[Node]:
    """Every part of a state that has this type, however deep in chains and wrappers."""
    parts = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, kind))
    return [part for part in parts if isinstance(part, kind)]


def only[Node](state: PyTree, kind: type[Node], source: str) -> Node:
    found = nodes(state, kind)
    if len(found) != 1:
        raise ValueError(f"this needs the state of one {source}, and the state given holds {len(found)}")
    # An `nnx.Optimizer` wraps each array in a variable. Flax is optional, and loaded if there is one.
    nnx = sys.modules.get("flax.nnx")
    return found[0] if nnx is None else nnx.as_pure(found[0])
