"""Ever stronger searches from an atlas. The top strength goes on from where the cheap search ends."""

import numpy as np

from ftpl_jax.oracles.difficulty import Difficulty
from ftpl_jax.oracles.search import Search
from ftpl_jax.simulation.estimators.sobol.cheap_search import STARTS, CheapSearch
from ftpl_jax.simulation.estimators.sobol.draws import Batch, Draws
from ftpl_jax.simulation.estimators.spans import Spans, Visit

TOP = len(STARTS)
_DENSE_STARTS, _SPARSE_STARTS, _SWEEPING_STARTS = (6, 12, 24), (8, 32, 96), (8, 8, 16)  # by effort
_SWEEPS = (0, 2, 4)
_POLISH = 16
_SWEEP_STARTS = 8
_SWEEP_COST = 16  # evaluations for each axis, in steps of a descent
_FINE_LINE = 64  # points for each sweep


class SearchLevels:
    """The searches at one level of effort. With `sweeps`, more effort goes along the axes, not on starts."""

    def __init__(
        self,
        difficulty: Difficulty,
        cheap: CheapSearch,
        spans: Spans,
        draws: Draws,
        effort: int,
        sweeps: bool,
    ) -> None:
        self.difficulty = difficulty
        self.cheap = cheap
        self.effort = effort
        self._spans = spans
        self._draws = draws
        starts = _DENSE_STARTS if difficulty.is_dense else _SWEEPING_STARTS if sweeps else _SPARSE_STARTS
        self._starts = starts[effort]
        # An atlas lacks the basins of draws that are too rare for the audit to meet. A sweep finds them.
        least_sweeps = 0 if difficulty.is_dense else 1
        self.sweeps = _SWEEPS[effort] if sweeps else least_sweeps
        self._polish = _POLISH * 2**effort
        self._line_points = _FINE_LINE * self.sweeps if difficulty.rough and sweeps else 0

    def total(self, span: int, batch: Batch, strength: int) -> np.ndarray:
        """Each draw's loss over the span, on one strength."""
        if strength < TOP:
            return self.cheap.total(span, batch, STARTS[strength])
        rng = self._draws.rng(batch.stream, span, batch.first)
        return np.sum([self.climb(now, batch, rng)[1][TOP] for now in self._spans.walk(span)], 0, dtype=float)

    def climb(self, now: Visit, batch: Batch, rng: np.random.Generator) -> tuple[Search, np.ndarray]:
        """The top strength's search, and each strength's loss as `[strengths, draws]`."""
        sigmas, found, losses = self.cheap.solve(now, batch, self._starts)
        search = now.search(sigmas).starting_at(found)
        for _ in range(self.sweeps):
            search.along_axes(rng, _SWEEP_STARTS, self.cheap.steps)
        search.polish(self._polish)
        if self._line_points:
            search.by_coordinates(rng, self._line_points)
        if self.difficulty.rough and self.effort:
            search.without_gradients(rng)
        return search, np.vstack([losses, now.score(search.points, batch.first)])

    @property
    def costs(self) -> np.ndarray:
        """Of a draw on each strength, in steps of a descent. They are counted, never timed."""
        steps = self.cheap.steps
        axes = min(self.difficulty.domain.dim, 32)
        sweep = _SWEEP_COST * axes + (_SWEEP_STARTS + 1) * steps
        top = self._starts * steps + self.sweeps * sweep + 2 * self._polish + self._line_points * axes / 2
        # A smooth loss's seeds should not sit on the atlas's few points.
        look_up = 1 if self.difficulty.rough and self.difficulty.is_dense else np.inf
        descents = [steps * count if count <= self._starts else np.inf for count in STARTS[1:]]
        return np.array([look_up, *descents, top])

    def described(self, strength: int) -> str:
        if strength < TOP:
            return str(STARTS[strength])
        return f"{self._starts} and sweeps along the axes" if self.sweeps else str(self._starts)
