"""Digests that identify traced programs, arrays and components by their content.

Caches, studies and checkpoints compare them to decide whether earlier work can be reused. A program that gets
values from a callback cannot be identified in this way, so its fingerprint is "unknown" and matches no other.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import uuid4

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core.components import Component, PyTree, is_foreign
from ftpl_jax._jax import jaxprs

UNKNOWN = "unknown-"  # how a fingerprint begins that matches no other
_PLAIN = (str, int, float, type(None))
_ARRAYS = (np.ndarray, np.generic, Array)


class Program(NamedTuple):
    """What can be told of a traced function without running it.

    Attributes:
        digest: Of its operations and of the arrays that it closes over.
        operations: About how many it has.
        constant_bytes: The size of those arrays.
        calls_library: Whether it calls LAPACK or an FFT. On a CPU, two such calls at once can deadlock.
        calls_out: Whether it calls Python or foreign code, if only to print. The digest does not cover that.
        opaque: Whether such a call gives it values, so that equal digests need not mean equal results.
    """

    digest: str
    operations: int
    constant_bytes: int
    calls_library: bool
    calls_out: bool
    opaque: bool

    @classmethod
    def of(cls, jaxpr: Any, text: str) -> Program:
        """`text` must keep the unused arguments, or it would not show which ones are read."""
        # The text leaves out large constants.
        constants = [as_numpy(constant) for constant in jaxprs.constants(jaxpr)]
        outside_calls = [equation for equation in jaxprs.equations(jaxpr.jaxpr) if _calls_out(equation)]
        return cls(
            digest=_hashed(text + digest_of_arrays(constants)),
            operations=text.count("\n"),
            constant_bytes=sum(constant.nbytes for constant in constants),
            calls_library=calls_library(text),
            calls_out=bool(outside_calls),
            opaque=any(equation.outvars for equation in outside_calls),
        )

    @property
    def fingerprint(self) -> str:
        """The digest, or a new text each time if the program is opaque."""
        return UNKNOWN + uuid4().hex if self.opaque else self.digest


def calls_library(text: str) -> bool:
    return "@lapack_" in text or "stablehlo.fft" in text


def joined(*fingerprints: str) -> str:
    """One fingerprint for several, which is unknown if any of them is."""
    whole = _hashed("".join(fingerprints))
    return UNKNOWN + whole if any(map(is_unknown, fingerprints)) else whole


def is_unknown(fingerprint: str) -> bool:
    return fingerprint.startswith(UNKNOWN)


def digest(value: Any) -> str:
    """A hash of any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def digest_of_arrays(arrays: PyTree) -> str:
    """A hash of the structure, types, shapes and contents of a pytree of arrays."""
    summary = hashlib.sha256(str(described(arrays)).encode())
    for leaf in jax.tree.leaves(arrays):
        summary.update(np.ascontiguousarray(leaf).view(np.uint8).data)
    return summary.hexdigest()


def described(tree: PyTree) -> PyTree:
    """Each leaf's type and shape, in words."""
    return jax.tree.map(
        lambda leaf: f"{leaf.dtype}{list(leaf.shape)}" if hasattr(leaf, "shape") else type(leaf).__name__,
        tree,
    )


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_numpy(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def holds_code(thing: Any) -> bool:
    """Whether it contains a user's class, function or object for which it stores no fingerprint."""
    if isinstance(thing, Component):
        fields = _fields(thing)
        if "_fingerprint" in fields:
            fields = {name: value for name, value in fields.items() if not callable(value)}
        return is_foreign(thing) or holds_code(fields)
    if isinstance(thing, Mapping | list | tuple):
        return any(map(holds_code, thing.values() if isinstance(thing, Mapping) else thing))
    return not isinstance(thing, (*_PLAIN, *_ARRAYS, jax.tree_util.PyTreeDef))


def fingerprint_of(thing: Any) -> str:
    """A hash of a component's classes, numbers and settings, and of the fingerprints that it stores."""
    kept: list[str] = []
    return joined(digest(_outline(thing, kept)), *kept)


def _outline(thing: Any, kept: list[str]) -> Any:
    """`thing` in a form that JSON can hold. The fingerprints that it stores are appended to `kept`."""
    if isinstance(thing, _PLAIN):
        return thing
    if isinstance(thing, _ARRAYS):
        return digest_of_arrays(as_numpy(thing))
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
    """What a user's class tells a run outside any trace: its bases, class attributes and properties."""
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


def _calls_out(equation: Any) -> bool:
    return "callback" in equation.params or equation.primitive.name in ("ffi_call", "debug_print")


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
