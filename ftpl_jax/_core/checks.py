"""Checks of the numbers and arrays that users pass in."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import jax
import numpy as np
import scipy.sparse

from ftpl_jax._core import memory
from ftpl_jax._core.components import PyTree

WHOLE_NUMBER_ADVICE = (
    'Subtract an offset from the column, or use float64: set precision = "float64" in a study file, '
    "or run under jax.enable_x64(True)"
)
_ROUND_DIGITS = 6  # float32 keeps so many of any number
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
        allowed = "positive or 0" if or_zero else "positive"
        raise ValueError(f"{name} must be {allowed} and finite, got {value}")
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
    """Refuse these fields unless they are booleans. Any string, even "false", would count as true."""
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
    """Turn a tuple of numbers into a list, so that it is read as one vector and not as a pytree."""
    return list(tree) if type(tree) is tuple and all(map(np.isscalar, tree)) else tree


def rows(name: str, tree: PyTree) -> PyTree:
    """Like `numeric_arrays`, for data whose arrays all have the same, non-zero number of rows.

    A list is read as the sequence of rows.
    """
    tree = numbers_as_list(tree)
    tree = numeric_arrays(name, numeric_array(name, tree) if isinstance(tree, list) else tree)
    lengths = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        place = name + jax.tree_util.keystr(path)
        if leaf.ndim == 0:
            advice = "; what all rounds share goes in context" if name == "data" else ""
            raise ValueError(f"{place} is one number, where an array of rows is needed{advice}")
        lengths[place] = len(leaf)
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{place} has {length}" for place, length in lengths.items())
        raise ValueError(f"{name} has unequal lengths along the leading axis: {listed}")
    if not any(lengths.values()):
        raise ValueError(f"{name} is empty: it has no rows")
    return tree


def numeric_array(name: str, values: Any) -> np.ndarray:
    """Whatever NumPy can read, such as a pandas frame, or a SciPy sparse matrix, as a finite array."""
    if scipy.sparse.issparse(values):
        memory.check(
            24.0 * np.prod(values.shape, dtype=float), f"{name}, made dense,", "use fewer rows or columns"
        )
        values = values.toarray()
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
                advice = f". {_BY_PARTS}" if isinstance(entry, dict) else ""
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


def holds_whole_numbers(name: str, tree: PyTree, columns: Sequence[Any] | None = None) -> None:
    """Refuse a column of whole numbers, such as dates, that the precision in force would round."""
    for path, leaf in jax.tree.leaves_with_path(tree):
        if (
            isinstance(leaf, np.ndarray)
            and leaf.dtype.kind == "f"
            and (lost := lost_whole_numbers(leaf)).any()
        ):
            index = tuple(np.argwhere(lost)[0].tolist())
            place = f" in column {columns[index[1]]!r}" if columns else _place(leaf, index)
            raise ValueError(
                f"{name}{jax.tree_util.keystr(path)} has the whole number {leaf[index]:.0f}{place}, which "
                f"{float_type()} would round to {leaf[index].astype(float_type()):.0f}. {WHOLE_NUMBER_ADVICE}"
            )


def lost_whole_numbers(array: np.ndarray) -> np.ndarray:
    """Where a column of whole numbers has one that the precision in force cannot hold."""
    exact_up_to = 2 ** (np.finfo(float_type()).nmant + 1)
    if not array.size or -exact_up_to <= array.min() <= array.max() <= exact_up_to:
        return np.array(False)
    with np.errstate(over="ignore", invalid="ignore"):
        lost = array.astype(float_type()).astype(array.dtype) != array
        # A round number such as 1e11 states a size, and beyond 2^53 every real number is whole.
        is_size = array % 10 ** (np.log10(np.maximum(np.abs(array), 1)) // 1 + 1 - _ROUND_DIGITS) == 0
        if array.dtype.kind == "f":
            is_size |= np.abs(array) > 2**53
        return lost & ~is_size & np.atleast_1d(array % 1 == 0).all(0)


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


def in_words(error: BaseException) -> str:
    """The package's own messages stand alone. Any other needs its type to make sense."""
    plain = isinstance(error, OSError | TypeError | ValueError)
    return str(error) if plain else f"{type(error).__name__}: {error}"
