"""The second level of the two-level estimator: the strong search's loss minus the cheap search's.

It is sampled in tiles, each a fixed number of draws in some of a span's rounds. The first tile of each span
is the pilot, and the audit measures on it what the strong search misses.
"""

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
from ftpl_jax.simulation.estimators.sobol.audit import Findings, SearchAudit
from ftpl_jax.simulation.estimators.sobol.cheap_search import CheapSearch
from ftpl_jax.simulation.estimators.sobol.draws import Batch, Draws, Stream
from ftpl_jax.simulation.estimators.sobol.minimiser_cache import MinimiserCache
from ftpl_jax.simulation.estimators.sobol.searches import STRONG, Searches
from ftpl_jax.simulation.estimators.spans import Sample, Spans
from ftpl_jax.simulation.run import Run

MOST_EFFORT = 2
_REPLICATES = 4  # in a tile that visits every round
_SAMPLED_ROUNDS = 2  # of each span, for a tile and for the audit
_ROUGH_AUDITED_ROUNDS = 16  # of each span, for the audit of a rough loss in few dimensions
_TILE = 256  # draws in each round that a tile visits
_ROUGH_TILE = 64  # the same for a rough loss in few dimensions
_OVERHEAD = 100  # what a step costs beside the sum, in rounds


class Measured(NamedTuple):
    """For each span: replicates of the correction, and `Strata`'s two terms for what they leave out."""

    excesses: list[np.ndarray]
    unseen: np.ndarray
    allowance: np.ndarray
    lasting: float  # the part of the whole allowance that more samples would not remove


