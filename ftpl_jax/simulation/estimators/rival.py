"""The audit of the ladder's top rung, by a rival search with its own candidates, on the exact history."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from ftpl_jax.engine.ledger import Rows, Work
from ftpl_jax.oracles.search import Candidates, Search
from ftpl_jax.results.audit import Audit
from ftpl_jax.simulation.auditing import measured_audit
from ftpl_jax.simulation.estimators.atlas import Proposals, shortlisted
from ftpl_jax.simulation.estimators.draws import Batch, Draws, Stream
from ftpl_jax.simulation.estimators.ladder import Ladder
from ftpl_jax.simulation.estimators.run import Run
from ftpl_jax.simulation.estimators.spans import OnDemand, Round, Spans

# A miss can belong to a whole round, since all its draws share the past. So many rounds get few draws each.
_SPARSE_ROUNDS, _DENSE_ROUNDS, _ROUGH_ROUNDS = 2, 4, 16  # in each span
_DENSE_DRAWS, _SPARSE_DRAWS = 64, 8
_TILE = 256  # descents in one stage
_STEPS, _POLISH = 24, 48
_DATA_POINTS = 256
_SCRAMBLE = 100  # unlike any atlas's


class Rival:
    """Solves a sample of draws again in rounds all along the horizon."""

    def __init__(self, run: Run, played: Spans, exact: Spans, draws: Draws, ladder: Ladder) -> None:
        self._run, self._played, self._exact, self._draws = run, played, exact, draws
        self._ladder, self._terrain = ladder, ladder.terrain
        self._count = _DENSE_DRAWS if self._terrain.is_dense else _SPARSE_DRAWS
        rng = draws.rng(Stream.AUDIT, ladder.effort)
        per_span = _SPARSE_ROUNDS
        if self._terrain.is_dense:
            per_span = _ROUGH_ROUNDS if self._terrain.rough else _DENSE_ROUNDS
        self._rounds, self._strides = zip(
            *(exact.sample(i, per_span, rng) for i in range(len(exact))), strict=True
        )
        self._screened = OnDemand(self._screen_all())

    def requests(self) -> list[Work]:
        name = f"audit-{self._ladder.effort}"
        return [
            Work(f"{name}-{span}", 1, 1, partial(self._audit_span, span)) for span in range(len(self._exact))
        ]

    def findings(self, rows: list[Rows]) -> tuple[Audit, dict[int, np.ndarray]]:
        """The audit, and the better points that it found, by round."""
        found = {name: np.concatenate([span[name][0] for span in rows]) for name in rows[0]}
        rounds, strides = np.concatenate(self._rounds), np.concatenate(self._strides)
        parts = (found[name].T for name in ("gaps", "shifts", "norms", "losses"))
        audit = measured_audit(rounds, strides, *parts, rough=self._terrain.rough, counted=True)
        better = zip(rounds, found["points"], found["gaps"] > 0, strict=True)
        return audit, {int(t): points[:, missed] for t, points, missed in better if missed.any()}

    def _screen_all(self) -> Iterator[list[Candidates]]:
        proposals = Proposals(self._run, self._draws, self._ladder.effort, _SCRAMBLE + self._ladder.effort)
        for span, rounds in enumerate(self._rounds):
            yield [proposals.screened(now) for now in self._exact.walk(span, rounds)]

    def _audit_span(self, span: int, first: int, count: int, device: Any) -> Rows:
        with jax.default_device(device):
            played, exact = (spans.walk(span, self._rounds[span]) for spans in (self._played, self._exact))
            rows = list(map(self._audit_round, played, exact, self._screened[span]))
        return {name: np.stack([row[name] for row in rows])[None] for name in rows[0]}

    def _audit_round(self, played: Round, exact: Round, screened: Candidates) -> Rows:
        effort = self._ladder.effort
        rng = self._draws.rng(Stream.AUDIT, effort, exact.t)
        top = self._ladder.climb(played, Batch(Stream.AUDIT, effort * self._count, self._count), rng)[0]
        sigmas, points = top.sigmas, top.points
        search = exact.search(sigmas)
        search.starting_at(search.evaluated(points))
        self._improve(search, exact, screened, rng)

        # Both are valued by one program, and a difference that rounding can explain is none.
        both = np.hstack([points, search.points])
        values = search.evaluated(both).values.astype(float).reshape(2, -1)
        tilts = np.sum(np.tile(sigmas, 2).astype(float) * both, 0).reshape(2, -1)
        gaps = np.subtract(*(values - tilts))
        rounding = 8 * np.finfo(sigmas.dtype).eps * (np.abs(values[0]) + np.abs(tilts[0]))
        gaps = np.where(gaps > rounding, gaps, 0)
        losses = exact.score(both).astype(float).reshape(2, -1)
        return {
            "gaps": gaps,
            "shifts": np.where(gaps > 0, np.subtract(*losses), 0),
            "norms": np.abs(sigmas).sum(0, dtype=float),
            "losses": losses[0],
            "points": search.points,
        }

    def _improve(self, search: Search, now: Round, screened: Candidates, rng: np.random.Generator) -> None:
        effort, terrain = self._ladder.effort, self._terrain
        data = self._run.comparator.sequence.past_points(now.first, now.t, _DATA_POINTS, rng)
        candidates, starts = shortlisted(search, screened, data), _TILE // self._count
        if terrain.is_dense:
            # Every descent there polishes. The first goes on from the best point so far.
            others = search.look_up(candidates).other_starts(candidates, starts * (1 + effort) - 1)
            search.descend_from(np.concatenate([search.points[:, None], others], 1), _POLISH * (1 + effort))
        else:
            candidates = candidates.joined(search.evaluated(self._ladder.atlas.points(now.t)))
            search.descend_from(search.other_starts(candidates, starts * 2**effort), _STEPS)
            for _ in range(1 + effort):
                search.along_axes(rng, starts, _STEPS)
            search.polish(_POLISH * (1 + effort))
        for _ in range(2 + effort if terrain.rough else 0):
            search.without_gradients(rng)
