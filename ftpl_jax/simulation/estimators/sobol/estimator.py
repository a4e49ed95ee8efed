"""Scrambled Sobol noise in independent replicates, with a cheap search corrected by a strong one."""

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
from ftpl_jax.simulation.estimators.sobol.search_levels import TOP
from ftpl_jax.simulation.estimators.spans import Spans, sampled_seeds, why_rounds_depend
from ftpl_jax.simulation.estimators.tables import table_side
from ftpl_jax.simulation.run import Outcome, Run

_TILE, _TILES = 256, 64  # draws in a row of the store, and the most rows in one piece
_LEAST_REPLICATES = 128  # over all spans, so that the variance of the total is well known
_MARGIN = 0.94  # of the variance aimed at, so that one more pass is usually enough
_MOST_GROWTH = 8
_LEAST_SEEDS = 1024  # fewer have too little work to share


class Sobol(Estimator):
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
            return with_oracle_audit(run, _Sampler(run, None).outcome(), counted=False)
        if run.problem.domain.is_solved_exactly:
            exact = Exact()
            outcome = _Sampler(run._replace(learner=run.learner._with(oracle=exact)), None).outcome()
            return outcome._replace(settings=outcome.settings | {"oracle": str(exact)})
        return _Sampler(run, table_side(run)).outcome()


class _Sampler:
    """Level 0 holds each span's loss under the cheap search. Level 1 holds any correction."""

    def __init__(self, run: Run, side: int | None) -> None:
        assert isinstance(run.learner, Leader)
        problem = run.problem
        sequence = run.comparator.sequence
        self._run = run
        self._side = side
        # Roughly what Sobol points divide the variance by.
        self._gain = 6 + 40 / problem.domain.dim**2
        self._draws = Draws(run)
        self._correction = None
        if run.learner.oracle is None:
            history = partial(sequence.empty_history, run.learner.extra_terms)
            self._spans = Spans(run, Table.empty(problem.loss, side=side) if side else history())
            self._correction = self._strong_enough()
        else:
            self._spans = Spans(run, History.empty(sequence.setting, extra_terms=run.learner.extra_terms))
        self._search = self._correction.ladder if self._correction else CheapSearch(self._spans, self._draws)
        self._lasting = 0.0
        self._replicates = max(4, 1 << (_LEAST_REPLICATES // len(self._spans)).bit_length() - 1)
        self._name = f"sobol-{self._correction.ladder.effort if self._correction else 0}"
        plan = run.store.decided(self._name, self._plan)
        self._strengths = np.array(plan["strengths"])
        self._sizes = np.array(plan["sizes"])
        # Each stratum's work is a count of units, each of so many draws: whole replicates and whole tiles.
        further = [np.full_like(self._sizes, self._correction.tile)] if self._correction else []
        self._unit = np.array([np.maximum(self._sizes, _TILE), *further])
        self._counts = np.ones_like(self._unit)
        self._counts[0] = -(
            -np.maximum(run.options.least_seeds, self._replicates * self._sizes) // self._unit[0]
        )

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

    def _strong_enough(self) -> Correction:
        """The searches at the least effort whose misses are small beside the interval to come."""
        run = self._run
        shared = self._run.comparator.shared
        assert shared is not None
        found = Correction(run, self._spans, self._draws)
        while found.ladder.effort < MOST_EFFORT:
            sampling = 1.96 * np.sqrt(found.variances.sum() / run.options.least_seeds)
            regret = abs(found.total - shared["best_losses"][-1])
            if found.suffices(run.options.tolerance or max(sampling, NEGLIGIBLE * regret)):
                break
            found = Correction(run, self._spans, self._draws, found)
        return found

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
        variances[1:] = variances[1:] * (self._strengths < TOP) + self._strata.unseen * self._counts[1:]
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
        """Sample more, for this fraction of the variance."""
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
        found = self._correction
        spans = len(self._spans)
        strengths = found.cheapest_strengths(self._gain) if found else np.zeros(spans, int)
        draws = np.full(spans, options.least_seeds)
        if options.tolerance is not None:
            draws = np.maximum(draws, 1024)
            if found:
                variances = found.variances / self._gain
                costs = found.costs(strengths)[0]
                scale = np.sqrt(variances * costs).sum() * (1.96 / options.tolerance) ** 2
                draws = allocation.shares(variances, costs, draws, scale)
        sizes = 2 ** np.log2(np.clip(draws / self._replicates, 1, LARGEST_NET)).astype(int)
        return {"strengths": strengths.tolist(), "sizes": sizes.tolist()}

    def _sample(self) -> None:
        spans = len(self._spans)
        found = self._correction
        requests = [
            Work(f"{self._name}-{span}", int(draws) // _TILE, _TILES, partial(self._play, span))
            for span, draws in enumerate(self._counts[0] * self._unit[0])
        ]
        rows = self._run.gather(*requests, *(found.requests(self._counts[1]) if found else ()))
        self._rows = rows[:spans]
        further = rows[spans:]
        means = [
            span["sums"].reshape(-1, size).mean(1, dtype=np.float64)
            for span, size in zip(self._rows, self._sizes, strict=True)
        ]
        rounding = 4 * np.finfo(checks.float_type()).eps * np.array([np.abs(part).max() for part in means])
        if found is None:
            self._strata = Strata.of([means], 0 * rounding, rounding)
            return
        excesses, unseen, allowance, self._lasting = found.measured(further, self._strengths)
        self._strata = Strata.of([means, excesses], unseen, allowance + rounding)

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
        ladder = self._correction.ladder
        cheap = " to ".join(
            ladder.described(strength) for strength in sorted({self._strengths.min(), self._strengths.max()})
        )
        oracle = (
            f"descents from shared starts: {cheap} for each draw, "
            f"corrected by {ladder.described(TOP)} on a subsample"
        )
        return {"method_detail": detail, "oracle": oracle, "oracle_source": "effort chosen by a pilot"}


def _range_text(values: np.ndarray) -> str:
    least = values.min()
    most = values.max()
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"
