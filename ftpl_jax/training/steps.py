"""The pure functions of a study.

A trial is one optimizer at one rate from one seed. A group is some trials of one optimizer, stacked along a
leading axis. A pack is some groups that advance together.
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
OptimizerFactory = Callable[[Array], optax.GradientTransformation]
# Folded into the study's key, to give the parameters and the optimizers separate random streams.
_PARAMS_STREAM = 0
_OPTIMIZER_STREAM = 1


class Carry(NamedTuple):
    params: PyTree
    state: optax.OptState


def over_trials(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`vmap` over a group. A lone trial skips it, since `vmap` batches products and runs every branch."""

    def mapped(*rows: PyTree) -> PyTree:
        if len(jax.tree.leaves(rows)[0]) > 1:
            return jax.vmap(function)(*rows)
        lone = jax.tree.map(lambda leaf: leaf[0], rows)
        return jax.tree.map(lambda leaf: leaf[None], function(*lone))

    return mapped


def initial_params(init: Callable[[Array], PyTree], key: Array, seed: Array) -> PyTree:
    params = init(jax.random.fold_in(jax.random.fold_in(key, _PARAMS_STREAM), seed))
    return trees.cast_like(params, params)  # turns Python numbers into arrays of a definite type


def initial_state(
    make: OptimizerFactory, key: Array, params: PyTree, rate: Array, seed: Array
) -> optax.OptState:
    """The optimizer's state, with the seed mixed into its keys: else all seeds would share its draws."""
    salt = jax.random.bits(jax.random.fold_in(key, _OPTIMIZER_STREAM), dtype=jnp.uint32) + seed

    def reseeded(part: Any) -> Any:
        if isinstance(part, Stream):
            return Stream.of(part.at(salt))
        return jax.random.fold_in(part, salt) if is_key(part) else trees.cast_like(part, part)

    return jax.tree.map(reseeded, make(rate).init(params), is_leaf=lambda part: isinstance(part, Stream))


def updated(
    loss: Loss,
    make: OptimizerFactory,
    batch: PyTree,
    carry: Carry,
    rate: Array,
    value: Array,
    gradient: PyTree,
) -> Carry:
    def value_fn(point: PyTree) -> Array:
        return loss(trees.unmasked(point, carry.params), batch)

    updates, state = transformation("optimizer", make(rate), "optax.adam(rate)").update(
        gradient, carry.state, carry.params, value=value, grad=gradient, value_fn=value_fn
    )
    return Carry(optax.apply_updates(carry.params, updates), state)


def advance(
    loss: Loss,
    factories: Sequence[OptimizerFactory],
    pack: list[Carry],
    rates: Array,
    batches: PyTree,
    count: Array,
) -> tuple[list[Carry], list[dict[str, Array]]]:
    """Take a step on each of the first `count` batches. Also gives each group's curves, as [step, trial]."""
    length = len(jax.tree.leaves(batches)[0])
    group_size = rates.shape[1]

    def step(index: Array, progress: tuple[list[Carry], PyTree]) -> tuple[list[Carry], PyTree]:
        pack, curves = progress
        batch = jax.tree.map(lambda leaf: leaf[index], batches)
        # One gradient for all the groups: the model is compiled once, however many optimizers there are.
        params = jax.tree.map(lambda *parts: jnp.concatenate(parts), *(carry.params for carry in pack))
        values_and_gradients = over_trials(lambda at: jax.value_and_grad(loss)(at, batch))(params)
        moved = []
        measured = []
        for group, (make, carry) in enumerate(zip(factories, pack, strict=True)):
            own = partial(
                lax.slice_in_dim, start_index=group * group_size, limit_index=(group + 1) * group_size
            )
            values, gradients = jax.tree.map(own, values_and_gradients)
            moved.append(
                over_trials(partial(updated, loss, make, batch))(carry, rates[group], values, gradients)
            )
            measured.append({"loss": trees.scalar(values), **measurements(moved[-1].state)})
        return moved, jax.tree.map(lambda curve, now: curve.at[index].set(now), curves, measured)

    blank = trees.scalar(jnp.zeros((length, group_size)))
    curves = [dict.fromkeys(["loss", *measurements(carry.state)], blank) for carry in pack]
    return lax.fori_loop(0, count, step, (pack, curves))


def mean_loss(loss: Loss, batches: PyTree, params: PyTree) -> Array:
    return trees.scalar(lax.map(partial(loss, params), batches)).mean()
