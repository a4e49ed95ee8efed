"""Minimises one objective for many sigmas at once. The host chooses the starts, and the kernel descends."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from ftpl_jax._core import checks
from ftpl_jax._core.shapes import HostPoints, HostValues
from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.descent import StepRule
from ftpl_jax.oracles.evolution import WIDE, evolved, generations
from ftpl_jax.oracles.kernel import Kernel
from ftpl_jax.oracles.steps import LARGEST_METRIC, Pattern, Spectral, VariableMetric

FEW_DIMENSIONS = 3  # up to here, a pool of points can cover the domain
SAME_POINT = 1e-5  # a squared distance, in units of the domain's widths
_LEADERS = 32
_LINE_POINTS = 32
_MOST_AXES = 32
_LINE_BLOCK = 512  # points along each axis at once, over all draws, to bound the memory
_MOST_SWEPT = 1024  # dimensions; in more, the lines fill gigabytes and try too few of the axes to matter
_SCATTERED = 2048
_NEAREST = 1e-4  # the least distance of a scattered point, in units of the domain's widths
_FURTHEST = 0.1  # and the greatest
_PATTERN_STEPS = 30  # for each dimension


class Candidates(NamedTuple):
    """Points as columns, and the objective's values there."""

    points: HostPoints
    values: HostValues

    def scores(self, sigmas: Float[np.ndarray, "dim draws"]) -> Float[np.ndarray, "draws n"]:
        """`value - <sigma, point>`, as `[sigmas, points]`."""
        finite = np.minimum(self.values, np.finfo(self.values.dtype).max / 4)
        return _with_ones(-sigmas).T @ np.concatenate([self.points, finite[None]])

    def only(self, chosen: np.ndarray) -> Candidates:
        return Candidates(self.points[:, chosen], self.values[chosen])

    def joined(self, *others: Candidates) -> Candidates:
        return Candidates(*(np.concatenate(parts, -1) for parts in zip(self, *others, strict=True)))


