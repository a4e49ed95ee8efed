"""Reads arrays of numbers from data files: delimited text, Parquet, .npy and .npz."""

import glob
import math
import re
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import duckdb
import numpy as np

from ftpl_jax import checks
from ftpl_jax.studies.limits import check_memory

Row = list[str]
Cells = tuple[str | None, ...]  # a row as DuckDB gives it
_TEXT_GROWTH = 10  # from a file's size to that of its cells as Python strings
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# Decimal commas can outnumber the delimiter, and be taken for it.
_SPLIT_ADVICE = (
    'If it has decimal commas, or is split at the wrong mark, set delimiter = ";" or "\\t" beside file'
)


def read_array(
    folder: Path,
    /,
    file: str,
    columns: str | list[str] | None = None,
    name: str | None = None,
    decimal: Literal[".", ","] = ".",
    encoding: str = "utf-8",
    integers: bool = False,
    delimiter: str | None = None,
) -> np.ndarray:
    """A `{ file = ... }` table of a study. One column's name, in place of a list, gives a number per row."""
    path = folder / file
    if not path.is_file():
        raise FileNotFoundError(f"the data file {path} does not exist")
    if path.suffix.lower() in _WORKBOOKS:
        raise ValueError(f"{path} is a workbook; save its sheet as CSV")
    if path.suffix.lower() in (".npy", ".npz"):
        if columns is not None:
            raise ValueError(f"{path} has no named columns; name chooses an array of a .npz file")
        array = _read_numpy(path, name)
    elif not columns or name is not None:
        raise ValueError(f'give the columns to read from {path}, as in columns = ["x", "y"], and no name')
    elif isinstance(columns, str):
        array = read_columns(path, [columns], decimal, encoding, delimiter)[:, 0]
    else:
        array = read_columns(path, columns, decimal, encoding, delimiter)
    if integers and (wrong := np.argwhere((array % 1 != 0) | (np.abs(array) > 2**53))).size:
        raise ValueError(f"{path}, data row {wrong[0, 0] + 1}: {array[*wrong[0]]} is not a whole number")
    return array.astype(np.int64) if integers else array


def _read_numpy(path: Path, name: str | None) -> np.ndarray:
    check_memory(3 * path.stat().st_size, str(path), "use fewer rows")
    try:
        with path.open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            arrays = {name: stored} if isinstance(stored, np.ndarray) else dict(stored)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a whole NumPy file of numbers (pickles are not read)") from error
    if name is None and len(arrays) == 1:
        (name,) = arrays
    if name not in arrays:
        raise ValueError(f"{path} has the arrays {list(arrays)}; set name to one of them")
    return checks.numeric_array(str(path), arrays[name])


def read_columns(
    path: Path, columns: list[str], decimal: str = ".", encoding: str = "utf-8", delimiter: str | None = None
) -> np.ndarray:
    """The named columns as a `[rows, columns]` array. The header is the first row that has all the names."""
    check_memory(_TEXT_GROWTH * path.stat().st_size, f"reading {path}", "save the columns as a .npy file")
    parquet = path.suffix.lower() in (".parquet", ".pq")
    rows = _parquet_cells(path) if parquet else _text_cells(path, encoding, delimiter)
    wanted = [name.strip().casefold() for name in columns]
    start = next((i for i, row in enumerate(rows) if set(wanted) <= {cell.casefold() for cell in row}), None)
    if start is None:
        fullest = max(rows[:20], key=lambda row: sum(map(bool, row)), default=[])
        raise ValueError(
            f"{path} has no header row with the columns {columns}; it has {list(filter(None, fullest))}"
            + f". {_SPLIT_ADVICE}" * (len(rows) > 1 and not parquet)
        )
    header, body = rows[start], rows[start + 1 :]
    names = [cell.casefold() for cell in header]
    width = max(i for i, name in enumerate(names) if name) + 1
    for name, folded in zip(columns, wanted, strict=True):
        if names.count(folded) > 1 and header.count(name) != 1:
            raise ValueError(f"{path} has more than one column named {name!r}")
    places = [
        header.index(n) if n in header else names.index(f) for n, f in zip(columns, wanted, strict=True)
    ]
    if not body:
        raise ValueError(f"{path} has no rows of data")

    table = np.empty((len(body), len(columns)))
    for i, row in enumerate(body):
        if any(row[width:]):
            raise ValueError(f"{path}, data row {i + 1}: more cells than the header has. {_SPLIT_ADVICE}")
        for j, place in enumerate(places):
            try:
                table[i, j] = _number(row[place], decimal)
            except ValueError as error:
                raise ValueError(f"{path}, data row {i + 1}, column {columns[j]!r}: {error}") from None
    labelled_total = any(re.search(r"\b(totals?|sum)\b", cell, re.IGNORECASE) for cell in body[-1])
    if labelled_total and np.isclose(table[-1], table[:-1].sum(0), rtol=1e-2).any():
        raise ValueError(f"{path}, data row {len(body)} is a row of totals, not a round; delete it")
    return table


def _text_cells(path: Path, encoding: str, delimiter: str | None) -> list[Row]:
    """The rows that are not blank. DuckDB works out the quoting, line ends and any delimiter not given."""
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f'delimiter must be one character, such as ";" or "\\t"; got {delimiter!r}')
    given = [] if delimiter is None else [delimiter]
    reader = (
        "FROM read_csv(?, header=false, all_varchar=true, null_padding=true, comment='', sample_size=-1, "
        f"parallel=false, strict_mode=false, allow_quoted_nulls=false{', delim=?' * len(given)})"
    )
    fault = (
        f"{path} cannot be read as a table in {encoding}; if it has another encoding, "
        'set encoding beside file, such as "cp1252" or "utf-16"'
    )
    with TemporaryDirectory() as scratch:
        if encoding != "utf-8":  # DuckDB knows few others, and not those of Windows
            try:
                text = path.read_text(encoding)
            except (LookupError, UnicodeError) as error:
                raise ValueError(f"{fault}. The reader said: {error}") from error
            (path := Path(scratch, "table.csv")).write_text(text, "utf-8")
        rows = _query(path, reader, fault, *given)[1:]
    # In a table of one column, pandas and the csv module write an empty cell as "", unlike a blank line.
    return [row for cells in rows if any(row := _stripped(cells)) or cells == ("",)]


def _parquet_cells(path: Path) -> list[Row]:
    query = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?)"
    return list(map(_stripped, _query(path, query, f"{path} is not a whole Parquet file")))


def _query(path: Path, query: str, fault: str, *parameters: Any) -> list[Cells]:
    """The columns' names, and then the rows."""
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            answer = database.execute(query, [glob.escape(str(path.resolve())), *parameters])
            return [tuple(column[0] for column in answer.description), *answer.fetchall()]
    except duckdb.Error as error:
        raise ValueError(f"{fault}. The reader said: {str(error).splitlines()[0]}") from error


def _stripped(cells: Cells) -> Row:
    return [(cell or "").strip() for cell in cells]


def _number(cell: str, decimal: str) -> float:
    if not cell:
        raise ValueError("the cell is empty")
    other = "," if decimal == "." else "."
    if other in cell:
        raise ValueError(
            f'{cell!r} is not a plain number; if "{other}" marks its decimals, set decimal = "{other}"'
            "; if it groups thousands, save the numbers without it"
        )
    try:
        number = float(cell.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{cell!r} is not a finite number")
    return number
