"""The base of every part of a simulation: a frozen dataclass that is also a pytree."""

import copy
import dataclasses
import inspect
from collections.abc import Iterable
from typing import Any, Self, dataclass_transform

import jax

type PyTree = Any


def static(*, default: Any = dataclasses.MISSING, kw_only: bool = False, init: bool = True) -> Any:
    """Mark a field of a `Component` as part of the program: each value compiles anew.

    Use it for functions, strings, flags and sizes. Other fields are traced.
    """
    return dataclasses.field(
        default=default, kw_only=kw_only, init=init, repr=init, metadata={"static": True}
    )


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, dataclasses.field))
class Component:
    """Subclasses become frozen dataclasses whose fields are pytree children.

    Constructors may validate their arguments: JAX rebuilds instances without calling them.
    """

    def __init_subclass__(cls) -> None:
        fields = _make_dataclass(cls)
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]

        def flatten(part: Any) -> tuple[list[Any], tuple[Any, ...]]:
            return [getattr(part, name) for name in traced], tuple(getattr(part, name) for name in fixed)

        def unflatten(constants: tuple[Any, ...], children: Iterable[Any]) -> Any:
            part = object.__new__(cls)
            vars(part).update(zip(fixed + traced, (*constants, *children), strict=True))
            return part

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed, checked as the constructor checks them.

        Example:
            >>> fj.FTPL(eta=0.5, restart=100).replace(eta=2.0).restart
            100
        """
        return type(self)(**(self._arguments(changes) | changes))

    def _arguments(self, changes: dict[str, Any]) -> dict[str, Any]:
        """The constructor's arguments that `replace` keeps, beside these changes."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}  # type: ignore[arg-type]

    def _set(self, **fields: Any) -> None:
        """Assign fields from a constructor."""
        vars(self).update(fields)

    def _with(self, **fields: Any) -> Self:
        """A copy with other field values, not validated again."""
        changed = copy.copy(self)
        changed._set(**fields)
        return changed


def _make_dataclass(cls: Any) -> tuple[dataclasses.Field[Any], ...]:
    """Make `cls` a frozen dataclass, and return its fields.

    A class that adds no field keeps an inherited constructor that was written by hand, such as `Box`'s.
    """
    constructor = cls.__init__
    inherited = list(getattr(cls, "__dataclass_fields__", ()))
    dataclasses.dataclass(frozen=True, eq=False)(cls)
    if cls.__init__ is not constructor:
        cls.__init__.is_generated = True
        is_by_hand = inspect.isfunction(constructor) and not hasattr(constructor, "is_generated")
        if is_by_hand and list(cls.__dataclass_fields__) == inherited:
            del cls.__init__
    return dataclasses.fields(cls)


def is_foreign(part: Any) -> bool:
    """Whether its class is the user's own."""
    return type(part) is not package_class(part)


def package_class(part: Any) -> type | None:
    """The nearest of this package's classes that it is an instance of."""
    return next((kind for kind in type(part).__mro__ if kind.__module__.startswith("ftpl_jax.")), None)


def overridden(part: Component) -> set[str]:
    """The methods, properties and constants of its `package_class` that the user's subclass replaces."""
    ours = package_class(part)
    fields = {field.name for field in dataclasses.fields(part)}  # type: ignore[arg-type]
    return {
        name
        for name in set(dir(ours)) - fields
        if not name.startswith(("__", "_abc_"))
        and inspect.getattr_static(type(part), name) is not inspect.getattr_static(ours, name)
    }
