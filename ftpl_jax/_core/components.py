"""The base of every part of a simulation: a frozen dataclass that is also a pytree."""

import copy
import dataclasses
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
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]

        def flatten(part: Any) -> tuple[list[Any], tuple[Any, ...]]:
            return [getattr(part, name) for name in traced], tuple(getattr(part, name) for name in fixed)

        def unflatten(constants: tuple[Any, ...], children: Iterable[Any]) -> Any:
            part = object.__new__(cls)
            vars(part).update(zip(fixed + traced, (*constants, *children), strict=True))
            return part

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def _set(self, **fields: Any) -> None:
        """Assign fields from a constructor."""
        vars(self).update(fields)

    def _with(self, **fields: Any) -> Self:
        """A copy with other field values, not validated again."""
        changed = copy.copy(self)
        changed._set(**fields)
        return changed
