"""What a simulation found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ftpl_jax._core import checks
from ftpl_jax._core.actions import flattened
from ftpl_jax._core.components import PyTree
from ftpl_jax.oracles import Minimum
from ftpl_jax.problems.problem import Problem
from ftpl_jax.results import display, landscape, plots, storage
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.bounds import bounds, worth_drawing
from ftpl_jax.results.estimate import Estimate, Measured
from ftpl_jax.results.strata import Strata

if TYPE_CHECKING:
    import pandas
    import xarray
    from matplotlib.axes import Axes

CHANGING_REGRETS = ("switching_regret", "dynamic_regret")
_MEASURE_PREFIX = "measure_"  # for a column whose name is taken
_SHOWN = ("restart", "guess", "noise", "mirror", "sampler", "oracle", "rounding")


@dataclass(frozen=True, eq=False, repr=False)
class Result(display.Summarised):
    """One learner's run over many seeds. Regret is against the sequence that each seed really met.

    Attributes:
        name: The learner's label.
        checkpoints: The numbers of rounds after which the curves were taken; the last is T.
        losses: The learner's cumulative loss, `[seeds, checkpoints]`.
        best_losses: The least cumulative loss found for each prefix, `[checkpoints]`.
        best_action: The action that has it at T.
        settings: What was fixed before play, and where it came from.
        lower_bound: A proved bound below the least cumulative loss at T, or None.
        audit: What a stronger search says about the learner's oracle.
        actions: With `record_actions=True`, every action, with leading axes `[seeds, rounds]`.
        strata: The estimate of the expected loss, where the method has a better one than the seeds' mean.
        dynamic_loss: With `switches=k`, the sum of each round's least loss.
        switching_losses: With `switches=k`, the least total loss found with at most 0, 1, ..., k changes,
            and no further than T - 1.
        sampler_shifts: Hedge's cumulative loss less an independent sampler's, `[replicates, checkpoints]`.
        margins: How much further the interval goes below and above, `[2, checkpoints]`, for what no
            sampling shows: rounding, and outcomes too rare for any seed.
        measured: With `measures=`, by name: each seed's `sums` at the checkpoints, and the `margins`.

    Where seeds have their own sequences, what concerns the comparators gets a leading seed axis.
    """

    name: str
    checkpoints: np.ndarray
    losses: np.ndarray
    best_losses: np.ndarray
    best_action: PyTree
    settings: dict[str, Any]
    lower_bound: Any = None
    audit: Audit | None = None
    actions: PyTree = None
    strata: Strata | None = None
    dynamic_loss: Any = None
    switching_losses: Any = None
    sampler_shifts: np.ndarray | None = None
    margins: np.ndarray | None = None
    measured: dict[str, Measured] = field(default_factory=dict)

    @property
    def seeds(self) -> int:
        return len(self.losses)

    @property
    def rounds(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def regrets(self) -> np.ndarray:
        """Each seed's cumulative regret after all rounds."""
        return self.losses[:, -1] - self.best_losses[..., -1]

    @property
    def regret(self) -> Estimate:
        """The expected cumulative regret R."""
        return self.curve.last

    @property
    def average_regret(self) -> Estimate:
        """R / T, the form that the papers on FTPL state."""
        return Estimate(*(part / self.rounds for part in self.regret))

    @property
    def total_loss(self) -> Estimate:
        """The learner's expected cumulative loss."""
        return self._loss_less(np.zeros(()))

    @property
    def dynamic_regret(self) -> Estimate:
        """The expected regret against each round's own best action. Those are the best found, not proved."""
        return self._loss_less(self._of_changing(self.dynamic_loss))

    def switching_regret(self, switches: int | None = None) -> Estimate:
        """The expected regret against the best actions found that change at most so many times."""
        least = self._of_changing(self.switching_losses)
        measured = least.shape[-1] - 1
        asked = measured if switches is None else checks.whole("switches", switches, least=0)
        usable = min(asked, self.rounds - 1)
        if usable > measured:
            raise ValueError(f"this run measured up to {measured} switches; pass switches={switches}")
        return self._loss_less(least[..., usable])

    @cached_property
    def curve(self) -> Estimate:
        """The cumulative regret at each checkpoint, against the best action for that prefix."""
        if self.strata is None:
            bias = Estimate(*np.transpose([self.oracle_bias(rounds) for rounds in self.checkpoints]))
            curve = Estimate.of(self.losses - self.best_losses).allowing_for(bias)
        else:
            curve = self.strata.curve.less(self.best_losses)
        if self.margins is not None:
            curve = curve.widened(*self.margins)
        curve.high[-1] += self.bracket or 0
        return curve

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        """With `measures=`, by name: each one's expected sum at the checkpoints, with its interval."""
        return {name: measured.curve for name, measured in self.measured.items()}

    @property
    def totals(self) -> dict[str, Estimate]:
        """All that was measured beside the regret, at T, by name. Tables have a column for each."""
        totals = {}
        if self.dynamic_loss is not None:
            totals = dict(zip(CHANGING_REGRETS, (self.switching_regret(), self.dynamic_regret), strict=True))
        return totals | {name: curve.last for name, curve in self.measures.items()}

    @property
    def bracket(self) -> float | None:
        """The most that the comparator's mean loss can exceed the minimum by, or None if unproved."""
        return (
            None if self.lower_bound is None else float(np.mean(self.best_losses[..., -1] - self.lower_bound))
        )

    def oracle_bias(self, rounds: float = np.inf) -> Estimate:
        """The audit's shift over the first so many rounds, as the intervals allow for it.

        It is 0 for an oracle that the user chose: then the regret with that oracle is what is estimated.
        It is also 0 where `strata` has its own allowance. For Hedge it is the sampler's shift.
        """
        if self.sampler_shifts is not None:
            checkpoint = np.searchsorted(self.checkpoints, min(rounds, self.rounds))
            return Estimate.of(self.sampler_shifts[:, checkpoint])
        if self.audit is None or self.strata is not None or self.settings["oracle_source"] == "given":
            return Estimate(0.0, 0.0, 0.0, 0.0)
        return self.audit.shift_within(rounds)

    @property
    def comparator(self) -> Minimum:
        """The best fixed action found in hindsight, and its cumulative loss."""
        numbers = self.best_losses[..., -1], self.lower_bound
        return Minimum(
            self.best_action, *jax.tree.map(lambda part: part if np.ndim(part) else float(part), numbers)
        )

    def quantiles(self, levels: float | Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95)) -> np.ndarray:
        """Quantiles over the sampled seeds of the cumulative regret."""
        return np.quantile(self.regrets, levels)

    def bounds(self, lipschitz: float | None = None) -> dict[str, np.ndarray]:
        """The bounds of `theory` that apply to this run, by label, at the checkpoints.

        `lipschitz` is needed if the problem stated none and the learner estimated none.
        """
        return bounds(self.settings, self.checkpoints, self.audit, lipschitz)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        average: bool = False,
        bounds: bool = False,
        measure: str | None = None,
    ) -> "Axes":
        """Draw the regret curve, R or R / t, with its interval and the spread of the seeds.

        With `bounds=True` the axes are logarithmic, and the bounds that apply are drawn too. With the
        name of a `measure`, that is drawn in place of the regret.
        """
        if measure is not None:
            return plot_measure({self.name: self}, measure, ax, average, bounds)
        spread = np.quantile(self.losses - self.best_losses, (0.05, 0.95), axis=0)
        ax = plots.regret_curves({self.name: (self.checkpoints, self.curve)}, ax, average, spread)
        if not bounds:
            return ax
        curves = worth_drawing(self.bounds(), self.settings, self.checkpoints)
        return plots.bound_curves(curves, self.checkpoints, ax, average)

    def plot_landscape(self, problem: Problem, ax: Any = None, *, at: Sequence[int] | None = None) -> Any:
        """Draw the cumulative loss F_t, less its minimum, under dots whose areas are shares of the actions.

        The run needs `record_actions=True`, 1 or 2 dimensions, and an adversary that is not adaptive.
        In 2 dimensions the loss is divided by t, so that all panels share one scale.

        Args:
            problem: The problem that was simulated.
            ax: In 1 dimension, the axes, which show all rounds. In 2, axes for each round in `at`.
            at: In 2 dimensions, the rounds to show, counted from 1: by default T / 16, T / 4 and T.

        Returns:
            The axes that were given or made; in 2 dimensions, an array of them is made.
        """
        return landscape.plot_landscape(self, problem, ax, at)

    def save(self, path: str | Path) -> None:
        """Write a NetCDF file that `fj.load` and xarray read."""
        storage.save(path, self.to_xarray())

    def to_xarray(self) -> "xarray.Dataset":
        """Everything that is stored, and the regret curve with its interval."""
        curve = dict(zip(("regret", "stderr", "low", "high"), self.curve, strict=True))
        return storage.as_dataset(vars(self)).assign({name: ("round", part) for name, part in curve.items()})

    def to_pandas(self) -> "pandas.DataFrame":
        """The regret curve: a row for each checkpoint, with `regret`, `stderr`, `low` and `high`.

        A measure adds the columns `NAME`, `NAME_low` and `NAME_high`.
        """
        frame = self.to_xarray()[["regret", "stderr", "low", "high"]].to_dataframe()
        return type(frame)(with_measures(dict(frame), self.measures))

    def _summary(self) -> tuple[str, list[tuple[str, str]]]:
        rows = [
            ("regret", f"{self.regret}  (95% interval)"),
            ("regret / T", str(self.average_regret)),
            ("total loss", str(self.total_loss)),
        ]
        if self.dynamic_loss is not None:
            switches = self.switching_losses.shape[-1] - 1
            rows.append(("switching", f"regret {self.switching_regret()} with {switches} switches"))
            rows.append(("dynamic", f"regret {self.dynamic_regret}"))
            if "actions" not in self.settings:
                rows.append(
                    ("", "both against the best actions found, not proved: the true regrets may be higher")
                )
        rows += [(name, str(curve.last)) for name, curve in self.measures.items()]
        low, median, high = self.quantiles((0.05, 0.5, 0.95))
        rows.append(("single seeds", f"regret {low:.4g} (5%), {median:.4g} (median), {high:.4g} (95%)"))
        rows += [("comparator", self._comparator_text()), ("", self.proof), *self._settings_text().items()]
        return f"{self.name}: {self.rounds:,} rounds, {self.seeds:,} seeds", rows

    def _settings_text(self) -> dict[str, str]:
        settings = self.settings
        rows = {}
        for label, name in (("eta", "eta"), ("L", "lipschitz")):
            if name in settings:
                source = settings.get(f"{name}_source", "given")
                rows[label] = f"{display.as_numbers(settings[name])}, {source}"
        rows |= {name: str(settings[name]) for name in _SHOWN if name in settings}
        if "resample" in settings:
            rows["noise"] += ", fresh each round" if settings["resample"] else ", drawn once"
        if self.audit is not None:
            rows["oracle"] = f"{settings.get('oracle', 'not described')}, {settings['oracle_source']}"
            rows["audit"] = str(self.audit)
        if self.sampler_shifts is not None:
            rows["audit"] = f"beside an independent sampler, total loss shifted by {self.oracle_bias()}"
        if "audited" in settings:
            rows["audited"] = settings["audited"]
        if "method_detail" in settings:
            rows["method"] = settings["method_detail"]
        return rows

    def _loss_less(self, least: np.ndarray) -> Estimate:
        if self.strata is None:
            estimate = Estimate.of(self.losses[:, -1] - least).allowing_for(self.oracle_bias())
        else:
            estimate = self.strata.curve.last.less(float(least))
        return estimate.widened(*self._last_margins)

    @property
    def _last_margins(self) -> list[float]:
        return [0.0, 0.0] if self.margins is None else self.margins[:, -1].tolist()

    @staticmethod
    def _of_changing(least: Any) -> np.ndarray:
        if least is None:
            raise ValueError("dynamic and switching regret were not measured; pass switches=k to simulate")
        return least

    @property
    def proof(self) -> str:
        """What is known of the comparator, in words."""
        method = self.settings.get("proof", "no proof was tried")
        if self.bracket is None:
            return f"the best found, not proved ({method}): the true regret may be higher"
        return f"within {self.bracket:.2g} of the minimum ({method}); the interval takes that in"

    def _comparator_text(self) -> str:
        point, value, _ = self.comparator
        if np.ndim(value):
            return f"one per seed, with total loss {Estimate.of(value)}"
        return f"total loss {value:.7g} at {display.as_numbers(flattened(point))}"


