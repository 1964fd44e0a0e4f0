import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spatialkernel._io import table_formats
from spatialkernel._io.tables import read_table, write_table

X, Y = [1.5, 1234.25, -3.0], [2.0, 0.125, 40.0]
BODY = "1.5,2\n1234.25,0.125\n-3,40\n"
SAVED = {
    "clean": "x,y\n" + BODY,
    "windows": "\ufeffx,y\r\n" + BODY.replace("\n", "\r\n"),
    "old mac": "x,y\r" + BODY.replace("\n", "\r"),
    "decimal commas": "x;y\n1,5;2\n1.234,25;0,125\n-3;40\n",
    "declared separator": "sep=;\nx;y\n" + BODY.replace(",", ";"),
    "thousands": 'x,y\n1.5,2\n"1,234.25",0.125\n-3,40\n',
    "thin spaces": "x\ty\n1,5\t2\n1\u202f234,25\t0,125\n−3\t40\n",
    "aligned": "   x     y\n  1.5    2\n1234.25  0.125\n -3     40\n",
    "numpy": "# x y\n" + BODY.replace(",", " "),
    "title": "Survey of plot 7\nOperator,Ada\nLoad,12\n\nx,y\n" + BODY,
    "title without a gap": "Survey\nx,y\n" + BODY,
    "comments": "# made today\nx,y\n1.5,2\n# checked\n1234.25,0.125\n-3,40\n",
    "blank rows": "\n,\nx,y\n\n1.5,2\n,\n1234.25,0.125\n-3,40\n,\n\n",
    "units row": "x,y\nµm,[s]\n" + BODY,
    "units in the header": "X (µm), Y [s] \n" + BODY,
    "joined files": "x,y\n1.5,2\nx,y\n1234.25,0.125\n-3,40\n",
    "trailing separators": "x,y\n" + BODY.replace("\n", ",\n"),
    "imagej": " \tx\ty\n1\t1.5\t2\n2\t1234.25\t0.125\n3\t-3\t40\n",
    "r row names": '"x" "y"\n"1" 1.5 2\n"2" 1234.25 0.125\n"3" -3 40\n',
    "kept as text": 'x,y\n\'1.5,２\n="1234.25",0.125\n -3 ,4E+01\n',
    "two-line heading": '"x\n(m)",y\n' + BODY,
    "semicolons in a text": "x,y,note\n1.5,2,a;1;b\n1234.25,0.125,c\n-3,40,d\n",
    "code fence": "```csv\nx,y\n" + BODY + "```\n",
}


