"""Branch and bound from the host, which has room for every undecided box and compiles only their bounds."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax import checks
from ftpl_jax.compiler import brief, jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.domains import Domain
from ftpl_jax.oracles.branch_and_bound import Boxes, BranchAndBound
from ftpl_jax.oracles.descent import tilt
from ftpl_jax.oracles.kernel import Tiled

_MOST_TILES = 8  # of boxes in one step
_SHARED_TILES = 2  # in one job
_ROUNDINGS = 1.5  # a box is settled within so many times the rounding at its centre

Spread = Callable[[Sequence[Callable[[Any], np.ndarray]]], Iterable[np.ndarray]]  # runs jobs on all cores


class Prover:
    """A proof that can be taken further. `method` gives the budget, the batch and any stated constant.

    Attributes:
        point: The best point known, as a vector.
        value: The objective there.
    """

    def __init__(
        self,
        method: BranchAndBound,
        objective: Objective,
        point: np.ndarray,
        value: float,
        spread: Spread | None = None,
    ) -> None:
        self._method, self._objective, self.point, self.value = method, objective, point, value
        self._spread = spread
        self._low, self._high = np.asarray(_corners(objective.domain))[..., None]
        self._widths = np.where(self._high > self._low, self._high - self._low, 1)
        self._bounds = np.full(1, -np.inf, checks.float_type())
        self._settled, self._spent = np.inf, 0  # the least bound that rounding keeps from rising; boxes
        self._bounded = Tiled(_bounded, len(point), 2 * method.batch)

    def lower_bound(self, bracket: float) -> float:
        """Split boxes until the bound is within `bracket` of the value, or rounding or the budget stops that.

        It is NaN if a gradient contradicts a stated constant.
        """
        while self._spent < self._method.boxes and not np.isnan(self._settled):
            wide = np.flatnonzero(self._bounds < min(self.value - bracket, self._settled))
            if not wide.size:
                break
            most = _MOST_TILES * self._method.batch
            self._split(wide if len(wide) <= most else wide[np.argpartition(self._bounds[wide], most)[:most]])
        return float(np.min([self._bounds.min(initial=self.value), self._settled]))

    def _split(self, chosen: np.ndarray) -> None:
        boxes = self._halved(np.vstack([self._low[:, chosen], self._high[:, chosen], self._bounds[chosen]]))
        while boxes.shape[1] <= self._method.batch:  # a tile costs the same however full it is
            boxes = self._halved(boxes)
        self._spent += boxes.shape[1]
        found = self._bounds_of(boxes)
        points, (values, bounds, roundings) = found[:-3], found[-3:]
        eps = np.finfo(values.dtype).eps
        if values.min() < self.value - 2 * eps * abs(values.min()):
            self.point, self.value = points[:, values.argmin()], float(values.min())

        low, high = np.split(boxes[:-1], 2)
        is_tiny = (high - low <= 2 * eps * np.maximum(np.abs(low), eps * self._widths)).all(0)
        close = _ROUNDINGS * np.nan_to_num(roundings, posinf=0) + 2 * eps * abs(self.value)
        settled = is_tiny | ~(bounds < self.value - close)
        self._settled = np.min(bounds[settled], initial=self._settled)
        kept = self._bounds < self.value
        kept[chosen] = False
        self._low = np.hstack([self._low[:, kept], low[:, ~settled]])
        self._high = np.hstack([self._high[:, kept], high[:, ~settled]])
        self._bounds = np.r_[self._bounds[kept], bounds[~settled]]

    def _bounds_of(self, boxes: np.ndarray) -> np.ndarray:
        def bounded(part: np.ndarray, device: Any = None) -> np.ndarray:
            return self._bounded(part, self._method, self._objective)

        share = _SHARED_TILES * 2 * self._method.batch
        if self._spread is None or boxes.shape[1] <= share:
            return bounded(boxes)
        parts = np.split(boxes, range(share, boxes.shape[1], share), 1)
        return np.hstack(list(self._spread([partial(bounded, part) for part in parts])))

    def _halved(self, boxes: np.ndarray) -> np.ndarray:
        """Each box cut in two across its relatively longest side. A column is its corners and its bound."""
        low, high = np.split(boxes[:-1], 2)
        cut = np.arange(len(low))[:, None] == ((high - low) / self._widths).argmax(0)
        middle = (low + high) / 2
        lower = np.vstack([low, np.where(cut, middle, high), boxes[-1]])
        return np.hstack([lower, np.vstack([np.where(cut, middle, low), high, boxes[-1]])])


@jit
@brief
def _corners(domain: Domain) -> Array:
    return jnp.stack(domain.bounds)


@brief
def _bounded(method: BranchAndBound, objective: Objective, columns: Array) -> Array:
    low, high = jnp.split(columns[:-1], 2)
    boxes, probe, rounding = method.bounded(tilt(objective, None), Boxes(low, high, columns[-1]))
    return jnp.vstack([probe.points, probe.values, boxes.bounds, rounding])
