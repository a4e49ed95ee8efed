"""Data files as people save them."""

import numpy as np
import pytest

from ftpl_jax.studies.tables import read_columns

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


def test_the_settings_that_errors_name_work(tmp_path):
    text = "größe;x;y\na;0,5;1\n"
    with pytest.raises(ValueError, match="set encoding"):
        read(tmp_path, text, "latin-1")
    np.testing.assert_array_equal(
        read(tmp_path, text, "latin-1", encoding="latin-1", decimal=","), [[1, 0.5]]
    )
