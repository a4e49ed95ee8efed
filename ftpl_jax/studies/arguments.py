"""What a constructor's signature says about the values that a study may give it."""

import collections.abc
import inspect
import types
import typing
from annotationlib import Format, ForwardRef, call_evaluate_function
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeAliasType, Union

import jax
import numpy as np
from pydantic import TypeAdapter, ValidationError

from ftpl_jax.studies.faults import StudyError
from ftpl_jax.studies.kinds import family_of

_SCALARS = (bool, int, float, str)
_SEQUENCES = (list, tuple, collections.abc.Sequence)
_ARRAYS = (jax.Array, np.ndarray, Any)  # a pytree's annotation is Any


@dataclass(frozen=True)
class Argument:
    """One parameter. `options` are the types that its annotation allows, and are empty if it has none."""

    options: tuple[Any, ...] = (Any,)
    required: bool = False
    sweeps: bool | None = False  # whether a plain list is a sweep; None if that cannot be told

    @classmethod
    def of(cls, annotation: Any, default: Any = None) -> Argument:
        required = default is inspect.Parameter.empty
        options = _options(annotation)
        if annotation is inspect.Parameter.empty or any(isinstance(o, str | ForwardRef) for o in options):
            return cls((), required, sweeps=True if isinstance(default, _SCALARS) else None)
        bases = [_base(option) for option in options]
        if not any(base in _ARRAYS + _SEQUENCES for base in bases):
            return cls(options, required, sweeps=True)
        takes_a_number = float in bases or int in bases
        return cls(options, required, sweeps=None if takes_a_number else False)

    @property
    def family(self) -> type | None:
        return next(filter(None, map(family_of, self.options)), None)

    @property
    def item(self) -> Argument | None:
        """The argument that each item is, if this one takes a Python sequence and not an array."""
        for option in self.options:
            if _base(option) in _SEQUENCES:
                return Argument.of(next(iter(typing.get_args(option)), Any))
        return None

    @property
    def entry(self) -> Argument | None:
        """The argument that each value is, if this one takes a mapping from names."""
        for option in self.options:
            if _base(option) is collections.abc.Mapping and typing.get_args(option):
                return Argument.of(typing.get_args(option)[1])
        return None

    @property
    def is_function(self) -> bool:
        return [*map(_base, self.options)] == [collections.abc.Callable]

    @property
    def is_plain(self) -> bool:
        """Whether it takes only what TOML can write, so that pydantic can check it."""
        return bool(self.options) and all(
            _base(option) in (*_SCALARS, Literal) or option == list[str] for option in self.options
        )

    def validated(self, value: Any, place: str) -> Any:
        try:
            return _adapter(self.options).validate_python(value, strict=True)
        except ValidationError as error:
            reasons = " or ".join(
                dict.fromkeys(fault["msg"].removeprefix("Input should be ") for fault in error.errors())
            )
            raise StudyError(f"{place}: must be {reasons}, got {value!r}") from None


def arguments_of(make: Callable[..., Any]) -> dict[str, Argument]:
    """The keyword arguments of a class or function. The name "**" stands for any others."""
    try:
        signature = inspect.signature(make, eval_str=True)
    except NameError:  # an annotation that only type checkers can see
        signature = inspect.signature(make, annotation_format=Format.FORWARDREF)
    arguments = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments["**"] = Argument.of(parameter.annotation)
        elif name == "eta" and parameter.annotation is Any:  # a number, a word or a schedule
            arguments[name] = Argument(required=parameter.default is parameter.empty, sweeps=True)
        elif parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            arguments[name] = Argument.of(parameter.annotation, parameter.default)
    return arguments


def _options(annotation: Any) -> tuple[Any, ...]:
    if isinstance(annotation, TypeAliasType):
        return _options(call_evaluate_function(annotation.evaluate_value, Format.FORWARDREF))
    if not isinstance(annotation, types.UnionType):
        return (annotation,)
    members = (member for member in typing.get_args(annotation) if member is not types.NoneType)
    return tuple(option for member in members for option in _options(member))


def _base(option: Any) -> Any:
    origin = typing.get_origin(option)
    return _base(typing.get_args(option)[0]) if origin is Annotated else origin or option


@cache
def _adapter(options: tuple[Any, ...]) -> TypeAdapter:
    either: Any = Union[options]  # noqa: UP007
    return TypeAdapter(either)
