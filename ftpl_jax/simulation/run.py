"""One learner's run: what an estimator is given, and what it gives back."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ftpl_jax.learners import Learner
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.strata import Strata
from ftpl_jax.runtime.chunk_store import ChunkStore, Rows, Work
from ftpl_jax.simulation.comparators.comparator import Comparator
from ftpl_jax.simulation.measuring import MeasureSet
from ftpl_jax.simulation.options import Options


class Run(NamedTuple):
    """All that is settled before an estimator is chosen."""

    problem: Problem
    learner: Learner
    setting: Setting
    key: Array
    comparator: Comparator
    options: Options
    measures: MeasureSet | None
    store: ChunkStore
    bar_title: str | None = None  # of the progress bar, if there is one

    @property
    def tolerance_left(self) -> float | None:
        """The tolerance, less what rounding on a shared sequence will add to the interval, up to half."""
        if (tolerance := self.options.tolerance) is None:
            return None
        return max(tolerance - float(self.comparator.rounding.plain_error[-1]), tolerance / 2)

    def gather(self, *requests: Work) -> list[Rows]:
        return self.store.gather(requests, self.bar_title)


class Outcome(NamedTuple):
    """The seeds' cumulative losses at the checkpoints, and whatever else the method found."""

    losses: np.ndarray
    settings: dict[str, Any]
    strata: Strata | None = None
    audit: Audit | None = None
    actions: np.ndarray | None = None
    own_comparators: Rows | None = None
    sampler_shifts: np.ndarray | None = None
    margins: np.ndarray | float = 0.0  # as `Result` has them
    is_rescored: bool = False  # whether `losses` are from float64
    measured: np.ndarray | None = None  # [seeds, curves, checkpoints]
    measure_margins: np.ndarray | float = 0.0  # [below and above, curves, checkpoints]

    @property
    def total_loss(self) -> Estimate:
        return Estimate.of(self.losses[:, -1]) if self.strata is None else self.strata.curve.last
