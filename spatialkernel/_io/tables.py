"""The one reader and writer of tables: CSV, TSV, ImageJ results, Excel and Parquet."""

import io
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import numerals
from .paths import PathLike
from .table_formats import Cells, excel_cells, parquet_cells, text_cells
from .table_layout import TEXT

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")  # what `write_table` writes


def read_table(path: PathLike, *, sheet: str | None = None, decimal: str | None = None) -> "Table":
    """Read a table as people save them: with any separator, titles, blank rows or a footer."""
    path = Path(path).expanduser()
    if path.is_dir():
        return Table(path, parquet_cells(path), decimal)
    with path.open("rb") as file:
        magic = file.read(4)  # not the suffix: ImageJ calls its text files .xls
    if magic == b"\xd0\xcf\x11\xe0":
        raise ValueError(f"{path} is an old or encrypted Excel file; save it as .xlsx or CSV")
    if path.suffix.lower() == ".zip":
        raise ValueError(f"{path} is an archive; unpack it, and give the table that it holds")
    if magic == b"PK\x03\x04":
        return Table(path, excel_cells(path, sheet), decimal)
    return Table(path, parquet_cells(path) if magic == b"PAR1" else text_cells(path), decimal)


class Table:
    """Columns by name. Errors name the file, the row as an editor numbers it, and the cell.

    `columns` are the headings; a column without one is called `column 1`, `column 2` and so on.
    `rows` holds the number in the file of each row of data.
    """

    def __init__(self, path: Path, cells: Cells, decimal: str | None) -> None:
        self.path = path
        self.columns = [" ".join(n.split()) or f"column {k}" for k, n in enumerate(cells.names, 1)]
        self.has_header = any(cells.names)
        self.rows = cells.frame.index
        self._frame, self._separator, self._decimal = cells.frame, cells.separator, decimal

    def __len__(self) -> int:
        return len(self._frame)

    def find(self, *names: str) -> str | None:
        """The heading that matches the first of `names` that has a match, or None.

        Letter case, spaces, underscores and a unit in brackets (`Area (µm²)`) make no difference.
        """
        for name in names:
            if self.columns.count(name) == 1:
                return name
            for key in (str.casefold, _bare):
                matches = [c for c in self.columns if key(c) == key(name) and key(c)]
                if len(matches) > 1:
                    raise ValueError(f"{self.path}: the columns {matches} all match {name!r}")
                if matches:
                    return matches[0]
        return None

    def require(self, *names: str, option: str = "--column") -> str:
        """`find`, or an error that lists the columns and names the `option` that picks one."""
        if (found := self.find(*names)) is None:
            raise ValueError(
                f"{self.path} has no column {' or '.join(map(repr, names))}; "
                f"pass {option} with one of {', '.join(map(repr, self.columns))}"
            )
        return found

    def numeric_columns(self) -> list[str]:
        """The columns that hold mostly numbers, without an unnamed one that counts the rows."""
        return list(self._numeric_columns)

    @cached_property
    def _numeric_columns(self) -> list[str]:
        found = []
        for k, name in enumerate(self.columns):
            cells = self._first_filled(k)
            counts = cells in ([str(j + first) for j in range(len(cells))] for first in (0, 1))
            is_index = counts and name == "column 1" and len(self.columns) > 1
            if 2 * sum(map(numerals.is_number, cells)) > len(cells) and not is_index:
                found.append(name)
        return found

    def text(self, column: str) -> pd.Series:
        """A column as strings without surrounding spaces, empty where a cell is."""
        return self._cells(self._position(column)).str.strip().reset_index(drop=True)

    def numbers(self, column: str, *, allow_missing: bool = False) -> NDArray[np.float64]:
        """A column as finite floats. Empty and NA cells are errors, or NaN if `allow_missing`."""
        cells = self._frame.iloc[:, self._position(column)]
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(float, na_value=np.nan, copy=True)
        else:
            values = self._parse(column)
        self.check(column, ~np.isinf(values), "is not finite")
        if not allow_missing:
            self.check(column, ~np.isnan(values), "is missing; fill it in or delete the row")
        return values

    def without_suffix(self, column: str, suffix: str) -> tuple["Table", NDArray[np.bool_]]:
        """The table with a mark taken off the ends of a column's cells, and which cells had it."""
        position = self._position(column)
        cells = self._cells(position).str.rstrip()
        marked = cells.str.endswith(suffix).to_numpy(bool)
        if not marked.any():
            return self, marked
        frame = self._frame.copy()
        frame[frame.columns[position]] = cells.str.removesuffix(suffix)
        return Table(self.path, Cells(self.columns, frame, self._separator), self._decimal), marked

    def check(self, column: str, good: Any, problem: str) -> None:
        """Refuse the first row that is not `good`: `check("Area", area > 0, "is not positive")`."""
        if not np.all(good):
            self._refuse(column, np.flatnonzero(~np.asarray(good)), problem)

    def _refuse(self, column: str, bad: NDArray[np.intp], problem: str) -> NoReturn:
        cell = str(self.text(column).iloc[bad[0]])
        shown = repr(cell[:40]) if cell else "the value"
        more = f" ({len(bad)} such rows)" if len(bad) > 1 else ""
        where = f"{self.path}, row {self.rows[bad[0]]}, column {self.require(column)!r}"
        raise ValueError(f"{where}: {shown} {problem}{more}")

    def _position(self, column: str) -> int:
        return self.columns.index(self.require(column))

    def _cells(self, position: int, rows: int | None = None) -> pd.Series:
        return self._frame.iloc[:rows, position].astype(TEXT).fillna("")

    def _first_filled(self, position: int) -> list[str]:
        for rows in (200, None):
            cells = self._cells(position, rows).str.strip()
            cells = cells[~cells.str.lower().isin(numerals.MISSING)]
            if len(cells):
                break
        return list(cells.iloc[:200])

    def _parse(self, column: str) -> NDArray[np.float64]:
        cells = self._cells(self._position(column))
        known = self._decimal or self._evident_mark or ("." if self._separator == "," else None)
        if known and (values := numerals.plain_numbers(cells, known)) is not None:
            return values
        cells = numerals.tidy(cells)
        mark = self._decimal or numerals.evident_mark(cells) or self._evident_mark
        values = numerals.spelled_numbers(cells, mark or self._likely_mark(column, cells))
        missing = cells.str.lower().isin(numerals.MISSING).to_numpy(bool)
        self.check(column, ~np.isnan(values) | missing, "is not a number")
        return values

    @cached_property
    def _evident_mark(self) -> str | None:
        head = self._frame.iloc[:200, :200].astype(TEXT).fillna("").to_numpy().ravel()
        return numerals.evident_mark(numerals.tidy(pd.Series(head, dtype=TEXT)))

    def _likely_mark(self, column: str, cells: pd.Series) -> str:
        """For numbers such as 1.234 or 1,234, with nothing in the file to settle the matter."""
        numbers = cells.str.fullmatch(numerals.PATTERNS["."])
        marked = numbers & cells.str.contains("[.,]")
        doubtful = marked & cells.str.contains(",")
        if self._separator == ";" and (numbers & ~marked).any():
            doubtful = marked
        self.check(
            column, ~doubtful.to_numpy(bool), "is ambiguous; pass --decimal . or --decimal ,"
        )
        return "."


def _bare(name: str) -> str:
    return re.sub(r"[(\[].*[)\]]|[\s_.-]", "", normalize("NFKC", name)).casefold()


def write_table(table: pd.DataFrame | Mapping[str, Any], path: PathLike) -> None:
    """Write columns, without an index, to a path from `staged`; its suffix names the format."""
    frame, suffix = pd.DataFrame(table), Path(path).suffix.lower()
    if suffix not in TABLES:
        raise ValueError(f"output {Path(path).name} must end in one of {', '.join(TABLES)}")
    if suffix == ".parquet":
        frame.to_parquet(path, index=False)
        return
    frame = frame.rename(columns=_inert)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_inert)
    if suffix == ".xlsx":
        book = io.BytesIO()  # a zip file that fails on a full disk complains again at exit
        frame.to_excel(book, index=False, engine="openpyxl")
        Path(path).write_bytes(book.getvalue())
    else:
        frame.to_csv(path, index=False, sep="," if suffix == ".csv" else "\t")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    runs = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs and not numerals.is_number(cell) else cell
