"""Data files as people save them."""

import gzip
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pyarrow
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from ftpl_jax.studies.data_files import read_array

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
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "apostrophes": CLEAN.replace("\na", "\n's-Hertogenbosch").replace("\nb", "\n's-Gravenhage"),
    "the names inside a cell": CLEAN.replace("\na", "\na;x;y;b"),
    "a quote inside a cell": CLEAN.replace("\na", '\n5" disk').replace("\nb", '\n3" disk'),
    "a note of two lines": CLEAN.replace("\na", '\n"said ""no"",\nand left"'),
    "np.savetxt's header": "# x y\n0.5 -1\n2.25  3e2\n",
    "a row that ends before its note": "x,y,note\n0.5,-1\n2.25,3e2,late\n",
    "a row that begins with a hash": CLEAN.replace("\nb", "\n#b"),
}
WRONG = {
    "id,x,y\na,1,2\nb,,3\n": "data row 2, column 'x': the cell is empty",
    "id,x,y\na,1,2\nb,3\n": "data row 2, column 'y': the cell is empty",
    "id,x,y\na,1,NaN\n": "data row 1, column 'y': 'NaN' is not a finite number",
    "id;x;y\na;0,5;1\n": 'set decimal = ","',
    "id,x,y\na,0,5,1\nb,2,5,3\n": "more cells than the header",
    "x;y\n0,5;1,25\n2,5;3,5\n": 'set decimal = ","',
    'id,x,y\n"a,1,2\nb,3,4\nc",5,6\nd,7,8\n': "line 2: a quoted cell takes in the rows up to line 4",
    'x,y,id\n1,2,"a\n3,4,b\n5,6,c\n': "line 2: .*stray double quote",
    "x,y,z\n1,2,3\n4,6\n": "data row 2: fewer cells",
    "x,y\n" + "1,2\n" * 3000 + "1,2,5\n1,2\n": "data row 3001: more cells",
    "x,y\n1_0,2\n": "'1_0' is not a finite number",
    "x,y\n20240101,2\n": "20240101 in column 'x', which float32 would round to 20240100.*float64",
    "x,y\n9007199254740993,2\n": "not even float64",
    "1 1:0.5 3:2\n-1 2:1\n": "LIBSVM",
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
    return read_array(tmp_path, path.name, ["y", "x"], **options)


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_ordinary_variants_give_the_clean_result(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text), [[-1, 0.5], [300, 2.25]])


@pytest.mark.parametrize(("text", "message"), WRONG.items(), ids=[*WRONG.values()])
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
def test_decimal_commas_that_outnumber_the_delimiter_are_read(tmp_path, delimiter):
    text = "x;y\n0,5;1,25\n2,5;3,5\n".replace(";", delimiter)
    assert read(tmp_path, text, decimal=",").tolist() == [[1.25, 0.5], [3.5, 2.5]]
    assert read(tmp_path, text, delimiter=delimiter, decimal=",").tolist() == [[1.25, 0.5], [3.5, 2.5]]
    with pytest.raises(ValueError, match="one character"):
        read(tmp_path, text, delimiter="tab")


def test_a_lone_column_keeps_its_decimal_commas_and_its_empty_cells(tmp_path):
    (tmp_path / "a.csv").write_text("x\n0,5\n\n1,25\n")
    with pytest.raises(ValueError, match='set decimal = ","'):
        read_array(tmp_path, "a.csv", "x")
    assert read_array(tmp_path, "a.csv", "x", decimal=",").tolist() == [0.5, 1.25]
    assert read_array(tmp_path, "a.csv", "x", decimal=",", delimiter=";").tolist() == [0.5, 1.25]
    pd.DataFrame({"x": [1, None, 2]}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match="data row 2, column 'x': the cell is empty"):
        read_array(tmp_path, "a.csv", "x")


def test_parquet_and_numpy_files_give_the_same_array(tmp_path):
    expected = np.array([[0.1, -1], [2.25, 300]])
    frame = pd.DataFrame({"id": ["a", "b"], "X": [0.1, 2.25], "y": [-1, 300]}, index=[7, 3])
    frame.to_parquet(tmp_path / "a.parquet", index=True)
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
        ({"file": "a.parquet"}, "data row 2, column 'x': the cell is empty"),
        ({"file": "two.npz"}, r"\['a', 'b'\]; set name"),
        ({"file": "two.npz", "name": "a", "integers": True}, "data row 2: 1.5 is not a whole number"),
        ({"file": "two.npz", "name": "b"}, r"NaN at index \[1, 0\]"),
        ({"file": "pickled.npy"}, "pickles are not read"),
        ({"file": "text.parquet", "columns": "x"}, "not a whole Parquet file"),
        ({"file": "text.xlsx", "columns": "x"}, "not a whole workbook"),
    ],
)
def test_faults_in_other_formats_are_named(tmp_path, options, message):
    pd.DataFrame({"x": [1, None]}, dtype="Int64").to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "two.npz", a=[1, 1.5], b=[[1], [np.nan]])
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    for name in ("text.parquet", "text.xlsx"):
        (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match=message):
        read_array(tmp_path, **options)


