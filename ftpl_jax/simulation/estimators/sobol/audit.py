"""Audits the strong search by a still stronger one, which has its own candidates and the exact history."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ftpl_jax.oracles.search import Candidates, Search
from ftpl_jax.results.audit import Audit
from ftpl_jax.runtime.chunk_store import Rows
from ftpl_jax.simulation.audits.oracle import measured_audit
from ftpl_jax.simulation.estimators.sobol.draws import Draws, Stream
from ftpl_jax.simulation.estimators.sobol.minimiser_cache import Proposals, shortlisted
from ftpl_jax.simulation.estimators.sobol.searches import Searches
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
_SCRAMBLE = 100  # differs from that of every minimiser cache
_SWEPT_SHARE = 0.5  # if sweeps account for more of the gaps than this, the strong search needs more sweeps


class Findings(NamedTuple):
    """An audit, and what a stronger search can learn from it."""

    audit: Audit
    missed_points: dict[int, np.ndarray]  # the better points, by round
    needs_sweeps: bool


class SearchAudit:
    """Solves some draws again, in a sample of rounds from each span."""

    def __init__(
        self, run: Run, exact: Spans, draws: Draws, searches: Searches, samples: Sequence[Sample]
    ) -> None:
        self._run = run
        self._exact = exact
        self._draws = draws
        self._samples = samples
        self._searches = searches
        self._difficulty = searches.difficulty
        self._count = _DENSE_DRAWS if self._difficulty.is_dense else _SPARSE_DRAWS
        self._screened = OnDemand(self._screen_all())

    def rechecked(self, span: int, solved: Mapping[int, tuple[np.ndarray, np.ndarray]]) -> Rows:
        """One row for the span. `solved` has the strong search's sigmas and points, by sampled round."""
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
        total_gap = audit.gaps.sum()
        needs_sweeps = total_gap > 0 and joined("swept").sum() > _SWEPT_SHARE * total_gap
        return Findings(audit, missed_points, bool(needs_sweeps))

    def _screen_all(self) -> Iterator[list[Candidates]]:
        proposals = Proposals(
            self._run, self._draws, self._searches.effort, _SCRAMBLE + self._searches.effort
        )
        for span, sample in enumerate(self._samples):
            yield [proposals.screened(now) for now in self._exact.walk(span, sample.rounds)]

    def _recheck(self, sigmas: np.ndarray, points: np.ndarray, now: Visit, screened: Candidates) -> Rows:
        rng = self._draws.rng(Stream.AUDIT, self._searches.effort, now.t)
        sigmas = sigmas[:, : self._count]
        points = points[:, : self._count]
        search = now.search(sigmas)
        swept = self._improve(search, points, now, screened, rng)

        # Both are valued by one program, and a difference that rounding can explain counts as no gap.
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
        effort = self._searches.effort
        difficulty = self._difficulty
        data = self._run.comparator.sequence.past_points(now.first, now.t, _DATA_POINTS, rng)
        assert self._searches.cheap.cache
        shared = [] if difficulty.is_dense else [self._searches.cheap.cache.points(now.t)]
        search.starting_at(search.evaluated(played))
        candidates = shortlisted(search, screened, data, *shared)
        starts = _TILE // self._count
        swept = np.zeros(self._count)
        if difficulty.is_dense:
            # In few dimensions every descent is long enough to polish. The first starts at the best point.
            others = search.look_up(candidates).other_starts(candidates, starts * (1 + effort) - 1)
            search.descend_from(np.concatenate([search.points[:, None], others], 1), _POLISH * (1 + effort))
        else:
            search.descend_from(search.other_starts(candidates, starts * 2**effort), _STEPS)
            before = search.values
            for _ in range(1 + max(effort, self._searches.sweeps)):
                search.along_axes(rng, starts, _STEPS)
            if difficulty.rough:
                for _ in range(2):
                    search.by_coordinates(rng, _FINE_LINE)
            swept += before - search.values
            search.polish(_POLISH * (1 + effort))
        if difficulty.evolves:
            search.evolve(rng)
        if difficulty.rough:
            for _ in range(2 + effort):
                search.without_gradients(rng)
        return swept
