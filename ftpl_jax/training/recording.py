"""A stream of batches, read once, so that every run meets the same ones even if the stream shuffles."""

from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile

import jax
import jax.numpy as jnp
import numpy as np

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.fingerprints import described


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
