"""Checks of the numbers and arrays that users pass in."""

import numbers
from typing import Any

import jax
import numpy as np

from ftpl_jax.components import PyTree


def float_type() -> np.dtype:
    """The precision in force: float32, or float64 under `jax.enable_x64`."""
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64))


def positive(name: str, value: Any, or_zero: bool = False, most: float = np.inf) -> Any:
    """Return a positive finite number as a float. Traced values cannot be checked and pass through."""
    if isinstance(value, jax.core.Tracer):
        return value
    if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "fiu":
        raise TypeError(f"{name} must be one number, got {value!r}")
    if not (0 < value < np.inf or (or_zero and value == 0)):
        raise ValueError(f"{name} must be positive{' or 0' * or_zero} and finite, got {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {most}, got {value}")
    return float(value)


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return int(value)


def instance(name: str, value: Any, kind: type, example: str) -> None:
    if not isinstance(value, kind):
        got = f"the class {value.__name__} itself" if isinstance(value, type) else type(value).__name__
        raise TypeError(f"{name} must be an instance of {kind.__name__}, such as {example}; got {got}")


def numeric_arrays(name: str, tree: PyTree) -> PyTree:
    """Copy a pytree into finite NumPy arrays, floats as float64. A list of numbers is one array."""

    def is_one_array(node: Any) -> bool:
        return isinstance(node, list) and all(isinstance(item, numbers.Number | list) for item in node)

    def convert(path: jax.tree_util.KeyPath, leaf: Any) -> np.ndarray:
        return numeric_array(name + jax.tree_util.keystr(path), leaf)

    return jax.tree.map_with_path(convert, tree, is_leaf=is_one_array)


def rows(name: str, tree: PyTree) -> PyTree:
    """`numeric_arrays` whose leading axes have one length, which is not 0. A list is the sequence of rows."""
    tree = numeric_arrays(name, numeric_array(name, tree) if isinstance(tree, list) else tree)
    lengths = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        place = name + jax.tree_util.keystr(path)
        if leaf.ndim == 0:
            raise ValueError(f"{place} has no leading axis of rows; what all rounds share goes in context")
        lengths[place] = len(leaf)
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{place} has {length}" for place, length in lengths.items())
        raise ValueError(f"{name} has unequal lengths along the leading axis: {listed}")
    if not any(lengths.values()):
        raise ValueError(f"{name} is empty: it has no rows")
    return tree


def numeric_array(name: str, values: Any) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill or drop them")
    try:
        array = np.array(values)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal lengths") from error
    if jax.dtypes.issubdtype(array.dtype, np.floating):
        array = array.astype(np.float64)
    elif array.dtype.kind not in "biu":
        raise TypeError(f"{name} must hold real numbers, got values of type {array.dtype}")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        fault = "NaN" if np.isnan(array[tuple(index)]) else "an infinite value"
        raise ValueError(f"{name} contains {fault}" + (f" at index {index}" if index else ""))
    return array


def fits_precision(name: str, tree: PyTree) -> None:
    """Refuse values that JAX's 32-bit types would wrap round or overflow without a word."""
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, np.ndarray) and leaf.size and leaf.dtype.kind in "fiu":
            narrow = np.dtype(jax.dtypes.canonicalize_dtype(leaf.dtype))
            limits = np.finfo(narrow) if narrow.kind == "f" else np.iinfo(narrow)
            if leaf.min() < limits.min or leaf.max() > limits.max:
                raise ValueError(
                    f"{name} has values beyond the range of {narrow}; "
                    "rescale them, or run under jax.enable_x64(True)"
                )
