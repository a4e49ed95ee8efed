"""Results of several learners on common random numbers."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ftpl_jax.results import plots, storage
from ftpl_jax.results.bounds import worth_drawing
from ftpl_jax.results.display import as_html, as_table
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.result import Result, plot_measure, totals_table, with_measures
from ftpl_jax.results.strata import Strata

if TYPE_CHECKING:
    import pandas
    import xarray
    from matplotlib.axes import Axes


class Comparison(Mapping[str, Result]):
    """A mapping from each learner's name to its `Result`."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        if name not in self._results:
            raise KeyError(f"{name!r} is not among the results: {list(self)}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def best(self) -> str:
        """The name with the least mean regret."""
        return min(self, key=lambda name: self[name].regret.mean)

    def difference(self, first: str, second: str) -> Estimate:
        """The first learner's regret minus the second's, paired wherever they share random numbers.

        Under an adaptive adversary each learner meets its own sequence, so this is not a difference in loss.
        """
        one = self[first]
        other = self[second]
        a = one.oracle_bias()
        b = other.oracle_bias()
        # The two audits share their random numbers, so their errors are added, not taken as independent.
        bias = Estimate(a.mean - b.mean, a.stderr + b.stderr, a.low - b.high, a.high - b.low)
        paired = _paired(one, other).allowing_for(bias)
        is_same_run = one.settings == other.settings and np.array_equal(one.losses, other.losses)
        if not is_same_run:
            paired = paired.widened(*np.add(one._last_margins, other._last_margins[::-1]).tolist())
        if np.array_equal(one.best_losses, other.best_losses):  # one comparator, which cancels
            return paired
        return paired._replace(low=paired.low - (other.bracket or 0), high=paired.high + (one.bracket or 0))

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        average: bool = False,
        bounds: bool = False,
        measure: str | None = None,
    ) -> "Axes":
        """Draw every learner's regret curve, R or R / t, with its interval, and on request its bounds.

        With the name of a `measure`, that is drawn in place of the regret.
        """
        if measure is not None:
            return plot_measure(self, measure, ax, average, bounds)
        ax = plots.regret_curves({name: (r.checkpoints, r.curve) for name, r in self.items()}, ax, average)
        if not bounds:
            return ax
        for name, result in self.items():
            drawn = worth_drawing(result.bounds(), result.settings, result.checkpoints)
            curves = {
                label if label.startswith("worst case") else f"{name}: {label}": curve
                for label, curve in drawn.items()
            }
            plots.bound_curves(curves, result.checkpoints, ax, average)
        return ax

    def save(self, path: str | Path) -> None:
        """Write all the results to one NetCDF file, which `fj.load` and `xarray.open_datatree` read."""
        results = {name: result.to_xarray() for name, result in self.items()}
        storage.save(path, storage.as_tree(results, self._stored_settings()))

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each result, with its final regret and interval."""
        import pandas  # slow to import

        return pandas.DataFrame(list(map(self._row, self)), pandas.Index(list(self), name="learner"))

    def to_xarray(self) -> "xarray.Dataset":
        """The regret curves by `learner` and `round`, with NaN at rounds where a result has no checkpoint."""
        import pandas

        curves = {name: result.to_pandas() for name, result in self.items()}
        return pandas.concat(curves, names=["learner"]).to_xarray().sortby("round").sel(learner=list(self))

    def __repr__(self) -> str:
        return "\n".join([as_table(self._table()), self._notes()])

    def _repr_html_(self) -> str:
        return as_html(self._table(), caption=self._notes(), header=True)

    def _stored_settings(self) -> dict[str, Any] | None:
        return None

    def _row(self, name: str) -> dict[str, Any]:
        result = self[name]
        regret = dict(zip(("regret", "stderr", "low", "high"), result.regret, strict=True))
        sizes = {"total_loss": result.total_loss.mean, "rounds": result.rounds, "seeds": result.seeds}
        return with_measures(regret | sizes, result.totals)

    def _table(self) -> list[tuple[str, ...]]:
        rows = [("name", "regret (95% interval)", "regret / T", "total loss", "method")]
        for name, result in self.items():
            method = result.settings.get("method", "seeds")
            rows.append(
                (name, str(result.regret), str(result.average_regret), str(result.total_loss), method)
            )
        return [(*row, *totals) for row, totals in zip(rows, totals_table(list(self.values())), strict=True)]

    def _notes(self) -> str:
        weakest = max(self.values(), key=lambda result: np.inf if result.bracket is None else result.bracket)
        return f"comparator: {weakest.proof}"


def _paired(one: Result, other: Result) -> Estimate:
    if one.strata is None and other.strata is None:
        if one.seeds == other.seeds or min(one.seeds, other.seeds) == 1:
            return Estimate.of(one.regrets[: other.seeds] - other.regrets[: one.seeds])
        a, b = (Strata(result.regrets[None, None], np.zeros(1), np.zeros(1)) for result in (one, other))
        return a.minus(b)
    if one.strata and other.strata and np.array_equal(one.checkpoints, other.checkpoints):
        return one.strata.minus(other.strata).less(float(one.best_losses[-1] - other.best_losses[-1]))
    x, y = (
        r.strata.curve.last.less(float(r.best_losses[-1])) if r.strata else Estimate.of(r.regrets)
        for r in (one, other)
    )
    # Two sets of strata over different spans share noise in ways unknown, and so their errors are added.
    join = np.add if one.strata and other.strata else np.hypot
    mean = x.mean - y.mean
    half = float(join(x.half_width, y.half_width))
    return Estimate(mean, float(join(x.stderr, y.stderr)), mean - half, mean + half)
