"""Checks of the numbers and arrays that users pass in."""

import numbers
from decimal import Decimal
from typing import Any

import jax
import numpy as np

from ftpl_jax.components import PyTree

_BY_PARTS = "For rows made of several parts, give a tuple or dict with an array for each part"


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


def flags(part: Any, *names: str) -> None:
    """Any string, "false" too, would count as true."""
    for name in names:
        if not isinstance(value := getattr(part, name), bool | np.bool_):
            raise TypeError(f"{name} must be True or False, got {value!r}")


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


def numbers_as_list(tree: PyTree) -> PyTree:
    """For arguments where a tuple of numbers means a vector, not a pytree of scalars."""
    return list(tree) if type(tree) is tuple and all(map(np.isscalar, tree)) else tree


def rows(name: str, tree: PyTree) -> PyTree:
    """`numeric_arrays` whose leading axes have one length, which is not 0. A list is the sequence of rows."""
    tree = numbers_as_list(tree)
    tree = numeric_arrays(name, numeric_array(name, tree) if isinstance(tree, list) else tree)
    lengths = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        place = name + jax.tree_util.keystr(path)
        if leaf.ndim == 0:
            advice = "; what all rounds share goes in context" * (name == "data")
            raise ValueError(f"{place} is one number, where an array of rows is needed{advice}")
        lengths[place] = len(leaf)
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{place} has {length}" for place, length in lengths.items())
        raise ValueError(f"{name} has unequal lengths along the leading axis: {listed}")
    if not any(lengths.values()):
        raise ValueError(f"{name} is empty: it has no rows")
    return tree


def numeric_array(name: str, values: Any) -> np.ndarray:
    """Whatever NumPy can read, such as a pandas frame, as a finite array."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill or drop them")
    try:
        array = np.array(values)
        # A frame whose columns differ in type, or a series of vectors, arrives as Python objects.
        unpacked = np.array(array.tolist()) if array.dtype == object else array
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal lengths or shapes. {_BY_PARTS}") from error
    if unpacked.dtype.kind in "OSU":
        for index, entry in np.ndenumerate(np.array(np.array(values, object).tolist(), object)):
            if not isinstance(entry, numbers.Real | Decimal | np.bool_):
                advice = f". {_BY_PARTS}" * isinstance(entry, dict)
                raise TypeError(
                    f"{name} must hold real numbers, got {entry!r:.60}{_place(values, index)}{advice}"
                )
    if unpacked.dtype == object or jax.dtypes.issubdtype(unpacked.dtype, np.floating):
        array = unpacked.astype(np.float64)
    elif unpacked.dtype.kind in "iu" and unpacked.itemsize < 4:
        array = unpacked.astype(np.int32)  # in bytes, 1 - 2 is 255
    elif unpacked.dtype.kind in "biu":
        array = unpacked
    else:
        raise TypeError(f"{name} must hold real numbers, got values of type {unpacked.dtype}")
    if not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        fault = "NaN" if np.isnan(array[index]) else "an infinite value"
        raise ValueError(f"{name} contains {fault}{_place(values, index)}")
    return array


def _place(values: Any, index: tuple[int, ...]) -> str:
    if hasattr(values, "columns"):
        return f" in row {index[0]} of column {values.columns[index[1]]!r}"
    return f" at index {list(index)}" if index else ""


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
