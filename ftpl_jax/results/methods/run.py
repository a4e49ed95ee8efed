"""What every method is given, and what it gives back."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ftpl_jax.engine.ledger import Ledger, Rows, Work
from ftpl_jax.learners import Learner
from ftpl_jax.problem import Problem
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.comparator import Comparator
from ftpl_jax.results.options import Options
from ftpl_jax.results.strata import Strata
from ftpl_jax.setting import Setting


class Run(NamedTuple):
    """One learner's run. `audit` says whether to check its oracle."""

    name: str
    problem: Problem
    learner: Learner
    setting: Setting
    key: Array
    comparator: Comparator
    audit: bool
    options: Options
    ledger: Ledger

    def gather(self, *requests: Work) -> list[Rows]:
        return self.ledger.gather(requests, self.name if self.options.progress else None)


class Outcome(NamedTuple):
    """The seeds' cumulative losses at the checkpoints, and whatever else the method found."""

    losses: np.ndarray
    settings: dict[str, Any]
    strata: Strata | None = None
    audit: Audit | None = None
    actions: np.ndarray | None = None
    own_comparators: Rows | None = None
