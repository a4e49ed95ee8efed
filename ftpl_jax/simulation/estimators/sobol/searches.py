"""The searches that can solve a draw, numbered by their strength.

A strength below `STRONG` is the cheap search with `START_COUNTS[strength]` starts. `STRONG` is the strong
search, which takes its own number of starts and then sweeps and polishes.
"""

import numpy as np

from ftpl_jax.oracles.difficulty import Difficulty
from ftpl_jax.oracles.search import Search
from ftpl_jax.simulation.estimators.sobol.cheap_search import START_COUNTS, CheapSearch
from ftpl_jax.simulation.estimators.sobol.draws import Batch, Draws
from ftpl_jax.simulation.estimators.spans import Spans, Visit

STRONG = len(START_COUNTS)
_DENSE_STARTS = (6, 12, 24)  # of the strong search at each effort, in few dimensions
_SPARSE_STARTS = (8, 32, 96)  # the same in many dimensions
_SWEEPING_STARTS = (8, 8, 16)  # the same where the effort goes on sweeps
_SWEEPS = (0, 2, 4)  # at each effort, where it goes on sweeps
_POLISH = 16
_SWEEP_STARTS = 8
_SWEEP_COST = 16  # evaluations for each axis, in steps of a descent
_FINE_LINE = 64  # points for each sweep


class Searches:
    """The searches at one effort. With `prefers_sweeps`, effort goes on sweeps along the axes, not starts."""

    def __init__(
        self,
        difficulty: Difficulty,
        cheap: CheapSearch,
        spans: Spans,
        draws: Draws,
        effort: int,
        prefers_sweeps: bool,
    ) -> None:
        self.difficulty = difficulty
        self.cheap = cheap
        self.effort = effort
        self._spans = spans
        self._draws = draws
        if difficulty.is_dense:
            self._starts = _DENSE_STARTS[effort]
        elif prefers_sweeps:
            self._starts = _SWEEPING_STARTS[effort]
        else:
            self._starts = _SPARSE_STARTS[effort]
        # The cache lacks the basins of draws that are too rare for the audit to meet. A sweep finds them.
        least_sweeps = 0 if difficulty.is_dense else 1
        self.sweeps = _SWEEPS[effort] if prefers_sweeps else least_sweeps
        self._polish = _POLISH * 2**effort
        self._line_points = _FINE_LINE * self.sweeps if difficulty.rough and prefers_sweeps else 0

    def total(self, span: int, batch: Batch, strength: int) -> np.ndarray:
        """Each draw's loss over the span, under the search of this strength."""
        if strength < STRONG:
            return self.cheap.total(span, batch, START_COUNTS[strength])
        rng = self._draws.rng(batch.stream, span, batch.first)
        losses = [self.solve_strongly(now, batch, rng)[1][STRONG] for now in self._spans.walk(span)]
        return np.sum(losses, 0, dtype=float)

    def solve_strongly(self, now: Visit, batch: Batch, rng: np.random.Generator) -> tuple[Search, np.ndarray]:
        """The finished strong search, and the round's loss at each strength, as `[strengths, draws]`."""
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
        """The cost of one solve at each strength, in steps of a descent. It is counted, never timed."""
        steps = self.cheap.steps
        axes = min(self.difficulty.domain.dim, 32)
        sweep = _SWEEP_COST * axes + (_SWEEP_STARTS + 1) * steps
        strong = self._starts * steps + self.sweeps * sweep + 2 * self._polish + self._line_points * axes / 2
        # An infinite cost rules a strength out. On a smooth loss, seeds should not sit on the cached points.
        look_up = 1 if self.difficulty.rough and self.difficulty.is_dense else np.inf
        descents = [steps * count if count <= self._starts else np.inf for count in START_COUNTS[1:]]
        return np.array([look_up, *descents, strong])

    def described(self, strength: int) -> str:
        if strength < STRONG:
            return str(START_COUNTS[strength])
        return f"{self._starts} and sweeps along the axes" if self.sweeps else str(self._starts)
