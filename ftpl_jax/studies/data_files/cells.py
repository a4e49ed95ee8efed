"""From rows of text, as a CSV file or a sheet has them, to columns of numbers."""

import math
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

Row = list[str]

# This also matches numbers that cannot be read as they stand, such as $1,234.50 or 5 %. Their column then
# gives an error, and is not dropped in silence.
_NUMERIC = re.compile(r"[^\w]{0,3}\d[\d.,'\u2019\s]*(e[-+]?\d+)?[^\w]{0,3}|[-+]?(nan|inf)", re.IGNORECASE)
_DOTTED_DATE = re.compile(r"\d{1,4}\.\d\d?\.(\d\d|\d{4})")
_ROW_NUMBERS = ("", "Unnamed: 0")  # the header of the index that pandas and R write
_SPLIT_ADVICE = (
    'If it has decimal commas, or is split at the wrong mark, set decimal = "," or delimiter beside file'
)


class Parsed(NamedTuple):
    """A column. Where a cell is not a number it has NaN, and `fault` has the first such row and why."""

    numbers: np.ndarray
    fault: tuple[int, str] | None


class Columns(NamedTuple):
    """What was asked for, as `[rows, columns]`, and the text of the columns that may label the rows."""

    names: list[str]
    numbers: np.ndarray
    fault: str | None
    labels: Iterable[Sequence[str]] = ()


def columns_of(
    path: Path, rows: list[Row], wanted: list[str] | None, header: bool | None, decimal: str
) -> Columns:
    """The named columns, or else all that hold numbers. Every row under the header is a row of data."""
    if wanted:
        start = next((number for number, row in enumerate(rows) if has_names(row, wanted)), None)
        if start is None:
            raise _no_header(path, max(rows[:20], key=_filled, default=[]), wanted)
        names = rows[start]
        body = rows[start + 1 :]
    else:
        names, body = _header_and_body(path, rows, header)
    if not body:
        raise ValueError(f"{path} has no rows of data")
    width = max((place + 1 for place, name in enumerate(names) if name), default=0)
    for number, row in enumerate(body, 1):
        if len(row) > width and any(row[width:]):
            raise ValueError(f"{path}, data row {number}: more cells than the header has. {_SPLIT_ADVICE}")
    texts = [[row[place] if place < len(row) else "" for row in body] for place in range(width)]
    places = places_of(path, names, wanted) if wanted else _numeric_places(path, names, texts)
    read = [parsed(texts[place], decimal) for place in places]
    table = joined([names[place] for place in places], read)
    sound = {place for place, column in zip(places, read, strict=True) if not column.fault}
    return table._replace(
        fault=table.fault or _short_row(body, texts),
        labels=[column for place, column in enumerate(texts) if place not in sound],
    )


def has_names(row: Row, names: list[str]) -> bool:
    return set(map(_folded, names)) <= set(map(_folded, row))


def places_of(path: Path, header: Row, names: list[str]) -> list[int]:
    """Where each name is in the header. Letter case counts only where it tells two columns apart."""
    places = []
    for name in names:
        matches = [place for place, cell in enumerate(header) if cell == name]
        matches = matches or [place for place, cell in enumerate(header) if _folded(cell) == _folded(name)]
        if not matches:
            raise _no_header(path, header, names)
        if len(matches) > 1:
            raise ValueError(f"{path} has more than one column named {name!r}")
        places += matches
    return places


def parsed(cells: Sequence[str], decimal: str) -> Parsed:
    numbers = np.empty(len(cells))
    fault = None
    for row, cell in enumerate(cells):
        try:
            numbers[row] = _number(cell, decimal)
        except ValueError as error:
            numbers[row] = np.nan
            fault = fault or (row, str(error))
    return Parsed(numbers, fault)


def joined(names: list[str], columns: list[Parsed]) -> Columns:
    faults = [(*column.fault, name) for name, column in zip(names, columns, strict=True) if column.fault]
    fault = None
    if faults:
        row, reason, name = min(faults)
        fault = f"data row {row + 1}, column {name!r}: {reason}"
    return Columns(names, np.column_stack([column.numbers for column in columns]), fault)