def with_measures(columns: dict[str, Any], measures: Mapping[str, Estimate]) -> dict[str, Any]:
    """A table's `columns`, and three more for each measure."""
    for name, estimate in measures.items():
        own = {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        if columns.keys() & own.keys():
            own = {_MEASURE_PREFIX + column: value for column, value in own.items()}
        columns = display.with_columns(columns, own, _MEASURE_PREFIX)
    return columns


def totals_table(results: Sequence[Result]) -> list[list[str]]:
    """A header, and a row for each result, with a column for each of the `totals` that any has."""
    totals = [result.totals for result in results]
    names = list(dict.fromkeys(name for own in totals for name in own))
    header = [name.replace("_", " ") if name in CHANGING_REGRETS else name for name in names]
    return [header, *([str(own.get(name, "")) for name in names] for own in totals)]


def plot_measure(
    results: Mapping[str, Result],
    measure: str,
    ax: "Axes | None",
    average: bool = False,
    bounds: bool = False,
) -> "Axes":
    """The curve of each of the results that has this measure."""
    if bounds:
        raise ValueError("the bounds are on the regret, so give bounds or measure, not both")
    curves = {
        name: (result.checkpoints, result.measures[measure])
        for name, result in results.items()
        if measure in result.measures
    }
    if not curves:
        known = list(dict.fromkeys(name for result in results.values() for name in result.measures))
        raise KeyError(f"{measure!r} is not among the measures: {known}")
    return plots.regret_curves(curves, ax, average, quantity=measure)
