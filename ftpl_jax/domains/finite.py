"""A list of actions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax import checks
from ftpl_jax.components import PyTree
from ftpl_jax.domains.base import Domain


class Finite(Domain):
    """The rows of an array, or of a pytree of arrays, as real numbers. The default oracle tries them all.

    For n experts use `Finite(np.eye(n))`: each then gets its own noise, and `x @ z` picks its loss.

    Example:
        >>> fj.Finite([[0, 0], [1, 2], [4, 4]]).centre.tolist()
        [1.0, 2.0]
    """

    members: Array  # as columns

    def __init__(self, actions: PyTree) -> None:
        actions = checks.rows("actions", actions)
        self._lay_out(None, jax.tree.map(lambda leaf: leaf[0], actions))
        flat = [leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(actions)]
        self._set(members=np.hstack(flat).T.astype(np.float64))

    @property
    def cube_dim(self) -> int:
        return 1

    @property
    def middle(self) -> Array:
        return self.nearest(jnp.mean(self.members, 1))

    @property
    def widths(self) -> Array:
        return jnp.ptp(self.members, 1)

    @property
    def l1_diameter(self) -> Array:
        from_first = jnp.abs(self.members - self.members[:, :1]).sum(0).max()
        return jnp.minimum(self.widths.sum(), 2 * jnp.minimum(from_first, jnp.abs(self.members).sum(0).max()))

    @property
    def reach(self) -> Array:
        return jnp.linalg.norm(self.members - self.middle[:, None], axis=0).max()

    def project(self, points: Array) -> Array:
        return self._chosen(jnp.sum((self.members[..., None] - points[:, None]) ** 2, 0).argmin(0))

    def from_cube(self, unit: Array) -> Array:
        return self._chosen((unit[0] * self.members.shape[1]).astype(int))

    def furthest(self, directions: Array) -> Array:
        return self._chosen(jnp.matmul(self.members.T, directions, precision="highest").argmax(0))

    def face(self, points: Array, gradients: Array) -> Callable[[Array], Array]:
        return jnp.zeros_like

    def _chosen(self, indices: Any) -> Array:
        return jnp.asarray(self.members)[:, indices]
