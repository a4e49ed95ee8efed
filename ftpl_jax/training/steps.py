"""The pure functions of a study.

A strip is some runs of one optimizer, along a leading axis. A pack is some strips that advance together.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.fingerprints import is_key
from ftpl_jax.optim import trees
from ftpl_jax.optim.conversion import Stream, transformation
from ftpl_jax.optim.scores import measurements

Loss = Callable[[PyTree, PyTree], Array]
Maker = Callable[[Array], optax.GradientTransformation]
_PARAMS, _OPTIMIZER = range(2)


class Carry(NamedTuple):
    params: PyTree
    state: optax.OptState


def across(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`vmap`, except that a lone run is spared batched products and both sides of each branch."""

    def mapped(*rows: PyTree) -> PyTree:
        if len(jax.tree.leaves(rows)[0]) > 1:
            return jax.vmap(function)(*rows)
        return jax.tree.map(lambda leaf: leaf[None], function(*jax.tree.map(lambda leaf: leaf[0], rows)))

    return mapped


def initial_params(init: Callable[[Array], PyTree], key: Array, seed: Array) -> PyTree:
    params = init(jax.random.fold_in(jax.random.fold_in(key, _PARAMS), seed))
    return trees.cast_like(params, params)


def initial_state(make: Maker, key: Array, params: PyTree, rate: Array, seed: Array) -> optax.OptState:
    """The optimizer's state, with the seed mixed into its keys: else all seeds would share its draws."""
    salt = jax.random.bits(jax.random.fold_in(key, _OPTIMIZER), dtype=jnp.uint32) + seed

    def reseeded(part: Any) -> Any:
        if isinstance(part, Stream):
            return Stream.of(part.at(salt))
        return jax.random.fold_in(part, salt) if is_key(part) else trees.cast_like(part, part)

    return jax.tree.map(reseeded, make(rate).init(params), is_leaf=lambda part: isinstance(part, Stream))


def updated(
    loss: Loss, make: Maker, batch: PyTree, carry: Carry, rate: Array, value: Array, gradient: PyTree
) -> Carry:
    def value_fn(point: PyTree) -> Array:
        return loss(trees.unmasked(point, carry.params), batch)

    updates, state = transformation("optimizer", make(rate), "optax.adam(rate)").update(
        gradient, carry.state, carry.params, value=value, grad=gradient, value_fn=value_fn
    )
    return Carry(optax.apply_updates(carry.params, updates), state)


def advance(
    loss: Loss, makers: Sequence[Maker], pack: list[Carry], rates: Array, batches: PyTree, count: Array
) -> tuple[list[Carry], list[dict[str, Array]]]:
    """Take `count` steps on the first of `batches`. Gives each strip's curves too, as [step, run]."""
    length = len(jax.tree.leaves(batches)[0])
    width = rates.shape[1]

    def step(index: Array, progress: tuple[list[Carry], PyTree]) -> tuple[list[Carry], PyTree]:
        pack, curves = progress
        batch = jax.tree.map(lambda leaf: leaf[index], batches)
        # One gradient for all the strips: the model is compiled once, however many optimizers there are.
        params = jax.tree.map(lambda *parts: jnp.concatenate(parts), *(carry.params for carry in pack))
        slopes = across(lambda at: jax.value_and_grad(loss)(at, batch))(params)
        moved = []
        measured = []
        for place, (make, carry) in enumerate(zip(makers, pack, strict=True)):
            own = partial(lax.slice_in_dim, start_index=place * width, limit_index=(place + 1) * width)
            values, gradients = jax.tree.map(own, slopes)
            moved.append(across(partial(updated, loss, make, batch))(carry, rates[place], values, gradients))
            measured.append({"loss": trees.scalar(values), **measurements(moved[-1].state)})
        return moved, jax.tree.map(lambda curve, now: curve.at[index].set(now), curves, measured)

    blank = trees.scalar(jnp.zeros((length, width)))
    curves = [dict.fromkeys(["loss", *measurements(carry.state)], blank) for carry in pack]
    return lax.fori_loop(0, count, step, (pack, curves))


def mean_loss(loss: Loss, batches: PyTree, params: PyTree) -> Array:
    return trees.scalar(lax.map(partial(loss, params), batches)).mean()
