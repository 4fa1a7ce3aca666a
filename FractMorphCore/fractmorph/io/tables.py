"""Tables of text, as programs and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import InputError
from ..limits import MAX_TABLE_ROWS, MAX_TEXT_BYTES
from ..safe_writing import written_whole

_LINES_ABOVE_HEADER = 20
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB, the limit for a table or list. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_rows_text(path: Path) -> str:
    """Of a file with a row or point on each line."""
    text = read_text(path)
    if text.count("\n") > MAX_TABLE_ROWS:
        raise InputError(f"{path} has over {MAX_TABLE_ROWS:,} rows. Split it.")
    return text


def read_table(path: Path, *choices: Sequence[str]) -> dict[int, dict[str, str]]:
    """The rows under the first line that has all the columns of one of `choices`, by line number.

    Cells are stripped and stay text. Column names are lower case, with underscores for spaces and hyphens.
    """
    text = read_rows_text(path)
    for delimiter in ",;\t":
        lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for _, cells in zip(range(_LINES_ABOVE_HEADER), lines, strict=False):
                header = ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]
                if any(set(columns) <= set(header) for columns in choices):
                    rows = [(lines.line_num, [_unescape_formula(cell) for cell in row]) for row in lines]
                    return {line: _by_column(path, line, header, row) for line, row in rows if any(row)}
        except csv.Error as error:
            raise InputError(f"Line {lines.line_num} of {path} cannot be read as CSV: {error}.") from error
    wanted = " or ".join(", ".join(columns) for columns in choices)
    raise InputError(f"{path} has no header row with the columns {wanted}.")


def _by_column(path: Path, line: int, header: list[str], row: list[str]) -> dict[str, str]:
    if any(row[len(header) :]):
        raise InputError(f"Line {line} of {path} has more cells than the header. Put text with commas in quotes.")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns called {repeated[0]}. Remove one.")
    return dict.fromkeys(header, "") | dict(zip(header, row, strict=False))


def read_number(cell: str) -> float:
    """NaN if it is none. No score or coordinate in mm needs a thousands separator, so a comma is a decimal mark."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe; None is an empty cell."""
    with written_whole(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *([_escape_formula(cell) for cell in row] for row in rows)])


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def _unescape_formula(cell: str) -> str:
    """Without the apostrophe that `_escape_formula` adds."""
    return (cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell).strip()