def test_the_names_of_folders_are_not_data(tmp_path):
    (folder := tmp_path / "seed=3" / "x=7").mkdir(parents=True)
    frame = pd.DataFrame({"town": ["Delft", "Gouda"], "x": [0.1, 0.2]})
    frame.to_parquet(folder / "a.parquet")
    frame.to_csv(folder / "a.csv", index=False)
    for file in ("a.parquet", "a.csv"):
        assert read_array(folder, file, "x").tolist() == [0.1, 0.2]


def test_a_compressed_file_is_read(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert read_array(tmp_path, "a.csv.gz", "x").tolist() == [0.5, 2.25]


WEEKS = "week,x\n1,0.1\n2,0.2\n3,0.6\n4,0.3\n"
TOWNS = "town,x\nDelft,0.1\nGouda,0.2\nBreda,0.6\n"
SUMMARIES = {
    "a total and a mean": (WEEKS + "Gesamt,1.2\nMittel,0.3\n", r"5 is a row of totals or means \(.*\[6\]"),
    "a label with a year": (WEEKS + "Yhteensä 2024,1.2\n", "5"),
    "a year among months": ("month,x\nJan 2024,1\nFeb 2024,4\nTotal 2024,5\n", "3"),
    "no label": (WEEKS + ",1.2\n", "5"),
    "a mean in Finnish": (WEEKS + "Keskiarvo,0.3\n", "5"),
    "a rounded mean": ("day,x\n2024-01-01,0.11\n2024-01-02,0.2\n2024-01-03,0.6\nø,0.30\n", "4"),
    "at the top": ("week,x\nYhteensä,0.9\n1,0.1\n2,0.2\n3,0.6\n", "1"),
    "subtotals": ("week,x\n1,1\n2,4\nZw,5\n3,2\n4,7\nZw,9\n5,1\n", r"3 .*\[6\]"),
    "among repeated labels": ("shop,x\nA,1\nB,4\nA,2\nB,9\nYhteensä,16\n", "5"),
    "a known word among towns": (TOWNS + "Totaal,0.9\n", "4"),
    "many digits among towns": ("town,x\nDelft,101.25\nGouda,2.5\nBreda,16\nYhteensä,119.75\n", "4"),
}
ROUNDS = {
    "1, 2, 3": "x\n1\n2\n3\n",
    "numbered 1, 2, 3": "week,x\n1,1\n2,2\n3,3\n",
    "a town that has the sum by chance": "town,x\nDelft,0.1\nGouda,0.2\n's-Hertogenbosch,0.3\n",
    "an odd label on an ordinary number": WEEKS + "extra,0.5\n",
    "a missing label in the middle": "week,x\n1,0.1\n2,0.3\n,0.2\n4,0.2\n",
    "a constant column": "week,x\n1,2\n2,2\n,2\n",
}


@pytest.mark.parametrize(("text", "place"), SUMMARIES.values(), ids=SUMMARIES)
def test_a_summary_is_not_played_as_a_round(tmp_path, text, place):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=f"data row {place}.*check_totals"):
        read_array(tmp_path, "a.csv", "x")
    assert len(read_array(tmp_path, "a.csv", "x", check_totals=False)) == text.count("\n") - 1


