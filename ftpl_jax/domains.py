"""Action sets.

Users see an action as an array or a pytree. Searches see it as a flat vector of length `dim`, and a
batch of them as the columns of a `[dim, n]` array, the layout that vectorises best.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ftpl_jax import checks
from ftpl_jax.components import Component, PyTree, static


class Domain(Component, ABC):
    """A compact convex set of actions."""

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

    def flatten(self, action: PyTree) -> Array:
        """An action as a vector."""
        return jnp.concatenate([jnp.ravel(leaf) for leaf in self.structure.flatten_up_to(action)])

    def unflatten(self, vector: Any) -> PyTree:
        """The action that a vector stands for. Leading batch axes are kept."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        return self.structure.unflatten(
            vector[..., end - math.prod(shape) : end].reshape(vector.shape[:-1] + shape)
            for end, shape in zip(ends, self.shapes, strict=True)
        )

    def sample(self, key: Array, count: int) -> Array:
        """Uniformly random points, as columns."""
        margin = jnp.finfo(checks.float_type()).eps
        return self.from_cube(
            jax.random.uniform(key, (self.cube_dim, count), minval=margin, maxval=1 - margin)
        )

    @property
    def cube_dim(self) -> int:
        """The dimension of the unit cube that `from_cube` maps."""
        return self.dim

    @property
    @abstractmethod
    def middle(self) -> Array:
        """The centre as a vector."""

    @property
    @abstractmethod
    def widths(self) -> Array:
        """The extent of each coordinate."""

    @abstractmethod
    def project(self, points: Array) -> Array:
        """The nearest point of the set to each column."""

    @abstractmethod
    def from_cube(self, unit: Array) -> Array:
        """Map uniform columns of the open unit cube to uniform points of the set."""

    @abstractmethod
    def furthest(self, directions: Array) -> Array:
        """For each column, a point of the set that lies furthest in that direction."""

    @abstractmethod
    def face(self, points: Array, gradients: Array) -> Callable[[Array], Array]:
        """The projection onto the moves that keep each point on the constraints that block its descent."""

    def _lay_out(self, dim: int | None, like: PyTree, **vectors: PyTree) -> None:
        """Settle the action's shape from whichever argument shows it, and store `vectors` flat."""
        trees = {name: checks.numeric_arrays(name, _numbers_as_list(tree)) for name, tree in vectors.items()}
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


def _numbers_as_list(tree: PyTree) -> PyTree:
    """A tuple of numbers is a vector of bounds, not a pytree of scalars."""
    return list(tree) if type(tree) is tuple and all(map(np.isscalar, tree)) else tree


def _unit_columns(vectors: Array) -> Array:
    """Columns scaled to length 1, without overflow or underflow. Zero columns stay zero."""
    largest = jnp.abs(vectors).max(0)
    scaled = vectors / jnp.where(largest > 0, largest, 1)
    return scaled / jnp.maximum(jnp.linalg.norm(scaled, axis=0), 1)


class Box(Domain):
    """The actions with `low <= x <= high` in every coordinate.

    Args:
        low: A number, an array with an entry per coordinate, or a pytree of these.
        high: Likewise.
        dim: The length of the action, when both bounds are numbers. Defaults to 1.
        like: An example action, such as a network's weights, whose structure and shapes actions take.

    Example:
        >>> fj.Box(-1, 1, like={"w": jnp.zeros((3, 2)), "b": jnp.zeros(2)}).dim
        8
    """

    low: Array
    high: Array

    def __init__(self, low: PyTree, high: PyTree, dim: int | None = None, *, like: PyTree = None) -> None:
        self._lay_out(dim, like, low=low, high=high)
        if (self.low > self.high).any() or (self.low == self.high).all():
            worst = np.argmax(self.low - self.high)
            raise ValueError(
                f"the box is empty: low ({self.low[worst]:g}) is not below high ({self.high[worst]:g}) "
                f"in coordinate {worst}"
            )

    @property
    def middle(self) -> Array:
        return jnp.asarray((self.low + self.high) / 2)

    @property
    def widths(self) -> Array:
        return jnp.asarray(self.high - self.low)

    def project(self, points: Array) -> Array:
        return jnp.clip(points, self.low[:, None], self.high[:, None])

    def from_cube(self, unit: Array) -> Array:
        return self.low[:, None] + unit * self.widths[:, None]

    def furthest(self, directions: Array) -> Array:
        return jnp.where(directions > 0, self.high[:, None], self.low[:, None])

    def face(self, points: Array, gradients: Array) -> Callable[[Array], Array]:
        blocked = jnp.where(gradients > 0, points <= self.low[:, None], points >= self.high[:, None])
        return lambda moves: jnp.where(blocked, 0, moves)


