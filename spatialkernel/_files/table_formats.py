"""The cells of text, Excel and Parquet tables, indexed by the row numbers that their users see."""

import csv
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from .table_layout import TEXT, Rows, data_rows, find_header, find_separator, split

_HEAD_BYTES = 2**16
_HEAD_LINES = 300
MAX_COLUMNS = 16_384


class Cells(NamedTuple):
    names: list[str]
    frame: pd.DataFrame
    separator: str | None = None


def text_cells(path: Path) -> Cells:
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)
    match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    encoding = match.encoding if match else "utf_8"
    with path.open(encoding=encoding, errors="replace") as file:
        start = file.read(16 * _HEAD_BYTES).removeprefix("\ufeff")
    if "\0" in start:
        raise ValueError(f"{path} is not a text table; save it as CSV or .xlsx")
    lines = start.split("\n")[:_HEAD_LINES]
    try:
        separator = find_separator(lines)
        names, skip = find_header(list(split(lines, separator)))
        _check_width(len(names), path)
        frame = _regular_rows(path, encoding, separator, skip, len(names))
        if frame is None:
            with path.open(encoding=encoding.replace("utf_8", "utf_8_sig"), errors="replace") as f:
                frame = _frame(list(islice(split(f, separator), skip, None)), path)
    except csv.Error as error:
        raise ValueError(f"{path} is not a table, or has an unclosed quote ({error})") from None
    return Cells(*_table(frame, names, skip, path), separator)


def _regular_rows(
    path: Path, encoding: str, separator: str | None, skip: int, width: int
) -> pd.DataFrame | None:
    """The quick way, for big files whose rows are all as wide as the header."""
    import pyarrow.csv as arrow

    if path.stat().st_size < _HEAD_BYTES or not width:
        return None
    names = [str(k) for k in range(width)]
    try:
        table = arrow.read_csv(
            path,
            arrow.ReadOptions(skip_rows=skip, column_names=names, encoding=encoding),
            arrow.ParseOptions(delimiter=separator or "\x1f", ignore_empty_lines=False),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    return table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))


def excel_cells(path: Path, sheet: str | None) -> Cells:
    import openpyxl

    from .blocks import reading

    with path.open("rb") as file:
        with reading(path):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        chosen = _choose_sheet(book.worksheets, sheet, path)
        with reading(path):
            rows = [[_as_text(value) for value in row] for row in _values(chosen)]
    names, skip = find_header(rows)
    return Cells(*_table(_frame(rows[skip:], path), names, skip, path))


def _values(sheet: Any) -> Any:
    sheet.reset_dimensions()  # the stored size can be wrong, or count cells that only have a style
    return sheet.iter_rows(values_only=True)


def _choose_sheet(sheets: list[Any], wanted: str | None, path: Path) -> Any:
    def has_numbers(sheet: Any) -> bool:
        from .numerals import is_number

        rows = islice(_values(sheet), _HEAD_LINES)
        return sum(any(is_number(_as_text(value)) for value in row) for row in rows) > 1

    if wanted is None:
        matches = [s for s in sheets if s.sheet_state == "visible" and has_numbers(s)] or sheets[:1]
    else:
        matches = [s for s in sheets if s.title.strip().casefold() == wanted.strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    problem = "has several sheets of numbers" if matches else f"has no sheet {wanted!r}"
    titles = ", ".join(repr(sheet.title) for sheet in matches or sheets)
    raise ValueError(f"{path} {problem}; pass --sheet with one of {titles}")


def _as_text(value: Any) -> str:
    """A true number gets an exponent, so that its point cannot be taken for a thousands mark."""
    text = "" if value is None else str(value)
    return (
        f"{text}0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
    )


def parquet_cells(path: Path) -> Cells:
    from .blocks import reading

    with reading(path):
        frame = pd.read_parquet(path)
    if any(frame.index.names):
        frame = frame.reset_index()
    return Cells(list(map(str, frame.columns)), frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _check_width(width: int, path: Path) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has over {MAX_COLUMNS} columns; put each record on its own row")


def _frame(rows: Rows, path: Path) -> pd.DataFrame:
    _check_width(max(map(len, rows), default=0), path)
    return pd.DataFrame(rows, dtype=TEXT).fillna("")


def _table(
    frame: pd.DataFrame, names: list[str], skip: int, path: Path
) -> tuple[list[str], pd.DataFrame]:
    frame.index = pd.RangeIndex(skip + 1, skip + 1 + len(frame))
    if names and frame.size:
        for k in range(frame.shape[1], len(names)):
            frame[k] = pd.Series("", frame.index, TEXT)
        frame = data_rows(frame, names, path)
    if not names or frame.empty:
        raise ValueError(f"{path} holds no rows of data")
    extra = frame.iloc[:, len(names) :].apply(lambda cells: cells.str.strip() != "").any(axis=1)
    if extra.any():
        raise ValueError(
            f"{path}, row {extra.idxmax()}: more cells than the header's {len(names)}; "
            "name every column, and quote cells that hold the separator"
        )
    return names, frame.iloc[:, : len(names)]