@pytest.fixture
def table(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_saved_forms_give_the_clean_result(table, text):
    read = table(text)
    assert (list(read.numbers("x")), list(read.numbers("y"))) == (X, Y)


@pytest.mark.parametrize("rows", [2, 20_000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(table, encoding, rows):
    read = table("Fläche (µm²),name\n" + "1.5,Zoë\n" * rows, encoding)
    assert read.columns == ["Fläche (µm²)", "name"]
    assert list(read.text("name")) == ["Zoë"] * rows


@pytest.mark.parametrize(
    "footer", ["Total,1232.75,42\n", "Mean,410,14\nSD,700,22\n", "\nExported by the lab\n"]
)
def test_a_footer_is_left_out_with_a_warning(table, footer):
    with pytest.warns(UserWarning, match="left out row"):
        read = table("id,x,y\na,1.5,2\nb,1234.25,0.125\nc,-3,40\n" + footer)
    assert list(read.numbers("x")) == X


@pytest.mark.parametrize("cell", ["abc", "about 3", "#DIV/0!", "inf", "<5", "n/a", "1.2.3"])
@pytest.mark.parametrize("row", [2, 3, 6])
@pytest.mark.parametrize("beside", ["", ",1"])
def test_a_bad_cell_is_named_wherever_it_is(table, cell, row, beside):
    lines = ["size" + beside.replace("1", "n"), *(f"{k}.5{beside}" for k in range(5))]
    lines[row - 1] = cell + beside
    with pytest.raises(ValueError, match=f"row {row}, column 'size': '{cell}'"):
        table("\n".join(lines)).numbers("size")


@pytest.mark.parametrize("tail", ["", "3\n"])
def test_rows_of_a_big_file_keep_their_numbers(table, tail):
    read = table("Title\n\nx,y\n" + "1.5,2\n" * 20_000 + "\n1.5,oops\n" + tail)
    with pytest.raises(ValueError, match="row 20005, column 'y'"):
        read.numbers("y")


@pytest.mark.parametrize("rows", [3, 20_000])
def test_an_unclosed_quote_cannot_swallow_rows(table, rows):
    with pytest.raises(ValueError, match="unclosed quote"):
        table("x,note\n" + "1.5,a\n" * rows + '2.5,"b\n3.5,c\n4.5,d\n')


def test_ambiguous_numbers_need_the_decimal_mark(table):
    text = "x;y\n1,234;5\n2,500;6\n"
    with pytest.raises(ValueError, match=r"row 2.*--decimal"):
        table(text).numbers("x")
    assert list(table(text, decimal=",").numbers("x")) == [1.234, 2.5]
    assert list(table(text, decimal=".").numbers("x")) == [1234, 2500]
    assert list(table("x;y\n1.234;0,5\n987;6\n").numbers("x")) == [1234, 987]


def test_columns_that_begin_with_many_missing_values(table):
    assert len(table("nan\n" * 400 + "1.5\n")) == 401
    assert table("a,b,c\n" + "1,,x\n" * 400 + "1,2,x\n").numeric_columns() == ["a", "b"]


def test_single_columns(table):
    assert list(table("size\n1,5\n2,25\n3\n").numbers("size")) == [1.5, 2.25, 3]
    assert list(table("\ufeff1.5\n2\n").numbers("column 1")) == [1.5, 2]
    assert table("Sizes of 3 May\nsize\n1\n2\n").columns == ["size"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("x,y\n", "no rows"),
        ("x,y\n1,5,2\n3,4\n", "row 2: more cells"),
        ("x,X\n1,2\n", "no column 'z'.*'x', 'X'"),
        ("z,z\n1,2\n", "all match"),
        ("\0\1\2\0\0\0" * 9, "not a text table"),
        ("1," * 20_000, "over 16384 columns"),
    ],
    ids=lambda value: value[:12],
)
def test_refusals_name_the_cause(table, text, cause):
    with pytest.raises(ValueError, match=cause):
        table(text).numbers("z")


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(table_formats.MAX_TEXT_BYTES + 1)
    with pytest.raises(ValueError, match="over the limit"):
        read_table(tmp_path / "big.csv")


def test_excel_sheets_offsets_and_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Run 1")
    for row in [[], [None, "Title"], [None, "x", "y"], [None, 1.234, 2], [None, "2.5", "bad"]]:
        sheet.append(row)
    sheet.append([None, 7, 8])
    book.save(tmp_path / "t.xlsx")
    assert list(read_table(tmp_path / "t.xlsx").numbers("x")) == [1.234, 2.5, 7]
    with pytest.raises(ValueError, match="row 5, column 'y'"):
        read_table(tmp_path / "t.xlsx").numbers("y")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match=r"--sheet.*'Run 1'"):
        read_table(tmp_path / "t.xlsx")
    assert len(read_table(tmp_path / "t.xlsx", sheet="run 1")) == 3


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
@given(values=st.lists(st.floats(-1e300, 1e300, allow_subnormal=False), min_size=1, max_size=9))
def test_written_tables_read_back(tmp_path_factory, suffix, values):
    path = tmp_path_factory.getbasetemp() / f"table{suffix}"
    write_table({"a": values, "b": np.arange(len(values))}, path)
    np.testing.assert_allclose(read_table(path).numbers("A"), values, rtol=1e-15)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_text_never_becomes_a_formula(tmp_path, suffix):
    write_table({"=name": ["=1+1", "@a", "b"], "n": [-1, 2, 3]}, tmp_path / f"t{suffix}")
    frame = (pd.read_csv if suffix == ".csv" else pd.read_excel)(tmp_path / f"t{suffix}")
    assert frame.to_dict("list") == {"'=name": ["'=1+1", "'@a", "b"], "n": [-1, 2, 3]}


def test_real_tables_agree_with_pandas(data_dir):
    for name, separator in ("grainsizetools_data_set.txt", "\t"), ("unfoldr_data15p.csv", ","):
        path = data_dir / "sections" / name
        read = read_table(path)
        for column, values in pd.read_csv(path, sep=separator).items():
            np.testing.assert_allclose(read.numbers(column), values, rtol=1e-12)


@pytest.mark.parametrize("cell", ["#NULL!", "#WERT!", "#NV", "#ЗНАЧ!", "####"])
@pytest.mark.parametrize("row", [2, 4, 6])
@pytest.mark.parametrize("beside", ["", ",1"])
def test_a_spreadsheets_error_is_no_comment(table, cell, row, beside):
    lines = ["size" + beside.replace("1", "n"), *(f"{k}.5{beside}" for k in range(5))]
    lines[row - 1] = cell + beside
    with pytest.raises(ValueError, match=f"row {row}, column 'size'"):
        table("\n".join(lines)).numbers("size")


@pytest.mark.parametrize("header", ["tag,x,y\n", ""])
@pytest.mark.parametrize("tag", ["#flood", "# 3 pump", "Max", "SD"])
@pytest.mark.filterwarnings("error")
def test_rows_are_not_taken_for_comments_or_summaries(table, header, tag):
    first = tag if "#" in tag else "a"
    read = table(f"{header}{first},1.5,2\nb,1234.25,0.125\n{tag},-7,19\n")
    assert list(read.numbers(read.columns[1])) == [1.5, 1234.25, -7]


def test_a_first_row_without_values_is_no_header(table):
    read = table("kind,x,y\noak,NA,NA\nash,1,2\n")
    np.testing.assert_array_equal(read.numbers("x", allow_missing=True), [np.nan, 1])


def test_a_comment_among_the_data_is_reported(table):
    with pytest.warns(UserWarning, match="left out row 3, a comment"):
        assert list(table("x,y\n1,2\n# 5,6\n3,4\n").numbers("x")) == [1, 3]


def test_a_comment_with_a_number_is_no_short_row(table):
    with pytest.warns(UserWarning, match="left out row 3, a comment"):
        assert list(table("id,x,y\na,1,2\n# batch, 2\nb,3,4\n").numbers("x")) == [1, 3]


def test_a_total_may_be_of_unrounded_numbers(table):
    values = np.random.default_rng(1).random(400)
    assert abs(values.sum() - values.round(1).sum()) > 0.2
    rows = "".join(f"a,{value:.1f}\n" for value in values)
    with pytest.warns(UserWarning, match="left out row 402"):
        assert len(table(f"id,x\n{rows}Total,{values.sum():.1f}\n")) == 400


def test_a_total_that_does_not_add_up_is_ambiguous(table):
    with pytest.raises(ValueError, match="row 5: 'Total' does not sum up"):
        table("brand,x,y\na,1.5,2\nb,1234.25,0.125\nc,-3,40\nTotal,17,9\n")


def test_short_utf8_is_not_taken_for_windows_text(table):
    assert table("d [μm]\n1.5\n2\n").columns == ["d [μm]"]


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_a_compressed_table_is_unpacked_within_the_limit(suffix, tmp_path, monkeypatch):
    path = tmp_path / f"table.csv.{suffix}"
    pd.DataFrame({"x": range(2000), "y": 0.5}).to_csv(path, sep=";", decimal=",", index=False)
    assert read_table(path).numbers("y").sum() == 1000
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="over the limit"):
        patch.setattr("spatialkernel._io.table_formats.MAX_TEXT_BYTES", 10_000)
        read_table(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="truncated"):
        read_table(path)


def test_an_archive_is_named(tmp_path):
    pd.DataFrame({"x": [1, 2]}).to_csv(tmp_path / "table.csv.zip")
    with pytest.raises(ValueError, match="is an archive"):
        read_table(tmp_path / "table.csv.zip")
