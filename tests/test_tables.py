"""Data files as people save them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from ftpl_jax.studies.tables import read_array, read_columns

CLEAN = "id,x,y\na,0.5,-1\nb,2.25,3e2\n"
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "title": "Customers, 2026\n\n" + CLEAN,
    "padded title and blank rows": "Customers,,\n,,\n" + CLEAN.replace("\nb", "\n\n,,\nb"),
    "letter case and spaces": CLEAN.replace("id,x,y", "ID, X, Y "),
    "a row that begins with a hash": CLEAN.replace("\nb", "\n#b"),
}
WRONG = {
    "id,x,y\na,1,2\nb,,3\n": "data row 2, column 'x': the cell is empty",
    "id,x,y\na,1,2\nb,3\n": "data row 2, column 'y': the cell is empty",
    "id,x,y\na,1,NaN\n": "data row 1, column 'y': 'NaN' is not a finite number",
    "id;x;y\na;0,5;1\n": 'set decimal = ","',
    "id,x,y\na,0,5,1\nb,2,5,3\n": "more cells than the header",
    "x;y\n0,5;1,25\n2,5;3,5\n": 'decimal commas.* set delimiter = ";"',
    'x,y\n"1,234.5",1\n': "groups thousands",
    "id,x,z\na,1,2\n": r"no header row.*\['id', 'x', 'z'\]",
    "x,x,y\n1,2,3\n": "more than one column named 'x'",
    CLEAN + "Total,2.75,299\n": "data row 3 is a row of totals",
    "x,y\n": "no rows of data",
    "": "no header row",
}


def read(tmp_path, text, saved_as="utf-8", **options):
    path = tmp_path / "table [1].csv"
    path.write_bytes(text.encode(saved_as))
    return read_columns(path, ["y", "x"], **options)


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_ordinary_variants_give_the_clean_result(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text), [[-1, 0.5], [300, 2.25]])


@pytest.mark.parametrize(("text", "message"), WRONG.items())
def test_anything_doubtful_is_an_error(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_settings_that_errors_name_work(tmp_path, encoding):
    text = "größe in €;x;y\r\na;0,5;1\r\n"
    for wrong in ("utf-8", "ascii", "no such encoding"):
        with pytest.raises(ValueError, match=f'set encoding.*"{encoding}"'):
            read(tmp_path, text, encoding, encoding=wrong)
    assert read(tmp_path, text, encoding, encoding=encoding, decimal=",").tolist() == [[1, 0.5]]


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_decimal_commas_that_outnumber_the_delimiter_are_read_once_it_is_given(tmp_path, delimiter):
    text = "x;y\n0,5;1,25\n2,5;3,5\n".replace(";", delimiter)
    assert read(tmp_path, text, delimiter=delimiter, decimal=",").tolist() == [[1.25, 0.5], [3.5, 2.5]]
    with pytest.raises(ValueError, match="one character"):
        read(tmp_path, text, delimiter="tab")


def test_a_lone_column_keeps_its_decimal_commas_and_its_empty_cells(tmp_path):
    (tmp_path / "a.csv").write_text("x\n0,5\n\n1,25\n")
    with pytest.raises(ValueError, match="set delimiter"):
        read_array(tmp_path, "a.csv", "x", decimal=",")
    assert read_array(tmp_path, "a.csv", "x", decimal=",", delimiter=";").tolist() == [0.5, 1.25]
    pd.DataFrame({"x": [1, None, 2]}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match="data row 2, column 'x': the cell is empty"):
        read_array(tmp_path, "a.csv", "x")


def test_parquet_and_numpy_files_give_the_same_array(tmp_path):
    expected = np.array([[0.1, -1], [2.25, 300]])
    duckdb.sql("FROM (VALUES ('a', 0.1::DOUBLE, -1), ('b', 2.25, 300)) t(id, X, y)").write_parquet(
        str(tmp_path / "a.parquet")
    )
    np.save(tmp_path / "a.npy", expected)
    np.savez(tmp_path / "one.npz", expected)
    np.savez_compressed(tmp_path / "two.npz", rows=expected, other=[1])
    for options in (["a.parquet", ["x", "y"]], ["a.npy"], ["one.npz"], ["two.npz", None, "rows"]):
        np.testing.assert_array_equal(read_array(tmp_path, *options), expected)
    whole = read_array(tmp_path, "a.parquet", "y", integers=True)
    assert (whole.tolist(), whole.dtype.kind) == ([-1, 300], "i")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file": "a.parquet", "columns": "x"}, "data row 2, column 'x': the cell is empty"),
        ({"file": "a.parquet"}, "give the columns"),
        ({"file": "two.npz"}, r"\['a', 'b'\]; set name"),
        ({"file": "two.npz", "name": "a", "integers": True}, "data row 2: 1.5 is not a whole number"),
        ({"file": "two.npz", "name": "b"}, r"NaN at index \[1, 0\]"),
        ({"file": "pickled.npy"}, "pickles are not read"),
        ({"file": "text.parquet", "columns": "x"}, "not a whole Parquet file"),
        ({"file": "text.xlsx", "columns": "x"}, "save its sheet as CSV"),
    ],
)
def test_faults_in_other_formats_are_named(tmp_path, options, message):
    duckdb.sql("FROM (VALUES (1), (NULL)) t(x)").write_parquet(str(tmp_path / "a.parquet"))
    np.savez(tmp_path / "two.npz", a=[1, 1.5], b=[[1], [np.nan]])
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    for name in ("text.parquet", "text.xlsx"):
        (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match=message):
        read_array(tmp_path, **options)
