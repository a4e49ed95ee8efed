"""A stream of batches, read once, so that every run meets the same ones even if the stream shuffles."""

import hashlib
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile

import jax
import jax.numpy as jnp
import numpy as np

from ftpl_jax import checks
from ftpl_jax.components import PyTree


def record(name: str, batches: Iterable[PyTree], count: int, directory: Path | None) -> PyTree:
    """The first `count` batches, stacked in temporary files: they need not fit in memory."""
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
                f"batch 0 is {_described(first)}, and batch {number} is {_described(batch)}"
            )
        for stack, leaf in zip(stacks, jax.tree.leaves(batch), strict=True):
            stack[number] = leaf
    if number + 1 < count:
        raise ValueError(f"{name} ended after {number + 1} batches, and {count} are needed")
    checks.fits_precision(name, stacks)
    return jax.tree.unflatten(structure, stacks)


def digest(arrays: PyTree) -> str:
    summary = hashlib.sha256(_described(arrays).encode())
    for leaf in jax.tree.leaves(arrays):
        summary.update(np.ascontiguousarray(leaf).view(np.uint8).data)
    return summary.hexdigest()


def _layout(batch: PyTree) -> tuple[object, list[object]]:
    leaves, structure = jax.tree.flatten(batch)
    return structure, [(leaf.dtype, leaf.shape) for leaf in leaves]


def _described(batch: PyTree) -> str:
    return str(jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", batch))
