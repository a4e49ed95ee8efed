"""Reads columns of numbers from a delimited text file."""

import glob
import math
import re
from pathlib import Path

import duckdb
import numpy as np

Row = list[str]


def read_columns(path: Path, columns: list[str], decimal: str = ".", encoding: str = "utf-8") -> np.ndarray:
    """The named columns as a `[rows, columns]` array. The header is the first row that has all the names."""
    rows = _cells(path, encoding)
    wanted = [name.strip().casefold() for name in columns]
    start = next((i for i, row in enumerate(rows) if set(wanted) <= {cell.casefold() for cell in row}), None)
    if start is None:
        fullest = max(rows[:20], key=lambda row: sum(map(bool, row)), default=[])
        raise ValueError(
            f"{path} has no header row with the columns {columns}; it has {list(filter(None, fullest))}"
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
            raise ValueError(
                f"{path}, data row {i + 1}: more cells than the header has (unquoted decimal commas?)"
            )
        for j, place in enumerate(places):
            try:
                table[i, j] = _number(row[place], decimal)
            except ValueError as error:
                raise ValueError(f"{path}, data row {i + 1}, column {columns[j]!r}: {error}") from None
    labelled_total = any(re.search(r"\b(totals?|sum)\b", cell, re.IGNORECASE) for cell in body[-1])
    if labelled_total and np.isclose(table[-1], table[:-1].sum(0), rtol=1e-2).any():
        raise ValueError(f"{path}, data row {len(body)} is a row of totals, not a round; delete it")
    return table


def _cells(path: Path, encoding: str) -> list[Row]:
    """The rows that are not blank, as text. DuckDB works out the delimiter, quoting and line ends."""
    if not path.is_file():
        raise FileNotFoundError(f"the data file {path} does not exist")
    query = (
        "FROM read_csv(?, encoding=?, header=false, all_varchar=true, null_padding=true, comment='', "
        "sample_size=-1, parallel=false, strict_mode=false)"
    )
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            rows = database.execute(query, [glob.escape(str(path.resolve())), encoding]).fetchall()
    except duckdb.Error as error:
        raise ValueError(
            f"{path} cannot be read as a table in {encoding}; if it has another encoding, "
            f'set encoding = "utf-16" or "latin-1" beside file. The reader said: {str(error).splitlines()[0]}'
        ) from error
    stripped = ([(cell or "").strip() for cell in row] for row in rows)
    return [row for row in stripped if any(row)]


def _number(cell: str, decimal: str) -> float:
    if not cell:
        raise ValueError("the cell is empty")
    other = "," if decimal == "." else "."
    if other in cell:
        raise ValueError(
            f'{cell!r} is not a plain number; if "{other}" marks its decimals, set decimal = "{other}"'
        )
    try:
        number = float(cell.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{cell!r} is not a finite number")
    return number
