"""A list of actions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from ftpl_jax._core import checks
from ftpl_jax._core.actions import flattened
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import Points, Scalar, Vector
from ftpl_jax.problems.domains.base import Domain

_FEW_COORDINATES = 8  # above this, a matrix product finds distances far faster than differences do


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
        self.lay_out(None, jax.tree.map(lambda leaf: leaf[0], actions))
        self._set(members=flattened(actions, batch_axes=1).T.astype(np.float64))

    def _arguments(self, changes: dict[str, Any]) -> dict[str, Any]:
        return {"actions": self.unflatten(self.members.T)}

    @property
    def listed_actions(self) -> Float[Array, "dim actions"]:
        return jnp.asarray(self.members)

    # Known without putting the list on a device.
    is_convex = False
    is_solved_exactly = True

    @property
    def cube_dim(self) -> int:
        return 1

    @property
    def middle(self) -> Vector:
        return self._chosen(self._closest(jnp.mean(self.members, 1, keepdims=True)))[:, 0]

    @property
    def widths(self) -> Vector:
        return jnp.ptp(self.members, 1)

    @property
    def l1_diameter(self) -> Scalar:
        from_first = jnp.abs(self.members - self.members[:, :1]).sum(0).max()
        return jnp.minimum(self.widths.sum(), 2 * jnp.minimum(from_first, jnp.abs(self.members).sum(0).max()))

    @property
    def reach(self) -> Scalar:
        return jnp.linalg.norm(self.members - self.middle[:, None], axis=0).max()

    def project(self, points: Points) -> Points:
        points = lax.stop_gradient(jnp.asarray(points))
        if self.dim <= _FEW_COORDINATES:
            return self._chosen(self._closest(points))
        # Every action played is projected, and is nearly always a member, which a hash finds exactly.
        matches = (_hashes(self.members)[:, None] == _hashes(points)).argmax(0)
        is_member = (self._chosen(matches) == points).all(0)

        def search(_: tuple[Array, Array]) -> tuple[Array, Array]:
            return jnp.array(True), jnp.where(is_member, matches, self._closest(points))

        # Under `vmap` a `cond` would search every time. A loop is skipped when no seed needs it.
        _, indices = lax.while_loop(lambda found: ~found[0], search, (is_member.all(), matches))
        return self._chosen(indices)

    def from_cube(self, unit: Float[Array, "cube_dim n"]) -> Points:
        return self._chosen((unit[0] * self.members.shape[1]).astype(int))

    def furthest(self, directions: Points) -> Points:
        return self._chosen(jnp.matmul(self.members.T, directions, precision="highest").argmax(0))

    def face(self, points: Points, gradients: Points) -> Callable[[Points], Points]:
        return jnp.zeros_like

    def _closest(self, points: Points) -> Int[Array, " n"]:
        if self.dim <= _FEW_COORDINATES:
            return jnp.sum((self.members[..., None] - points[:, None]) ** 2, 0).argmin(0)
        mean = jnp.mean(self.members, 1, keepdims=True)  # far from 0, the product would lose its digits
        products = jnp.matmul((self.members - mean).T, points - mean, precision="highest")
        return (jnp.sum((self.members - mean) ** 2, 0)[:, None] - 2 * products).argmin(0)

    def _chosen(self, indices: Any) -> Points:
        return jnp.asarray(self.members)[:, indices]


def _hashes(columns: Array) -> Array:
    bits = lax.bitcast_convert_type(jnp.asarray(columns, jnp.float32), jnp.uint32)
    factors = np.random.default_rng(0).integers(2**32, size=(len(bits), 1), dtype=np.uint32) | 1
    return jnp.sum((bits ^ bits >> 16) * factors, 0, dtype=jnp.uint32)
