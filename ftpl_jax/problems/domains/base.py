"""The protocol that action sets follow.

Users see an action as an array or a pytree. Searches see it as a flat vector of length `dim`, and a
batch of them as the columns of a `[dim, n]` array, the layout that vectorises best.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Real

from ftpl_jax._core import checks
from ftpl_jax._core.actions import flattened, split_into
from ftpl_jax._core.components import Component, PyTree, overridden, package_class, static
from ftpl_jax._core.shapes import Key, Points, Scalar, Vector

if TYPE_CHECKING:
    from ftpl_jax.oracles import Oracle


class Domain(Component, ABC):
    """A compact set of actions.

    The user's loss sees an action as an array or a pytree. The methods here see it as a flat vector of length
    `dim`, and a batch of n actions as the columns of a `[dim, n]` array. `flatten` and `unflatten` convert.

    To write your own, extend `Box`, `Ball` or `Simplex`, or subclass this class. Call `lay_out` in the
    constructor, and define `middle`, `widths`, `project`, `from_cube`, `furthest` and `face` with
    `jax.numpy`. Override `listed_actions`, `exact_oracle` and `is_convex` to say what else the set can do.
    """

    structure: Any = static()
    shapes: tuple[tuple[int, ...], ...] = static()

    @property
    def dim(self) -> int:
        """The number of coordinates in an action."""
        return sum(map(math.prod, self.shapes))

    @property
    def centre(self) -> PyTree:
        """The action in the middle of the set."""
        return self.unflatten(self.middle)

    @property
    def listed_actions(self) -> Float[Array, "dim actions"] | None:
        """All its actions as columns, or None if it cannot list them. Searches then try every one."""
        return None

    @property
    def exact_oracle(self) -> "Oracle | None":
        """An oracle that finds the true minimum on this set, or None.

        Learners use it by default. So do the audit and the comparator, whose result then counts as proved.
        """
        return None

    @property
    def is_convex(self) -> bool:
        """Whether the points between two actions are actions too. Gradient learners need that."""
        return self.listed_actions is None

    @property
    def is_solved_exactly(self) -> bool:
        return self.exact_oracle is not None or self.listed_actions is not None

    @property
    def geometry(self) -> str | None:
        """The name of the set that the bounds may take it for, such as "Box"; or None."""
        ours = package_class(self)
        if ours is None or ours is Domain or overridden(self) - {"exact_oracle"}:
            return None
        return ours.__name__

    def flatten(self, action: PyTree) -> Real[Array, " dim"]:
        """An action as a vector."""
        leaves = [jnp.asarray(leaf) for leaf in self.structure.flatten_up_to(action)]
        return flattened(leaves, xp=jnp)

    def unflatten(self, vector: Any) -> PyTree:
        """The action that a vector stands for. Leading batch axes are kept."""
        return self.structure.unflatten(split_into(self.shapes, vector))

    def nearest(self, vector: Vector) -> Vector:
        """`project` for one vector."""
        return self.project(vector[:, None])[:, 0]

    def sample(self, key: Key, count: int) -> Points:
        """Uniformly random points, as columns."""
        margin = jnp.finfo(checks.float_type()).eps
        return self.from_cube(
            jax.random.uniform(key, (self.cube_dim, count), minval=margin, maxval=1 - margin)
        )

    @property
    def bounds(self) -> tuple[Vector, Vector]:
        """The corners of the smallest box that holds the set."""
        axes = jnp.eye(self.dim)
        return self.furthest(-axes).diagonal(), self.furthest(axes).diagonal()

    @property
    def l1_diameter(self) -> Scalar:
        """An upper bound on the l1 distance between two actions."""
        return self.widths.sum()

    @property
    def reach(self) -> Scalar | float:
        """An upper bound on the Euclidean distance from the centre to an action."""
        return jnp.linalg.norm(self.widths) / 2

    @property
    def cube_dim(self) -> int:
        """The dimension of the unit cube that `from_cube` maps."""
        return self.dim

    @property
    @abstractmethod
    def middle(self) -> Vector:
        """The centre as a vector."""

    @property
    @abstractmethod
    def widths(self) -> Vector:
        """The extent of each coordinate."""

    @abstractmethod
    def project(self, points: Points) -> Points:
        """The nearest point of the set to each column."""

    @abstractmethod
    def from_cube(self, unit: Float[Array, "cube_dim n"]) -> Points:
        """Map uniform columns of the open unit cube to uniform points of the set."""

    @abstractmethod
    def furthest(self, directions: Points) -> Points:
        """For each column, a point of the set that lies furthest in that direction."""

    @abstractmethod
    def face(self, points: Points, gradients: Points) -> Callable[[Points], Points]:
        """A function that projects moves, `[dim, n]`, onto the face of the set that each point lies on.

        Only the constraints that block a step against the point's gradient count. For a point in the
        interior, the function leaves the move as it is.
        """

    def lay_out(self, dim: int | None = None, like: PyTree = None, **vectors: PyTree) -> None:
        """Set the structure and shapes of an action. Call it from a constructor.

        Args:
            dim: The number of coordinates, if nothing else gives the action's shape. Defaults to 1.
            like: An example action. By default, the first of `vectors` that is not a single number.
            **vectors: Numbers or pytrees shaped like an action. Each is stored flat, in the field so named.
        """
        trees = {
            name: checks.numeric_arrays(name, checks.numbers_as_list(tree)) for name, tree in vectors.items()
        }
        shaped = [tree for tree in trees.values() if not _is_scalar(tree)]
        if like is None:
            like = shaped[0] if shaped else np.zeros(1 if dim is None else checks.whole("dim", dim))
        leaves, structure = jax.tree.flatten(like)
        self._set(structure=structure, shapes=tuple(np.shape(leaf) for leaf in leaves))
        if self.dim == 0:
            raise ValueError("the domain is empty: its actions have no coordinates")
        if dim is not None and dim != self.dim:
            raise ValueError(f"dim is {dim}, but the other arguments describe {self.dim} coordinates")
        for name, tree in trees.items():
            try:
                parts = [tree] * len(leaves) if _is_scalar(tree) else self.structure.flatten_up_to(tree)
                flat = [np.broadcast_to(*pair).ravel() for pair in zip(parts, self.shapes, strict=True)]
            except ValueError as error:
                raise ValueError(f"{name} does not match an action of shape {self._shape_text()}") from error
            self._set(**{name: np.concatenate(flat).astype(np.float64)})

    def _shape_text(self) -> str:
        return str(self.structure.unflatten(map(list, self.shapes)))


def _is_scalar(tree: PyTree) -> bool:
    return isinstance(tree, np.ndarray) and tree.ndim == 0
