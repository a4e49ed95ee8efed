"""The results of one learner and problem over a grid of settings."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from ftpl_jax.results import plots
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.exponent import fit_exponent
from ftpl_jax.results.result import Result
from ftpl_jax.results.stamps import cell_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Settings = Mapping[str, Any]


class Sweep(Comparison):
    """A `Comparison` with a result for each point of a grid.

    Attributes:
        settings: Each result's values of the swept settings, by its name.
    """

    def __init__(self, results: Mapping[str, Result], settings: Mapping[str, Settings]) -> None:
        super().__init__(results)
        self.settings = dict(settings)

    def where(self, **values: Any) -> "Sweep":
        """The part of the grid with these values."""
        names = [
            name
            for name, cell in self.settings.items()
            if all(key in cell and _shown(cell[key]) == _shown(value) for key, value in values.items())
        ]
        if not names:
            raise KeyError(f"no result has {values}")
        return Sweep({name: self[name] for name in names}, {name: self.settings[name] for name in names})

    def plot_against(self, setting: str, ax: "Axes | None" = None) -> "Axes":
        """Draw the final regret against one setting, with a line for each value of the others."""
        series: dict[str, list[tuple[Any, Estimate]]] = {}
        for name, cell in self.settings.items():
            if setting in cell:
                others = name_of({key: value for key, value in cell.items() if key != setting})
                value = cell[setting] if isinstance(cell[setting], Real) else _shown(cell[setting])
                series.setdefault(others, []).append((value, self[name].regret))
        if not series:
            raise KeyError(f"{setting!r} was not swept")
        return plots.estimates_against(setting, series, ax)

    def exponent(self) -> Estimate:
        """The power of T that the regret grows as. The results must differ in their horizons alone."""
        horizons = [result.rounds for result in self.values()]
        if len(set(horizons)) < len(horizons):
            raise ValueError(
                "several results have the same horizon; choose one line of the grid with where()"
            )
        return fit_exponent(horizons, [result.regret for result in self.values()])

    def _stored_settings(self) -> dict[str, Any]:
        """A value that is not a number or a text is stored as it prints, which is what `where` compares."""
        return {
            name: {
                key: value if isinstance(value, Real | str | None) else _shown(value)
                for key, value in cell.items()
            }
            for name, cell in self.settings.items()
        }

    def _row(self, name: str) -> dict[str, Any]:
        return dict(self.settings[name]) | super()._row(name)


def name_of(cell: Settings) -> str:
    return cell_name("", {name: _shown(value) for name, value in cell.items()})


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    text = getattr(value, "__name__", None) or str(value).removesuffix("()")
    return text if len(text) <= 60 and "\n" not in text else type(value).__name__