class Ball(Domain):
    """The actions within Euclidean distance `radius` of `centre`.

    Args:
        radius: A positive number.
        dim: The length of the action, when `centre` is a number. Defaults to 1.
        centre: A number, an array or a pytree.
        like: An example action whose structure and shapes actions take.

    Example:
        >>> fj.Ball(2.0, centre=[1, 0, 0]).dim
        3
    """

    radius: float
    origin: Array

    def __init__(
        self, radius: float = 1.0, dim: int | None = None, *, centre: PyTree = 0.0, like: PyTree = None
    ) -> None:
        self._lay_out(dim, like, centre=centre)
        self._set(radius=checks.positive("radius", radius), origin=vars(self).pop("centre"))

    @property
    def cube_dim(self) -> int:
        return self.dim + 1

    @property
    def middle(self) -> Array:
        return jnp.asarray(self.origin)

    @property
    def widths(self) -> Array:
        return jnp.full(self.dim, 2 * self.radius, checks.float_type())

    def project(self, points: Array) -> Array:
        offsets = points - self.origin[:, None]
        return jnp.where(jnp.linalg.norm(offsets, axis=0) > self.radius, self.furthest(offsets), points)

    def from_cube(self, unit: Array) -> Array:
        directions = _unit_columns(jax.scipy.special.ndtri(unit[:-1]))
        return self.origin[:, None] + self.radius * unit[-1] ** (1 / self.dim) * directions

    def furthest(self, directions: Array) -> Array:
        return self.origin[:, None] + self.radius * _unit_columns(directions)

    def face(self, points: Array, gradients: Array) -> Callable[[Array], Array]:
        normals = (points - self.origin[:, None]) / self.radius
        blocked = (jnp.sum(normals**2, 0) > 1 - 1e-5) & (jnp.sum(normals * gradients, 0) < 0)
        return lambda moves: moves - jnp.where(blocked, normals * jnp.sum(normals * moves, 0), 0)


class Simplex(Domain):
    """The actions whose coordinates are non-negative and sum to 1.

    Args:
        dim: The length of the action.
        like: An example action whose structure and shapes actions take, in place of `dim`.

    Example:
        >>> fj.Simplex(4).centre.tolist()
        [0.25, 0.25, 0.25, 0.25]
    """

    def __init__(self, dim: int | None = None, *, like: PyTree = None) -> None:
        self._lay_out(dim, like)
        if self.dim < 2:
            raise ValueError("a simplex needs dim of at least 2")

    @property
    def middle(self) -> Array:
        return jnp.full(self.dim, 1 / self.dim, checks.float_type())

    @property
    def widths(self) -> Array:
        return jnp.ones(self.dim)

    def project(self, points: Array) -> Array:
        # A shift changes nothing, and keeps the digits that matter after a long step.
        return jax.vmap(optax.projections.projection_simplex, 1, 1)(points - points.max(0))

    def from_cube(self, unit: Array) -> Array:
        return jnp.log(unit) / jnp.log(unit).sum(0)

    def furthest(self, directions: Array) -> Array:
        return jax.nn.one_hot(directions.argmax(0), self.dim, axis=0, dtype=directions.dtype)

    def face(self, points: Array, gradients: Array) -> Callable[[Array], Array]:
        free = (points > 0) | (gradients < jnp.mean(gradients, 0, where=points > 0))
        return lambda moves: jnp.where(free, moves - jnp.mean(moves, 0, where=free), 0)
