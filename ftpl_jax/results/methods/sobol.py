"""Scrambled Sobol noise in independent replicates, with a cheap search corrected by a strong one."""

from typing import Any

import jax
import numpy as np

from ftpl_jax import checks
from ftpl_jax.cumulative import History, Table
from ftpl_jax.domains import Finite
from ftpl_jax.engine import sobol
from ftpl_jax.engine.ledger import Rows
from ftpl_jax.engine.sobol import CHECK_TILE, LARGEST_NET, TILE
from ftpl_jax.learners import Leader
from ftpl_jax.oracles import Grid
from ftpl_jax.oracles.atlas import RUNGS
from ftpl_jax.results.methods import allocation
from ftpl_jax.results.methods.correction import Correction
from ftpl_jax.results.methods.run import Outcome, Run
from ftpl_jax.results.methods.spans import Spans, sampled_seeds
from ftpl_jax.results.strata import Strata

_LEAST_REPLICATES = 128  # over all spans, so that the variance of the total is well known
_MARGIN = 0.94  # of the variance aimed at, so that one more pass is usually enough
_MOST_GROWTH = 64


def by_sobol(run: Run, side: int | None) -> Outcome:
    assert isinstance(run.learner, Leader)
    if isinstance(run.problem.domain, Finite) and run.learner.oracle is None:
        run = run._replace(learner=run.learner._with(oracle=Grid()))
    return _Sampler(run, side).outcome()


class _Sampler:
    """Level 0 holds each span's loss under the cheap search. Level 1 holds the correction, if there is one."""

    def __init__(self, run: Run, side: int | None) -> None:
        assert isinstance(run.learner, Leader)
        problem, self._run, self._side = run.problem, run, side
        self._spans = Spans(run, History.empty(problem) if side is None else Table.empty(problem.loss, side))
        self._net = jax.device_put(sobol.sobol_net(problem.domain.dim, int(jax.random.key_data(run.key)[1])))
        self._correction = (
            None if run.learner.oracle else Correction(run, self._spans, self._net, side is not None)
        )
        self._replicates = max(4, 1 << (_LEAST_REPLICATES // len(self._spans)).bit_length() - 1)
        plan = run.ledger.decided("replicates", self._plan)
        self._rungs, self._sizes = np.array(plan["rungs"]), np.array(plan["sizes"])

    def outcome(self) -> Outcome:
        options, correction = self._run.options, self._correction
        # Work is counted in units: a replicate, or as many as fill a tile.
        lanes = np.array(
            [np.maximum(self._sizes, TILE)] + [np.full_like(self._sizes, CHECK_TILE)] * bool(correction)
        )
        counts = np.ones_like(lanes)
        counts[0] = -(-np.maximum(options.least_seeds, self._replicates * self._sizes) // lanes[0])
        costs = lanes * (correction.costs(self._rungs) if correction else self._spans.ends + 0.0)
        rows, strata = self._sample(counts * lanes)

        def unit_variances() -> np.ndarray:
            return allocation.smoothed(strata.variances * counts * lanes) / lanes

        if options.tolerance is None and correction:
            variances = unit_variances()
            balance = np.sqrt((costs * counts)[0].sum() / max((variances / counts)[0].sum(), 1e-300))
            most = -(-options.least_seeds // (4 * CHECK_TILE))
            counts[1] = np.minimum(allocation.shares(variances, costs, counts, balance)[1], most)
            rows, strata = self._sample(counts * lanes)
        while options.tolerance is not None:
            # No number of samples shrinks the allowance, so it may take no more than half of the tolerance.
            allowed = strata.allowance.sum()
            wanted = max(options.tolerance - allowed, options.tolerance / 2)
            if (reached := strata.curve.last.half_width - allowed) <= wanted:
                break
            variances, fraction = unit_variances(), _MARGIN * (wanted / reached) ** 2
            options.check_reachable((counts * lanes).mean() / fraction)
            if correction:
                variances[1] += strata.unseen * counts[1]
            counts = allocation.cheapest_counts(
                variances, costs, counts, max(fraction, 1 / _MOST_GROWTH)
            ).astype(int)
            rows, strata = self._sample(counts * lanes)
        return Outcome(
            sampled_seeds(rows, options.least_seeds),
            self._described(counts[0] * lanes[0]),
            strata,
            correction.audit if correction else None,
        )

    def _plan(self) -> dict[str, list[int]]:
        """For each span, the rung of the cheap search, and the lanes in one replicate."""
        options, correction, spans = self._run.options, self._correction, len(self._spans)
        gain = 4 + 32 / self._run.problem.domain.dim**2  # roughly what Sobol points divide the variance by
        rungs = correction.cheapest_rungs(gain) if correction else np.zeros(spans, int)
        lanes = np.full(spans, options.least_seeds)
        if options.tolerance is not None:
            lanes = np.maximum(lanes, 1024)
            if correction:
                variances, costs = correction.variances / gain, correction.costs(rungs)[0]
                scale = np.sqrt(variances * costs).sum() * (1.96 / options.tolerance) ** 2
                lanes = allocation.shares(variances, costs, lanes, scale)
        sizes = 2 ** np.log2(np.clip(lanes / self._replicates, 1, LARGEST_NET)).astype(int)
        return {"rungs": rungs.tolist(), "sizes": sizes.tolist()}

    def _sample(self, lanes: np.ndarray) -> tuple[list[Rows], Strata]:
        spans, correction = self._spans, self._correction
        efforts = [correction.cheap_effort(rung) if correction else None for rung in self._rungs]
        requests = [
            spans.work("sobol", i, count // TILE, TILE, sobol.play_span, self._net, np.int32(size), effort)
            for i, (count, size, effort) in enumerate(zip(lanes[0], self._sizes, efforts, strict=True))
        ]
        rows = self._run.gather(
            *requests, *(correction.requests(lanes[1] // CHECK_TILE) if correction else ())
        )
        rows, further = rows[: len(spans)], rows[len(spans) :]
        means = [
            span["sums"].reshape(-1, size).mean(1, dtype=np.float64)
            for span, size in zip(rows, self._sizes, strict=True)
        ]
        rounding = 4 * np.finfo(checks.float_type()).eps * np.array([np.abs(part).max() for part in means])
        if correction is None:
            return rows, Strata.of([means], 0 * rounding, rounding)
        excesses, unseen, allowance = correction.measured(further, self._rungs)
        return rows, Strata.of([means, excesses], unseen, allowance + rounding)

    def _described(self, lanes: np.ndarray) -> dict[str, Any]:
        def spread(values: np.ndarray) -> str:
            return f"{values.min():,}" + f" to {values.max():,}" * bool(np.ptp(values))

        detail = (
            f"scrambled Sobol noise, {spread(lanes)} draws a round in replicates of {spread(self._sizes)}"
        )
        if self._side:
            detail += f", on a table of {self._side} points a side"
        if self._correction is None:
            return {"method_detail": detail}
        starts = spread(np.array(RUNGS)[self._rungs])
        oracle = f"descents from {starts} of the shared minimisers, corrected on a subsample by {self._correction.starts}"
        return {"method_detail": detail, "oracle": oracle, "oracle_source": "effort chosen by a pilot"}
