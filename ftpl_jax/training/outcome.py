"""The curves of a training study, and the estimates made from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ftpl_jax._core import checks
from ftpl_jax.results import storage
from ftpl_jax.results.display import as_table
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.netcdf import read_netcdf
from ftpl_jax.results.plots import axes, literal, marked_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AXES = ("optimizer", "rate", "seed", "step")
_TITLES = {"held_out": "held-out loss", "loss": "smoothed loss", "cosine": "cosine of hint and gradient"}


@dataclass(frozen=True, repr=False)
class Training:
    """What `train` measured. Intervals are 95%, over seeds.

    A `measure` is "held_out", or the name of a curve, which stands for its moving average at the last step.
    It defaults to "held_out" where there is one, and otherwise to "loss". An optimizer's best rate is the
    one with the least mean of that default.

    Attributes:
        data: `loss`, and any diagnostics, by optimizer, rate, seed and step; `held_out` by the first three.
    """

    data: xr.Dataset

    @classmethod
    def of(
        cls, runs: Sequence[Mapping[str, np.ndarray]], optimizers: Sequence[str], rates: Sequence[float]
    ) -> "Training":
        """From each run's measurements, in the order of optimizer, then rate, then seed."""
        # Only some optimizers have diagnostics. The others get NaN, shaped like any run's values.
        examples = {name: values for run in runs for name, values in run.items()}
        variables = {}
        for name, example in examples.items():
            values = np.stack([run.get(name, np.full_like(example, np.nan)) for run in runs])
            values = values.reshape(len(optimizers), len(rates), -1, *example.shape)
            variables[name] = _AXES[: values.ndim], values
        seeds, steps = variables["loss"][1].shape[2:]
        labels = (list(optimizers), list(rates), np.arange(seeds), np.arange(1, steps + 1))
        return cls(xr.Dataset(variables, dict(zip(_AXES, labels, strict=True))))

    @classmethod
    def load(cls, path: str | Path) -> "Training":
        return cls(read_netcdf(Path(path))["/"])

    def save(self, path: str | Path) -> None:
        """Write `data` as NetCDF."""
        storage.save(path, self.data)

    @property
    def optimizers(self) -> list[str]:
        return self.data.optimizer.values.tolist()

    def smoothed(self, curve: str = "loss", half_life: float | None = None) -> xr.DataArray:
        """A curve's `moving_average`. The half-life defaults to a fiftieth of the steps."""
        _one_of("curve", curve, [str(name) for name in self.data if name != "held_out"])
        half_life = self.data.sizes["step"] / 50 if half_life is None else half_life
        return self.data[curve].copy(data=moving_average(self.data[curve].values, half_life))

    def best_rate(self, optimizer: str) -> float:
        """A rate at which any seed diverged comes last."""
        means = self._finals[self._default].sel(optimizer=self._known(optimizer)).mean("seed", skipna=False)
        return float(means.fillna(np.inf).to_series().idxmin())

    def estimate(self, optimizer: str, rate: float | None = None, measure: str | None = None) -> Estimate:
        """The mean over seeds, at the best rate unless one is given. It is NaN if a seed diverged."""
        return Estimate.of(self._samples(optimizer, rate, measure))

    def difference(
        self, optimizer: str, baseline: str, rate: float | None = None, measure: str | None = None
    ) -> Estimate:
        """`optimizer` minus `baseline`, paired by seed. Each is at its best rate, or both at `rate`."""
        return Estimate.of(self._samples(optimizer, rate, measure) - self._samples(baseline, rate, measure))

    def table(self) -> pd.DataFrame:
        """A row for each optimizer and rate, with every measure's mean and interval."""

        def row(name: str, rate: float) -> dict[str, Any]:
            cells = {"optimizer": name, "rate": rate, "best": rate == self.best_rate(name)}
            for measure in self._finals:
                cells |= columns(measure, self.estimate(name, rate, measure))
            return cells

        return pd.DataFrame([row(name, rate) for name in self.optimizers for rate in self._rates])

    def plot(self, curve: str = "loss", baseline: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw each optimizer's smoothed curve at its best rate, less the `baseline`'s if one is named."""
        smoothed = self.smoothed(curve)
        ax = axes(ax)
        steps = self.data.step.values
        curves = {
            name: smoothed.sel(optimizer=name, rate=self.best_rate(name)).values for name in self.optimizers
        }
        level = 0 if baseline is None else curves[self._known(baseline)]
        for name, samples in curves.items():
            if np.isfinite(samples).any():
                mean = Estimate.of(samples - level)
                style = marked_style(ax)
                ax.plot(steps, mean.mean, linewidth=1, label=literal(name), **style)
                ax.fill_between(steps, mean.low, mean.high, color=style["color"], alpha=0.15, linewidth=0)
        less = "" if baseline is None else f" minus that of {baseline}"
        ax.set(xlabel="step", ylabel=literal(_TITLES.get(curve, curve) + less), xlim=(0, steps[-1]))
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        return ax

    def described_rate(self, optimizer: str) -> str:
        """The best rate, with a word if a better one may lie beyond those tried."""
        rate = self.best_rate(optimizer)
        rates = self._rates
        if len(rates) > 1 and rate == rates[0]:
            return f"{rate:g} (lowest)"
        if len(rates) > 1 and rate == rates[-1]:
            return f"{rate:g} (highest)"
        return f"{rate:g}"

    def __repr__(self) -> str:
        first, *others = self.optimizers
        gaps = ["", *(shown(self.difference(name, first)) for name in others)]
        rows = [
            [name, self.described_rate(name), shown(self.estimate(name)), gap]
            for name, gap in zip(self.optimizers, gaps, strict=True)
        ]
        header = ["optimizer", "best rate", _TITLES[self._default], f"minus {first}" if others else ""]
        return as_table([header, *rows])

    @cached_property
    def _finals(self) -> dict[str, xr.DataArray]:
        """Each measure at the end of every run, or NaN where the run diverged."""
        finals = {
            name: self.data[name].astype(float) if name == "held_out" else self.smoothed(name).isel(step=-1)
            for name in map(str, self.data)
        }
        return {name: values.where(np.isfinite(values)) for name, values in finals.items()}

    @property
    def _default(self) -> str:
        return "held_out" if "held_out" in self.data else "loss"

    @property
    def _rates(self) -> list[float]:
        return self.data.rate.values.tolist()

    def _known(self, optimizer: str) -> str:
        return _one_of("optimizer", optimizer, self.optimizers)

    def _samples(self, optimizer: str, rate: float | None, measure: str | None) -> np.ndarray:
        finals = self._finals[_one_of("measure", measure or self._default, list(self._finals))]
        rate = self.best_rate(optimizer) if rate is None else _one_of("rate", rate, self._rates)
        return finals.sel(optimizer=self._known(optimizer), rate=rate).values


def moving_average(values: ArrayLike, half_life: float) -> np.ndarray:
    """The debiased, time-weighted moving average along the last axis, which has one entry for each step.

    A value's weight halves with every `half_life` steps since it, and the weights are scaled to sum to 1.
    A step whose value is not finite has the average NaN. It adds no weight, but counts as time.

    Example:
        >>> fj.training.moving_average([3.0, 0.0, float("nan"), 12.0], half_life=1).round(2).tolist()
        [3.0, 1.0, nan, 9.0]
    """
    values = np.asarray(values, float)
    finite = np.isfinite(values)
    frame = pd.DataFrame(np.where(finite, values, np.nan).reshape(-1, values.shape[-1]).T)
    averages = frame.ewm(halflife=checks.positive("half_life", half_life)).mean()
    return np.where(finite, averages.to_numpy().T.reshape(values.shape), np.nan)


def columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def shown(estimate: Estimate) -> str:
    return str(estimate) if np.isfinite(estimate.mean) else "diverged"


def _one_of(kind: str, value: Any, choices: Sequence[Any]) -> Any:
    if value not in choices:
        raise ValueError(f"this study has no {kind} {value!r}; it has {', '.join(map(repr, choices))}")
    return value
