"""What a cheap search misses, measured by the strongest; and what that misses, measured by the audit."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from ftpl_jax.cumulative import History
from ftpl_jax.problems.losses import Features
from ftpl_jax.results.audit import Audit
from ftpl_jax.runtime.chunk_store import Rows, Work
from ftpl_jax.runtime.workers import joined
from ftpl_jax.simulation.audits.oracle import has_frequent_gaps
from ftpl_jax.simulation.estimators.sobol.allocation import predicted
from ftpl_jax.simulation.estimators.sobol.audit import SearchAudit
from ftpl_jax.simulation.estimators.sobol.cheap_search import CheapSearch
from ftpl_jax.simulation.estimators.sobol.draws import Batch, Draws, Stream
from ftpl_jax.simulation.estimators.sobol.minimiser_cache import MinimiserCache
from ftpl_jax.simulation.estimators.sobol.search_levels import TOP, SearchLevels
from ftpl_jax.simulation.estimators.spans import Sample, Spans
from ftpl_jax.simulation.run import Run

MOST_EFFORT = 2
_REPLICATES = 4  # in a tile that visits every round
_SAMPLED_ROUNDS, _ROUGH_AUDITED_ROUNDS = 2, 16  # in each span
_ROUGH_TILE, _TILE = 64, 256  # draws in each round that a tile visits
_OVERHEAD = 100  # what a step costs beside the sum, in rounds


class Measured(NamedTuple):
    """For each span: replicates of the correction, and `Strata`'s two terms for what they leave out."""

    excesses: list[np.ndarray]
    unseen: np.ndarray
    allowance: np.ndarray
    lasting: float  # the part of the whole allowance that more samples would not remove