class Search:
    """The best point so far for each column of `sigmas`, and its value of `objective(x) - <sigma, x>`."""

    def __init__(self, kernel: Kernel, objective: Objective, sigmas: Float[np.ndarray, "dim draws"]) -> None:
        self._kernel = kernel
        self._objective = objective
        self.sigmas = sigmas
        self.points = np.broadcast_to(kernel.middle, sigmas.shape)
        self.values = np.full(sigmas.shape[1], np.inf, sigmas.dtype)
        self._ends = self.points[None], self.values[None]
        self._polishing: StepRule = VariableMetric() if kernel.dim <= LARGEST_METRIC else Spectral()
        # In few dimensions a metric costs nothing, and one rule is one program less to compile.
        self._descending = self._polishing if kernel.dim <= FEW_DIMENSIONS else Spectral()

    @property
    def found(self) -> Candidates:
        """The best points, with the objective's own values."""
        return Candidates(self.points, self.values + np.sum(self.sigmas * self.points, 0))

    @property
    def visited(self) -> Candidates:
        """Where the last `descend_from` ended, whether or not that won, with the objective's own values."""
        points, values = self._ends
        return Candidates(np.hstack(list(points)), (values + np.sum(self.sigmas * points, 1)).ravel())

    def evaluated(self, points: HostPoints) -> Candidates:
        return Candidates(*self._kernel.evaluate(self._objective, points))

    def starting_at(self, starts: Candidates) -> Self:
        """Put each sigma at its own column of `starts`."""
        self.points = starts.points
        self.values = starts.values - np.sum(self.sigmas * starts.points, 0)
        return self

    def look_up(self, candidates: Candidates) -> Self:
        """Give each sigma the best of `candidates`, if that is better than what it has."""
        best = candidates.only(candidates.scores(self.sigmas).argmin(1))
        self._keep(best.points, best.values - np.sum(self.sigmas * best.points, 0))
        return self

    def descend(self, steps: int) -> Self:
        """Go down from each best point."""
        return self._moved(self._descending, steps)

    def polish(self, steps: int) -> Self:
        """Go on down with a rule that follows kinks and narrow valleys."""
        return self._moved(self._polishing, steps)

    def descend_from(self, starts: Float[np.ndarray, "dim count draws"], steps: int) -> Self:
        """Descend from `[dim, count, sigmas]` starts."""
        self._ends = self._descents(self._descending, starts, steps)
        points, values = self._ends
        best = values.argmin(0)
        draws = np.arange(values.shape[1])
        self._keep(points[best, :, draws].T, values[best, draws])
        return self

    def other_starts(self, candidates: Candidates, count: int) -> Float[np.ndarray, "dim count draws"]:
        """For each sigma, the candidates likeliest to lie in other basins, as `[dim, count, sigmas]`."""
        excess = np.abs(candidates.scores(self.sigmas) - self.values[:, None])
        nearest = self._apart(self.points, candidates.points)
        chosen: list[np.ndarray] = []
        for _ in range(count):
            if chosen:
                np.minimum(nearest, self._apart(chosen[-1], candidates.points), out=nearest)
            chosen.append(candidates.points[:, flatness(nearest, excess).argmax(1)])
        return np.stack(chosen, 1)

    def shortlist(self, candidates: Candidates, count: int) -> Candidates:
        """Up to `count` candidates that similar sigmas may need, besides the best points found.

        Some are the lowest points of basins that hold no best point. The rest are those that came closest to
        winning for one of the sigmas.
        """
        if len(candidates.values) <= count:
            return candidates
        scores = candidates.scores(self.sigmas)
        excess = (scores - scores.min(1, keepdims=True)).min(0)
        rows, columns = self._distance_factors(candidates.points, candidates.points)
        columns *= flatness(1, excess)
        flattest = (self._distance_factors(self.points, self.points)[0] @ columns).min(0)
        leaders = []
        for _ in range(_LEADERS):
            leaders.append(flattest.argmax())
            np.minimum(flattest, rows[leaders[-1]] @ columns, out=flattest)
        return candidates.only(
            np.union1d(leaders, np.argpartition(excess, count - _LEADERS)[: count - _LEADERS])
        )

    def along_axes(self, rng: np.random.Generator, count: int, steps: int) -> Self:
        """Descend from the `count` best other basins on the lines through each best point along the axes.

        Basins can multiply with the dimension, past what any pool holds. This mends a few axes at a time.
        """
        dim, draws = self.sigmas.shape
        if dim > _MOST_SWEPT:
            return self
        axes = rng.permutation(dim)[:_MOST_AXES]
        across = self._across(axes, _LINE_POINTS, rng)
        before = self.points
        dips = np.concatenate(
            [self._dips(block, axes, across, count) for block in _blocks(draws, _LINE_POINTS)], -1
        )
        if (dips == before[:, None]).all():
            return self
        ends, values = self._descents(self._descending, dips, steps)
        if (combined := self._keep_each(ends, values)) is not None:
            self.descend_from(combined[:, None], steps)
        return self

    def by_coordinates(self, rng: np.random.Generator, line_points: int) -> Self:
        """Move each coordinate to the best place on its whole line, found without gradients.

        Kinks and jumps stall a descent, and make basins too small for `along_axes` to tell apart.
        """
        dim, draws = self.sigmas.shape
        if dim > _MOST_SWEPT:
            return self
        axes = rng.permutation(dim)[:_MOST_AXES]
        across = self._across(axes, line_points, rng)
        found = [self._best_on_lines(block, axes, across) for block in _blocks(draws, line_points)]
        ends, values = (np.concatenate(parts, -1) for parts in zip(*found, strict=True))
        if (combined := self._keep_each(ends, values)) is not None:
            points, values = self.evaluated(combined)
            self._keep(points, values - np.sum(self.sigmas * points, 0))
        return self

    def without_gradients(self, rng: np.random.Generator) -> Self:
        """Try points scattered around the best ones at every scale, and then follow the edges of jumps."""
        dim, draws = self.sigmas.shape
        if dim > LARGEST_METRIC:
            return self
        real = checks.float_type().type
        distances = _NEAREST * (_FURTHEST / _NEAREST) ** rng.random(_SCATTERED)
        offsets = distances * self._kernel.widths * rng.standard_normal((dim, _SCATTERED))
        self.look_up(self.evaluated(self.points[:, np.arange(_SCATTERED) % draws] + offsets))
        rule = Pattern(real(0.01 * rng.uniform(0.3, 1)), np.int32(rng.integers(2**20)))
        # Every sigma gains from what any of them found.
        return self._moved(rule, _PATTERN_STEPS * min(dim, 8)).look_up(self.found)

    def evolve(self, rng: np.random.Generator, clouds: int = 2) -> Self:
        """Run the evolution strategy from each best point."""
        count = generations(len(self.sigmas))
        ends = []
        for sigma, start in zip(self.sigmas.T, self.points.T, strict=True):
            key = jax.random.key(rng.integers(2**31))
            ends.append(evolved(self._objective, sigma, start, WIDE, count, clouds, key).point)
        return self.look_up(self.evaluated(np.stack(ends, 1)))

    def _moved(self, rule: StepRule, steps: int) -> Self:
        self.points, self.values = self._kernel.descend(
            rule, self._objective, self.sigmas, self.points, steps
        )
        return self

    def _descents(
        self, rule: StepRule, starts: Float[np.ndarray, "dim count draws"], steps: int
    ) -> tuple[Float[np.ndarray, "count dim draws"], Float[np.ndarray, "count draws"]]:
        """The ends as `[count, dim, sigmas]`, and their values."""
        dim, count, _ = starts.shape
        sigmas = np.tile(self.sigmas, count)
        ends, values = self._kernel.descend(rule, self._objective, sigmas, starts.reshape(dim, -1), steps)
        return ends.reshape(starts.shape).swapaxes(0, 1), values.reshape(count, -1)

    def _across(
        self, axes: Int[np.ndarray, " axes"], count: int, rng: np.random.Generator
    ) -> Float[np.ndarray, "axes 1 count"]:
        """Evenly spaced places from one side of the domain to the other, as `[axes, 1, count]`."""
        places = (np.arange(count) + rng.random() - 1) / (count - 2) - 0.5
        return (self._kernel.middle[axes] + self._kernel.widths[axes] * places)[:, None]

    def _lines(
        self, block: slice, axes: Int[np.ndarray, " axes"], places: Float[np.ndarray, " axes #draws places"]
    ) -> tuple[Float[np.ndarray, "dim axes draws places"], Float[np.ndarray, "axes draws places"]]:
        """Some best points with one coordinate changed, as `[dim, axes, draws, places]`, and their values."""
        lines = np.tile(self.points[:, None, block, None], (1, len(axes), 1, places.shape[-1]))
        lines[axes, np.arange(len(axes))] = places
        tried = self.evaluated(lines.reshape(len(lines), -1))
        lines = tried.points.reshape(lines.shape)
        tilts = np.einsum("ds,dasp->asp", self.sigmas[:, block], lines)
        return lines, tried.values.reshape(tilts.shape) - tilts

    def _best_on_lines(
        self, block: slice, axes: Int[np.ndarray, " axes"], across: Float[np.ndarray, "axes 1 places"]
    ) -> tuple[Float[np.ndarray, "axes dim draws"], Float[np.ndarray, "axes draws"]]:
        """Each line's best point as `[axes, dim, draws]`, after a second look between its neighbours."""
        best = self._lines(block, axes, across)[1].argmin(-1, keepdims=True)
        offsets = np.diff(across[..., :2]) * np.linspace(-1, 1, _LINE_POINTS + 1)[:-1]
        lines, values = self._lines(block, axes, np.take_along_axis(across, best, -1) + offsets)
        ends = np.take_along_axis(lines, values.argmin(-1, keepdims=True)[None], -1)[..., 0]
        return ends.swapaxes(0, 1), values.min(-1)

    def _dips(
        self,
        block: slice,
        axes: Int[np.ndarray, " axes"],
        across: Float[np.ndarray, "axes 1 places"],
        count: int,
    ) -> Float[np.ndarray, "dim count draws"]:
        """The lowest point of another basin on each line, for the `count` lines where that is lowest.

        A line with no other basin gives the point itself.
        """
        points = self.points[:, block]
        widths = self._kernel.widths[axes]
        lines, values = self._lines(block, axes, across)
        padded = np.pad(values, ((0, 0), (0, 0), (1, 1)), constant_values=np.inf)
        is_dip = (values <= padded[..., :-2]) & (values <= padded[..., 2:])
        moves = np.abs(lines[axes, np.arange(len(axes))] - points[axes, :, None]) / widths[..., None]
        values = np.where(is_dip & (moves > 1.5 / _LINE_POINTS), values, np.inf)
        best_lines = values.min(-1).argsort(0)[:count]
        draws = np.arange(points.shape[1])
        dips = lines[:, best_lines, draws, values.argmin(-1)[best_lines, draws]]
        return np.where(values.min(-1)[best_lines, draws] < np.inf, dips, points[:, None])

    def _keep_each(
        self, ends: Float[np.ndarray, "count dim draws"], values: Float[np.ndarray, "count draws"]
    ) -> Float[np.ndarray, "dim draws"] | None:
        """Keep each draw's best end. If several ends improve on a draw, return their changes combined.

        Changes that each help alone often help together. Each coordinate takes its largest change.
        """
        gains = values < self.values - 8 * np.finfo(values.dtype).eps * np.abs(self.values)
        changes = np.where(gains[:, None], ends - self.points, 0)
        combined = self.points + np.take_along_axis(changes, np.abs(changes).argmax(0)[None], 0)[0]
        for points, value in zip(ends, values, strict=True):
            self._keep(points, value)
        return combined if (gains.sum(0) > 1).any() else None

    def _keep(self, points: Float[np.ndarray, "dim draws"], values: Float[np.ndarray, " draws"]) -> None:
        better = values < self.values
        self.points = np.where(better, points, self.points)
        self.values = np.where(better, values, self.values)

    def _apart(self, rows: Float[np.ndarray, "dim m"], columns: HostPoints) -> Float[np.ndarray, "m n"]:
        """Squared distances in units of the domain's widths, less `SAME_POINT`."""
        return np.matmul(*self._distance_factors(rows, columns))

    def _distance_factors(
        self, rows: Float[np.ndarray, "dim m"], columns: HostPoints
    ) -> tuple[Float[np.ndarray, "m dim+2"], Float[np.ndarray, "dim+2 n"]]:
        """Two matrices whose product is `_apart(rows, columns)`."""
        rows, columns = ((points - self._kernel.middle) / self._kernel.widths for points in (rows, columns))
        left = _with_ones(np.concatenate([-2 * rows, np.sum(rows**2, 0, keepdims=True) - SAME_POINT]))
        return left.T, np.concatenate([_with_ones(columns), np.sum(columns**2, 0, keepdims=True)])


def can_evolve(dim: int) -> bool:
    """Whether the evolution strategy is worth running.

    In fewer dimensions a pool covers the domain, and in more the cloud's covariance costs too much.
    """
    return FEW_DIMENSIONS < dim <= LARGEST_METRIC


def flatness(squared_distances: Any, excess: Any) -> Any:
    """Squared distance from a known minimum, divided by the excess in value over it.

    Within a basin the excess grows as the squared distance, so a large ratio suggests another basin.
    """
    return squared_distances / (excess + np.finfo(excess.dtype).tiny ** 0.5)


def _blocks(draws: int, line_points: int) -> list[slice]:
    size = max(_LINE_BLOCK // line_points, 1)
    return [slice(first, first + size) for first in range(0, draws, size)]


def _with_ones(columns: Float[np.ndarray, "rows n"]) -> Float[np.ndarray, "rows+1 n"]:
    padded = np.ones((len(columns) + 1, columns.shape[1]), columns.dtype)
    padded[:-1] = columns
    return padded
