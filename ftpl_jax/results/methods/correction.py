"""What the cheap search misses, measured by a strong one, which a third and separate search audits."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ftpl_jax.engine import sobol
from ftpl_jax.engine.ledger import Rows, Work
from ftpl_jax.engine.sobol import CHECK_TILE, Effort
from ftpl_jax.losses import Features
from ftpl_jax.oracles.atlas import RUNGS
from ftpl_jax.oracles.multistart import default_oracle, stronger_than
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.methods.allocation import predicted
from ftpl_jax.results.methods.run import Run
from ftpl_jax.results.methods.spans import Spans

_POLISH = 24
_GROUP = 8  # lanes in a replicate
_MOST_STARTS = 128
_MOST_MISSES = 0.02  # of the audited solves
_OVERHEAD = 100  # what a step costs beside the sum, in rounds


class Measured(NamedTuple):
    """For each span: replicates of the correction, and `Strata`'s two terms for what they leave out."""

    excesses: list[np.ndarray]
    unseen: np.ndarray
    allowance: np.ndarray
    lasting: float  # the part of the whole allowance that more samples would not remove


class Correction:
    """Runs a pilot tile in every span, with more and more starts until the audit is content.

    Attributes:
        starts: The strong search's.
        audit: The third search's findings.
    """

    def __init__(self, run: Run, spans: Spans, net: Array, tabulated: bool) -> None:
        self._run, self._spans, self._net = run, spans, net
        self._lengths, self.starts = spans.ends - spans.firsts, RUNGS[-1]
        self._steps = 5 if tabulated else 8 if run.problem.domain.dim <= 3 else 12
        summed = tabulated or isinstance(run.problem.loss.function, Features)
        self._step_costs = self._lengths * (_OVERHEAD + (spans.firsts + spans.ends) / 2 * (not summed))
        rng = np.random.default_rng(jax.random.key_data(run.key).tolist())
        self._audited = rng.integers(spans.firsts, spans.ends).astype(np.int32)
        self._run_pilot()
        while self._misses() > _MOST_MISSES and self.strengthen():
            pass

    def strengthen(self) -> bool:
        """Go on with four times the starts, unless that is too many."""
        if self.starts >= _MOST_STARTS:
            return False
        self.starts *= 4
        self._run_pilot()
        return True

    @property
    def variances(self) -> np.ndarray:
        """Of one seed's loss in each span."""
        return self._sums[:, 0].var(-1)

    def cheap_effort(self, rung: int) -> Effort:
        return Effort(RUNGS[rung], self._steps)

    def costs(self, rungs: np.ndarray) -> np.ndarray:
        """Of a lane in each span, by the cheap search and by the strong one. They are counted, not timed."""
        steps = np.broadcast_arrays(
            np.array(RUNGS)[rungs] * self._steps, self.starts * self._steps + 1.5 * _POLISH
        )
        return np.array(steps) * self._step_costs

    def cheapest_rungs(self, gain: float) -> np.ndarray:
        """The rung in each span at which the two levels together reach a given variance soonest."""
        missed = predicted(self._sums[:, 1 : 1 + len(RUNGS)].var(-1).T, self.variances)
        cheap, strong = self.costs(np.arange(len(RUNGS))[:, None])
        return np.argmin(np.sqrt(self.variances / gain * cheap) + np.sqrt(missed * strong), 0)

    def requests(self, tiles: np.ndarray) -> list[Work]:
        """For so many tiles in each span, of which the pilot's is the first."""
        return [
            Work(f"check-{self.starts}-{i}", int(count) - 1, 16, partial(self._further, i))
            for i, count in enumerate(tiles)
        ]

    def measured(self, further: Sequence[Rows], rungs: np.ndarray) -> Measured:
        sums = [
            np.hstack([first, *rows.get("sums", ())]) for first, rows in zip(self._sums, further, strict=True)
        ]
        excesses = [
            part[1 + rung].reshape(-1, _GROUP).mean(1) for part, rung in zip(sums, rungs, strict=True)
        ]
        # As if one more solve in the whole run had ended at a point drawn like any other.
        lanes = np.array([part.shape[1] for part in sums])
        unseen = 2 * self.variances / self._lengths / lanes**2 / len(sums)
        if self.audit is None:
            return Measured(excesses, unseen, 0 * unseen, 0.0)
        left, shift = np.abs(self.audit.shifts).mean(0) * self._lengths, self.audit.shift
        # Misses push the loss both ways. The first rung's, which are many, show how much of them cancels.
        net, gross = (abs(sum(part[quantity].mean() for part in sums)) for quantity in (1, -1))
        if not shift.low <= 0 <= shift.high or gross <= 2 * left.sum():
            return Measured(excesses, unseen, left, left.sum())
        doubt = 2 * np.sqrt(np.sum([part[1].var() for part in sums] / lanes))
        return Measured(excesses, unseen, left * min((net + doubt) / gross, 1), left.sum() * net / gross)

    def _run_pilot(self) -> None:
        spans = range(len(self._spans))
        rows = self._run.gather(
            *(Work(f"pilot-{self.starts}-{i}", 1, 1, partial(self._pilot, i)) for i in spans)
        )
        self._sums = np.array([span["sums"][0] for span in rows], np.float64)  # [spans, quantities, lanes]
        self.audit = self._audit(rows) if self._run.audit else None

    def _check(self, span: int, first: int, count: int, device: Any) -> tuple[Rows, Any]:
        spans, effort = self._spans, Effort(self.starts, self._steps, _POLISH)
        lanes = np.array([first, count], np.int32) * CHECK_TILE
        arguments = spans.ends[span], *lanes, self._net, effort, self._audited[span]
        rows, witness = spans.call(span, device, sobol.check_span, *arguments)
        return spans.sound({name: part[:count].copy() for name, part in rows.items()}, int(lanes[0])), witness

    def _further(self, span: int, first: int, count: int, device: Any) -> Rows:
        return self._check(span, first + 1, count, device)[0]

    def _pilot(self, span: int, first: int, count: int, device: Any) -> Rows:
        rows, witness = self._check(span, first, count, device)
        if not self._run.audit:
            return rows
        strong = stronger_than(default_oracle())
        found = self._spans.call(span, device, sobol.examine, self._audited[span], strong, *witness)
        return rows | {name: part[None] for name, part in found.items()}

    def _audit(self, rows: Sequence[Rows]) -> Audit:
        parts = (
            np.array([span[name][0] for span in rows], np.float64).T for name in ("gaps", "shifts", "norms")
        )
        return Audit(self._audited, self._lengths, *parts)

    def _misses(self) -> float:
        """The share of audited solves whose error in the loss is not small beside the loss's own spread."""
        spread = np.sqrt(self.variances.sum() / self._lengths.sum())
        return float(np.mean(np.abs(self.audit.shifts) > 0.05 * spread)) if self.audit else 0.0
