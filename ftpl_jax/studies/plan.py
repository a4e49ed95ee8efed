"""A study's cells: one for each learner, or for the game, and each combination of swept values."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax

from ftpl_jax import catalog, games
from ftpl_jax._core import memory
from ftpl_jax.learners import Learner
from ftpl_jax.problems.problem import Problem
from ftpl_jax.simulation.sweeping import Variant
from ftpl_jax.studies.arguments import Argument, arguments_of
from ftpl_jax.studies.cells import Cell, GameCell, SimulationCell
from ftpl_jax.studies.faults import StudyError, blame
from ftpl_jax.studies.recipes import Expander, built, combined, recipes_for, tagged
from ftpl_jax.studies.records import Record
from ftpl_jax.studies.schema import Study, StudyOptions, read_study

GAME_SETTINGS = ("key", "comparator")  # arguments of `games.solve` that are given at the top of the file


@dataclass(frozen=True)
class Plan:
    title: str
    text: str
    cells: list[Cell]  # all of one class

    @property
    def record_type(self) -> type[Record]:
        return self.cells[0].record_type

    @property
    def memory(self) -> int:
        """The most bytes that data and results take at once."""
        kept, passing = zip(*(cell.memory for cell in self.cells), strict=True)
        return sum(kept) + max(passing)


def load_plan(path: Path) -> Plan:
    """Read a study file and build all that it describes. Any fault in it is a `StudyError`."""
    study, text = read_study(path)
    try:
        plan = Plan(study.title or path.stem, text, list(_cells(study, Expander(path.parent, study.sweep))))
    except RecursionError as error:
        raise StudyError(f"{path} nests too deeply, or a key of [sweep] refers to itself") from error
    if repeated := [name for name, count in Counter(cell.name for cell in plan.cells).items() if count > 1]:
        raise StudyError(f"two cells have the name {repeated[0]!r}; give their learners other labels")
    if unprintable := [cell.name for cell in plan.cells if re.search(r"[\x00-\x1f]", cell.name)]:
        raise StudyError(f"the name {unprintable[0]!r} has a control character; give it another label")
    with blame("the study"):
        memory.check(plan.memory, "its results", "lower seeds or rounds, or turn off record_actions")
    return plan


def _cells(study: Study, expander: Expander) -> Iterator[Cell]:
    parts = {"options": expander.calls(StudyOptions, study.options, "", None)}
    if study.game is not None:
        parts["game"] = _games(expander, study.game)
    else:
        parts["problem"] = _problems(expander, study.problem or {})
        parts["learner"] = [
            Variant(swept, (label, learner))
            for label, table in study.learners.items()
            for swept, learner in expander.expand(table, Argument.of(Learner), f"learners.{label}")
        ]
    rows = combined(parts, "the study")
    places = {place for row in rows for place in row.swept}
    if idle := [name for name in study.sweep if f"sweep.{name}" not in places]:
        raise StudyError(f'sweep.{idle[0]}: no setting is "${idle[0]}"')
    common = {place for part in parts.keys() - {"learner"} for row in parts[part] for place in row.swept}
    names = _short_names(places, common, study.learners)
    for swept, chosen in rows:
        label, learner = chosen.get("learner", ("game", None))
        shared = tuple(names[place] for place in swept if place in common)
        values = {names[place]: value for place, value in swept.items()}
        with jax.enable_x64(chosen["options"].arguments.get("precision") == "float64"):
            options = built(chosen["options"])
            if learner is None:
                cell: Cell = GameCell(label, values, shared, options, *built(chosen["game"]))
            else:
                cell = SimulationCell(
                    label, values, shared, options, built(chosen["problem"]), built(learner)
                )
        yield cell


def _short_names(places: set[str], common: set[str], labels: Mapping[str, Any]) -> dict[str, str]:
    """A name for each swept place. It drops the table's name, unless two settings would then clash."""
    tables = [*sorted((f"learners.{label}." for label in labels), key=len, reverse=True), "sweep."]
    names = {}
    taken = set[tuple[str, str]]()
    for place in sorted(places, key=lambda place: (place in common, "." in place, place)):
        table = next((table for table in [*tables, "problem.", "game."] if place.startswith(table)), "")
        name = place.removeprefix(table)
        owner = "learners" if table.startswith("learners.") else table
        name = name if place.removesuffix(".kind") in places else name.removesuffix(".kind")
        clash = any(name == other and owner != others_owner for other, others_owner in taken)
        names[place] = (place if table else f"study.{place}") if clash else name
        taken.add((name, owner))
    return names


def _problems(expander: Expander, table: dict[str, Any]) -> list[Variant]:
    if "name" not in table:
        return expander.calls(Problem, table, "problem", Problem)
    return _named(expander, table, "problem", catalog.PROBLEMS, arguments_of(Problem), _changed_problem)


def _games(expander: Expander, table: dict[str, Any]) -> list[Variant]:
    known = {
        name: argument for name, argument in arguments_of(games.solve).items() if name not in GAME_SETTINGS
    }
    if "name" not in table:
        return recipes_for(expander.keywords(table, known, "game"), "game", partial(_seated, None))
    return _named(expander, table, "game", catalog.GAMES, known, _seated)


def _named(
    expander: Expander,
    table: dict[str, Any],
    place: str,
    catalogue: Mapping[str, Callable[..., Any]],
    changes: dict[str, Argument],
    change: Callable[..., Any],
) -> list[Variant]:
    """Expand a table with a `name`. The named function gets the keys it takes, and `change` the rest."""

    def make(function: Any, own: dict[str, Argument], /, **given: Any) -> Any:
        passed = {key: given.pop(key) for key in list(given) if key in own or key not in changes}
        return change(function(**passed) if callable(function) else function, **given)

    rest = {key: value for key, value in table.items() if key != "name"}
    variants = []
    optional = {name: replace(argument, required=False) for name, argument in changes.items()}
    for swept, function in expander.choose(table["name"], catalogue, f"{place}.name"):
        with blame(f"{place}.name"):
            own = arguments_of(function) if callable(function) else {}
        rows = expander.keywords(rest, own | optional | own, place)
        variants += tagged(swept, recipes_for(rows, place, partial(make, function, own)))
    return variants


def _changed_problem(problem: Any, **changes: Any) -> Problem:
    if not isinstance(problem, Problem):
        raise TypeError(f"name must give a Problem, and gave {type(problem).__name__}")
    return problem.replace(**changes) if changes else problem


def _seated(game: Any, **given: Any) -> tuple[games.Game, dict[str, Learner]]:
    players = {name: given.pop(name) for name in list(given) if name not in games.Game._fields}
    if game is None:
        rounds = inspect.signature(games.solve).parameters["rounds"].default
        return games.Game(**{"rounds": rounds} | given), players
    if not isinstance(game, games.Game):
        raise TypeError(f"name must give a Game, and gave {type(game).__name__}")
    same_game = given.keys() <= {"rounds"}
    return game._replace(**given, value=game.value if same_game else None), players
