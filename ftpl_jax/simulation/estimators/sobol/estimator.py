"""Runs the two-level estimator: chooses the searches' effort, and samples until the tolerance is met."""

from functools import partial
from typing import Any

import jax
import numpy as np

from ftpl_jax._core import checks
from ftpl_jax.cumulative import History, Table
from ftpl_jax.learners import Leader
from ftpl_jax.oracles.exhaustive import Exact
from ftpl_jax.results.strata import Strata
from ftpl_jax.runtime.chunk_store import Rows, Work
from ftpl_jax.simulation.audits.oracle import NEGLIGIBLE, with_oracle_audit
from ftpl_jax.simulation.estimators.base import Estimator
from ftpl_jax.simulation.estimators.sobol import allocation
from ftpl_jax.simulation.estimators.sobol.cheap_search import CheapSearch
from ftpl_jax.simulation.estimators.sobol.correction import MOST_EFFORT, Correction
from ftpl_jax.simulation.estimators.sobol.draws import LARGEST_NET, Batch, Draws, Stream
from ftpl_jax.simulation.estimators.sobol.searches import STRONG
from ftpl_jax.simulation.estimators.spans import Spans, sampled_seeds, why_rounds_depend
from ftpl_jax.simulation.estimators.tables import table_side
from ftpl_jax.simulation.run import Outcome, Run

_TILE = 256  # draws that the chunk store keeps together, as one row
_MOST_TILES = 64  # in one chunk
_LEAST_REPLICATES = 128  # over all spans, so that the variance of the total is well known
_MARGIN = 0.94  # of the variance aimed at, so that one more pass is usually enough
_MOST_GROWTH = 8  # the most that one pass may divide the variance by
_LEAST_SEEDS = 1024  # fewer have too little work to share


class Sobol(Estimator):
    """Randomised quasi-Monte Carlo: scrambled Sobol noise in independent replicates."""

    name = "sobol"

    def why_not(self, run: Run) -> str | None:
        return why_rounds_depend(run)

    def pays(self, run: Run) -> bool:
        has_default_oracle = isinstance(run.learner, Leader) and run.learner.oracle is None
        return run.options.tolerance is not None or (
            has_default_oracle and run.options.least_seeds >= _LEAST_SEEDS
        )

    def estimate(self, run: Run) -> Outcome:
        assert isinstance(run.learner, Leader)
        if run.learner.oracle is not None:
            return with_oracle_audit(run, _with_one_level(run), counted=False)
        if run.problem.domain.is_solved_exactly:
            run = run._replace(learner=run.learner._with(oracle=Exact()))
            outcome = _with_one_level(run)
            outcome = outcome._replace(settings=outcome.settings | run.learner.describe(run.setting))
            is_listed = run.problem.domain.exact_oracle is None  # then there is nothing to take on trust
            return outcome if is_listed else with_oracle_audit(run, outcome, counted=True)
        return _with_two_levels(run)


def _with_one_level(run: Run) -> Outcome:
    """The learner's own oracle solves every draw, so there is nothing to correct."""
    draws = Draws(run)
    spans = Spans(run, History.empty(run.comparator.sequence.setting, extra_terms=run.learner.extra_terms))
    return _Sampler(run, spans, draws).outcome()


def _with_two_levels(run: Run) -> Outcome:
    """The cheap search solves every draw, on a table if one fits, and the strong search corrects it."""
    side = table_side(run)
    draws = Draws(run)
    if side:
        spans = Spans(run, Table.empty(run.problem.loss, side=side))
    else:
        spans = Spans(run, run.comparator.sequence.empty_history(run.learner.extra_terms))
    return _Sampler(run, spans, draws, _strong_enough(run, spans, draws), side).outcome()


