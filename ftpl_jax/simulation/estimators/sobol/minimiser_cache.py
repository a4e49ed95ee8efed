"""Starts that all draws of a round share: the minimisers for a sample of sigmas, and the runners-up."""

from collections.abc import Iterator, Mapping

import numpy as np

from ftpl_jax.oracles.screen import Screen, pool_size
from ftpl_jax.oracles.search import FEW_DIMENSIONS, Candidates, Search
from ftpl_jax.simulation.estimators.sobol.draws import Draws, Stream
from ftpl_jax.simulation.estimators.spans import OnDemand, Spans, Visit
from ftpl_jax.simulation.run import Run

_STALE = 12  # the cache is refreshed when the past has grown by one part in so many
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
    """The starts of the cheap search in each round, found from past rounds alone.

    The cache is refreshed in some of the rounds, each time by a search that starts from the last entry.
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
        self._refresh_rounds = self._choose_refresh_rounds()
        self._entries = OnDemand(self._build_entries())

    def points(self, t: int) -> np.ndarray:
        """The starts of round `t`, as columns. There are always as many."""
        return self._entries[int(np.searchsorted(self._refresh_rounds, t, "right")) - 1]

    def changes(self, first: int, end: int) -> np.ndarray:
        """The rounds after `first` and before `end` in which the starts change."""
        return self._refresh_rounds[(self._refresh_rounds > first) & (self._refresh_rounds < end)]

    def _choose_refresh_rounds(self) -> np.ndarray:
        """The rounds that get a new entry. They thin out as the past grows, and begin anew at a restart."""
        rounds = self._difficulty.rounds
        restart = getattr(self._run.learner, "restart", None) or rounds
        # One jump can move every minimiser, so a rough loss in few dimensions gets an entry in every round.
        stale = np.inf if self._difficulty.rough and self._difficulty.is_dense else _STALE * 2**self._effort
        ages = [0]
        while ages[-1] < restart:
            ages.append(ages[-1] + 1 + int(ages[-1] / stale))
        chosen = (np.arange(0, rounds, restart)[:, None] + ages[:-1]).ravel()
        return np.union1d(chosen[chosen < rounds], list(self._missed_points)).astype(int)

    def _entry_sizes(self) -> tuple[int, int]:
        """How many sigmas an entry solves, and how many runners-up it keeps beside their minimisers."""
        if not self._difficulty.is_dense:
            return 256, 64
        if self._difficulty.rough:
            return 128, 128
        return 64, 64

    def _build_entries(self) -> Iterator[np.ndarray]:
        sequence = self._run.comparator.sequence
        rng = self._draws.rng(Stream.CACHE, self._effort)
        proposals = Proposals(self._run, self._draws, self._effort, scramble=self._effort)
        probes, runners_up = self._entry_sizes()
        draws = self._draws.probes().reshape(self._difficulty.domain.dim, -1, probes)
        points = np.asarray(self._difficulty.domain.middle)[:, None]
        last = 0
        for number, now in enumerate(self._spans.walk(0, self._refresh_rounds)):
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
            others = search.shortlist(candidates.joined(search.visited), runners_up)
            points = np.unique(np.hstack([search.points, others.points]), axis=1)
            last = now.t
            yield points[:, np.arange(probes + runners_up) % points.shape[1]]

    def _improve(
        self, search: Search, candidates: Candidates, screened: Candidates, rng: np.random.Generator
    ) -> None:
        steps = _STEPS * (1 + self._effort)
        difficulty = self._difficulty
        starts = search.look_up(candidates).descend(steps).other_starts(candidates, 1 + self._effort)
        if not difficulty.is_dense:
            # Each probe also tries a candidate at random, and all share what it finds.
            chosen = rng.integers(len(screened.values), size=(1, len(search.values)))
            starts = np.concatenate([starts, screened.points[:, chosen]], 1)
        search.descend_from(starts, steps)
        if difficulty.rough and (difficulty.is_dense or self._effort):
            for _ in range(1 + self._effort):
                search.without_gradients(rng)
