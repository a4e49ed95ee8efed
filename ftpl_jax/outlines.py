"""Describes the parts of a run as plain data, and finds the code in them that only a trace can describe."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax import Array

from ftpl_jax import fingerprints
from ftpl_jax.components import Component

_PLAIN = (str, int, float, type(None))
_ARRAYS = (np.ndarray, np.generic, Array)


def holds_code(thing: Any) -> bool:
    """Whether it has a user's class, function or object whose fingerprint it does not keep itself."""
    if isinstance(thing, Component):
        fields = _fields(thing)
        if "_fingerprint" in fields:
            fields = {name: value for name, value in fields.items() if not callable(value)}
        return is_foreign(thing) or holds_code(fields)
    if isinstance(thing, Mapping | list | tuple):
        return any(map(holds_code, thing.values() if isinstance(thing, Mapping) else thing))
    return not isinstance(thing, (*_PLAIN, *_ARRAYS, jax.tree_util.PyTreeDef))


def is_foreign(part: Any) -> bool:
    return not type(part).__module__.startswith("ftpl_jax.")


def fingerprint_of(thing: Any) -> str:
    """Of its classes, numbers and settings, and of the fingerprints that it keeps."""
    kept: list[str] = []
    return fingerprints.joined(fingerprints.digest(_outline(thing, kept)), *kept)


def _outline(thing: Any, kept: list[str]) -> Any:
    if isinstance(thing, _PLAIN):
        return thing
    if isinstance(thing, _ARRAYS):
        return fingerprints.digest_of_arrays(fingerprints.as_numpy(thing))
    if isinstance(thing, Mapping):
        return {str(name): _outline(value, kept) for name, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [_outline(item, kept) for item in thing]
    if isinstance(thing, jax.tree_util.PyTreeDef):
        return str(thing)
    if isinstance(thing, Component):
        fields = _fields(thing)
        kept.append(fields.get("_fingerprint", ""))
        return [type(thing).__name__, _outline([fields, _declarations(thing)], kept)]
    # A user's own kind of pytree has numbers too.
    leaves = [leaf for leaf in jax.tree.leaves(thing) if leaf is not thing]
    return [type(thing).__name__, _outline(leaves, kept)]


def _fields(part: Component) -> dict[str, Any]:
    return {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}  # type: ignore[arg-type]


def _declarations(part: Component) -> dict[str, Any]:
    """What a user's class tells the engine outside any trace: its bases, class attributes and properties."""
    if not is_foreign(part):
        return {}
    declared: dict[str, Any] = {"__bases__": [kind.__name__ for kind in type(part).__mro__]}
    for name in dir(type(part)):
        if not name.startswith("_"):
            with suppress(Exception):  # a property that fails is reported by whatever needs it
                if isinstance(value := getattr(part, name), (*_PLAIN, *_ARRAYS)):
                    # Some, such as `independent_rounds`, count only where the class itself states them.
                    declared[name] = value, name in vars(type(part))
    return declared
