"""Scrambled Sobol noise in independent replicates, with a cheap search corrected by a strong one."""

from typing import Any

import jax
import numpy as np

from ftpl_jax import checks
from ftpl_jax.cumulative import History, Table
from ftpl_jax.domains import Finite
from ftpl_jax.engine import sobol
from ftpl_jax.engine.chunks import meanwhile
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
    """Level 0 holds each span's loss under the cheap search. Level 1 holds any correction."""

    def __init__(self, run: Run, side: int | None) -> None:
        assert isinstance(run.learner, Leader)
        problem, self._run, self._side = run.problem, run, side
        self._spans = Spans(
            run, History.empty(problem) if side is None else Table.empty(problem.loss, side=side)
        )
        self._net = jax.device_put(sobol.sobol_net(problem.domain.dim, int(jax.random.key_data(run.key)[1])))
        self._correction = None
        if run.learner.oracle is None:
            with meanwhile(self._compile):
                self._correction = Correction(run, self._spans, self._net, side is not None)
        self._lasting = 0.0
        self._replicates = max(4, 1 << (_LEAST_REPLICATES // len(self._spans)).bit_length() - 1)
        plan = run.ledger.decided("replicates", self._plan)
        self._rungs, self._sizes = np.array(plan["rungs"]), np.array(plan["sizes"])
        # Each stratum's work is a count of units, each of so many lanes: whole replicates and whole tiles.
        levels = [np.maximum(self._sizes, TILE), np.full_like(self._sizes, CHECK_TILE)]
        self._unit = np.array(levels if self._correction else levels[:1])
        self._counts = np.ones_like(self._unit)
        self._counts[0] = -(
            -np.maximum(run.options.least_seeds, self._replicates * self._sizes) // self._unit[0]
        )

    def outcome(self) -> Outcome:
        tolerance, correction = self._run.options.tolerance, self._correction
        self._sample()
        if tolerance is None and correction:
            self._balance()
            while self._lasting > self._sampling_error and self._strengthened(correction):
                self._balance()
        while tolerance is not None:
            if correction and self._lasting > tolerance / 2 and self._strengthened(correction):
                continue
            # Sampling may never shrink the allowance, so it stops once its own part is half the tolerance,
            # or the whole of it where the allowance alone is more.
            share = 1 if self._lasting > tolerance else 0.5
            shortfall = min(self._strata.curve.last.half_width, self._sampling_error / share) / tolerance
            if shortfall <= 1:
                break
            self._shrink(_MARGIN / shortfall**2)
        losses = sampled_seeds(self._rows, self._run.options.least_seeds)
        return Outcome(losses, self._described(), self._strata, correction.audit if correction else None)

    def _compile(self) -> None:
        """Play no rounds with no lanes."""
        none, device = np.int32(0), jax.local_devices()[0]
        self._spans.call(0, device, sobol.play_span, none, none, none, self._net, none, sobol.Effort(0, 0))

    @property
    def _sampling_error(self) -> float:
        return self._strata.curve.last.half_width - self._strata.allowance.sum()

    @property
    def _unit_costs(self) -> np.ndarray:
        return self._unit * (self._correction.costs(self._rungs) if self._correction else self._spans.ends)

    @property
    def _unit_variances(self) -> np.ndarray:
        plain = np.array([span["sums"].var(dtype=np.float64) for span in self._rows])
        variances = (
            allocation.predicted(self._strata.variances * self._counts * self._unit, plain) / self._unit
        )
        variances[1:] += self._strata.unseen * self._counts[1:]
        return variances

    def _strengthened(self, correction: Correction) -> bool:
        if not correction.strengthen():
            return False
        self._counts[1] = 1
        self._sample()
        return True

    def _balance(self) -> None:
        """Give the correction the share of work that suits the seeds asked for."""
        variances, costs, counts = self._unit_variances, self._unit_costs, self._counts
        scale = np.sqrt((costs * counts)[0].sum() / max((variances / counts)[0].sum(), 1e-100))
        most = -(-self._run.options.least_seeds // (4 * CHECK_TILE))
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
        """For each span, the rung of the cheap search, and the lanes in one replicate."""
        options, correction, spans = self._run.options, self._correction, len(self._spans)
        gain = 6 + 40 / self._run.problem.domain.dim**2  # roughly what Sobol points divide the variance by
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

    def _sample(self) -> None:
        spans, correction, lanes = self._spans, self._correction, self._counts * self._unit
        efforts = [correction.cheap_effort(rung) if correction else None for rung in self._rungs]
        requests = [
            spans.work("sobol", i, count // TILE, TILE, sobol.play_span, self._net, np.int32(size), effort)
            for i, (count, size, effort) in enumerate(zip(lanes[0], self._sizes, efforts, strict=True))
        ]
        rows = self._run.gather(*requests, *(correction.requests(self._counts[1]) if correction else ()))
        self._rows, further = rows[: len(spans)], rows[len(spans) :]
        means = [
            span["sums"].reshape(-1, size).mean(1, dtype=np.float64)
            for span, size in zip(self._rows, self._sizes, strict=True)
        ]
        rounding = 4 * np.finfo(checks.float_type()).eps * np.array([np.abs(part).max() for part in means])
        if correction is None:
            self._strata = Strata.of([means], 0 * rounding, rounding)
            return
        excesses, unseen, allowance, self._lasting = correction.measured(further, self._rungs)
        self._strata = Strata.of([means, excesses], unseen, allowance + rounding)

    def _described(self) -> dict[str, Any]:
        draws, sizes = _range_text(self._counts[0] * self._unit[0]), _range_text(self._sizes)
        detail = f"scrambled Sobol noise, {draws} draws a round in replicates of {sizes}"
        if self._side:
            detail += f", on a table of {self._side} points a side"
        if self._correction is None:
            return {"method_detail": detail}
        cheap, strong = _range_text(np.array(RUNGS)[self._rungs]), self._correction.starts
        oracle = f"shared starts: {cheap} for each draw, corrected by {strong} on a subsample"
        return {"method_detail": detail, "oracle": oracle, "oracle_source": "effort chosen by a pilot"}


def _range_text(values: np.ndarray) -> str:
    return f"{values.min():,}" + f" to {values.max():,}" * bool(np.ptp(values))