@pytest.mark.parametrize("text", ROUNDS.values(), ids=ROUNDS)
def test_a_round_is_not_taken_for_a_summary(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert len(read_array(tmp_path, "a.csv", "x")) == text.count("\n") - 1


@pytest.mark.parametrize("file", ["a.parquet", "a.xlsx", "a.csv"])
@pytest.mark.parametrize("columns", ["x", None])
def test_the_totals_that_pandas_appends_are_known_in_every_format(tmp_path, file, columns):
    frame = pd.DataFrame({"x": [0.5, 2, 7], "y": [1, 1, 4]}, index=["2024-01", "2024-02", "2024-03"])
    frame.loc["Alle"] = frame.sum()
    getattr(frame, {"t": "to_parquet", "x": "to_excel", "v": "to_csv"}[file[-1]])(tmp_path / file)
    with pytest.raises(ValueError, match="data row 4 is a row of totals"):
        read_array(tmp_path, file, columns)


NUMBERS = np.array([[0.1, 0.2], [0.6, -300]])
FRAME = pd.DataFrame({"day": ["01.02.2024", "02.02.2024"], "a": NUMBERS[:, 0], "b": NUMBERS[:, 1]})
WRITERS = {
    "plain.txt": lambda path: np.savetxt(path, NUMBERS),
    "commented.txt": lambda path: np.savetxt(path, NUMBERS, fmt="%9.3f", header="run 7\nx y"),
    "commas.csv": lambda path: np.savetxt(path, NUMBERS, delimiter=", "),
    "frame.csv": lambda path: FRAME.to_csv(path),
    "unnamed.csv": lambda path: pd.DataFrame(NUMBERS).to_csv(path),
    "titled.csv": lambda path: path.write_text("Prices 2024;;\n\n" + FRAME.to_csv(index=False, sep=";")),
    "frame.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "frame.parquet": lambda path: FRAME.set_axis([5, 9]).to_parquet(path, index=True),
    "sparse.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_matrix(NUMBERS)),
}


@pytest.mark.parametrize("file", WRITERS)
def test_with_no_columns_named_all_the_numeric_ones_are_read(tmp_path, file):
    WRITERS[file](tmp_path / file)
    np.testing.assert_array_equal(read_array(tmp_path, file), NUMBERS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,n/a\n", "data row 2, column 'b'"),
        ("a,b\n1,$2\n3,$4\n", "data row 1, column 'b'"),
        ("a;b\n1;0,5\n3;1,5\n", 'set decimal = ","'),
        ("0.5\n0.5,1\n0.25,2\n", "data row 1, column '2': the cell is empty"),
        ("nan nan\n0.5 1\n", "data row 1, column '1': 'nan'"),
        ("0,1\n0.5,1\n", "set header"),
        ("town,2019,2020\nDelft,0.5,1\n", "set header"),
        ("a,b\nx,y\n", "no numeric columns"),
        ("1 1:0.5 3:2\n-1 2:1\n", "LIBSVM"),
    ],
)
def test_with_no_columns_named_none_is_dropped_for_a_fault(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_array(tmp_path, "a.csv")


def test_the_header_setting_settles_a_doubtful_first_row(tmp_path):
    (tmp_path / "a.csv").write_text("0,1\n0.5,1\n")
    assert read_array(tmp_path, "a.csv", header=True).tolist() == [[0.5, 1]]
    assert read_array(tmp_path, "a.csv", header=False).tolist() == [[0, 1], [0.5, 1]]


def test_a_workbook_with_a_column_on_several_sheets_needs_a_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="old")
        FRAME[::-1][["a"]].to_excel(book, sheet_name="new")
    assert read_array(tmp_path, "a.xlsx", "b").tolist() == [0.2, -300]
    with pytest.raises(ValueError, match=r"\['old', 'new'\]; set name"):
        read_array(tmp_path, "a.xlsx", "a")
    assert read_array(tmp_path, "a.xlsx", "a", name="new").tolist() == [0.6, 0.1]


def test_float64_holds_a_date(tmp_path):
    with jax.enable_x64(True):
        assert read(tmp_path, "x,y\n20240101,2\n").tolist() == [[2, 20240101]]


def test_only_the_parquet_columns_asked_for_are_read(tmp_path):
    rows = 20_000
    pd.DataFrame({f"c{i}": np.full(rows, i / 7) for i in range(100)}).to_parquet(tmp_path / "a.parquet")
    read_array(tmp_path, "a.parquet", "c1")  # the imports
    allocated = pyarrow.default_memory_pool().total_bytes_allocated
    before = allocated()
    tracemalloc.start()
    try:
        column = read_array(tmp_path, "a.parquet", "c7")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert column.tolist() == [1] * rows
    assert peak + allocated() - before < 20 * column.nbytes


AWKWARD_TEXT = st.text("ax'\",;\t|# \r\n\\0.5é", max_size=8) | st.text(max_size=8)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(AWKWARD_TEXT, st.floats(-1e6, 1e6), AWKWARD_TEXT), min_size=1, max_size=8),
    order=st.permutations(["before", "x", "after"]),
    sep=st.sampled_from(",;\t|"),
    lineterminator=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([0, 1, 2]),
    index=st.booleans(),
)
def test_what_pandas_writes_is_read_whole_or_refused_with_the_cause(tmp_path_factory, rows, order, **options):
    folder = tmp_path_factory.getbasetemp()
    frame = pd.DataFrame(rows, columns=["before", "x", "after"])[order]
    frame.to_csv(folder / "any.csv", **options)
    try:
        assert read_array(folder, "any.csv", "x").tolist() == list(frame.x)
    except ValueError as error:
        # The only causes: a line break in the text, or a row that has the others' sum or mean.
        if "row of totals" in str(error):
            assert read_array(folder, "any.csv", "x", check_totals=False).tolist() == list(frame.x)
        else:
            assert "line break" in str(error)
            assert any(set(before + after) & set("\r\n") for before, _, after in rows)
