"""Ever stronger searches from an atlas. The top rung goes on from where the cheap search ends."""

import numpy as np

from ftpl_jax.oracles.defaults import Terrain
from ftpl_jax.oracles.search import Search
from ftpl_jax.simulation.estimators.atlas import Atlas
from ftpl_jax.simulation.estimators.cheap import STARTS, CheapSearch
from ftpl_jax.simulation.estimators.draws import Batch, Draws
from ftpl_jax.simulation.estimators.spans import Round, Spans

TOP = len(STARTS)
_POLISH = 16
_SWEEP_STARTS = 8
_SWEEP_COST = 16  # evaluations for each axis, in steps of a descent


class Ladder:
    """The searches at one level of effort. `steps` is the most that one of their descents takes."""

    def __init__(
        self, terrain: Terrain, spans: Spans, draws: Draws, atlas: Atlas, steps: int, effort: int
    ) -> None:
        self.terrain, self.atlas, self.effort = terrain, atlas, effort
        self._spans, self._draws, self._steps = spans, draws, steps
        self._cheap = CheapSearch(spans, draws, atlas, steps)
        self._cheap_starts = 2 * 2**effort
        self._further_starts = (3 if terrain.is_dense else 4) * 2**effort
        self._sweeps = 0 if terrain.is_dense else (0, 1, 3)[effort]
        self._polish = _POLISH * 2**effort

    def total(self, span: int, batch: Batch, rung: int) -> np.ndarray:
        """Each draw's loss over the span, on one rung."""
        if rung < TOP:
            return self._cheap.total(span, batch, STARTS[rung])
        rng = self._draws.rng(batch.stream, span, batch.first)
        return np.sum([self.climb(now, batch, rng)[1][TOP] for now in self._spans.walk(span)], 0, dtype=float)

    def climb(self, now: Round, batch: Batch, rng: np.random.Generator) -> tuple[Search, np.ndarray]:
        """The top rung's search, and each rung's loss as `[rungs, draws]`."""
        sigmas, found, losses = self._cheap.solve(now, batch, self._cheap_starts)
        search = now.search(sigmas).starting_at(found)
        starts = search.other_starts(search.evaluated(self.atlas.points(now.t)), self._further_starts)
        if self.terrain.is_dense:  # there every descent polishes, so one call does both
            search.descend_from(np.concatenate([found.points[:, None], starts], 1), self._polish)
        else:
            search.descend_from(starts, self._steps)
            for _ in range(self._sweeps):
                search.along_axes(rng, _SWEEP_STARTS, self._steps)
            search.polish(self._polish)
        if self.terrain.rough and self.effort:
            search.without_gradients(rng)
        return search, np.vstack([losses, now.score(search.points, batch.first)])

    @property
    def costs(self) -> np.ndarray:
        """Of a draw on each rung, in steps of a descent. They are counted, never timed."""
        sweep = _SWEEP_COST * min(self.terrain.domain.dim, 32) + (_SWEEP_STARTS + 1) * self._steps
        top = (
            (self._cheap_starts + self._further_starts) * self._steps
            + self._sweeps * sweep
            + 2 * self._polish
        )
        # A smooth loss's seeds should not sit on the atlas's few points.
        look_up = 1 if self.terrain.rough and self.terrain.is_dense else np.inf
        descents = [self._steps * count if count <= self._cheap_starts else np.inf for count in STARTS[1:]]
        return np.array([look_up, *descents, top])

    def described(self, rung: int) -> str:
        if rung < TOP:
            return str(STARTS[rung])
        return f"{self._cheap_starts + self._further_starts}" + (
            " and sweeps along the axes" if self._sweeps else ""
        )
