"""The audit of the ladder's top strength, by a rival search with its own candidates, on the exact history."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ftpl_jax.oracles.search import Candidates, Search
from ftpl_jax.results.audit import Audit
from ftpl_jax.runtime.chunk_store import Rows
from ftpl_jax.simulation.audits.oracle import measured_audit
from ftpl_jax.simulation.estimators.sobol.draws import Draws, Stream
from ftpl_jax.simulation.estimators.sobol.minimiser_cache import Proposals, shortlisted
from ftpl_jax.simulation.estimators.sobol.search_levels import SearchLevels
from ftpl_jax.simulation.estimators.spans import OnDemand, Sample, Spans, Visit
from ftpl_jax.simulation.run import Run

# A miss can belong to a whole round, since all its draws share the past. So many rounds get few draws each.
_DENSE_DRAWS = 64
_SPARSE_DRAWS = 8
_TILE = 256  # descents in one stage
_STEPS = 24
_POLISH = 48
_DATA_POINTS = 256
_FINE_LINE = 512
_SCRAMBLE = 100  # unlike any atlas's
_SWEPT_SHARE = 0.5  # of the gaps; where only sweeps find as much, the ladder needs them too


class Findings(NamedTuple):
    """An audit, and what a stronger search can learn from it."""

    audit: Audit
    missed_points: dict[int, np.ndarray]  # the better points, by round
    needs_sweeps: bool


class SearchAudit:
    """Solves some draws again, in a sample of rounds from each span."""

    def __init__(
        self, run: Run, exact: Spans, draws: Draws, ladder: SearchLevels, samples: Sequence[Sample]
    ) -> None:
        self._run = run
        self._exact = exact
        self._draws = draws
        self._samples = samples
        self._levels = ladder
        self._difficulty = ladder.difficulty
        self._count = _DENSE_DRAWS if self._difficulty.is_dense else _SPARSE_DRAWS
        self._screened = OnDemand(self._screen_all())

    def rechecked(self, span: int, solved: Mapping[int, tuple[np.ndarray, np.ndarray]]) -> Rows:
        """One row for the span. `solved` has the top strength's sigmas and points in its sampled rounds."""
        rounds = zip(self._exact.walk(span, self._samples[span].rounds), self._screened[span], strict=True)
        rows = [self._recheck(*solved[now.t], now, screened) for now, screened in rounds]
        return {name: np.stack([row[name] for row in rows])[None] for name in rows[0]}

    def findings(self, rows: Sequence[Rows]) -> Findings:
        def joined(name: str) -> np.ndarray:
            return np.concatenate([span[name][0] for span in rows])

        rounds, strides = map(np.concatenate, zip(*self._samples, strict=True))
        parts = (joined(name).T for name in ("gaps", "shifts", "norms", "losses"))
        audit = measured_audit(rounds, strides, *parts, rough=self._difficulty.rough, counted=True)
        better = zip(rounds, joined("points"), audit.gaps.T > 0, strict=True)
        missed_points = {int(t): points[:, missed] for t, points, missed in better if missed.any()}
        return Findings(
            audit, missed_points, bool(joined("swept").sum() > _SWEPT_SHARE * audit.gaps.sum() > 0)
        )

    def _screen_all(self) -> Iterator[list[Candidates]]:
        proposals = Proposals(self._run, self._draws, self._levels.effort, _SCRAMBLE + self._levels.effort)
        for span, sample in enumerate(self._samples):
            yield [proposals.screened(now) for now in self._exact.walk(span, sample.rounds)]

    def _recheck(self, sigmas: np.ndarray, points: np.ndarray, now: Visit, screened: Candidates) -> Rows:
        rng = self._draws.rng(Stream.AUDIT, self._levels.effort, now.t)
        sigmas = sigmas[:, : self._count]
        points = points[:, : self._count]
        search = now.search(sigmas)
        swept = self._improve(search, points, now, screened, rng)

        # Both are valued by one program, and a difference that rounding can explain is none.
        both = np.hstack([points, search.points])
        values = search.evaluated(both).values.astype(float).reshape(2, -1)
        tilts = np.sum(np.tile(sigmas, 2).astype(float) * both, 0).reshape(2, -1)
        gaps = np.subtract(*(values - tilts))
        rounding = 8 * np.finfo(sigmas.dtype).eps * (np.abs(values[0]) + np.abs(tilts[0]))
        gaps = np.where(gaps > rounding, gaps, 0)
        losses = now.score(both).astype(float).reshape(2, -1)
        return {
            "gaps": gaps,
            "shifts": np.where(gaps > 0, np.subtract(*losses), 0),
            "norms": np.abs(sigmas).sum(0, dtype=float),
            "losses": losses[0],
            "points": search.points,
            "swept": swept,
        }

    def _improve(
        self, search: Search, played: np.ndarray, now: Visit, screened: Candidates, rng: np.random.Generator
    ) -> np.ndarray:
        """Search on from the points that were played. Gives what the sweeps gained for each draw."""
        effort = self._levels.effort
        difficulty = self._difficulty
        data = self._run.comparator.sequence.past_points(now.first, now.t, _DATA_POINTS, rng)
        assert self._levels.cheap.atlas
        shared = [] if difficulty.is_dense else [self._levels.cheap.atlas.points(now.t)]
        search.starting_at(search.evaluated(played))
        candidates = shortlisted(search, screened, data, *shared)
        starts = _TILE // self._count
        swept = np.zeros(self._count)
        if difficulty.is_dense:
            # Every descent there polishes. The first goes on from the best point so far.
            others = search.look_up(candidates).other_starts(candidates, starts * (1 + effort) - 1)
            search.descend_from(np.concatenate([search.points[:, None], others], 1), _POLISH * (1 + effort))
        else:
            search.descend_from(search.other_starts(candidates, starts * 2**effort), _STEPS)
            before = search.values
            for _ in range(1 + max(effort, self._levels.sweeps)):
                search.along_axes(rng, starts, _STEPS)
            for _ in range(2 if difficulty.rough else 0):
                search.by_coordinates(rng, _FINE_LINE)
            swept += before - search.values
            search.polish(_POLISH * (1 + effort))
        if difficulty.evolves:
            search.evolve(rng)
        for _ in range(2 + effort if difficulty.rough else 0):
            search.without_gradients(rng)
        return swept
