"""The cells of text, Excel and Parquet tables, indexed by the row numbers that their users see."""

import bz2
import csv
import gzip
import io
import lzma
import warnings
import zipfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from .numerals import is_number
from .paths import reading
from .table_layout import NO_SEPARATOR, TEXT, data_rows, find_header, find_separator, split

_SMALL_BYTES = 2**16
_HEAD_LINES = 300
_START_CHARACTERS = 2**20
_SPARE_CELLS = 20_000_000
MAX_COLUMNS = 16_384
MAX_TEXT_BYTES = 4 * 10**9
MAX_EXCEL_BYTES = 10**9  # unpacked
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_PIECE_BYTES = 2**24


class Cells(NamedTuple):
    names: list[str]
    frame: pd.DataFrame
    separator: str | None = None


class _Text(NamedTuple):
    raw: bytes
    encoding: str
    start: str


def text_cells(path: Path) -> Cells:
    text = _decoded(_unpacked(path))
    start = text.start
    if start.count("\0") > 1 + max(start.count("\n"), start.count("\r")):
        raise ValueError(f"{path} is not a text table; save it as CSV or .xlsx")
    lines = list(islice(io.StringIO(start, newline=None), _HEAD_LINES))
    try:
        separator = find_separator(lines)
        head = list(split(lines, separator))
    except csv.Error as error:
        raise ValueError(f"{path} is not a table, or has an unclosed quote ({error})") from None
    width = max(map(len, head), default=0)
    _check_shape(0, width, len(text.raw), path)
    names, skip = find_header(head)
    frame = None
    if names and len(head) == len(lines):
        frame = _regular_rows(text, separator, skip, len(names))
    if frame is None:
        frame = _ragged_rows(text, path, separator, skip, max(width, len(names)) + 1)
    return Cells(*_table(frame, names, skip, path), separator)


def _unpacked(path: Path) -> bytes:
    _check_size(path.stat().st_size, MAX_TEXT_BYTES, path)
    if path.suffix.lower() not in _UNPACKERS:
        return path.read_bytes()
    whole = io.BytesIO()
    with reading(path), _UNPACKERS[path.suffix.lower()](path) as file:
        while whole.tell() <= MAX_TEXT_BYTES and whole.write(file.read(_PIECE_BYTES)):
            pass
    _check_size(whole.tell(), MAX_TEXT_BYTES, path)
    return whole.getvalue()


def _decoded(raw: bytes) -> _Text:
    """By its byte-order mark, else as UTF-8, else as Excel's plain CSV is."""
    from bs4.dammit import UnicodeDammit

    raw = raw or b"\n"
    telling = raw[:_START_CHARACTERS] if raw.isascii() else raw
    text = UnicodeDammit(telling, user_encodings=["utf-8", "windows-1252", "latin-1"])
    start = (text.unicode_markup or "")[:_START_CHARACTERS]
    return _Text(raw, text.original_encoding or "utf-8", start)


def _regular_rows(text: _Text, separator: str | None, skip: int, width: int) -> pd.DataFrame | None:
    """The quick way, for big files whose rows are all as wide as the header."""
    import pyarrow.csv as arrow

    if len(text.raw) < _SMALL_BYTES:
        return None
    names = [str(k) for k in range(width)]
    try:
        table = arrow.read_csv(
            pa.BufferReader(text.raw),
            arrow.ReadOptions(skip_rows=skip, column_names=names, encoding=text.encoding),
            arrow.ParseOptions(delimiter=separator or NO_SEPARATOR, ignore_empty_lines=False),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    # An unclosed quote swallows the rows below it.
    swallowed = b'"' in text.raw and frame.iloc[:, -1].str.contains("\n", regex=False).any()
    return None if swallowed else frame


def _ragged_rows(
    text: _Text, path: Path, separator: str | None, skip: int, width: int
) -> pd.DataFrame:
    parts: list[pd.DataFrame] = []
    rows = 0
    with io.TextIOWrapper(io.BytesIO(text.raw), text.encoding) as file:
        try:
            for part in pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator or NO_SEPARATOR,
                names=range(width),
                dtype=TEXT,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=2**20 // width,
            ):
                parts.append(part)
                rows += len(part)
                _check_shape(rows, width, len(text.raw), path)
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2]
            raise ValueError(f"{path} has an unclosed quote or an overlong row ({cause})") from None
    return pd.concat(parts).iloc[skip:] if parts else pd.DataFrame()


def excel_cells(path: Path, sheet: str | None) -> Cells:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        with reading(path):
            unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        _check_size(unpacked, MAX_EXCEL_BYTES, path)
        with reading(path):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        chosen = _choose_sheet(book.worksheets, sheet, path)
        with reading(path):
            rows = [_as_texts(row) for row in _values(chosen)]
    _check_shape(len(rows), max(map(len, rows), default=0), path.stat().st_size, path)
    names, skip = find_header(rows)
    return Cells(*_table(pd.DataFrame(rows[skip:], dtype=TEXT).fillna(""), names, skip, path))


def _as_texts(row: tuple[Any, ...]) -> list[str]:
    last = max((k for k, value in enumerate(row) if value is not None), default=-1)
    return [_as_text(value) for value in row[: last + 1]]


def _values(sheet: Any) -> Any:
    sheet.reset_dimensions()  # the stored size can be wrong, or count cells that only have a style
    return sheet.iter_rows(values_only=True)


def _choose_sheet(sheets: list[Any], wanted: str | None, path: Path) -> Any:
    def has_numbers(sheet: Any) -> bool:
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
    """A true number gets a fourth decimal, so that its point is no thousands mark."""
    text = "" if value is None else str(value)
    is_ambiguous = isinstance(value, float) and text[-4:-3] == "." and "e" not in text
    return f"{text}0" if is_ambiguous else text


def parquet_cells(path: Path) -> Cells:
    with reading(path):
        frame = pd.read_parquet(path)
    if any(frame.index.names):
        frame = frame.reset_index()
    return Cells(list(map(str, frame.columns)), frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _check_size(size: int, limit: int, path: Path) -> None:
    if size > limit:
        raise ValueError(
            f"{path} holds {size / 1e9:.1f} GB, over the limit of {limit / 1e9:g} GB for its "
            "format; save the columns you need as Parquet"
        )


def _check_shape(rows: int, width: int, size: int, path: Path) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has over {MAX_COLUMNS} columns; put each record on its own row")
    if rows * width > _SPARE_CELLS + 3 * size:
        raise ValueError(f"{path} has {width} columns that are nearly empty; delete stray cells")


def _is_blank(frame: pd.DataFrame) -> bool:
    return all((cells.str.strip() == "").all() for _, cells in frame.items())


def _table(
    frame: pd.DataFrame, names: list[str], skip: int, path: Path
) -> tuple[list[str], pd.DataFrame]:
    while any(names) and not names[-1] and _is_blank(frame.iloc[:, len(names) - 1 :]):
        names = names[:-1]  # a separator at the end of each line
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
