"""What a study trains, and what can be known of its runs without running them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import numpy as np
import optax
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.fingerprints import as_numpy, digest_of_arrays, joined
from ftpl_jax._jax.tracing import program_of
from ftpl_jax.optim.conversion import transformation
from ftpl_jax.training import steps
from ftpl_jax.training.steps import Carry, Loss, Maker

_SEED = jax.ShapeDtypeStruct((), np.uint32)


@dataclass(frozen=True)
class Plan:
    """`batches` and `held_out` are stacked along a leading axis."""

    loss: Loss
    init: Callable[[Array], PyTree]
    optimizers: Mapping[str, Maker]
    batches: PyTree
    held_out: PyTree
    key: Array

    def __post_init__(self) -> None:
        value = jax.eval_shape(self.loss, self._params, self._batch)
        if getattr(value, "shape", None) != ():
            raise ValueError(f"loss(params, batch) must return one number, such as a mean; got {value}")

    @property
    def steps(self) -> int:
        return len(jax.tree.leaves(self.batches)[0])

    @cached_property
    def carries(self) -> dict[str, Carry]:
        """The shapes of one run's parameters and state, for each optimizer."""

        def state(name: str, params: PyTree, rate: Array, seed: Array) -> optax.OptState:
            made = transformation(
                f"optimizers[{name!r}](rate)", self.optimizers[name](rate), "optax.adam(rate)"
            )
            return steps.initial_state(lambda _: made, self.key, params, rate, seed)

        return {
            name: Carry(self._params, jax.eval_shape(partial(state, name), self._params, _rate(), _SEED))
            for name in self.optimizers
        }

    @cached_property
    def bytes_per_run(self) -> int:
        """A generous estimate: all that the backward pass keeps, and two of the gradient and the carry."""

        def backward_pass(params: PyTree, batch: PyTree) -> PyTree:
            return jax.vjp(lambda at: self.loss(at, batch), params)[1]

        kept = jax.eval_shape(backward_pass, self._params, self._batch)
        return size(kept) + 2 * (size(self._params) + max(map(size, self.carries.values())))

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """For each optimizer, a hash of the programs and the data that decide its runs."""
        params = self._params
        batch = self._batch
        shared = (
            _program(partial(steps.initial_params, self.init), self.key, _SEED),
            _program(jax.value_and_grad(self.loss), params, batch),
            digest_of_arrays([self.batches, self.held_out, as_numpy(self.key)]),
        )
        value = jax.eval_shape(self.loss, params, batch)
        return {
            name: joined(
                *shared,
                _program(partial(steps.initial_state, make), self.key, params, _rate(), _SEED),
                _program(
                    partial(steps.updated, self.loss, make), batch, self.carries[name], _rate(), value, params
                ),
            )
            for name, make in self.optimizers.items()
        }

    @cached_property
    def _params(self) -> PyTree:
        return jax.eval_shape(partial(steps.initial_params, self.init), self.key, _SEED)

    @cached_property
    def _batch(self) -> PyTree:
        return jax.eval_shape(lambda batch: batch, jax.tree.map(lambda leaf: leaf[0], self.batches))


def size(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _rate() -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((), checks.float_type())


def _program(function: Callable[..., PyTree], *arguments: PyTree) -> str:
    return program_of(function, *arguments)[0].fingerprint