class Correction:
    """An atlas and a ladder at one level of effort, with a pilot tile in every span and an audit.

    Attributes:
        audit: The rival search's findings, unless the run has no audit.
        tile: The draws that a unit of its work takes in each round that it visits.
        variances: Of one seed's loss in each span.
        total: The pilot's estimate of the total loss.
    """

    def __init__(self, run: Run, spans: Spans, draws: Draws, weaker: Correction | None = None) -> None:
        self._run = run
        self._spans = spans
        self._draws = draws
        difficulty = run.comparator.difficulty
        effort = weaker.ladder.effort + 1 if weaker else 0
        tabulated = not isinstance(spans.opening.past, History)
        atlas = MinimiserCache(run, spans, draws, effort, weaker._missed_points if weaker else {})
        steps = (5 if tabulated else 8 if difficulty.is_dense else 12) + 2 * effort
        cheap = CheapSearch(spans, draws, atlas, steps)
        self._sweeps: bool = bool(weaker and weaker._sweeps)
        self.ladder: SearchLevels = SearchLevels(difficulty, cheap, spans, draws, effort, self._sweeps)
        self._lengths = spans.ends - spans.firsts
        # A tile samples its rounds, unless a jump can make one round differ from all others.
        every_round = difficulty.rough and difficulty.is_dense
        self._samples_rounds = self._lengths.min() > _SAMPLED_ROUNDS and not every_round
        self._visits = np.full(len(spans), _SAMPLED_ROUNDS) if self._samples_rounds else self._lengths
        self.tile = _ROUGH_TILE if every_round else _TILE
        summed = tabulated or isinstance(run.problem.loss.function, Features)
        self._step_costs = _OVERHEAD + (spans.firsts + spans.ends) / 2 * (not summed)

        rival = None
        if run.options.audit:
            history = run.comparator.sequence.empty_history(run.learner.extra_terms)
            exact = Spans(run, history) if tabulated else spans
            audited = _ROUGH_AUDITED_ROUNDS if every_round else _SAMPLED_ROUNDS
            samples = [self._sample(span, 0, audited) for span in range(len(spans))]
            rival = SearchAudit(run, exact, draws, self.ladder, samples)
        self._pilot = run.gather(
            *(Work(f"pilot-{effort}-{i}", 1, 1, partial(self._tiles, rival, i)) for i in range(len(spans)))
        )
        self.audit: Audit | None = None
        self._missed_points: dict[int, np.ndarray] = {}
        if rival:
            self.audit, self._missed_points, needs_sweeps = rival.findings(self._pilot)
            self._sweeps |= needs_sweeps
        self.variances = np.array([span["variance"][0] for span in self._pilot])
        self.total = float(sum(span["loss"][0] for span in self._pilot))

    def suffices(self, half_width: float) -> bool:
        """Whether what the audit found is small beside an interval of this half-width."""
        if self.audit is None:
            return True
        lasting = self.measured([{}] * len(self._spans), np.ones_like(self._lengths)).lasting
        return lasting <= half_width / 2 and not has_frequent_gaps(self.audit, self._spread)

    def costs(self, strengths: np.ndarray) -> np.ndarray:
        """Of a draw in each span, by the cheap search and by the strongest."""
        costs = self.ladder.costs
        visits = self._visits
        return (
            np.array(np.broadcast_arrays(costs[strengths] * self._lengths, costs[TOP] * visits))
            * self._step_costs
        )

    def tiles_like(self, seeds: int) -> np.ndarray:
        """How many tiles in each span make as many solves as so many seeds do."""
        return -(-seeds * self._lengths // (self.tile * self._visits))

    def cheapest_strengths(self, gain: float) -> np.ndarray:
        """The strength in each span at which the two levels together reach a given variance soonest."""
        excesses = np.array([span["excesses"][0] for span in self._pilot])  # [spans, strengths, replicates]
        missed = predicted(excesses.var(-1, ddof=1).T * self.tile / excesses.shape[-1], self.variances)
        cheap, strong = self.costs(np.arange(TOP + 1)[:, None])
        return np.argmin(np.sqrt((self.variances / gain + 1e-100) * cheap) + np.sqrt(missed * strong), 0)

    def requests(self, tiles: np.ndarray) -> list[Work]:
        """For so many tiles in each span, of which the pilot's is the first."""
        return [
            Work(f"check-{self.ladder.effort}-{i}", int(count) - 1, 16, partial(self._further, i))
            for i, count in enumerate(tiles)
        ]

    def measured(self, further: Sequence[Rows], strengths: np.ndarray) -> Measured:
        def of_all_tiles(name: str) -> list[np.ndarray]:
            pairs = zip(self._pilot, further, strict=True)
            return [np.concatenate([first[name], rest.get(name, first[name][:0])]) for first, rest in pairs]

        tiles = of_all_tiles("excesses")
        excesses = [part[:, strength].ravel() for part, strength in zip(tiles, strengths, strict=True)]
        # As if one more solve in the whole run had ended at a point drawn like any other.
        solves = np.array([len(part) * self.tile for part in tiles]) * self._visits
        unseen = 2 * self.variances * self._lengths / solves**2 / len(tiles) * (strengths < TOP)
        if self.audit is None:
            return Measured(excesses, unseen, 0 * unseen, 0.0)
        shifts = [self.audit.shift_within(end) for end in self._spans.ends]
        bounds = np.maximum.accumulate([max(-shift.low, shift.high) for shift in shifts])
        allowance = np.diff(bounds, prepend=0)
        # At a jump, stopping short of the edge shifts the loss the same way each time.
        scattered = not (self.ladder.difficulty.is_dense or self._run.comparator.roughness.jumps)
        if not scattered or not shifts[-1].low <= 0 <= shifts[-1].high or not bounds[-1]:
            return Measured(excesses, unseen, allowance, bounds[-1])
        lasting, whole = self._extrapolated([part[:, 1].ravel() for part in tiles], of_all_tiles("size"))
        return Measured(excesses, unseen, allowance * min(whole / bounds[-1], 1), min(lasting, bounds[-1]))

    def _extrapolated(self, excesses: list[np.ndarray], sizes: list[np.ndarray]) -> tuple[float, float]:
        """A bound on the shift of a few scattered misses: its lasting part, and the whole.

        Misses push the loss both ways. Those of a single start, which are many, show how much cancels.
        """
        assert self.audit is not None
        weighted = self.audit.shifts * self.audit.strides / len(self.audit.shifts)
        left = np.abs(weighted).sum() + 2 * np.linalg.norm(weighted)
        gross = sum(part.mean() for part in sizes)
        if gross <= left:
            return np.inf, np.inf
        net = abs(sum(part.mean() for part in excesses))
        doubt = 2 * np.sqrt(sum(part.var(ddof=1) / len(part) for part in excesses))
        # Misses that several draws of a round share are not scattered, and do not cancel as those do.
        shared = 2 * np.sqrt(max(np.sum(weighted.sum(0) ** 2) - np.sum(weighted**2), 0))
        return left * net / gross + shared, left * (net + doubt) / gross + shared

    @property
    def _spread(self) -> float:
        """Of one round's loss over the draws."""
        return float(np.sqrt(self.variances.sum() / self._lengths.sum()))

    def _sample(self, span: int, tile: int, count: int) -> Sample:
        return self._spans.sample(span, count, self._rng(span, tile, 0))

    def _rng(self, *place: int) -> np.random.Generator:
        return self._draws.rng(Stream.CORRECTION, self.ladder.effort, *place)

    def _further(self, span: int, first: int, count: int, device: Any) -> Rows:
        return self._tiles(None, span, first + 1, count, device)

    def _tiles(self, rival: SearchAudit | None, span: int, first: int, count: int, device: Any) -> Rows:
        """A row for each tile. A `rival` audits the pilot's, which is alone."""
        with jax.default_device(device):
            if not self._samples_rounds:
                rounds = np.arange(self._spans.firsts[span], self._spans.ends[span])
                return self._climbed(rival, span, Sample(rounds, np.ones(len(rounds))), first, count)
            tiles = range(first, first + count)
            return joined(
                [self._climbed(rival, span, self._sample(span, i, _SAMPLED_ROUNDS), i, 1) for i in tiles]
            )

    def _climbed(self, rival: SearchAudit | None, span: int, sample: Sample, first: int, count: int) -> Rows:
        rng = self._rng(span, first)
        batch = Batch(Stream.CORRECTION, first * self.tile, count * self.tile, effort=self.ladder.effort)
        solved = {}
        losses = []
        for now in self._spans.walk(span, sample.rounds):
            search, by_strength = self.ladder.climb(now, batch, rng)
            solved[now.t] = search.sigmas, search.points
            losses.append(by_strength.reshape(TOP + 1, count, self.tile))
        rows = _summary(np.array(losses, float), sample.strides, self._samples_rounds)
        return rows | rival.rechecked(span, solved) if rival else rows


def _summary(losses: np.ndarray, strides: np.ndarray, by_rounds: bool) -> Rows:
    """A row for each tile, from `[rounds, strengths, tiles, draws]` losses.

    Where rounds were sampled, a replicate has its own rounds, and otherwise its own draws.
    """
    top = losses[:, TOP]
    weights = strides[:, None, None]
    excesses = (top[:, None] - losses) * weights[..., None]
    if by_rounds:
        replicates = excesses.mean(-1) * len(strides)
    else:
        replicates = np.moveaxis(
            excesses.sum(0).reshape(*excesses.shape[1:3], _REPLICATES, -1).mean(-1), -1, 0
        )
    return {
        "excesses": replicates.T,  # [tiles, strengths, replicates]
        "size": np.abs(excesses[:, 1]).sum(0).mean(-1),
        "loss": (top * weights).sum(0).mean(-1),
        "variance": strides @ top.var(-1, ddof=1),
    }
