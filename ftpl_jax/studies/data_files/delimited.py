"""Splits a text file into rows of cells. No line is passed over, or joined to another, in silence."""

import csv
import gzip
import io
import re
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ftpl_jax._core import memory
from ftpl_jax.studies.data_files.cells import Row, has_names, looks_numeric

# Commas and spaces come last, since they also stand inside numbers and names.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_HEAD_LINES = 1000  # the header is among these
_TEXT_GROWTH = 20  # from a file's size to that of its cells as Python strings
_COMMENT = "# "  # as `np.savetxt` begins a header
_LIBSVM = re.compile(r"[-+\d.,e]+(\s+qid:\d+)?(\s+\d+:[-+\d.e]+)+\s*(#.*)?")


class _Header(NamedTuple):
    """A row that has the names wanted, when it is split at this delimiter."""

    row: int
    width: int
    delimiter: str


def read_rows(
    path: Path, columns: list[str] | None, encoding: str, delimiter: str | None, decimal: str
) -> list[Row]:
    """The rows that are not blank."""
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f'delimiter must be one character, such as ";" or "\\t"; got {delimiter!r}')
    lines = _lines(path, encoding)
    # Comments at the top may hold the header, if there are names to look for. Otherwise they are blanked.
    for number, line in enumerate(takewhile(lambda line: line.startswith(_COMMENT), lines)):
        lines[number] = line.removeprefix(_COMMENT) if columns else ""
    first = next((line.strip() for line in lines if line.strip()), "")
    if _LIBSVM.fullmatch(first):
        raise ValueError(
            f"{path} is in LIBSVM's format, which is not read. Load it with sklearn.datasets."
            "load_svmlight_file, and save its parts with scipy.sparse.save_npz and numpy.save"
        )
    delimiter = delimiter or _delimiter(lines[:_HEAD_LINES], columns, decimal)
    if delimiter == " ":
        lines = [line.strip(" \t\r\n") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, quotechar='"', skipinitialspace=True, strict=True)
    rows = []
    start = 0
    try:
        for record in reader:
            row = [cell.strip() for cell in record]
            if reader.line_num > start + 1 and _joins_rows(lines[start : reader.line_num], row, delimiter):
                raise csv.Error(f"a quoted cell takes in the rows up to line {reader.line_num}")
            # In a table of one column, pandas and the csv module write an empty cell as "".
            if any(row) or lines[start].strip() == '""':
                rows.append(row)
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {start + 1}: {error}. Look there for a stray double quote or line break. "
            'A cell that has one must be quoted as a whole, with "" for each " inside'
        ) from None
    return rows


def _lines(path: Path, encoding: str) -> list[str]:
    memory.check(_TEXT_GROWTH * path.stat().st_size, f"reading {path}", "save the columns as a .npy file")
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding=encoding, newline="") as file:
            text = file.read().removeprefix("\N{BYTE ORDER MARK}")
    except (LookupError, UnicodeError, EOFError, gzip.BadGzipFile) as error:
        raise ValueError(
            f"{path} cannot be read as text in {encoding}; if it has another encoding, "
            f'set encoding beside file, such as "cp1252" or "utf-16". The reader said: {error}'
        ) from error
    # Where lines end in \n, a lone \r is inside a cell, and must not begin a row.
    return list(io.StringIO(text, newline="\n" if "\n" in text else "\r"))


def _delimiter(head: list[str], columns: list[str] | None, decimal: str) -> str:
    """The one that splits the header into the columns named, or else the first that splits most rows."""
    tables = {delimiter: _leniently(head, delimiter) for delimiter in _DELIMITERS}
    for_one_column = ";" if decimal == "," else ","
    # A header that only spaces split may be a phrase, so those must split the other rows too.
    headers = [
        _Header(number, len(row), delimiter)
        for delimiter, rows in tables.items()
        for number, row in enumerate(rows)
        if columns and delimiter != " " and has_names(row, columns)
    ]
    if headers:
        # The earliest header wins, and among those the one with the most cells.
        best = min(headers, key=lambda header: (header.row, -header.width, header.delimiter))
        return for_one_column if best.width == 1 else best.delimiter
    for delimiter, rows in tables.items():
        split_rows = sum(len(row) > 1 for row in rows)
        if 2 * split_rows > len(rows) and delimiter != decimal:
            return delimiter
    return for_one_column


def _leniently(lines: list[str], delimiter: str) -> list[Row]:
    rows = []
    with suppress(csv.Error):  # the strict reading reports it
        for row in csv.reader(
            (line.strip(" \r\n") for line in lines), delimiter=delimiter, skipinitialspace=True
        ):
            if row:
                rows.append(row)
    return rows


def _joins_rows(lines: list[str], row: Row, delimiter: str) -> bool:
    """Whether a record's lines may be rows between two stray quotes, and not one row with a long note."""

    def could_be_a_row(line: str) -> bool:
        cells = line.replace('"', "").split(delimiter)
        same_places = any(
            looks_numeric(a.strip()) and looks_numeric(b) for a, b in zip(cells, row, strict=False)
        )
        return bool(line.strip()) and (len(cells) >= len(row) or same_places)

    return sum(map(could_be_a_row, lines)) > 1
