"""What a study trains, and what can be known of its trials without running them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.fingerprints import as_numpy, described, digest_of_arrays, joined
from ftpl_jax._jax.tracing import program_of
from ftpl_jax.optim.conversion import transformation
from ftpl_jax.training import steps
from ftpl_jax.training.steps import Carry, Loss, OptimizerFactory

_ABSTRACT_SEED = jax.ShapeDtypeStruct((), np.uint32)


@dataclass(frozen=True)
class Plan:
    """The arguments of `train` that decide the results. `record` has stacked `batches` and `held_out`."""

    loss: Loss
    init: Callable[[Array], PyTree]
    optimizers: Mapping[str, OptimizerFactory]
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
        """The shapes of one trial's parameters and state, for each optimizer."""

        def state(name: str, params: PyTree, rate: Array, seed: Array) -> optax.OptState:
            made = transformation(
                f"optimizers[{name!r}](rate)", self.optimizers[name](rate), "optax.adam(rate)"
            )
            return steps.initial_state(lambda _: made, self.key, params, rate, seed)

        return {
            name: Carry(
                self._params,
                jax.eval_shape(partial(state, name), self._params, _abstract_rate(), _ABSTRACT_SEED),
            )
            for name in self.optimizers
        }

    @cached_property
    def bytes_per_trial(self) -> int:
        """A generous estimate: what the backward pass keeps, and twice the gradient and the carry."""

        def backward_pass(params: PyTree, batch: PyTree) -> PyTree:
            return jax.vjp(lambda at: self.loss(at, batch), params)[1]

        kept = jax.eval_shape(backward_pass, self._params, self._batch)
        return bytes_of(kept) + 2 * (bytes_of(self._params) + max(map(bytes_of, self.carries.values())))

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """For each optimizer, a hash of the programs and the data that decide its trials."""
        params = self._params
        batch = self._batch
        shared = (
            _program(partial(steps.initial_params, self.init), self.key, _ABSTRACT_SEED),
            _program(jax.value_and_grad(self.loss), params, batch),
            digest_of_arrays([self.batches, self.held_out, as_numpy(self.key)]),
        )
        value = jax.eval_shape(self.loss, params, batch)
        return {
            name: joined(
                *shared,
                _program(
                    partial(steps.initial_state, make), self.key, params, _abstract_rate(), _ABSTRACT_SEED
                ),
                _program(
                    partial(steps.updated, self.loss, make),
                    batch,
                    self.carries[name],
                    _abstract_rate(),
                    value,
                    params,
                ),
            )
            for name, make in self.optimizers.items()
        }

    @cached_property
    def _params(self) -> PyTree:
        return jax.eval_shape(partial(steps.initial_params, self.init), self.key, _ABSTRACT_SEED)

    @cached_property
    def _batch(self) -> PyTree:
        return jax.eval_shape(lambda batch: batch, jax.tree.map(lambda leaf: leaf[0], self.batches))


def record(name: str, batches: Iterable[PyTree], count: int, directory: Path | None) -> PyTree:
    """The first `count` batches, stacked in temporary files, so that they need not fit in memory.

    The stream is read once, and every trial meets the same batches even if the stream shuffles.
    """
    stream = (jax.tree.map(np.asarray, batch) for batch in islice(batches, count))
    first = next(stream, None)
    if not jax.tree.leaves(first):
        raise ValueError(f"{name} is empty")

    def blank(leaf: np.ndarray) -> np.ndarray:
        if not (jnp.issubdtype(leaf.dtype, jnp.number) or leaf.dtype == bool) or not leaf.size:
            raise TypeError(f"each item of {name} must be a batch of numbers, and the first holds {leaf!r}")
        with TemporaryFile(dir=directory) as file:
            return np.asarray(np.memmap(file, leaf.dtype, "w+", shape=(count, *leaf.shape)))

    stacks, structure = jax.tree.flatten(jax.tree.map(blank, first))
    expected = _layout(first)
    for number, batch in enumerate(chain([first], stream)):
        if _layout(batch) != expected:
            raise ValueError(
                f"all of {name} must have one shape and type: "
                f"batch 0 is {described(first)}, and batch {number} is {described(batch)}"
            )
        for stack, leaf in zip(stacks, jax.tree.leaves(batch), strict=True):
            stack[number] = leaf
    if number + 1 < count:
        raise ValueError(f"{name} ended after {number + 1} batches, and {count} are needed")
    recorded = jax.tree.unflatten(structure, stacks)
    checks.fits_precision(name, recorded)
    checks.holds_whole_numbers(name, recorded)
    return recorded


def _layout(batch: PyTree) -> tuple[object, list[object]]:
    leaves, structure = jax.tree.flatten(batch)
    return structure, [(leaf.dtype, leaf.shape) for leaf in leaves]


def bytes_of(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _abstract_rate() -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((), checks.float_type())


def _program(function: Callable[..., PyTree], *arguments: PyTree) -> str:
    return program_of(function, *arguments)[0].fingerprint
