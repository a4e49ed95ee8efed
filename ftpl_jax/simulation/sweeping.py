"""Runs one learner and problem over a grid of settings. Studies build their grids with `combinations` too."""

import dataclasses
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from jax import Array

from ftpl_jax._core.components import Component
from ftpl_jax._core.interrupts import interruptible
from ftpl_jax.learners import Learner
from ftpl_jax.problems.problem import Problem
from ftpl_jax.results.sweep import Settings, Sweep, name_of
from ftpl_jax.simulation.calls import compare

_PROBLEM_ARGUMENTS = tuple(inspect.signature(Problem).parameters)
_OPTIONS = tuple(inspect.signature(compare).parameters)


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
    axes = {
        name: [Variant({}, value) for value in _values(name, values)]
        for name, values in {**(grid or {}), **more}.items()
    }
    if not axes:
        raise ValueError('give the settings to sweep, such as {"eta": [0.1, 0.3]}')
    cells = [row.value for row in combinations(axes)]
    settings = {name_of(cell): cell for cell in cells}
    if len(settings) < len(cells):  # values that print alike, such as arrays or functions
        settings = {f"{number}: {name_of(cell)}": cell for number, cell in enumerate(cells, 1)}

    # Every cell is built before any runs, so that a wrong setting loses no work.
    groups: dict[tuple[int, ...], _Group] = {}
    for name, cell in settings.items():
        built, rest = _built(learner, cell)
        fields = {field.name for field in dataclasses.fields(built)} if isinstance(built, Learner) else set()
        for path in [path for path in rest if path.split(".")[0] in fields - _arguments(problem)]:
            built = _replaced(built, path, rest.pop(path))
        of_problem = {
            path: value for path, value in cell.items() if path in rest or path in _arguments(problem)
        }
        if (group := tuple(map(id, of_problem.values()))) not in groups:
            groups[group] = _Group(_problem_with(*_built(problem, of_problem)), {})
        groups[group].learners[name] = built
    results = {
        name: result
        for shared, learners in groups.values()
        for name, result in compare(shared, learners, seeds, tolerance, key, **options).items()
    }
    return Sweep({name: results[name] for name in settings}, settings)


class Variant(NamedTuple):
    """One choice for a part of a sweep, and the swept values that it has, by name."""

    swept: dict[str, Any]
    value: Any


def combinations(
    parts: Mapping[str, list[Variant]], check_count: Callable[[int], None] | None = None
) -> list[Variant]:
    """Every choice of one variant for each part in which the parts agree on the values that they share."""
    rows = [Variant({}, {})]
    for name, variants in parts.items():
        earlier = rows
        rows = []
        for swept, chosen in earlier:
            rows += [
                Variant(swept | variant.swept, chosen | {name: variant.value})
                for variant in variants
                if all(swept.get(setting, value) == value for setting, value in variant.swept.items())
            ]
            if check_count:
                check_count(len(rows))
    return rows


class _Group(NamedTuple):
    """The cells that share a problem, and so can be compared in one call."""

    problem: Problem
    learners: dict[str, Learner]


def _values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise TypeError(f"{name} is not an option, so it must be a list of values to sweep; got {values!r}")
    return [value.item() if getattr(value, "shape", None) == () else value for value in listed]


def _arguments(maker: Any) -> set[str]:
    if not callable(maker):
        return set()
    return set(inspect.signature(maker, annotation_format=Format.FORWARDREF).parameters)


def _built(maker: Any, cell: Settings) -> tuple[Any, dict[str, Any]]:
    """Call `maker`, if it is a function, with the settings that it takes. Also gives the other settings."""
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
        change = {head: _replaced(getattr(whole, head), rest, value)}
        return (
            whole.replace(**change) if isinstance(whole, Component) else dataclasses.replace(whole, **change)
        )
    raise ValueError(f"{type(whole).__name__} has no {head!r} to sweep")