def looks_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell)) and not _DOTTED_DATE.fullmatch(cell)


def _header_and_body(path: Path, rows: list[Row], header: bool | None) -> tuple[Row, list[Row]]:
    """Find the header when no columns were named. If there is none, the columns are named 1, 2, 3."""
    if not rows:
        return [], []
    width = max(statistics.multimode(map(_extent, rows)))
    # Shorter rows are titles only where a header follows them.
    start = next(number for number, row in enumerate(rows) if _extent(row) >= width)
    if any(map(looks_numeric, rows[start])) and rows[start][0] and not header:
        start = 0
    if header is None:
        header = _is_header(path, rows[start], rows[start + 1 :])
    if header:
        return rows[start], rows[start + 1 :]
    return [str(place) for place in range(1, width + 1)], rows


def _is_header(path: Path, row: Row, below: list[Row]) -> bool:
    numeric = [cell for cell in row if looks_numeric(cell)]
    if not numeric:
        return True
    # A header may count up: years do, and so do the 0, 1, 2 that pandas gives to columns with no names.
    counts_up = all(cell.isdecimal() for cell in numeric) and np.all(np.diff(list(map(int, numeric))) == 1)
    if counts_up and not row[0] and (numeric[0] == "0" or len(numeric) > 1):
        return True
    whole_below = all(cell.isdecimal() for later in below for cell in later)
    might_name = counts_up and (numeric[0] == "0" or (len(numeric) > 1 and not whole_below))
    if might_name or len(numeric) < _filled(row):
        raise ValueError(
            f"{path} begins with {row[:6]}, which could be a header or a round; "
            "set header = true or header = false beside file"
        )
    return False


def _numeric_places(path: Path, names: Row, texts: list[list[str]]) -> list[int]:
    """One number makes a column numeric, so that a bad cell is an error and does not drop its column."""
    places = [place for place, column in enumerate(texts) if any(map(looks_numeric, column))]
    if places and places[0] == 0 and names[0] in _ROW_NUMBERS:
        del places[0]
    if not places:
        raise ValueError(f"{path} has no numeric columns; it has {names}. {_SPLIT_ADVICE}")
    return places


def _short_row(body: list[Row], texts: list[list[str]]) -> str | None:
    """The fault of a row that ends before a numeric column, since its cells may be out of place.

    A row may end before a column of notes.
    """
    for place in range(min(map(len, body)), len(texts)):
        if any(map(looks_numeric, texts[place])):
            number = next(number for number, row in enumerate(body, 1) if len(row) <= place)
            return f"data row {number}: fewer cells than the header has, so which one is missing is unknown"
    return None


def _number(cell: str, decimal: str) -> float:
    if not cell:
        raise ValueError("the cell is empty")
    other = "," if decimal == "." else "."
    if other in cell and looks_numeric(cell):
        raise ValueError(
            f'{cell!r} is not a plain number; if "{other}" marks its decimals, set decimal = "{other}"'
            "; if it groups thousands, save the numbers without it"
        )
    try:
        number = float(cell.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or "_" in cell:  # Python reads 1_2 as 12
        raise ValueError(f"{cell!r} is not a finite number")
    if abs(number) >= 2**53 and cell.lstrip("+-").isdecimal() and int(cell) != number:
        raise ValueError(f"not even float64 holds the whole number {cell}; subtract the column's first value")
    return number


def _no_header(path: Path, row: Row, names: list[str]) -> ValueError:
    return ValueError(
        f"{path} has no header row with the columns {names}; it has {list(filter(None, row))}. "
        "To read all its numeric columns, leave columns out"
    )


def _folded(name: str) -> str:
    return name.strip().casefold().removeprefix("# ")


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _extent(row: Row) -> int:
    """How many cells it has up to the last that is filled."""
    return len(row) if row[-1] else max((place + 1 for place, cell in enumerate(row) if cell), default=0)
