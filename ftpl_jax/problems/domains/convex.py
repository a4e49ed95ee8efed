"""Boxes, balls and simplices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import Points, Scalar, Vector
from ftpl_jax.problems.domains.base import Domain

_LEAKED_ULPS = 4
_LEAST_ROUNDED = 2**-10  # smaller weights keep their digits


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
    _single_limits: Array  # low and high in float32

    def __init__(self, low: PyTree, high: PyTree, dim: int | None = None, *, like: PyTree = None) -> None:
        self.lay_out(dim, like, low=low, high=high)
        if (self.low > self.high).any() or (self.low == self.high).all():
            worst = np.argmax(self.low - self.high)
            raise ValueError(
                f"the box is empty: low ({self.low[worst]:g}) is not below high ({self.high[worst]:g}) "
                f"in coordinate {worst}"
            )
        self._set(_single_limits=_rounded_inwards(self.low, self.high))

    def _arguments(self, changes: dict[str, Any]) -> dict[str, Any]:
        return {"low": self.unflatten(self.low), "high": self.unflatten(self.high), "like": self.centre}

    @property
    def _limits(self) -> tuple[Float[ArrayLike, "dim 1"], Float[ArrayLike, "dim 1"]]:
        """The bounds as columns, in the precision in force."""
        low, high = self._single_limits if checks.float_type() == np.float32 else (self.low, self.high)
        return low[:, None], high[:, None]

    @property
    def middle(self) -> Vector:
        return jnp.asarray((self.low + self.high) / 2)

    @property
    def widths(self) -> Vector:
        return jnp.asarray(self.high - self.low)

    def project(self, points: Points) -> Points:
        return jnp.clip(points, *self._limits)

    def from_cube(self, unit: Float[Array, "cube_dim n"]) -> Points:
        return self.project(self.low[:, None] + unit * self.widths[:, None])

    def furthest(self, directions: Points) -> Points:
        low, high = self._limits
        return jnp.where(directions > 0, high, low)

    def face(self, points: Points, gradients: Points) -> Callable[[Points], Points]:
        low, high = self._limits
        blocked = jnp.where(gradients > 0, points <= low, points >= high)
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
        self.lay_out(dim, like, centre=centre)
        self._set(radius=checks.positive("radius", radius), origin=vars(self).pop("centre"))

    def _arguments(self, changes: dict[str, Any]) -> dict[str, Any]:
        return {"radius": self.radius, "centre": self.unflatten(self.origin), "like": self.centre}

    @property
    def cube_dim(self) -> int:
        return self.dim + 1

    @property
    def l1_diameter(self) -> Scalar:
        return self.widths[0] * self.dim**0.5

    @property
    def reach(self) -> Scalar | float:
        return self.radius

    @property
    def middle(self) -> Vector:
        return jnp.asarray(self.origin)

    @property
    def widths(self) -> Vector:
        return jnp.full(self.dim, 2 * self.radius, checks.float_type())

    def project(self, points: Points) -> Points:
        offsets = points - self.origin[:, None]
        return jnp.where(jnp.linalg.norm(offsets, axis=0) > self.radius, self.furthest(offsets), points)

    def from_cube(self, unit: Float[Array, "cube_dim n"]) -> Points:
        directions = _unit_columns(jax.scipy.special.ndtri(unit[:-1]))
        return self.origin[:, None] + self.radius * unit[-1] ** (1 / self.dim) * directions

    def furthest(self, directions: Points) -> Points:
        return self.origin[:, None] + self.radius * _unit_columns(directions)

    def face(self, points: Points, gradients: Points) -> Callable[[Points], Points]:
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
        self.lay_out(dim, like)
        if self.dim < 2:
            raise ValueError("a simplex needs dim of at least 2")

    def _arguments(self, changes: dict[str, Any]) -> dict[str, Any]:
        return {} if "dim" in changes else {"like": self.centre}

    @property
    def middle(self) -> Vector:
        return jnp.full(self.dim, 1 / self.dim, checks.float_type())

    @property
    def widths(self) -> Vector:
        return jnp.ones(self.dim)

    @property
    def l1_diameter(self) -> Scalar:
        return jnp.asarray(2.0)

    @property
    def reach(self) -> Scalar | float:
        return 1.0

    def project(self, points: Points) -> Points:
        # A shift changes nothing, and keeps the digits that matter after a long step.
        weights = jax.vmap(optax.projections.projection_simplex, 1, 1)(points - points.max(0))
        # The threshold's rounding is added to every weight: it lifts the zeros, and moves the sum off 1.
        noise = _LEAKED_ULPS * jnp.finfo(weights.dtype).eps * weights.max(0)
        weights = jnp.where(weights <= noise, 0, weights)
        return _summing_to_one(weights / weights.sum(0))

    def from_cube(self, unit: Float[Array, "cube_dim n"]) -> Points:
        return jnp.log(unit) / jnp.log(unit).sum(0)

    def furthest(self, directions: Points) -> Points:
        return jax.nn.one_hot(directions.argmax(0), self.dim, axis=0, dtype=directions.dtype)

    def face(self, points: Points, gradients: Points) -> Callable[[Points], Points]:
        free = (points > 0) | (gradients < jnp.mean(gradients, 0, where=points > 0))
        return lambda moves: jnp.where(free, moves - jnp.mean(moves, 0, where=free), 0)


def _unit_columns(vectors: Points) -> Points:
    """Columns scaled to length 1, without overflow or underflow. Zero columns stay zero."""
    largest = jnp.abs(vectors).max(0)
    scaled = vectors / jnp.where(largest > 0, largest, 1)
    return scaled / jnp.maximum(jnp.linalg.norm(scaled, axis=0), 1)


def _rounded_inwards(low: Any, high: Any) -> Float[np.ndarray, "2 dim"]:
    """The outermost float32 numbers between the bounds; where there is none, the nearest."""
    with np.errstate(over="ignore"):  # a problem refuses such a box, unless it is run in float64
        nearest = np.array([low, high], np.float32)
    inside = np.where([nearest[0] < low, nearest[1] > high], np.nextafter(nearest, nearest[::-1]), nearest)
    return np.where(inside[0] <= inside[1], inside, nearest)


def _summing_to_one(weights: Points) -> Points:
    """Round the weights so that each column sums to exactly 1. A search would exploit any sum above 1.

    They become multiples of the spacing of floats just below 1, and such numbers add up without error.
    """
    step = jnp.finfo(weights.dtype).epsneg
    is_large = weights >= _LEAST_ROUNDED
    rounded = jnp.where(is_large, jnp.round(weights / step) * step, weights)
    is_largest = is_large & (jnp.arange(len(weights))[:, None] == weights.argmax(0))
    rounded += jnp.where(is_largest, 1 - rounded.sum(0), 0)
    return weights + jax.lax.stop_gradient(rounded - weights)