class Correction:
    """The searches at one effort, and what they differ by. `piloted` makes one and runs its pilot.

    Attributes:
        searches: The cheap search at each strength, and the strong one.
        tile: The draws that a tile takes in each round that it visits.
        findings: What the pilot's audit found, unless the run has no audit.
    """

    def __init__(self, run: Run, spans: Spans, draws: Draws, weaker: Correction | None) -> None:
        self._run = run
        self._spans = spans
        self._draws = draws
        difficulty = run.comparator.difficulty
        effort = weaker.searches.effort + 1 if weaker else 0
        self._tabulated = not isinstance(spans.opening.past, History)
        missed_points = {}
        self._prefers_sweeps: bool = False
        if weaker and weaker.findings:
            missed_points = weaker.findings.missed_points
            self._prefers_sweeps = weaker._prefers_sweeps or weaker.findings.needs_sweeps
        cache = MinimiserCache(run, spans, draws, effort, missed_points)
        steps = _least_steps(self._tabulated, difficulty.is_dense) + 2 * effort
        cheap = CheapSearch(spans, draws, cache, steps)
        self.searches: Searches = Searches(difficulty, cheap, spans, draws, effort, self._prefers_sweeps)
        self._lengths = spans.ends - spans.firsts
        # A tile samples its rounds, unless a jump can make one round differ from all others.
        every_round = difficulty.rough and difficulty.is_dense
        self._samples_rounds = self._lengths.min() > _SAMPLED_ROUNDS and not every_round
        self._visits = np.full(len(spans), _SAMPLED_ROUNDS) if self._samples_rounds else self._lengths
        self.tile = _ROUGH_TILE if every_round else _TILE
        self._audited_rounds = _ROUGH_AUDITED_ROUNDS if every_round else _SAMPLED_ROUNDS
        # A step reads every past round, unless a table or features have summed them.
        is_summed = self._tabulated or isinstance(run.problem.loss.function, Features)
        rounds_read = np.zeros(len(spans)) if is_summed else (spans.firsts + spans.ends) / 2
        self._step_costs = _OVERHEAD + rounds_read
        self._pilot: list[Rows] = []
        self.findings: Findings | None = None

    @classmethod
    def piloted(cls, run: Run, spans: Spans, draws: Draws, weaker: Correction | None = None) -> Correction:
        """The correction at the least effort, or at the next above `weaker`'s, with its pilot run."""
        correction = cls(run, spans, draws, weaker)
        correction._run_pilot()
        return correction

    @property
    def audit(self) -> Audit | None:
        return self.findings.audit if self.findings else None

    @property
    def variances(self) -> np.ndarray:
        """The pilot's estimate of the variance of one seed's loss in each span."""
        return np.array([span["variance"][0] for span in self._pilot])

    @property
    def total(self) -> float:
        """The pilot's estimate of the total loss."""
        return float(sum(span["loss"][0] for span in self._pilot))

    def suffices(self, half_width: float) -> bool:
        """Whether what the audit found is small beside an interval of this half-width."""
        if self.audit is None:
            return True
        lasting = self.measured([{}] * len(self._spans), np.ones_like(self._lengths)).lasting
        return lasting <= half_width / 2 and not has_frequent_gaps(self.audit, self._spread)

    def costs(self, strengths: np.ndarray) -> np.ndarray:
        """The cost of one draw in each span: a row for the cheap search, and a row for the strong one."""
        costs = self.searches.costs
        visits = self._visits
        return (
            np.array(np.broadcast_arrays(costs[strengths] * self._lengths, costs[STRONG] * visits))
            * self._step_costs
        )

    def tiles_like(self, seeds: int) -> np.ndarray:
        """How many tiles in each span take as many solves as `seeds` whole runs would."""
        return -(-seeds * self._lengths // (self.tile * self._visits))

    def cheapest_strengths(self, gain: float) -> np.ndarray:
        """The strength in each span at which the two levels together cost least for a given variance."""
        excesses = np.array([span["excesses"][0] for span in self._pilot])  # [spans, strengths, replicates]
        missed = predicted(excesses.var(-1, ddof=1).T * self.tile / excesses.shape[-1], self.variances)
        cheap, strong = self.costs(np.arange(STRONG + 1)[:, None])
        return np.argmin(np.sqrt((self.variances / gain + 1e-100) * cheap) + np.sqrt(missed * strong), 0)

    def requests(self, tiles: np.ndarray) -> list[Work]:
        """The work that brings each span up to so many tiles. The pilot's counts as the first."""
        return [
            Work(f"check-{self.searches.effort}-{i}", int(count) - 1, 16, partial(self._further, i))
            for i, count in enumerate(tiles)
        ]

    def measured(self, further: Sequence[Rows], strengths: np.ndarray) -> Measured:
        """The correction of the cheap search at `strengths`, from the pilot's tiles and `further` ones."""

        def of_all_tiles(name: str) -> list[np.ndarray]:
            pairs = zip(self._pilot, further, strict=True)
            return [np.concatenate([first[name], rest.get(name, first[name][:0])]) for first, rest in pairs]

        tiles = of_all_tiles("excesses")
        excesses = [part[:, strength].ravel() for part, strength in zip(tiles, strengths, strict=True)]
        # As if one more solve in the whole run had ended at a point drawn like any other.
        solves = np.array([len(part) * self.tile for part in tiles]) * self._visits
        unseen = np.where(strengths < STRONG, 2 * self.variances * self._lengths / solves**2 / len(tiles), 0)
        if self.audit is None:
            return Measured(excesses, unseen, np.zeros_like(unseen), 0.0)
        shifts = [self.audit.shift_within(end) for end in self._spans.ends]
        bounds = np.maximum.accumulate([max(-shift.low, shift.high) for shift in shifts])
        allowance = np.diff(bounds, prepend=0)
        # At a jump, stopping short of the edge shifts the loss the same way each time.
        scattered = not (self.searches.difficulty.is_dense or self._run.comparator.roughness.jumps)
        if not scattered or not shifts[-1].low <= 0 <= shifts[-1].high or not bounds[-1]:
            return Measured(excesses, unseen, allowance, bounds[-1])
        lasting, whole = self._extrapolated([part[:, 1].ravel() for part in tiles], of_all_tiles("size"))
        return Measured(excesses, unseen, allowance * min(whole / bounds[-1], 1), min(lasting, bounds[-1]))

    def _run_pilot(self) -> None:
        """Solve the first tile of every span, and audit it if the run has an audit."""
        auditor = self._auditor() if self._run.options.audit else None
        requests = [
            Work(f"pilot-{self.searches.effort}-{span}", 1, 1, partial(self._tiles, auditor, span))
            for span in range(len(self._spans))
        ]
        self._pilot = self._run.gather(*requests)
        if auditor:
            self.findings = auditor.findings(self._pilot)

    def _auditor(self) -> SearchAudit:
        run = self._run
        history = run.comparator.sequence.empty_history(run.learner.extra_terms)
        exact = Spans(run, history) if self._tabulated else self._spans
        samples = [self._sample(span, 0, self._audited_rounds) for span in range(len(self._spans))]
        return SearchAudit(run, exact, self._draws, self.searches, samples)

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
        """The standard deviation of a typical round's loss over the draws."""
        return float(np.sqrt(self.variances.sum() / self._lengths.sum()))

    def _sample(self, span: int, tile: int, count: int) -> Sample:
        return self._spans.sample(span, count, self._rng(span, tile, 0))

    def _rng(self, *place: int) -> np.random.Generator:
        return self._draws.rng(Stream.CORRECTION, self.searches.effort, *place)

    def _further(self, span: int, first: int, count: int, device: Any) -> Rows:
        return self._tiles(None, span, first + 1, count, device)

    def _tiles(self, auditor: SearchAudit | None, span: int, first: int, count: int, device: Any) -> Rows:
        """A row for each tile. An `auditor` is given only for the pilot, which is one tile."""
        with jax.default_device(device):
            if not self._samples_rounds:
                rounds = np.arange(self._spans.firsts[span], self._spans.ends[span])
                return self._solved_tiles(auditor, span, Sample(rounds, np.ones(len(rounds))), first, count)
            tiles = range(first, first + count)
            return joined(
                [
                    self._solved_tiles(auditor, span, self._sample(span, i, _SAMPLED_ROUNDS), i, 1)
                    for i in tiles
                ]
            )

    def _solved_tiles(
        self, auditor: SearchAudit | None, span: int, sample: Sample, first: int, count: int
    ) -> Rows:
        rng = self._rng(span, first)
        batch = Batch(Stream.CORRECTION, first * self.tile, count * self.tile, effort=self.searches.effort)
        solved = {}
        losses = []
        for now in self._spans.walk(span, sample.rounds):
            search, by_strength = self.searches.solve_strongly(now, batch, rng)
            solved[now.t] = search.sigmas, search.points
            losses.append(by_strength.reshape(STRONG + 1, count, self.tile))
        rows = _summary(np.array(losses, float), sample.strides, self._samples_rounds)
        if auditor:
            rows |= auditor.rechecked(span, solved)
        return rows


def _least_steps(tabulated: bool, is_dense: bool) -> int:
    """The steps of each of the cheap search's descents, at the least effort."""
    if tabulated:
        return 5
    return 8 if is_dense else 12


def _summary(losses: np.ndarray, strides: np.ndarray, by_rounds: bool) -> Rows:
    """A row for each tile, from `[rounds, strengths, tiles, draws]` losses.

    Where rounds were sampled, a replicate has its own rounds, and otherwise its own draws.
    """
    strong = losses[:, STRONG]
    weights = strides[:, None, None]
    excesses = (strong[:, None] - losses) * weights[..., None]
    if by_rounds:
        replicates = excesses.mean(-1) * len(strides)
    else:
        replicates = np.moveaxis(
            excesses.sum(0).reshape(*excesses.shape[1:3], _REPLICATES, -1).mean(-1), -1, 0
        )
    return {
        "excesses": replicates.T,  # [tiles, strengths, replicates]
        "size": np.abs(excesses[:, 1]).sum(0).mean(-1),
        "loss": (strong * weights).sum(0).mean(-1),
        "variance": strides @ strong.var(-1, ddof=1),
    }
