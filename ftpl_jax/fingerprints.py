"""Knows a traced program by what it computes. Every cache, study and checkpoint goes by these digests."""

import hashlib
import json
from typing import Any, NamedTuple
from uuid import uuid4

import jax
import jax.numpy as jnp
import numpy as np

from ftpl_jax import jaxprs
from ftpl_jax.components import PyTree

UNKNOWN = "unknown-"  # how a fingerprint begins that matches no other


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
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def digest_of_arrays(arrays: PyTree) -> str:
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


def _calls_out(equation: Any) -> bool:
    return "callback" in equation.params or equation.primitive.name in ("ffi_call", "debug_print")


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
