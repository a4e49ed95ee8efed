"""Actions as vectors. An action is an array or any pytree of arrays, and its leaves are laid end to end."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from ftpl_jax._core.components import PyTree


def flattened(actions: PyTree, batch_axes: int = 0, xp: Any = np) -> Any:
    """Join the leaves into one last axis of coordinates, keeping the first `batch_axes` axes.

    `xp` is `numpy` or `jax.numpy`.
    """
    leaves = jax.tree.leaves(actions)
    return xp.concatenate([xp.reshape(leaf, (*np.shape(leaf)[:batch_axes], -1)) for leaf in leaves], -1)


def split_into(shapes: Iterable[Sequence[int]], vectors: Any) -> list[Any]:
    """The leaves that `flattened` joined. Leading batch axes are kept."""
    leaves = []
    first = 0
    for shape in shapes:
        end = first + math.prod(shape)
        leaves.append(vectors[..., first:end].reshape((*vectors.shape[:-1], *shape)))
        first = end
    return leaves
