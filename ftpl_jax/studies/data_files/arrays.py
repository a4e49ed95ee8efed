"""From a `{ file = ... }` table of a study to an array, by the reader for the file's format."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.sparse

from ftpl_jax._core import checks, memory
from ftpl_jax.studies.data_files import cells, delimited, summary_rows
from ftpl_jax.studies.data_files.cells import Columns, Row

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET_LABELS = 2  # rows' labels stand in the first columns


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
    header: bool | None = None,
    check_totals: bool = True,
) -> np.ndarray:
    """Read `file` in `folder`. A table comes as `[rows, columns]`.

    If `columns` is one name in place of a list, it comes as `[rows]`. If `columns` is left out, all the
    numeric columns are read.
    """
    path = folder / file
    suffix = path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"the data file {path} does not exist")
    if suffix in (".npy", ".npz"):
        if columns is not None:
            raise ValueError(f"{path} has no named columns; name chooses an array of a .npz file")
        array = _read_numpy(path, name)
        names = None
    else:
        wanted = [columns] if isinstance(columns, str) else columns
        if wanted == [] or (wanted and header is False):
            raise ValueError(f"to read all the numeric columns of {path}, leave columns out")
        if name is not None and suffix not in _WORKBOOKS:
            raise ValueError(f"name chooses an array or a sheet, and {path} has none; give columns")
        if suffix in (".parquet", ".pq"):
            table = _read_parquet(path, wanted, decimal)
        else:
            if suffix in _WORKBOOKS:
                rows = _workbook_rows(path, name, wanted, decimal)
            else:
                rows = delimited.read_rows(path, wanted, encoding, delimiter, decimal)
            table = cells.columns_of(path, rows, wanted, header, decimal)
        if check_totals:
            summary_rows.refuse(path, table.numbers, table.labels)
        if table.fault:
            raise ValueError(f"{path}, {table.fault}")
        array = table.numbers
        names = table.names
    if integers:
        wrong = np.argwhere((array % 1 != 0) | (np.abs(array) > 2**53))
        if wrong.size:
            raise ValueError(f"{path}, data row {wrong[0, 0] + 1}: {array[*wrong[0]]} is not a whole number")
        array = array.astype(np.int64)
    checks.holds_whole_numbers(str(path), array, names)
    return array[:, 0] if isinstance(columns, str) else array


def _read_numpy(path: Path, name: str | None) -> np.ndarray:
    memory.check(3 * path.stat().st_size, str(path), "use fewer rows")
    try:
        with path.open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            arrays = {name: stored} if isinstance(stored, np.ndarray) else dict(stored)
        if name is None and {"format", "shape", "data"} <= arrays.keys():  # from scipy.sparse.save_npz
            arrays = {None: scipy.sparse.load_npz(path)}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a whole NumPy file of numbers (pickles are not read)") from error
    if name is None and len(arrays) == 1:
        (name,) = arrays
    if name not in arrays:
        raise ValueError(f"{path} has the arrays {list(arrays)}; set name to one of them")
    return checks.numeric_array(str(path), arrays[name])


def _workbook_rows(path: Path, name: str | None, wanted: list[str] | None, decimal: str) -> list[Row]:
    """The rows of the sheet that is named, or else of the only sheet that has the columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    def rows_of(title: str) -> list[Row]:
        values = book.get_sheet_by_name(title, load_merged_cells=False).to_python()
        rows = ([_as_cell(value, decimal) for value in row] for row in values)
        return [row for row in rows if any(row)]

    def has_data(row: Row) -> bool:
        return cells.has_names(row, wanted) if wanted else any(map(cells.looks_numeric, row))

    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = book.sheet_names
            sheets = [rows_of(title) for title in titles if name in (None, title)]
    except CalamineError as error:
        raise ValueError(f"{path} is not a whole workbook. The reader said: {error}") from error
    fitting = [sheet for sheet in sheets if any(map(has_data, sheet))]
    if not sheets or len(fitting) > 1:
        raise ValueError(f"{path} has the sheets {titles}; set name to one of them")
    return (fitting or sheets)[0]


def _as_cell(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return "" if value is None else str(value).strip()


def _read_parquet(path: Path, wanted: list[str] | None, decimal: str) -> Columns:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        schema = file.schema_arrow
        pandas_index = (schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in pandas_index if name in schema.names]
        kinds = pyarrow.types.is_integer, pyarrow.types.is_floating, pyarrow.types.is_decimal
        numeric = [field.name for field in schema if any(is_kind(field.type) for is_kind in kinds)]
        if wanted is None:
            names = [name for name in numeric if name not in index]
        else:
            names = [schema.names[place] for place in cells.places_of(path, schema.names, wanted)]
        if not names:
            raise ValueError(f"{path} has no numeric columns")
        if not file.metadata.num_rows:
            raise ValueError(f"{path} has no rows of data")
        memory.check(24 * file.metadata.num_rows * len(names), f"reading {path}", "name fewer columns")
        stored = file.read(list(dict.fromkeys(names)))
        table = cells.joined(
            names, [_parquet_numbers(stored[name], name in numeric, decimal) for name in names]
        )
    except pyarrow.ArrowException as error:
        raise ValueError(f"{path} is not a whole Parquet file. The reader said: {error}") from error

    def labels() -> Iterator[list[str]]:
        if summary_rows.may_end_in_one(table.numbers):
            others = [name for name in schema.names if name not in (*names, *index)]
            for name in index + others[:_PARQUET_LABELS]:
                yield [_as_cell(value, ".") for value in file.read([name])[name].to_pylist()]

    return table._replace(labels=labels())


def _parquet_numbers(column: Any, numeric: bool, decimal: str) -> cells.Parsed:
    if numeric:
        stored = column.to_numpy()
        numbers = stored.astype(np.float64)
        if np.isfinite(numbers).all() and (stored.dtype.kind == "f" or np.abs(numbers).max() < 2**53):
            return cells.Parsed(numbers, None)
    return cells.parsed([_as_cell(value, decimal) for value in column.to_pylist()], decimal)
