"""The gradient steps that the simulator's learners and the optimizers share. Points are any pytrees."""

from collections.abc import Callable

import jax
from jax.typing import ArrayLike

from ftpl_jax._core.components import PyTree

Projection = Callable[[PyTree], PyTree]


def descent_step(
    point: PyTree, gradient: PyTree, eta: ArrayLike, project: Projection | None = None
) -> PyTree:
    """Online gradient descent: project(point - eta gradient). Each leaf keeps its type."""
    moved = jax.tree.map(lambda x, g: (x - eta * g).astype(x.dtype), point, gradient)
    return moved if project is None else project(moved)


def optimistic_step(
    anchor: PyTree, gradient: PyTree, hint: PyTree, eta: ArrayLike, project: Projection | None = None
) -> tuple[PyTree, PyTree]:
    """Optimistic OGD. Returns the next anchor, x_1 - eta (g_1 + ... + g_t), and the point to play.

    That is project(anchor - eta hint). The anchor itself is never projected.
    """
    anchor = descent_step(anchor, gradient, eta)
    return anchor, descent_step(anchor, hint, eta, project)
