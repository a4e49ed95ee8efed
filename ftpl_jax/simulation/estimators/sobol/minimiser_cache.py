"""Starts that all draws of a round share: the minimisers for a sample of sigmas, and their near rivals."""

from collections.abc import Iterator, Mapping

import numpy as np

from ftpl_jax.oracles.screen import Screen, pool_size
from ftpl_jax.oracles.search import FEW_DIMENSIONS, Candidates, Search
from ftpl_jax.simulation.estimators.sobol.draws import Draws, Stream
from ftpl_jax.simulation.estimators.spans import OnDemand, Spans, Visit
from ftpl_jax.simulation.run import Run

_STALE = 12  # a smooth loss is charted again when the past has grown by one part in so many
_STEPS = 16
_SCREENED = 256
_DATA_POINTS = 128
_ROUND_LEADERS = 16
_TAILS = np.resize([1, 1, 1, 3, 1, 1, 1, 0.2], 256)  # some probes are scaled, to stand for rare draws


class Proposals:
    """Fresh candidates for a round, from a screen."""

    def __init__(self, run: Run, draws: Draws, effort: int, scramble: int) -> None:
        self._typical = np.median(draws.probes(), 1, keepdims=True)
        difficulty = run.comparator.difficulty
        self._sequence = run.comparator.sequence
        dim = difficulty.domain.dim
        cells = (4096 if difficulty.rough else 1024) if dim <= FEW_DIMENSIONS else 256
        self._screen = Screen(
            self._sequence, pool_size(dim, difficulty.rounds, difficulty.rough, effort), cells, scramble
        )

    def screened(self, now: Visit) -> Candidates:
        """The cells' winners for a typical sigma. Rounds must be asked for in order."""
        return self._screen.winners(now.first, now.t, now.sigmas(self._typical)[:, 0])


def shortlisted(search: Search, screened: Candidates, *others: np.ndarray) -> Candidates:
    """The best of a screen's winners for the sigmas of `search`, and other points, with their true values."""
    return search.evaluated(np.hstack([search.shortlist(screened, _SCREENED).points, *others]))


class MinimiserCache:
    """Is built from past rounds alone, one chart after another, each starting from the last.

    `missed_points` are better points that an audit found, by round.
    """

    def __init__(
        self, run: Run, spans: Spans, draws: Draws, effort: int, missed_points: Mapping[int, np.ndarray]
    ) -> None:
        self._run = run
        self._spans = spans
        self._draws = draws
        self._effort = effort
        self._missed_points = missed_points
        self._difficulty = run.comparator.difficulty
        self._charted = self._charted_rounds()
        self._charts = OnDemand(self._all_charts())

    def points(self, t: int) -> np.ndarray:
        """The starts of round `t`, as columns. There are always as many."""
        return self._charts[int(np.searchsorted(self._charted, t, "right")) - 1]

    def changes(self, first: int, end: int) -> np.ndarray:
        """The rounds after `first` and before `end` in which the starts change."""
        return self._charted[(self._charted > first) & (self._charted < end)]

    def _charted_rounds(self) -> np.ndarray:
        rounds = self._difficulty.rounds
        restart = getattr(self._run.learner, "restart", None) or self._difficulty.rounds
        # One jump can move every minimiser, so there each round has its own chart.
        stale = np.inf if self._difficulty.rough and self._difficulty.is_dense else _STALE * 2**self._effort
        ages = [0]
        while ages[-1] < restart:
            ages.append(ages[-1] + 1 + int(ages[-1] / stale))
        charted = (np.arange(0, rounds, restart)[:, None] + ages[:-1]).ravel()
        return np.union1d(charted[charted < rounds], list(self._missed_points)).astype(int)

    def _all_charts(self) -> Iterator[np.ndarray]:
        sequence = self._run.comparator.sequence
        is_dense = self._difficulty.is_dense
        rng = self._draws.rng(Stream.ATLAS, self._effort)
        proposals = Proposals(self._run, self._draws, self._effort, scramble=self._effort)
        probes, rivals = (256, 64) if not is_dense else (128, 128) if self._difficulty.rough else (64, 64)
        draws = self._draws.probes().reshape(self._difficulty.domain.dim, -1, probes)
        points = np.asarray(self._difficulty.domain.middle)[:, None]
        last = 0
        for number, now in enumerate(self._spans.walk(0, self._charted)):
            sigmas = now.sigmas(draws[:, number % draws.shape[1]])
            search = now.search(sigmas * _TAILS[:probes].astype(sigmas.dtype))
            data = [sequence.past_points(first, now.t, _DATA_POINTS // 2, rng) for first in (last, now.first)]
            if self._difficulty.round_leaders is not None:
                data.append(self._difficulty.round_leaders[:, : now.t + 1][:, -_ROUND_LEADERS:])
            known = search.evaluated(
                np.hstack([points, *data, self._missed_points.get(now.t, points[:, :0])])
            )
            screened = shortlisted(search.look_up(known), proposals.screened(now))
            candidates = known.joined(screened)
            self._improve(search, candidates, screened, rng)
            others = search.shortlist(candidates.joined(search.visited), rivals)
            points = np.unique(np.hstack([search.points, others.points]), axis=1)
            last = now.t
            yield points[:, np.arange(probes + rivals) % points.shape[1]]

    def _improve(
        self, search: Search, candidates: Candidates, screened: Candidates, rng: np.random.Generator
    ) -> None:
        steps = _STEPS * (1 + self._effort)
        difficulty = self._difficulty
        starts = search.look_up(candidates).descend(steps).other_starts(candidates, 1 + self._effort)
        if (
            not difficulty.is_dense
        ):  # each probe also tries a candidate at random, and all share what it finds
            chosen = rng.integers(len(screened.values), size=(1, len(search.values)))
            starts = np.concatenate([starts, screened.points[:, chosen]], 1)
        search.descend_from(starts, steps)
        if difficulty.rough and (difficulty.is_dense or self._effort):
            for _ in range(1 + self._effort):
                search.without_gradients(rng)
