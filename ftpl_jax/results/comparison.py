"""Results of several learners on common random numbers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ftpl_jax.results import plots
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Mapping[str, Result]):
    """A mapping from each learner's name to its `Result`."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def difference(self, first: str, second: str) -> Estimate:
        """The first learner's regret minus the second's, paired seed by seed.

        Under an adaptive adversary each learner meets its own sequence, so this is not a difference in loss.
        """
        one, other = self[first], self[second]
        a, b = one.oracle_bias(), other.oracle_bias()
        # The two audits share their random numbers, so their errors are added, not taken as independent.
        bias = Estimate(a.mean - b.mean, a.stderr + b.stderr, a.low - b.high, a.high - b.low)
        paired = Estimate.of(one.regrets - other.regrets).allowing_for(bias)
        if np.array_equal(one.best_losses, other.best_losses):  # one comparator, which cancels
            return paired
        return paired._replace(low=paired.low - (other.bracket or 0), high=paired.high + (one.bracket or 0))

    def plot(self, ax: "Axes | None" = None, *, average: bool = False) -> "Axes":
        """Draw every learner's regret curve, R or R / t, with its interval."""
        curves = {name: result.curve for name, result in self.items()}
        return plots.regret_curves(curves, next(iter(self.values())).checkpoints, ax, average)

    def __repr__(self) -> str:
        rows = [("learner", "regret (95% interval)", "regret / T", "total loss")]
        rows += [(name, str(r.regret), str(r.average_regret), str(r.total_loss)) for name, r in self.items()]
        return "\n".join(
            [as_table(rows), *sorted({f"comparator: {result.proof}" for result in self.values()})]
        )


def as_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
