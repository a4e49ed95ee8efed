"""One learner and problem over a grid of settings."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from jax import Array

from ftpl_jax.interrupts import interruptible
from ftpl_jax.learners import Learner
from ftpl_jax.problem import Problem
from ftpl_jax.results import plots
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.exponent import fit_exponent
from ftpl_jax.results.result import Result
from ftpl_jax.results.simulation import compare

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Settings = Mapping[str, Any]

_PROBLEM_ARGUMENTS = tuple(inspect.signature(Problem).parameters)
_OPTIONS = tuple(inspect.signature(compare).parameters)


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
                others = _name({key: value for key, value in cell.items() if key != setting})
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


@interruptible()
def sweep(
    problem: Problem | Callable[..., Problem],
    learner: Learner | Callable[..., Learner],
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | None = None,
    tolerance: float | None = None,
    key: int | Array = 0,
    **more: Any,
) -> Sweep:
    """Run every combination of some settings, on common random numbers. New numbers compile nothing.

    Args:
        problem: A problem, or a function that makes one from some of the settings, by name.
        learner: Likewise.
        grid: The values of each setting. A setting is an argument of one of those functions, a field of the
            learner or an argument of the problem. Dots reach inside: "oracle.steps", "context.width".
        seeds: As for `simulate`.
        tolerance: As for `simulate`.
        key: A number or a JAX key.
        **more: The options of `compare`, and further settings with their values.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1), data=[[1.0], [1.0], [1.0]])
        >>> fj.sweep(problem, fj.OGD(), {"eta": [0.1, 0.25]}, seeds=2).best
        'eta=0.25'
    """
    options = {name: more.pop(name) for name in _OPTIONS if name in more}
    axes = {name: _values(name, values) for name, values in {**(grid or {}), **more}.items()}
    if not axes:
        raise ValueError('give the settings to sweep, such as {"eta": [0.1, 0.3]}')
    cells = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    settings = {_name(cell): cell for cell in cells}
    if len(settings) < len(cells):  # values that print alike, such as arrays or functions
        settings = {f"{number}: {_name(cell)}": cell for number, cell in enumerate(cells, 1)}

    # Every cell is built before any runs, so that a wrong setting loses no work.
    groups: dict[tuple[int, ...], tuple[Problem, dict[str, Learner]]] = {}
    for name, cell in settings.items():
        ours, rest = _built(learner, cell)
        fields = {field.name for field in dataclasses.fields(ours)} if isinstance(ours, Learner) else set()
        for path in [path for path in rest if path.split(".")[0] in fields - _arguments(problem)]:
            ours = _replaced(ours, path, rest.pop(path))
        theirs = {path: value for path, value in cell.items() if path in rest or path in _arguments(problem)}
        if (group := tuple(map(id, theirs.values()))) not in groups:
            groups[group] = _problem_with(*_built(problem, theirs)), {}
        groups[group][1][name] = ours
    results = {
        name: result
        for shared, learners in groups.values()
        for name, result in compare(shared, learners, seeds, tolerance, key, **options).items()
    }
    return Sweep({name: results[name] for name in settings}, settings)


def _values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise TypeError(f"{name} is not an option, so it must be a list of values to sweep; got {values!r}")
    return [value.item() if getattr(value, "shape", None) == () else value for value in listed]


def _arguments(maker: Any) -> set[str]:
    return set(inspect.signature(maker).parameters) if callable(maker) else set()


def _built(maker: Any, cell: Settings) -> tuple[Any, dict[str, Any]]:
    """What `maker` is, or makes from the settings that it takes; and the other settings."""
    taken = _arguments(maker)
    made = maker(**{name: cell[name] for name in cell if name in taken}) if callable(maker) else maker
    return made, {name: cell[name] for name in cell if name not in taken}


def _problem_with(problem: Problem, cell: Settings) -> Problem:
    changes: dict[str, Any] = {}
    for path, value in cell.items():
        head, _, rest = path.partition(".")
        if head not in _PROBLEM_ARGUMENTS or (rest and head not in ("context", "adversary")):
            raise ValueError(f"{path!r} is not a field of the learner or an argument of the problem")
        current = changes.get(head, problem.loss.context if head == "context" else problem.adversary)
        changes[head] = _replaced(current, rest, value)
    return problem.replace(**changes) if changes else problem


def _replaced(whole: Any, path: str, value: Any) -> Any:
    if not path:
        return value
    head, _, rest = path.partition(".")
    if isinstance(whole, Mapping) and head in whole:
        return {**whole, head: _replaced(whole[head], rest, value)}
    if dataclasses.is_dataclass(whole) and not isinstance(whole, type) and head in vars(whole):
        return dataclasses.replace(whole, **{head: _replaced(getattr(whole, head), rest, value)})
    raise ValueError(f"{type(whole).__name__} has no {head!r} to sweep")


def _name(cell: Settings) -> str:
    return ", ".join(f"{name}={_shown(value)}" for name, value in cell.items())


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    text = getattr(value, "__name__", None) or str(value).removesuffix("()")
    return text if len(text) <= 60 and "\n" not in text else type(value).__name__