def _strong_enough(run: Run, spans: Spans, draws: Draws) -> Correction:
    """Run pilots of rising effort, until the audit's misses are small beside the interval to come."""
    shared = run.comparator.shared
    assert shared is not None
    correction = Correction.piloted(run, spans, draws)
    while correction.searches.effort < MOST_EFFORT:
        sampling = 1.96 * np.sqrt(correction.variances.sum() / run.options.least_seeds)
        regret = abs(correction.total - shared["best_losses"][-1])
        if correction.suffices(run.options.tolerance or max(sampling, NEGLIGIBLE * regret)):
            break
        correction = Correction.piloted(run, spans, draws, correction)
    return correction


class _Sampler:
    """Samples the strata. Level 0 has each span's loss under the cheap search, and level 1 any correction.

    A stratum's work is a count of units. A unit is so many draws that it has whole replicates and tiles.
    """

    def __init__(
        self,
        run: Run,
        spans: Spans,
        draws: Draws,
        correction: Correction | None = None,
        side: int | None = None,
    ) -> None:
        self._run = run
        self._spans = spans
        self._correction = correction
        self._side = side
        self._search = correction.searches if correction else CheapSearch(spans, draws)
        # Roughly what Sobol points divide the variance by.
        self._gain = 6 + 40 / run.problem.domain.dim**2
        self._lasting = 0.0
        self._replicates = max(4, 1 << (_LEAST_REPLICATES // len(spans)).bit_length() - 1)
        self._name = f"sobol-{correction.searches.effort if correction else 0}"
        plan = run.store.decided(self._name, self._plan)
        self._strengths = np.array(plan["strengths"])
        self._sizes = np.array(plan["sizes"])
        units = [np.maximum(self._sizes, _TILE)]
        if correction:
            units.append(np.full_like(self._sizes, correction.tile))
        self._unit = np.array(units)
        self._counts = np.ones_like(self._unit)
        least_draws = np.maximum(run.options.least_seeds, self._replicates * self._sizes)
        self._counts[0] = -(-least_draws // self._unit[0])

    def outcome(self) -> Outcome:
        tolerance = self._run.tolerance_left
        self._sample()
        if tolerance is None and self._correction:
            self._balance()
        while tolerance is not None:
            # Sampling may never shrink the allowance, so it stops once its own part is half the tolerance,
            # or the whole of it where the allowance alone is more.
            share = 1 if self._lasting > tolerance else 0.5
            shortfall = min(self._strata.curve.last.half_width, self._sampling_error / share) / tolerance
            if shortfall <= 1:
                break
            # Student's factor for few replicates falls by itself as they grow, so the plan leaves it out.
            student = self._sampling_error / (1.96 * self._standard_error)
            self._shrink(_MARGIN * min(student / shortfall, 1) ** 2)
        losses = sampled_seeds(self._rows, self._run.options.least_seeds)
        return Outcome(
            losses, self._described(), self._strata, self._correction.audit if self._correction else None
        )

    @property
    def _sampling_error(self) -> float:
        return self._strata.curve.last.half_width - self._strata.allowance.sum()

    @property
    def _standard_error(self) -> float:
        return float(np.sqrt(self._strata.variances.sum() + self._strata.unseen.sum()))

    @property
    def _unit_costs(self) -> np.ndarray:
        return self._unit * (
            self._correction.costs(self._strengths) if self._correction else self._spans.ends
        )

    @property
    def _unit_variances(self) -> np.ndarray:
        plain = np.array([span["sums"].var(dtype=np.float64) for span in self._rows])
        variances = (
            allocation.predicted(self._strata.variances * self._counts * self._unit, plain) / self._unit
        )
        # A span that the strong search plays itself has nothing to correct.
        corrections = np.where(self._strengths < STRONG, variances[1:], 0)
        variances[1:] = corrections + self._strata.unseen * self._counts[1:]
        return variances

    def _balance(self) -> None:
        """Give the correction the share of work that suits the seeds asked for."""
        variances = self._unit_variances
        costs = self._unit_costs
        counts = self._counts
        scale = np.sqrt((costs * counts)[0].sum() / max((variances / counts)[0].sum(), 1e-100))
        assert self._correction
        most = self._correction.tiles_like(self._run.options.least_seeds // 4)
        counts[1] = np.minimum(allocation.shares(variances, costs, counts, scale)[1], most)
        self._sample()

    def _shrink(self, fraction: float) -> None:
        """Sample more, to bring the variance down to this fraction of what it is."""
        self._run.options.check_reachable((self._counts * self._unit).mean() / fraction)
        if fraction < 0.5:  # the variances are still rough, so stop short and look again
            fraction = max(1.5 * fraction, 1 / _MOST_GROWTH)
        self._counts[:] = allocation.cheapest_counts(
            self._unit_variances, self._unit_costs, self._counts, fraction
        )
        self._sample()

    def _plan(self) -> dict[str, list[int]]:
        """For each span, the strength of the cheap search, and the draws in one replicate."""
        options = self._run.options
        correction = self._correction
        spans = len(self._spans)
        strengths = correction.cheapest_strengths(self._gain) if correction else np.zeros(spans, int)
        draws = np.full(spans, options.least_seeds)
        if options.tolerance is not None:
            draws = np.maximum(draws, 1024)
            if correction:
                variances = correction.variances / self._gain
                costs = correction.costs(strengths)[0]
                scale = np.sqrt(variances * costs).sum() * (1.96 / options.tolerance) ** 2
                draws = allocation.shares(variances, costs, draws, scale)
        sizes = 2 ** np.log2(np.clip(draws / self._replicates, 1, LARGEST_NET)).astype(int)
        return {"strengths": strengths.tolist(), "sizes": sizes.tolist()}

    def _sample(self) -> None:
        spans = len(self._spans)
        correction = self._correction
        requests = [
            Work(f"{self._name}-{span}", int(draws) // _TILE, _MOST_TILES, partial(self._play, span))
            for span, draws in enumerate(self._counts[0] * self._unit[0])
        ]
        if correction:
            requests += correction.requests(self._counts[1])
        rows = self._run.gather(*requests)
        self._rows = rows[:spans]
        further = rows[spans:]
        means = [
            span["sums"].reshape(-1, size).mean(1, dtype=np.float64)
            for span, size in zip(self._rows, self._sizes, strict=True)
        ]
        rounding = 4 * np.finfo(checks.float_type()).eps * np.array([np.abs(part).max() for part in means])
        if correction is None:
            self._strata = Strata.of([means], np.zeros_like(rounding), rounding)
            return
        measured = correction.measured(further, self._strengths)
        self._lasting = measured.lasting
        self._strata = Strata.of([means, measured.excesses], measured.unseen, measured.allowance + rounding)

    def _play(self, span: int, first_tile: int, tiles: int, device: Any) -> Rows:
        """Each draw's loss over the span."""
        batch = Batch(Stream.PLAY, first_tile * _TILE, tiles * _TILE, self._sizes[span])
        with jax.default_device(device):
            sums = self._search.total(span, batch, self._strengths[span])
        return {"sums": sums.reshape(tiles, _TILE).astype(checks.float_type())}

    def _described(self) -> dict[str, Any]:
        draws = _range_text(self._counts[0] * self._unit[0])
        sizes = _range_text(self._sizes)
        detail = f"scrambled Sobol noise, {draws} draws a round in replicates of {sizes}"
        if self._side:
            detail += f", on a table of {self._side} points a side"
        if self._correction is None:
            return {"method_detail": detail}
        searches = self._correction.searches
        cheap = " to ".join(
            searches.described(strength)
            for strength in sorted({self._strengths.min(), self._strengths.max()})
        )
        oracle = (
            f"descents from shared starts: {cheap} for each draw, "
            f"corrected by {searches.described(STRONG)} on a subsample"
        )
        return {"method_detail": detail, "oracle": oracle, "oracle_source": "effort chosen by a pilot"}


def _range_text(values: np.ndarray) -> str:
    least = values.min()
    most = values.max()
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"
