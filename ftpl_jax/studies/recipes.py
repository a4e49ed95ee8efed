"""Expands a study's tables into one recipe for each combination of swept values."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ftpl_jax._core import checks
from ftpl_jax.problems.losses import Features
from ftpl_jax.simulation.sweeping import Variant, combinations
from ftpl_jax.studies import limits
from ftpl_jax.studies.arguments import Argument, arguments_of
from ftpl_jax.studies.data_files import read_array
from ftpl_jax.studies.faults import StudyError, blame, unknown
from ftpl_jax.studies.kinds import DEFAULT_KINDS, kinds_of, look_up
from ftpl_jax.studies.references import References, is_reference

_WORD = Argument.of(str)


@dataclass(eq=False)
class Recipe:
    """A call whose arguments may be recipes. It is made once for each precision, whoever shares it."""

    place: str
    make: Callable[..., Any]
    arguments: dict[str, Any]
    family: type | None = None
    _made: dict[Any, Any] = field(default_factory=dict)

    def build(self) -> Any:
        if (precision := checks.float_type()) not in self._made:
            arguments = {name: built(value) for name, value in self.arguments.items()}
            with blame(self.place):
                limits.check_arguments(arguments)
                made = self.make(**arguments)
                if self.family and not isinstance(made, self.family):
                    raise TypeError(f"it must give a {self.family.__name__}, and gave {type(made).__name__}")
            self._made[precision] = made
        return self._made[precision]


def built(value: Any) -> Any:
    return value.build() if isinstance(value, Recipe) else value


def combined(parts: Mapping[str, list[Variant]], place: str) -> list[Variant]:
    return combinations(parts, partial(limits.check_cells, place=place))


class Expander:
    """Turns a study file's values into variants, one for each combination of swept values.

    Paths are relative to `folder`, and `shared` is the study's [sweep] table.
    """

    def __init__(self, folder: Path, shared: Mapping[str, list[Any]]) -> None:
        self._folder = folder
        self._shared = shared
        self._references = References(folder)

    def expand(self, value: Any, argument: Argument, place: str) -> list[Variant]:
        """The variants that `value` in the file stands for. There are several if it holds a sweep."""
        match value:
            case dict() if argument.entry:  # its keys are the user's names, whatever they are
                return recipes_for(self.keywords(value, {"**": argument.entry}, place), place, dict)
            case str() if value.startswith("$"):
                if value[1:] not in self._shared:
                    raise unknown(place, "key of [sweep],", value[1:], self._shared)
                return self._sweep(self._shared[value[1:]], argument, place, f"sweep.{value[1:]}")
            case {"sweep": values} if len(value) == 1:
                return self._sweep(values, argument, place, place)
            case {"value": given} if len(value) == 1:
                return self._single(given, argument, place)
            case list() if argument.sweeps:
                return self._sweep(value, argument, place, place)
            case list() if argument.sweeps is None:
                raise StudyError(
                    f"{place}: this list could be a sweep or a vector; "
                    "write { sweep = [...] } or { value = [...] }"
                )
        return self._single(value, argument, place)

    def choose(
        self, word: Any, kinds: Mapping[str, Callable[..., Any]], place: str
    ) -> list[tuple[dict[str, Any], Any]]:
        """What a `kind` or a `name`, which may be swept, refers to."""

        def resolve(text: str) -> Any:
            if is_reference(text):
                return self._references.resolve(text, place)
            return look_up(text, kinds, place)

        return [(swept, resolve(text)) for swept, text in self.expand(word, _WORD, place)]

    def keywords(self, table: Mapping[str, Any], known: Mapping[str, Argument], place: str) -> list[Variant]:
        """The table as dicts of keyword arguments."""
        places = {key: f"{place}.{key}" if place else key for key in table}
        for key in table:
            if key not in known and "**" not in known:
                raise unknown(places[key], "key", key, known)
        if missing := [name for name, argument in known.items() if argument.required and name not in table]:
            raise StudyError(f"{place}: missing {', '.join(missing)}")
        parts = {key: self.expand(table[key], known.get(key) or known["**"], places[key]) for key in table}
        return combined(parts, place or "the study")

    def calls(self, make: Any, table: Mapping[str, Any], place: str, family: type | None) -> list[Variant]:
        if not (table or inspect.isclass(make)) and family and isinstance(make, family):
            return [Variant({}, make)]  # the user's file has made it already
        with blame(place):
            known = arguments_of(make)
        return recipes_for(self.keywords(table, known, place), place, make, family)

    def _sweep(self, values: Any, argument: Argument, place: str, setting: str) -> list[Variant]:
        if not isinstance(values, list) or not values:
            raise StudyError(f"{place}: a sweep is a list of one or more values")
        limits.check_cells(len(values), place)
        if repeated := [value for position, value in enumerate(values) if value in values[:position]]:
            raise StudyError(f"{place}: the sweep has {repeated[0]!r} twice")
        variants: list[Variant] = []
        for value in values:
            variants += tagged({setting: _shown(value)}, self._single(value, argument, place))
            limits.check_cells(len(variants), place)
        return variants

    def _single(self, value: Any, argument: Argument, place: str) -> list[Variant]:
        if argument.is_plain:
            return [Variant({}, argument.validated(value, place))]
        if argument.family:
            return self._part(value if isinstance(value, dict) else {"kind": value}, argument.family, place)
        match value:
            case str() if is_reference(value):
                return [Variant({}, self._references.resolve(value, place))]
            case {"kind": _}:
                return self._part(value, None, place)
            case _ if argument.is_function:
                raise StudyError(f'{place}: write a function as "file.py:name", not {value!r}')
            case {"file": _} | {"columns": list([str(), *_])}:
                return self.calls(partial(read_array, self._folder), value, place, None)
            case dict():
                return recipes_for(self.keywords(value, {"**": Argument()}, place), place, dict)
            case list() if argument.item or any(isinstance(item, dict | str) for item in value):
                items = {str(position): item for position, item in enumerate(value, 1)}
                return recipes_for(
                    self.keywords(items, {"**": argument.item or Argument()}, place), place, _tuple
                )
            case list():
                with blame(place):
                    return [Variant({}, checks.numeric_array("the list", value))]
        return [Variant({}, value)]

    def _part(self, table: dict[str, Any], family: type | None, place: str) -> list[Variant]:
        kinds = kinds_of(family) if family else {"features": Features}
        if (kind := table.get("kind", DEFAULT_KINDS.get(family))) is None:
            raise StudyError(f'{place}: missing kind, one of {", ".join(kinds)} or "file.py:name"')
        rest = {key: value for key, value in table.items() if key != "kind"}
        return [
            variant
            for swept, make in self.choose(kind, kinds, f"{place}.kind")
            for variant in tagged(swept, self.calls(make, rest, place, family))
        ]


def recipes_for(rows: list[Variant], place: str, make: Any, family: type | None = None) -> list[Variant]:
    return [Variant(swept, Recipe(place, make, arguments, family)) for swept, arguments in rows]


def tagged(tags: dict[str, Any], variants: Iterable[Variant]) -> list[Variant]:
    return [
        Variant(tags | swept, value)
        for swept, value in variants
        if all(swept.get(setting, tag) == tag for setting, tag in tags.items())
    ]


def _tuple(**items: Any) -> tuple[Any, ...]:
    return tuple(items.values())


def _shown(value: Any) -> Any:
    """A swept value as a number or a short text."""
    if isinstance(value, dict):
        rest = ", ".join(f"{key}={_shown(entry)}" for key, entry in value.items() if key != "kind")
        return f"{value.get('kind', '')}({rest})" if rest else str(value.get("kind", "default"))
    if isinstance(value, list):
        return f"[{', '.join(str(_shown(entry)) for entry in value)}]"
    return value if isinstance(value, int | float) else str(value)
